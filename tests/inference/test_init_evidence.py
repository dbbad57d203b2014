"""A spec that `init` writes from the first partitions has to admit the later ones."""

from datetime import date, timedelta

import pytest

from tests.inference.drafting import init, init_and_run


def put_day(project, day, **columns):
    rows = zip(*columns.values(), strict=True)
    project.put(f"2024-01-{day:02}/a.csv", "\n".join(",".join(map(str, row)) for row in [columns, *rows]) + "\n")


def first_days(project, **columns):
    """Each column is a function of a record's number."""
    for day in (1, 2):
        numbers = range(100 * day, 100 * day + 100)
        put_day(project, day, **{name: [value(number) for number in numbers] for name, value in columns.items()})


@pytest.mark.parametrize(
    ("name", "value", "kind"),
    [
        ("snow", lambda number: 0, "float32"),
        ("visibility", lambda number: [10, 10, 10, 8, 5][number % 5], "float32"),
        ("price", lambda number: number, "float32"),
        ("distance", lambda number: number, "int64"),
        ("store_id", lambda number: 7, "int64"),
        ("error_count", lambda number: 0, "int64"),
        ("year", lambda number: 2024, "int64"),
        ("label", lambda number: 0, "int64"),
        ("fraud", lambda number: int(number == 150), "int64"),
        ("deck", lambda number: 1 + number % 3, "int64"),
        ("runoff", lambda number: ["Yes", "No"][number % 2], "string"),
        ("paid", lambda number: ["true", "false"][number % 2], "bool"),
    ],
)
def test_a_narrow_type_needs_evidence(project, name, value, kind):
    first_days(project, id=lambda number: number, **{name: value})

    feature = init(project)["features"][name]

    assert (feature if isinstance(feature, str) else feature["type"]) == kind


def test_later_fractions_blanks_answers_and_classes_are_no_bad_records(project):
    columns = {
        "id": lambda number: number,
        "snow": lambda number: 0,
        "wind": lambda number: number % 7 / 2,
        "won": lambda number: ["Yes", "No"][number % 2],
        "species": lambda number: ["cat", "dog"][number % 2],
    }
    first_days(project, **columns)
    features = init_and_run(project)["features"]
    later = {name: [value(number) for number in range(300, 400)] for name, value in columns.items()}
    for name, value in {"snow": 0.1, "wind": "", "won": "Yes (runoff only)", "species": "owl"}.items():
        later[name][0] = value
    put_day(project, 3, **later)

    result = project.run("2024-01-03")

    assert (result.status, result.records.quarantined) == ("published", 0)
    assert features["id"] == "int64"
    assert features["species"] == {"type": "class_label", "names": ["cat", "dog"], "grow": True}


@pytest.mark.parametrize(("partitions", "feature"), [(99, {"type": "float32", "optional": True}), (100, "float32")])
def test_a_hundred_partitions_without_a_blank_make_a_feature_required(project, partitions, feature):
    for number in range(partitions):
        project.put(f"{date(2024, 1, 1) + timedelta(number)}/a.csv", "wind\n1.5\n")

    assert init(project)["features"] == {"wind": feature}


def test_one_other_answer_among_a_thousand_makes_a_string_and_a_whole_source_is_taken_as_it_is(project):
    project.put("a.csv", "won,paid,snow\n" + "Yes,Yes,0\nNo,No,0\n" * 500 + "Yes (runoff only),No,0\n")

    assert init(project)["features"] == {"won": "string", "paid": "bool", "snow": "int64"}
