"""`history`: its values, its errors, and how it is served. tests/operations/test_dependents.py has its rebuilds."""

import statistics
from datetime import UTC, timedelta, timezone

import pytest

import tfr_ops
from tests.support.events import (
    FEATURES,
    HISTORY,
    START,
    Events,
    as_csv,
    by_id,
    day,
    earlier_events,
    events,
    history_of,
    with_histories,
)
from tests.support.stepping import shrink_units


def history(**features):
    return {"history": HISTORY | {"features": features}}


@pytest.mark.parametrize("unit_size", [None, 700])
def test_only_strictly_earlier_records_of_the_key_count_in_this_and_the_earlier_partitions(
    project, monkeypatch, unit_size
):
    if unit_size:
        shrink_units(monkeypatch, unit_size)
    source = Events(project).publish(4, count=60, late=0.2)

    assert source.rows() == source.expected()


def test_a_dataset_without_partitions_has_histories_too(project):
    rows = events(0) + events(1)
    project.put("events.csv", as_csv(rows))
    project.spec(FEATURES, transforms=[{"history": HISTORY}])
    project.run()

    assert by_id(project.rows()) == with_histories({"": rows})


def mean(values):
    return statistics.fmean(values) if values else None


AGGREGATES = {
    "count(DISTINCT item)": lambda rows: len({row["item"] for row in rows} - {None}),
    "count(*) FILTER (WHERE price > 50)": lambda rows: sum(row["price"] > 50 for row in rows),
    "count_if(price > 50)": lambda rows: sum(row["price"] > 50 for row in rows),
    "sum(price) / count(*)": lambda rows: mean([row["price"] for row in rows]),
    "count(item) / count(*)": lambda rows: mean([row["item"] is not None for row in rows]),
    "coalesce(max(price) - min(price), -1)": lambda rows: (
        max(row["price"] for row in rows) - min(row["price"] for row in rows) if rows else -1
    ),
    "median(price)": lambda rows: statistics.median(row["price"] for row in rows) if rows else None,
    "last(price)": lambda rows: rows[-1]["price"] if rows else None,
    "sum(item)": lambda rows: sum(items) if (items := [r["item"] for r in rows if r["item"] is not None]) else None,
    "geomean(price + 1)": lambda rows: statistics.geometric_mean(row["price"] + 1 for row in rows) if rows else None,
}


def test_any_aggregate_can_be_used_and_is_optional_only_if_it_is_missing_without_records(project):
    features = {f"a{number}": {"expression": text, "over": "36h"} for number, text in enumerate(AGGREGATES)}
    features["latest"] = {"expression": "max(ts)"}
    source = Events(project, history(**features)).publish(3)
    known = [row for rows in source.days.values() for row in rows]

    for row in source.rows():
        earlier = earlier_events(known, row["user"], row["ts"], 1.5)
        values = [row[f"a{number}"] for number in range(len(AGGREGATES))]
        assert values == pytest.approx([aggregate(earlier) for aggregate in AGGREGATES.values()])
        assert row["latest"] == max(
            (old["ts"] for old in earlier_events(known, row["user"], row["ts"], 99)), default=None
        )
    stored = tfr_ops.open_dataset(project.dataset).features
    assert [name for name in features if not stored[name].optional] == ["a0", "a1", "a2", "a5"]


def test_a_key_of_several_features_is_missing_if_one_of_them_is(project):
    step = {"by": ["user", "item"], "time": "ts", "features": {"n": {"expression": "count(*)"}}}
    source = Events(project, {"history": step}).publish(2)
    known = [row for rows in source.days.values() for row in rows]

    for row in source.rows():
        same = [old for old in earlier_events(known, row["user"], row["ts"], 99) if old["item"] == row["item"]]
        assert row["n"] == (0 if row["item"] is None else len(same))


def test_times_that_lie_centuries_apart_are_exact(project):
    times = [START.replace(year=year) + timedelta(microseconds=tick) for year in (1000, 9000) for tick in (0, 1, 1)]
    rows = [
        {"id": 10 * user + at, "user": f"u{user}", "ts": time, "item": at, "price": 1.0}
        for user in range(50)
        for at, time in enumerate(times)
    ]
    source = Events(project)
    source.deliver(0, rows)
    source.run(0)

    assert source.rows() == source.expected()


def test_it_sees_earlier_partitions_as_the_steps_before_it_leave_them_whatever_the_later_ones_do(project):
    before = {"filter": "price >= 20"}
    after = [{"filter": "id % 2 = 0"}, {"drop": ["price"]}]
    source = Events(project, before, {"history": HISTORY}, *after).publish(3)

    seen = with_histories({name: [row for row in rows if row["price"] >= 20] for name, rows in source.days.items()})

    kept = [{name: value for name, value in row.items() if name != "price"} for row in seen if row["id"] % 2 == 0]
    assert source.rows() == kept


@pytest.mark.parametrize("options", [[], ["--rebuild"]])
def test_constants_after_it_are_fitted_on_whole_histories(project, options):
    source = Events(project, {"history": HISTORY}, {"standardize": ["n"]})
    for number in range(4):
        source.deliver(number)
    if options:
        source.run(0)
        source.run(2)
        source.run(1)
        source.run(3)

    assert project.cli("run", project.path, "--workers", 1, *options).exit_code == 0

    counts = [row["n"] for row in source.expected()]
    constants = tfr_ops.open_dataset(project.dataset).constants["n"]["standardize"]
    assert constants["mean"] == pytest.approx(statistics.fmean(counts))
    scaled = [(count - constants["mean"]) / constants["std"] for count in counts]
    assert [row["n"] for row in source.rows()] == pytest.approx(scaled, abs=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"time": "price"}, '"price" is of type float64, but this transform accepts only timestamp'),
        ({"by": ["usr"]}, 'there is no feature "usr"'),
        ({"features": {"price": {"expression": "count(*)"}}}, 'there is a feature "price" already'),
        ({"features": {"x": {"expression": "price * 2"}}}, "it aggregates nothing"),
        ({"features": {"x": {"expression": "price - avg(price)"}}}, "outside an aggregate"),
        ({"features": {"x": {"expression": "sum(prize)"}}}, 'there is no feature "prize"'),
        ({"features": {"x": {"expression": "sum(user)"}}}, "sum"),
        ({"features": {"x": {"expression": "sum(random())"}}}, "differs between runs"),
        ({"features": {"x": {"expression": "count(*) + random()"}}}, "differs between runs"),
        ({"features": {"x": {"expression": "max((SELECT 1))"}}}, "subquery"),
        ({"features": {"x": {"expression": "histogram(item)"}}}, "which no feature can hold"),
        ({"features": {"x": {"values": "item"}}}, "`values` and `last` go together"),
        ({"features": {"x": {"over": "7d"}}}, "give either `expression`"),
        ({"features": {"x": {"expression": "count(*)", "over": 7}}}, "write a length of time"),
        ({"features": {"x": {"expression": "count(*)", "over": "0d"}}}, "greater than"),
    ],
)
def test_a_wrong_step_is_refused_before_any_data_is_read(project, change, message):
    source = Events(project, {"history": HISTORY | change})
    with pytest.raises(tfr_ops.UsageError, match=r"line \d+") as raised:
        source.run(0)
    assert message in str(raised.value)


def test_an_aggregate_that_fails_names_itself(project):
    source = Events(project, history(x={"expression": "sum(CAST(user AS INT))"}))
    source.deliver(0)
    with pytest.raises(tfr_ops.DataError, match=r"`sum\(CAST\(user AS INT\)\)` fails: .*TRY"):
        source.run(0)


def test_two_spellings_of_a_span_are_one_step(project):
    source = Events(project, history(n={"expression": "count(*)", "over": "7d"})).publish(2)
    source.spec(history(n={"expression": "count(*)", "over": "168h"}))
    assert source.run(1).status == "unchanged"


@pytest.mark.parametrize("unit_size", [None, 500])
def test_history_at_gives_what_a_record_at_that_time_would_have(project, monkeypatch, unit_size):
    source = Events(project).publish(4)
    known = [row for rows in source.days.values() for row in rows]
    if unit_size:
        shrink_units(monkeypatch, unit_size)
    dataset = tfr_ops.open_dataset(project.dataset, last=1)

    for at in (START + timedelta(days=4), START + timedelta(days=2, hours=12), START):
        users = sorted({row["user"] for row in known if earlier_events(known, row["user"], at, 2)})
        assert dataset.history(at=at).to_pylist() == [{"user": user} | history_of(known, user, at) for user in users]
    elsewhere = (START + timedelta(days=4)).replace(tzinfo=UTC).astimezone(timezone(timedelta(hours=-5)))
    assert dataset.history(elsewhere) == dataset.history(day(4)) == dataset.history(elsewhere.astimezone(UTC).date())
    with pytest.raises(tfr_ops.UsageError, match="is not a time"):
        dataset.history("soon")


def test_history_at_joins_the_steps_of_one_key_and_asks_which_key_is_meant(project):
    of_items = {"by": ["item"], "time": "ts", "features": {"sold": {"expression": "count(*)", "over": "1d"}}}
    steps = history(n={"expression": "count(*)", "over": "1h"}), history(m={"expression": "count(*)"})
    source = Events(project, *steps, {"history": of_items}).publish(2)
    dataset = tfr_ops.open_dataset(project.dataset)

    with pytest.raises(tfr_ops.UsageError, match=r"by=\['user'\], by=\['item'\]"):
        dataset.history(day(2))

    hot = sum(row["user"] == "hot" and row["ts"] is not None for rows in source.days.values() for row in rows)
    assert {"user": "hot", "n": 0, "m": hot} in dataset.history(day(2), by="user").to_pylist()
    assert dataset.history(day(2), by=["item"]).column_names == ["item", "sold"]


def served(project):
    """A request of the next day with its history, and the record that it becomes."""
    later = [{"vocabulary": ["seen"]}, {"standardize": ["spent"]}, {"select": ["id", "n", "spent", "seen"]}]
    source = Events(project, {"history": HISTORY}, *later).publish(2)
    record = {"id": 7, "user": "hot", "ts": START + timedelta(days=2, hours=1), "item": 1, "price": 1.0}
    table = tfr_ops.open_dataset(project.dataset).history(at=record["ts"])
    [known] = [row for row in table.to_pylist() if row["user"] == "hot"]
    source.deliver(2, [record])
    source.run(2)
    [stored] = project.rows(partition=day(2))
    return tfr_ops.open_dataset(project.dataset), record | known, stored


def test_a_request_that_brings_its_history_is_served_as_the_record_is_stored(project):
    dataset, request, stored = served(project)

    assert {name: values[0].tolist() for name, values in dataset.preprocess(request).items()} == stored
    with pytest.raises(tfr_ops.TfrOpsError, match='"n"'):
        dataset.preprocess({name: request[name] for name in FEATURES})


@pytest.mark.tensorflow
def test_the_layer_takes_the_history_as_inputs(project):
    import tensorflow as tf

    dataset, request, stored = served(project)
    types = {"id": tf.int64, "n": tf.int64, "spent": tf.float64, "seen": tf.int64}

    result = dataset.preprocessing_layer()({name: tf.constant([request[name]], types[name]) for name in types})

    assert (result["n"][0], result["seen"][0].numpy().tolist()) == (stored["n"], stored["seen"])
    assert float(result["spent"][0]) == pytest.approx(stored["spent"])


def test_a_key_with_a_few_events_and_one_with_hundreds_have_their_own_sums(project):
    users = ["rare" if number % 50 == 0 else "hot" for number in range(400)]
    lines = [f"{number},{user},{START + timedelta(seconds=number)},{number % 7}" for number, user in enumerate(users)]
    project.put("events.csv", "\n".join(["id,user,ts,price", *lines]))
    features = {"id": "int64", "user": "string", "ts": "timestamp", "price": "int64"}
    spent = {"expression": "coalesce(sum(price), 0) + count(*)", "over": "200s"}
    project.spec(features, transforms=[history(spent=spent)])
    project.run()

    for row in project.rows():
        earlier = [number for number in range(max(row["id"] - 200, 0), row["id"]) if users[number] == row["user"]]
        assert row["spent"] == sum(number % 7 + 1 for number in earlier)
