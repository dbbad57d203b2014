"""Text in any encoding reads right, or the run says which `encoding` it needs."""

import codecs

import pytest

from tests.support.reading import read
from tfr_ops.readers.csv.reader import CsvReader
from tfr_ops.readers.text.stream import HEAD_SIZE
from tfr_ops.spec import Source
from tfr_ops.storage.local import LocalStore

CITY = {"id": "int64", "city": "string"}
WESTERN = ["Zürich", "São Paulo", "Tromsø", "A Coruña", "£5", "20°C", "5‰", "ÅÄÖ", "L'Haÿ-les-Roses"]
OTHERS = [
    ("cp1250", ["Wrocław"]),
    ("cp1250", ["Plzeň", "České Budějovice", "Přerov"]),
    ("iso8859-2", ["Łódź", "Gdańsk", "Częstochowa", "Elbląg"]),
    ("cp1254", ["İstanbul", "Eskişehir", "Muğla", "Gümüşhane"]),
    ("cp1257", ["Rīga", "Liepāja", "Jūrmala", "Klaipėda"]),
    ("cp1251", ["Москва"]),
    ("cp1253", ["Αθήνα", "Θεσσαλονίκη"]),
    ("shift_jis", ["東京表"]),
    ("gbk", ["北京"]),
    ("mac_roman", ["Zürich", "Köln", "München", "Düsseldorf"]),
    ("cp850", ["Köln", "Göttingen", "Gießen", "Jönköping", "Österreich"]),
]
ASCII_ROWS = HEAD_SIZE // 8


def table(cities, ascii_rows=0):
    return "id,city\n" + "0,London\n" * ascii_rows + "".join(f"1,{city}\n" for city in cities)


def cities_of(rows):
    return [row["city"] for row in rows]


def encoding_error(result):
    [finding] = result.findings
    assert (finding.check, finding.severity) == ("encoding", "error")
    return finding.message


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("named", [None, "windows-1252", "utf-16-be", "mixed"])
def test_a_byte_order_mark_gives_the_encoding_whatever_the_spec_says(tmp_path, encoding, named):
    cities = ["Wrocław", "東京", "\N{GRINNING FACE}"]
    data = ("\N{BYTE ORDER MARK}" + table(cities)).encode(encoding)
    assert cities_of(read(tmp_path, data, CITY, encoding=named).clean) == cities


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_wide_unicode_without_a_mark_has_to_be_named(tmp_path, encoding):
    data = table(["London"]).encode(encoding)

    assert f"`encoding: {encoding}`" in encoding_error(read(tmp_path, data, CITY))
    assert cities_of(read(tmp_path, data, CITY, encoding=encoding).clean) == ["London"]


@pytest.mark.parametrize(
    ("data", "encoding", "positions"),
    [
        ("c\né\nx\n".encode(), None, [2, 5]),
        (codecs.BOM_UTF8 + "c\né\nx\n".encode(), None, [5, 8]),
        ("c\né\nx\n".encode("utf-16"), None, [2, 5]),
        ("c\né\nx\n".encode("utf-16-le"), "utf-16-le", [2, 5]),
        ("c\né\nx\n".encode("cp1252"), "cp1252", [2, 4]),
        ("c\né\nx\n".encode("cp1252"), "mixed", [2, 4]),
        ("c\nł\nx\n".encode("cp1250"), "cp1250", [2, 4]),
        ("c\n東\nx\n".encode("shift_jis"), "shift_jis", [2, 6]),
    ],
)
def test_the_positions_that_splits_are_hashed_from_do_not_change(tmp_path, data, encoding, positions):
    (tmp_path / "a.csv").write_bytes(data)
    store = LocalStore(tmp_path)
    reader = CsvReader(store, Source(uri=str(tmp_path), encoding=encoding), {})
    (chunk,) = reader.read(list(reader.plan(list(store.list()))))
    assert chunk.positions.tolist() == positions


@pytest.mark.parametrize(("encoding", "cities"), [("cp1252", WESTERN), *OTHERS])
def test_a_legacy_encoding_is_read_only_when_it_is_named(tmp_path, encoding, cities):
    data = table(cities).encode(encoding)

    unnamed = read(tmp_path, data, CITY)

    assert unnamed.rows == []
    assert encoding_error(unnamed).startswith("data is not UTF-8: line 2 cannot be decoded.")
    assert cities_of(read(tmp_path, data, CITY, encoding=encoding).clean) == cities


@pytest.mark.parametrize(("encoding", "city"), [("windows-1252", "Zürich"), ("windows-1250", "Wrocław")])
def test_one_accent_after_the_head_is_an_error_that_names_its_line_and_a_likely_encoding(tmp_path, encoding, city):
    message = encoding_error(read(tmp_path, table([city], ASCII_ROWS).encode(encoding), CITY))

    assert f"line {ASCII_ROWS + 2} " in message
    assert f"`encoding: {encoding}`" in message


@pytest.mark.parametrize("named", [None, "utf-8"])
@pytest.mark.parametrize("unit_size", [500, 2**20])
def test_a_few_accents_block_the_run_though_so_few_bad_records_are_allowed(project, named, unit_size):
    project.put("a.csv", table(["Zürich"], 300).encode("cp1252"))
    project.spec(CITY, source={"encoding": named, "unit_size": unit_size})

    result = project.run()

    assert (result.status, result.records.quarantined, result.acceptable) == ("blocked", 1, True)
    assert [finding.check for finding in result.findings if finding.severity == "error"] == ["encoding"]


@pytest.mark.parametrize("encoding", ["windows-1252", "mixed"])
def test_a_legacy_file_gives_the_same_records_wherever_it_is_cut(project, encoding):
    project.put("a.csv", table(WESTERN * 3).encode("cp1252"))
    project.spec(CITY, source={"encoding": encoding, "unit_size": 50}, shards={"shuffle": False})
    project.run()
    assert cities_of(project.rows()) == WESTERN * 3


def test_a_header_in_a_legacy_encoding_is_checked_too(tmp_path):
    result = read(tmp_path, "id,Miejscowość położenia\n1,x\n".encode("cp1250"), {"id": "int64"}, ignore=["*"])
    assert "line 1 cannot be decoded. It may be windows-1250" in encoding_error(result)


def test_a_column_that_no_feature_reads_is_checked_too(tmp_path):
    result = read(tmp_path, table(["Zürich"]).encode("cp1252"), {"id": "int64"}, ignore=["*"])
    assert "Zürich" not in encoding_error(result)


@pytest.mark.parametrize("broken", [b"Os\xe9lo", b"Oslo\xff", b"O\xff\xfeslo", b"Os\x81lo"])
def test_a_stray_byte_in_utf8_is_an_error_and_costs_only_its_record(tmp_path, broken):
    result = read(tmp_path, table(["Zürich"]).encode() + b"2," + broken + b"\n", CITY)

    assert (cities_of(result.rows), result.faults) == (["Zürich"], [(3, "wrong encoding")])
    assert "`encoding: " in encoding_error(result)


@pytest.mark.parametrize("encoding", ["windows-1252", "mixed"])
def test_a_byte_that_the_named_encoding_lacks_is_an_error(tmp_path, encoding):
    result = read(tmp_path, table(["Bern"]).encode() + b"2,Os\x81lo\n", CITY, encoding=encoding)

    assert cities_of(result.rows) == ["Bern"]
    assert "line 3 cannot be decoded" in encoding_error(result)


def test_damage_in_a_file_that_is_converted_is_named_by_its_byte(tmp_path):
    data = table(["東京"], ASCII_ROWS).encode("shift_jis")
    result = read(tmp_path, data + b"2,\xff\n", CITY, encoding="shift_jis")
    assert f"is not shift_jis: byte {len(data) + 2:,} cannot be decoded" in encoding_error(result)


@pytest.mark.parametrize("named", ["windows-1252", "mixed"])
@pytest.mark.parametrize("line", ['{"id": 1, "city": "Zürich"}\n', '{"id": 1, "city": "Bern", "größe": 1}\n'])
def test_json_follows_the_same_rule(tmp_path, line, named):
    data = line.encode("cp1252")

    assert "line 1 cannot be decoded" in read(tmp_path, data, CITY).findings[0].message
    assert read(tmp_path, data, CITY, encoding=named, ignore=["größe"]).clean[0]["city"] in line


def test_a_stray_nul_does_not_make_a_file_utf16(tmp_path):
    result = read(tmp_path, table(["Zürich", "Be\0rn", *["Basel"] * 9]).encode("cp1252"), CITY, encoding="cp1252")
    assert cities_of(result.clean)[:2] == ["Zürich", "Be\0rn"]


def test_mixed_reads_utf8_and_windows_1252_without_a_warning(tmp_path):
    files = {name: table(["Zürich"]).encode(name) for name in ("utf-8", "utf-16", "cp1252")}
    files["both"] = table(["Zürich"] * 2).encode("cp1252") + "1,Zürich\n".encode()
    assert cities_of(read(tmp_path, files, CITY, encoding="mixed").clean) == ["Zürich"] * 6


@pytest.mark.parametrize(
    ("named", "ascii_rows"), [("windows-1252", 0), ("windows-1252", ASCII_ROWS), ("windows-1250", 0), ("gbk", 0)]
)
def test_a_utf8_file_under_a_legacy_encoding_is_an_error(tmp_path, named, ascii_rows):
    files = {"a.csv": table(["Zürich"] * 9).encode(named), "b.csv": table(["Zürich"], ascii_rows)}
    (finding,) = read(tmp_path, files, CITY, encoding=named).findings

    assert finding.severity == "error"
    assert finding.message.startswith(f'b.csv is valid UTF-8, but source.encoding is {named}, which reads "ü"')


@pytest.mark.parametrize("named", ["utf-16", "utf-16-le"])
def test_a_utf8_file_under_utf16_names_the_option(tmp_path, named):
    assert "`encoding: utf-8`" in encoding_error(read(tmp_path, table(["Zürich"]), CITY, encoding=named))


def test_a_percent_sign_in_a_folder_is_text_unless_it_escapes_utf8(tmp_path):
    files = {"city=Z%C3%BCrich/a.csv": "id\n1\n", "city=5%ab/a.csv": "id\n2\n"}
    assert cities_of(read(tmp_path, files, CITY).clean) == ["5%ab", "Zürich"]
