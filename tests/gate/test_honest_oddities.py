"""Partitions that look like a fault and are honest, each beside the fault that must still be noticed."""

import numpy as np
import pandas as pd
import pytest

from tests.support.feed import Feed, name_of, orders, some

HOURS = np.arange(96) / 4


def severities(topics):
    return {severity for _, _, severity in topics}


def feed_of(**features):
    return Feed({"noise": "float64", **features})


def table(day, count=96, **columns):
    return pd.DataFrame({"noise": np.random.default_rng(day).normal(10, 1, count), **columns})


def plant(day, is_idle=False):
    is_working = (HOURS >= 9) & (HOURS < 23) & (not is_idle)
    emission = np.random.default_rng(day + 500).uniform(1, 5, 96).round(2)
    return table(
        day, load=np.where(is_working, np.where(HOURS < 16, "medium", "high"), "light"), co2=is_working * emission
    )


def test_an_idle_plant_is_never_blocked_and_becomes_a_note():
    feed = feed_of(load="string", co2="float64")
    idle = [17, 30, 39, 47]
    found = [feed.run(day, plant(day, day in idle)) for day in range(50)]

    assert [severities(found[day]) for day in idle] == [{"warning"}, {"warning"}, set(), set()]
    assert feed.found(50, plant(50).assign(co2=0.0)) == [("drift", "co2", "warning")]
    assert feed.found(50, plant(50).assign(co2=2.5)) == [("drift", "co2", "error")]
    assert severities(feed.found(50, plant(50).assign(load="unknown"))) == {"error"}


def test_the_commonest_value_in_all_of_many_independent_records_still_blocks():
    assert Feed().after(20).found(20, orders(20, city="Oslo")) == [("drift", "city", "error")]


@pytest.mark.parametrize("kind", ["timestamp", "string"])
def test_a_week_whose_records_have_one_date_is_not_blocked(kind):
    def week(number, days):
        offsets = np.random.default_rng(number).integers(0, days, 200)
        dates = pd.Timestamp(name_of(7 * number)) + pd.to_timedelta(offsets, unit="D")
        return table(number, 200, date=dates if kind == "timestamp" else dates.strftime("%d %b"))

    feed = feed_of(date=kind)
    found = [feed.run(7 * number, week(number, 1 if number in (16, 20, 25) else 7)) for number in range(26)]

    assert severities(found[16]) == {"warning"}
    assert "error" not in severities(found[20])
    assert found[25] == []


def test_one_time_in_place_of_hundreds_still_blocks():
    feed = Feed().after(20)

    assert feed.found(20, orders(20, at=pd.Timestamp(name_of(20)) + pd.Timedelta(hours=12))) == [
        ("drift", "at", "error")
    ]


@pytest.mark.parametrize("ceiling", [96, 100])
def test_a_day_of_saturated_air_warns_and_a_sensor_stuck_elsewhere_blocks(ceiling):
    feed = feed_of(humidity="float64")
    for day, level in enumerate(np.random.default_rng(0).uniform(55, 85, 20)):
        humidity = level + 12 * np.sin(HOURS / 4) + np.random.default_rng(day).normal(0, 2, 96)
        feed.run(day, table(day, humidity=np.where(humidity < 96, humidity.round(1), ceiling)))

    assert feed.found(20, table(20, humidity=100.0)) == [("drift", "humidity", "warning")]
    assert feed.found(20, table(20, humidity=70.0)) == [("drift", "humidity", "error")]
    assert feed.found(20, table(20, humidity=0.0)) == [("drift", "humidity", "error")]


def test_a_stray_blank_in_a_complete_feature_is_quiet_and_a_dozen_warn():
    feed = feed_of(wind={"type": "float64", "optional": True})

    def with_blanks(day, blanks):
        wind = np.random.default_rng(day + 500).uniform(1, 9, 600)
        return table(day, 600, wind=np.where(np.arange(600) < blanks, np.nan, wind))

    assert not any(feed.run(day, with_blanks(day, 0)) for day in range(14))
    assert feed.found(14, with_blanks(14, 2)) == []
    assert feed.found(14, with_blanks(14, 12)) == [("presence", "wind", "warning")]


def renamed(day, name, share=1.0):
    return orders(day, city=lambda rows: rows.city.mask((rows.city == "Bern") & some(rows, share), name))


@pytest.mark.parametrize(("name", "share"), [("BERN", 0.3), ("Berne", 0.3), ("Federal City", 1.0)])
def test_a_respelling_is_warned_of_each_time_that_it_comes_back(name, share):
    feed = Feed()
    days = [15, 18, 21, 24, 27, 30, 33]
    found = [feed.run(day, renamed(day, name, share) if day in days else None) for day in range(34)]

    assert [day for day, topics in enumerate(found) if topics] == days
    feed.run(34)
    [finding] = feed.findings(35, renamed(35, name, share))
    assert f'a spelling that was warned of before: "{name}" for "Bern"' in finding.message


def test_two_spellings_side_by_side_warn_on_every_day_and_so_does_a_third():
    feed = Feed().after(15)

    assert all(feed.run(day, renamed(day, "bern", 0.3)) for day in range(15, 21))
    assert feed.run(21) == []
    assert feed.run(22, renamed(22, "Bern.", 0.1)) == [("domain", "city", "warning")]


def test_a_respelling_that_lasts_and_a_category_that_is_really_new_become_known():
    lasting = Feed().after(15)
    sporadic = Feed().after(15)

    assert [bool(lasting.run(day, renamed(day, "Berne"))) for day in range(15, 26)] == [True, True] + [False] * 9
    found = [sporadic.run(day, renamed(day, "Quito", 0.3) if day % 3 == 0 else None) for day in range(15, 22)]
    assert [bool(topics) for topics in found] == [True] + [False] * 6


def test_a_category_that_is_absent_now_and_then_becomes_a_note_and_another_still_warns():
    def without(day, city):
        return orders(day, 330).query("city != @city")

    feed = Feed()
    days = [15, 24, 32, 41, 49]
    found = [feed.run(day, without(day, "Bern") if day in days else None) for day in range(50)]

    assert [day for day, topics in enumerate(found) if topics] == days[:2]
    assert ("domain", "city", "warning") in feed.found(50, without(50, "Pune"))
    assert feed.found(50, renamed(50, "Quito")) == [("domain", "city", "warning")]


@pytest.mark.parametrize(
    "levels",
    [
        [0.004, 0.41, -0.3],
        [0.5, -0.8, 1.1, 0.6, -0.4, 0.9, -1.3, 0.7, 0.007, -0.7],
        [0.011, -0.009, 0.012, -1.1],
    ],
)
def test_a_standardised_value_near_zero_is_no_change_of_unit(levels):
    feed = feed_of(index="float64")
    found = [feed.run(day, table(day, index=level)) for day, level in enumerate(levels)]

    assert "error" not in severities(topic for topics in found for topic in topics)


def test_a_standardised_amount_of_rain_is_no_change_of_unit_but_a_hundredfold_index_is():
    def weather(day, rain=0.0, factor=1):
        level = factor * (-1) ** day * (0.9 + day % 5 / 20)
        return table(day, rain=np.where(HOURS < 15, rain, 0) - 0.01, index=level)

    feed = feed_of(rain="float64", index="float64")
    for day in range(15):
        feed.run(day, weather(day))

    assert feed.found(15, weather(15, rain=np.linspace(0.5, 1.5, 96))) == []
    assert feed.found(15, weather(15, factor=100)) == [("drift", "index", "error")]
