"""Text in any encoding reads right, or the run says which `encoding` it needs."""

import codecs

import pytest

from tests.support.reading import read
from tfr_ops.readers.csv import CsvReader
from tfr_ops.readers.text.stream import HEAD_SIZE
from tfr_ops.spec import Source
from tfr_ops.storage.local import LocalStore

CITY = {"id": "int64", "city": "string"}
WESTERN = [
    "Zürich",
    "São Paulo",
    "Tromsø",
    "Málaga",
    "Besançon",
    "A Coruña",
    "£5",
    "20°C",
    "5‰",
    "ÅÄÖ",
    "L'Haÿ-les-Roses",
]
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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("mark", ["", "\N{BYTE ORDER MARK}"])
def test_unicode_is_detected_with_or_without_a_byte_order_mark(tmp_path, encoding, mark):
    cities = ["Wrocław", "東京", "\N{GRINNING FACE}"]
    assert cities_of(read(tmp_path, (mark + table(cities)).encode(encoding), CITY).clean) == cities


@pytest.mark.parametrize("stored", ["utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("named", ["utf-8", "windows-1252"])
def test_a_byte_order_mark_or_utf16_overrides_the_spec(tmp_path, stored, named):
    assert cities_of(read(tmp_path, table(WESTERN).encode(stored), CITY, encoding=named).clean) == WESTERN


@pytest.mark.parametrize(
    ("data", "encoding", "positions"),
    [
        ("c\né\nx\n".encode(), None, [2, 5]),
        (codecs.BOM_UTF8 + "c\né\nx\n".encode(), None, [5, 8]),
        ("c\né\nx\n".encode("utf-16"), None, [2, 5]),
        ("c\né\nx\n".encode("utf-16-le"), None, [2, 5]),
        ("c\né\nx\n".encode("cp1252"), None, [2, 4]),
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


@pytest.mark.parametrize("cities", [WESTERN, *([city] for city in WESTERN)], ids=" ".join)
def test_windows_1252_is_read_with_a_warning_that_shows_a_value(tmp_path, cities):
    data = table(cities).encode("cp1252")
    guessed = read(tmp_path, data, CITY)

    assert cities_of(guessed.rows) == cities
    assert [(found.severity, f'"{cities[0]}"' in found.message) for found in guessed.findings] == [("warning", True)]
    assert cities_of(read(tmp_path, data, CITY, encoding="windows-1252").clean) == cities


@pytest.mark.parametrize(
    ("encoding", "city", "severity"), [("cp1252", "Zürich", "warning"), ("cp1250", "Wrocław", "error")]
)
def test_the_first_accent_may_come_after_the_head(tmp_path, encoding, city, severity):
    result = read(tmp_path, table([city], ASCII_ROWS).encode(encoding), CITY)

    assert result.rows[-1]["city"] == city.encode(encoding).decode("cp1252")
    assert [(found.severity, city in found.message) for found in result.findings] == [(severity, True)]


@pytest.mark.parametrize(("encoding", "cities"), OTHERS)
@pytest.mark.parametrize("option", [{}, {"encoding": "mixed"}])
def test_another_legacy_encoding_is_an_error_that_asks_for_its_name(tmp_path, encoding, cities, option):
    data = table(cities).encode(encoding)

    (finding,) = read(tmp_path, data, CITY, **option).findings
    assert (finding.check, finding.severity, "`encoding: " in finding.message) == ("encoding", "error", True)
    assert cities_of(read(tmp_path, data, CITY, encoding=encoding).clean) == cities


def test_a_polish_file_blocks_the_run_and_the_message_shows_both_readings(project):
    project.put("a.csv", table(["Zürich"]).encode("cp1252"))
    project.put("b.csv", table(["Wrocław"]).encode("cp1250"))
    project.spec(CITY)
    result = project.cli("run", project.path, "--workers", 1)

    assert result.exit_code != 0
    assert all(
        text in " ".join(result.output.split()) for text in ("b.csv", "Wroc³aw", "Wrocław", "encoding: windows-1250")
    )


def test_a_header_in_a_legacy_encoding_is_checked_too(tmp_path):
    result = read(tmp_path, "id,Miejscowość położenia\n1,x\n".encode("cp1250"), {"id": "int64"}, ignore=["*"])
    assert [(found.severity, "encoding: windows-1250" in found.message) for found in result.findings] == [
        ("error", True)
    ]


@pytest.mark.parametrize(
    ("city", "broken"),
    [("Zürich", b"Os\xe9lo"), ("Bern", b"Oslo\xff"), ("Bern", b"O\xff\xfeslo"), ("Bern", b"Os\x81lo")],
)
def test_a_stray_byte_in_utf8_costs_its_record(tmp_path, city, broken):
    result = read(tmp_path, table([city]).encode() + b"2," + broken + b"\n", CITY)
    assert (cities_of(result.rows), result.faults, result.findings) == ([city], [(3, "wrong encoding")], [])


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
    assert finding.message.startswith(f'b.csv looks like UTF-8, but source.encoding is {named}, which reads "ü"')


@pytest.mark.parametrize("named", ["utf-16", "utf-16-le"])
def test_a_utf8_file_under_utf16_names_the_option(tmp_path, named):
    (finding,) = read(tmp_path, table(["Zürich"]), CITY, encoding=named).findings
    assert (finding.severity, "source.encoding" in finding.message) == ("error", True)


def test_a_windows_1252_record_under_utf8_names_the_option(tmp_path):
    (reject,) = read(tmp_path, table(["Zürich"]).encode("cp1252"), CITY, encoding="utf-8").rejects
    assert "source.encoding is utf-8" in reject.message
