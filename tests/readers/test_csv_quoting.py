"""Quotes that are text, quotes that hold lines, and backslashes."""

import csv
import io

import pytest

from tests.support.reading import optional, read
from tfr_ops.readers.text.stream import HEAD_SIZE

FEATURES = {"id": "int64", "text": optional("string")}


def table(texts, delimiter="\t"):
    return f"id{delimiter}text\n" + "".join(f"{at}{delimiter}{text}\n" for at, text in enumerate(texts))


def texts_of(rows):
    return [row["text"] for row in rows]


def strays(before=10):
    return ["plain"] * before + ['"It begins', "a", "b", "c", 'it is 5"'] + ["plain"] * 285


@pytest.mark.parametrize("delimiter", "\t|")
def test_two_stray_quotes_do_not_join_the_rows_between_them(tmp_path, delimiter):
    result = read(tmp_path, table(strays(), delimiter), FEATURES)

    assert texts_of(result.rows) == strays()
    assert ["opens in line 12 and one that closes in line 16" in found.message for found in result.findings] == [True]
    assert len(read(tmp_path, table(strays(), delimiter), FEATURES, quoting="none").clean) == 300


@pytest.mark.parametrize(
    ("before", "delimiter", "options"),
    [(HEAD_SIZE // 10, "\t", {}), (10, "\t", {"quoting": "double"}), (10, ",", {}), (10, ",", {"quoting": "double"})],
)
def test_rows_that_were_read_as_one_cell_are_an_error(tmp_path, before, delimiter, options):
    [finding] = read(tmp_path, table(strays(before), delimiter), FEATURES, **options).findings

    assert (finding.severity, "source.quoting to none" in finding.message) == ("error", True)
    assert finding.message.startswith(f"data, line {before + 2}: a quote opens")


def test_stray_quotes_among_rows_of_words_are_an_error_too(tmp_path):
    data = 'name,size\nAl,"big\nBo,small\nCy,small\nDi,five"\n'
    [finding] = read(tmp_path, data, {"name": "string", "size": "string"}, quoting="double").findings
    assert (finding.check, finding.severity) == ("quoting", "error")


@pytest.mark.parametrize("delimiter", "\t,")
def test_multiline_confirms_a_cell_whose_lines_look_like_rows(tmp_path, delimiter):
    cell = f"Order:\n2{delimiter}apples\n3{delimiter}pears"
    assert texts_of(read(tmp_path, table([f'"{cell}"'], delimiter), FEATURES, multiline=True).clean) == [cell]


def test_a_writer_that_quotes_its_header_is_trusted_with_such_a_cell(tmp_path):
    data = '"id","text"\n1,"Order:\n2,apples\n3,pears"\n'
    assert len(read(tmp_path, data, FEATURES, quoting="double").clean) == 1


@pytest.mark.parametrize("options", [{}, {"quoting": "double"}])
@pytest.mark.parametrize("delimiter", "\t,|")
@pytest.mark.parametrize(
    "texts", [["one\ntwo"], ["12 Main St\nSpringfield{}IL"], ["def f():\n{}return 1"], ["a\n7{}row", 'say "hi"']]
)
def test_a_quoted_cell_of_several_lines_raises_no_alarm(tmp_path, delimiter, texts, options):
    text, texts = io.StringIO(), [cell.format(delimiter) for cell in ["plain", *texts, "plain"]]
    csv.writer(text, delimiter=delimiter).writerows([FEATURES, *enumerate(texts)])
    assert texts_of(read(tmp_path, text.getvalue(), FEATURES, **options).clean) == texts


def test_a_quoted_cell_across_the_end_of_the_head_is_no_stray_quote(tmp_path):
    long = "line\n" * (HEAD_SIZE // 4)
    assert texts_of(read(tmp_path, table(["a", f'"{long}"']), FEATURES).clean) == ["a", long]


@pytest.mark.parametrize("delimiter", "\t|,")
def test_cells_that_start_with_a_quoted_title_keep_their_quotes(tmp_path, delimiter):
    texts = ['"Hamlet" is a play', "plain", '"Emma" is a novel', '"Ulysses"']
    assert texts_of(read(tmp_path, table(texts, delimiter), FEATURES).clean) == texts


def test_one_damaged_cell_does_not_make_the_quotes_of_the_others_text(tmp_path):
    result = read(tmp_path, table(['"a"', '"open', "b", '"c"']), FEATURES)
    assert (texts_of(result.rows), result.faults) == (["a", "b", "c"], [(3, "unclosed quote")])


ESCAPED = {
    "Redshift": ("0|a\\|b\n1|two\\\nlines\n2|back\\\\slash\n3|\n", "|"),
    "Redshift with ADDQUOTES": ('"0"|"a\\|b"\n"1"|"two\\\nlines"\n"2"|"back\\\\slash"\n"3"|\n"4"|"\\""\n', "|"),
    "MySQL": ("0\ta\\\tb\n1\ttwo\\\nlines\n2\tback\\\\slash\n3\t\\N\n", "\t"),
    "Postgres": ("0\ta\\tb\n1\ttwo\\nlines\n2\tback\\\\slash\n3\t\\N\n", "\t"),
}


@pytest.mark.parametrize("name", ESCAPED)
def test_a_databases_escapes_are_read(tmp_path, name):
    text, delimiter = ESCAPED[name]
    rows = read(tmp_path, text, FEATURES, header=list(FEATURES)).clean
    assert texts_of(rows)[:4] == [f"a{delimiter}b", "two\nlines", "back\\slash", None]


def test_a_malformed_row_with_an_escaped_line_break_is_one_bad_record(tmp_path):
    result = read(tmp_path, 'id\ttext\n0\ta\tb\\\n1\\\tc\n2\t"a\r\\\nb\n3\n', FEATURES, quoting="none", escape=True)
    assert (texts_of(result.rows), result.faults) == (['"a\r\nb', None], [(2, "wrong number of cells")])


@pytest.mark.parametrize("unit_size", [11, 29])
def test_escaped_line_breaks_do_not_depend_on_where_a_file_is_cut(project, unit_size):
    project.put("a", table(["a\\\n7\\|b", "c", "d\\\n\\\n"], "|"))
    project.spec(FEATURES, source={"unit_size": unit_size}, shards={"shuffle": False})
    assert (project.run().findings, texts_of(project.rows())) == ([], ["a\n7|b", "c", "d\n\n"])


@pytest.mark.parametrize(
    "texts", [["C:\\new\\table", "\\N"], ["dir\\", "x"], ["\\N", "x"], ["one\\ntwo"], ["\\alpha \\times \\|x"]]
)
def test_backslashes_that_are_text_stay(tmp_path, texts):
    assert texts_of(read(tmp_path, table(texts), FEATURES).clean) == texts


def test_a_backslash_before_a_comma_in_quotes_stays(tmp_path):
    assert texts_of(read(tmp_path, table(['"CN=Doe\\, J"'], ","), FEATURES).clean) == ["CN=Doe\\, J"]
