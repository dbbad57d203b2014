"""What the gate takes as usual: spread, cycle, trend and season, a short history, and a new normal."""

import numpy as np
import pandas as pd
import pytest

from tests.support.feed import Feed, name_of, orders, some

SCALED = [("drift", "fare", "error")]
MISSING = ("presence", "tip")


def times(day, factor, count=300):
    return orders(day, count, fare=lambda own: own.fare * factor)


def missing(day, share):
    return orders(day, tip=lambda own: own.tip.mask(some(own, share)))


def test_no_learned_rule_blocks_a_first_partition():
    odd = orders(0, tip=-999.0, fare=0.0)

    assert {severity for _, _, severity in Feed().run(0, pd.concat([odd, odd]))} == {"warning"}


def test_while_history_is_short_only_gross_faults_block():
    feed = Feed().after(1)

    assert feed.found(1, times(1, 100)) == SCALED
    assert feed.found(1, missing(1, 0.5)) == [(*MISSING, "error")]
    assert feed.found(1, times(1, 4)) == [("drift", "fare", "warning")]
    assert feed.found(1, orders(1, 3)) == [("volume", None, "warning")]


def test_a_feature_that_varies_from_day_to_day_gets_a_wider_band_than_a_steady_one():
    steady, varying = Feed().after(20), Feed()
    for day, factor in enumerate(np.random.default_rng(0).lognormal(0, 0.3, 20)):
        varying.run(day, times(day, factor))

    assert (steady.found(20, times(20, 1.6)), varying.found(20, times(20, 1.6))) == ([("drift", "fare", "warning")], [])
    assert varying.found(20, times(20, 100)) == SCALED


def test_a_change_that_is_unusual_but_small_is_quiet():
    feed = Feed()
    for day in range(10):
        feed.run(day, orders(day, 2000))

    assert feed.found(10, times(10, 1.1, 2000)) == []


def test_quiet_weekends_are_learned_and_a_weekday_that_is_like_one_warns():
    feed = Feed()
    found = [feed.run(day, orders(day, 100 if day % 7 > 4 else 400)) for day in range(30)]

    assert not any(found[8:])
    [finding] = feed.findings(30, orders(30, 100))
    assert finding.message == "There are 100 records. There are usually 400 on Wednesdays."


def test_a_trend_is_followed_and_a_fall_back_to_old_values_warns():
    feed = Feed()
    found = [feed.run(day, times(day, 1.1**day)) for day in range(30)]

    assert not any(found[7:])
    assert [topic[:2] for topic in feed.found(30, times(30, 1.1**15))] == [("drift", "fare")]


def test_what_happened_a_year_earlier_is_no_warning():
    feed = Feed()
    for day in [*range(12), *range(315, 375)]:
        feed.run(day, orders(day, 900 if day == 11 else 300))

    assert feed.found(375, orders(375, 900)) == []
    assert feed.found(375, orders(375, 90)) == [("volume", None, "warning")]


def test_days_that_were_warned_of_do_not_widen_the_band():
    feed = Feed().after(10)
    for day in range(10, 30):
        share = 0.22 * (day % 3 == 0)
        assert feed.run(day, missing(day, share)) == [(*MISSING, "warning")] * bool(share)

    assert feed.found(30, missing(30, 0.38)) == [(*MISSING, "error")]


def test_a_change_that_lasts_warns_twice_and_then_becomes_usual():
    feed = Feed().after(14)

    assert [len(feed.run(day, times(day, 1.7))) for day in range(14, 22)] == [1, 1, 0, 0, 0, 0, 0, 0]
    assert feed.found(22, times(22, 170)) == SCALED


@pytest.mark.parametrize("order", [range(19, -1, -1), np.random.default_rng(0).permutation(20).tolist()])
def test_a_backfill_in_any_order_ends_with_the_same_protection_even_if_it_began_with_a_bad_day(order):
    feed = Feed()
    found = [feed.run(day, missing(day, 0.6 * (day == order[0]))) for day in order]

    assert not any(severity == "error" for topics in found for _, _, severity in topics)
    assert feed.found(20, orders(20)) == []
    assert feed.found(20, missing(20, 0.4)) == [(*MISSING, "error")]
    assert feed.found(20, times(20, 1.6)) == [("drift", "fare", "warning")]


def test_after_a_new_normal_the_spreads_survive_and_the_waiting_partitions_pass():
    feed = Feed().after(20)
    assert [feed.run(day, times(day, 100)) for day in (20, 21)] == [SCALED] * 2
    feed.run(22, times(22, 100), new_normal=True)

    assert feed.found(23, times(23, 160)) == [("drift", "fare", "warning")]
    assert feed.found(23, times(23, 1)) == SCALED
    assert feed.found(23, times(23, 100).assign(miles=lambda own: own.miles * 1.6)) == [("drift", "miles", "warning")]
    assert [feed.run(day, times(day, 100)) for day in (20, 21, 23)] == [[], [], []]
    assert feed.found(-1, orders(-1)) == []


def test_ids_and_dates_are_recognised_whatever_they_are_called_and_a_name_protects_nothing():
    feed = Feed({"a": "int64", "b": "int64", "c": "string", "d": "int64", "user_id": "float64"})

    def table(day, factor=1):
        own = orders(day)
        columns = {"a": own.serial, "b": int(name_of(day)[-2:]), "c": name_of(day), "d": own["at"].astype("int64")}
        return own.assign(**columns, user_id=own.fare * factor)

    assert not any(feed.run(day, table(day)) for day in range(35))
    assert feed.found(35, table(35, 100)) == [("drift", "user_id", "error")]


def test_new_categories_are_quiet_where_they_are_routine():
    feed = Feed()
    found = [
        feed.run(day, orders(day, city=lambda own, day=day: own.city.mask(some(own, 0.04), f"Town {day}")))
        for day in range(12)
    ]

    assert not any(found[2:])


def test_a_snapshot_that_always_repeats_most_records_is_not_a_repeated_delivery():
    feed = Feed()
    found = [feed.run(f"snapshot-{day}", pd.concat(map(orders, range(day, day + 5)))) for day in range(12)]

    assert not any(severity == "error" for topics in found for _, _, severity in topics)
    assert not any(found[4:])


def test_the_false_alarms_do_not_grow_with_the_features():
    names = [f"x{number}" for number in range(60)]
    feed, random = Feed(dict.fromkeys(names, "float64")), np.random.default_rng(0)

    def table():
        return pd.DataFrame(random.normal(random.normal(0, 0.5, 60), 1, (100, 60)), columns=names)

    assert not any([feed.run(day, table()) for day in range(24)][10:])


def blocked(found):
    return [day for day, topics in enumerate(found) if any(severity == "error" for _, _, severity in topics)]


@pytest.mark.parametrize(("change", "days"), [({"tip": 0.0}, []), ({"tip": np.nan}, [5, 6, 12, 13])])
def test_weekends_that_look_like_a_gross_fault_are_learned(change, days):
    feed = Feed()

    assert blocked([feed.run(day, orders(day, **change if day % 7 > 4 else {})) for day in range(36)]) == days


def test_a_fault_that_lasts_for_weeks_stays_blocked():
    feed = Feed().after(8)

    assert len(blocked([feed.run(day, times(day, 100)) for day in range(8, 26)])) == 18


def test_calendar_columns_and_running_totals_may_restart():
    feed = Feed({"fare": "float64", "day_of_year": "int64"})

    def table(day):
        date = pd.Timestamp(name_of(day))
        return times(day, date.day).assign(day_of_year=date.dayofyear)

    assert blocked([feed.run(day, table(day)) for day in range(350, 372)]) == []


def test_a_new_normal_holds_past_a_partition_that_was_published_before_it_and_past_a_longer_number():
    feed = Feed({"fare": "float64"})
    for day in range(1, 8):
        feed.run(f"batch-{day}", orders(day))
    feed.run("batch-9", times(9, 100, count=8))
    feed.run("batch-8", times(8, 100), new_normal=True)

    assert blocked([feed.run(f"batch-{day}", times(day, 100)) for day in range(10, 14)]) == []


@pytest.mark.parametrize("values", [np.nan, 1e308, 5e-324])
def test_values_that_have_no_quantiles_or_no_logarithm_are_judged(values):
    feed = Feed({"fare": "float64", "miles": "float64"}).after(3)
    table = orders(3, fare=values * np.random.default_rng(0).uniform(0.5, 1, 300))

    assert feed.found(3, table)


def test_names_with_a_random_part_may_change_but_not_their_punctuation():
    def pods(day, gap="-"):
        random = np.random.default_rng(day // 4)
        names = [gap.join(["web", random.bytes(4).hex(), random.bytes(2).hex()]) for _ in range(3)]
        return orders(day, code=np.resize(names, 300))

    feed = Feed()

    assert "error" not in {severity for day in range(30) for _, _, severity in feed.run(day, pods(day))}
    assert any("pattern" in finding.message for finding in feed.findings(30, pods(30, "_")))


def test_a_temperature_around_zero_that_turns_into_fahrenheit_is_noticed():
    feed, means = Feed(), np.random.default_rng(0).normal(2, 4, 31)

    def weather(day):
        return orders(day, tip=(means[day] + 4 * np.sin(np.arange(300) / 48)).round(1))

    assert not any([feed.run(day, weather(day)) for day in range(30)][7:])
    assert [topic[:2] for topic in feed.found(30, weather(30).eval("tip = tip * 1.8 + 32"))] == [("drift", "tip")]
