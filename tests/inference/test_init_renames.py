"""`init` on columns that end or change their names."""

from tests.inference.drafting import init, init_and_run


def put_days(project, *headers):
    for day, header in enumerate(headers, start=1):
        project.put(f"2024-01-0{day}/a.csv", f"n,{header}\n" + "".join(f"1,{at % 7}\n" for at in range(20)))


def test_a_column_that_was_renamed_is_one_feature(project):
    put_days(project, "amount", "amount", "amount_eur", "netAmountEur")

    spec = init_and_run(project)

    names = ["amount", "amount_eur", "netAmountEur"]
    assert spec["features"] == {
        "n": {"type": "int64", "optional": True},
        "netAmountEur": {"type": "float32", "column": names, "optional": True},
    }
    assert 'renamed from "amount_eur"' in project.notes
    assert [row["netAmountEur"] for row in project.rows()] == [at % 7 for at in range(20)] * 4


def test_a_column_whose_meaning_may_have_changed_is_left_to_the_user(project):
    put_days(project, "weight_kg", "weight_lb")

    assert list(init(project)["features"]) == ["n", "weight_kg", "weight_lb"]
    assert '"weight_kg" has no value after 2024-01-01/a.csv. If it became "weight_lb"' in project.notes


def test_a_column_of_another_kind_or_a_sparse_one_is_not_a_rename(project):
    project.put("a.csv", "n,city,note\n" + "1,Oslo,\n" * 90 + "1,Oslo,x\n" * 10)
    project.put("b.csv", "n,city_id,note\n" + "1,7,\n" * 100)

    assert list(init(project)["features"]) == ["n", "city", "note", "city_id"]
    assert '"city" has no value after a.csv. A partition' in project.notes
    assert '"note"' not in project.notes


def test_the_newer_name_is_that_of_the_file_which_a_run_reads_later(project):
    project.put("a.csv", "n,amount\n" + "1,5\n" * 20)
    project.put("a-v2.csv", "n,amount_eur\n" + "1,6\n" * 20)

    assert init_and_run(project)["features"]["amount_eur"]["column"] == ["amount", "amount_eur"]
