"""The files that say which colour of a mask is which class: labelmap.txt, class_dict.csv and their like."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tfr_ops.errors import DataError
from tfr_ops.findings import quoted
from tfr_ops.media.masks import MAX_ID, Colours
from tfr_ops.readers.base import Reader
from tfr_ops.readers.pictures.class_lists import require_agreement
from tfr_ops.readers.pictures.texts import read_json, read_lines
from tfr_ops.storage import ObjectInfo

COLOUR_TABLE_NAME = re.compile(r"(?i)(label_?map|class|colou?r|palette)[^/]*\.(txt|csv)$|(^|/)dataset_meta\.json$")
_RGB = r"(?P<r>\d{1,3})[,\s]+(?P<g>\d{1,3})[,\s]+(?P<b>\d{1,3})"
_CVAT_LINE = re.compile(rf"(?P<name>.+?):\s*(?:{_RGB})?\s*:[^:]*:[^:]*")
_PLAIN_LINES = re.compile(rf"{_RGB}[,\s]+(?P<name>\D.*)"), re.compile(rf"(?P<name>\D.*?)[:,\s]+{_RGB}")
_HEX = re.compile(r"#?([0-9a-fA-F]{6})")
_COLUMNS = {
    "r": ("r", "red"),
    "g": ("g", "green"),
    "b": ("b", "blue"),
    "colour": ("color", "colour", "hex", "rgb"),
    "name": ("name", "class", "label", "class_name", "class_names", "label_name", "category"),
    "id": ("id", "index", "idx", "class_id", "label_id"),
}
_BACKGROUND = ("background", "_background_", "__background__")
_BLACK = 0
_MAX_LINE = 1000  # A longer line is no class, and would take the patterns long.
_MAX_FILES = 16  # More files of such names are the labels of images, such as class_1_007.txt.


class _ColourRow(NamedTuple):
    name: str
    colour: int | None
    id: int | None = None


class ColourTable(NamedTuple):
    file: str
    names: list[str]
    """The classes by their ids, with "" for an id that none has."""
    colours: Colours
    sources: Sequence[ObjectInfo] = ()
    """All files that it was read from."""


def is_colour_table(key: str, text: str) -> bool:
    """Whether a CSV file with this text is one, and so is not a table of records."""
    return bool(COLOUR_TABLE_NAME.search(key) and _csv_rows(text.splitlines()))


def colour_table(reader: Reader, others: Iterable[ObjectInfo], *, background_first: bool = False) -> ColourTable | None:
    """The source's table, if it has one. A class's id is its place, unless the table gives ids.

    `background_first` gives 0 to the background, wherever it stands. CVAT's labelmap.txt always means that.
    """
    named = sorted((info for info in others if COLOUR_TABLE_NAME.search(info.key)), key=lambda info: len(info.key))
    tables = []
    sources = []
    for info in named[:_MAX_FILES]:
        if rows := _rows(reader, info):
            sources.append(info)
            is_cvats = info.key.lower().endswith("labelmap.txt")
            tables.append(_table(info.key, _with_background_first(rows) if background_first or is_cvats else rows))
    require_agreement({table.file: table.names for table in tables}, "Remove the one that the masks do not follow.")
    if not tables:
        return None
    longest = max(tables, key=lambda table: len(table.names))
    colours: Colours = {}
    for table in tables:
        for colour, number in table.colours.items():
            if colours.setdefault(colour, number) != number:
                files = " and ".join(table.file for table in tables)
                raise DataError(f"{files} give the colour #{colour:06x} to different classes. Remove the wrong one.")
    return longest._replace(colours=colours, sources=sources)


def _rows(reader: Reader, info: ObjectInfo) -> list[_ColourRow]:
    """Empty if the file is no table of colours."""
    if info.key.lower().endswith(".json"):
        return _datumaro_rows(read_json(reader, info))
    lines = [line[:_MAX_LINE] for line in read_lines(reader, info)]
    if rows := _csv_rows(lines):
        return rows
    lines = [line for line in lines if not line.startswith("#")]
    for pattern in (_CVAT_LINE, *_PLAIN_LINES):
        matches = list(filter(None, map(pattern.fullmatch, lines)))
        if len(matches) == len(lines):
            return [_ColourRow(match["name"].strip(), _colour(match.group("r", "g", "b"))) for match in matches]
    return []


def _csv_rows(lines: Sequence[str]) -> list[_ColourRow]:
    try:
        header, *records = csv.reader(filter(str.strip, lines), skipinitialspace=True)
    except (csv.Error, ValueError):
        return []
    titles = [title.strip("\N{BYTE ORDER MARK} ").lower().replace(" ", "_") for title in header]
    if any(len(record) != len(titles) for record in records):
        return []
    rows = list(_named_rows(titles, records))
    return rows if all(row.name and row.colour is not None for row in rows) else []


def _named_rows(titles: list[str], records: list[list[str]]) -> Iterator[_ColourRow]:
    places = {column: titles.index(title) for column, known in _COLUMNS.items() for title in known if title in titles}
    for record in records:
        cells = dict.fromkeys(_COLUMNS, "") | {column: record[place].strip() for column, place in places.items()}
        if in_hex := _HEX.fullmatch(cells["colour"]):
            colour: int | None = int(in_hex[1], 16)
        else:
            colour = _colour(re.findall(r"\d+", cells["colour"]) or [cells[channel] for channel in "rgb"])
        yield _ColourRow(cells["name"], colour, int(cells["id"]) if re.fullmatch(r"\d{1,9}", cells["id"]) else None)


def _datumaro_rows(content: Any) -> list[_ColourRow]:
    try:
        labels = content["label_map"].items()
        pairs = zip(labels, content["segmentation_colors"], strict=True)
        return [_ColourRow(str(name), _colour(channels), int(number)) for (number, name), channels in pairs]
    except (TypeError, KeyError, ValueError, AttributeError):
        return []


def _colour(channels: Sequence[Any]) -> int | None:
    """Red, green and blue as one number, or None if they are no colour."""
    try:
        red, green, blue = map(int, channels)
        return int.from_bytes(bytes([red, green, blue]))
    except (TypeError, ValueError):
        return None


def _with_background_first(rows: list[_ColourRow]) -> list[_ColourRow]:
    if any(row.id is not None for row in rows):
        return rows
    background = next((row for row in rows if row.name.lower() in _BACKGROUND), None)
    if background is None:
        background = next((row for row in rows[:1] if row.colour == _BLACK), None)
    if background is None:
        is_black_free = all(row.colour != _BLACK for row in rows)
        background = _ColourRow("background", _BLACK if is_black_free else None)
    return [background, *(row for row in rows if row is not background)]


def _table(file: str, rows: list[_ColourRow]) -> ColourTable:
    names: dict[int, str] = {}
    colours: Colours = {}
    for place, row in enumerate(rows):
        number = place if row.id is None else row.id
        if not 0 <= number <= MAX_ID:
            raise DataError(f"{file} gives {quoted(row.name)} the id {number:,}. A mask holds 0 to {MAX_ID:,}.")
        names.setdefault(number, row.name)
        if row.colour is not None and colours.setdefault(row.colour, number) != number:
            both = f"{quoted(names[colours[row.colour]])} and {quoted(row.name)}"
            raise DataError(f"{file} gives {both} one colour, so masks cannot tell them apart. Give each its own.")
    return ColourTable(file, [names.get(number, "") for number in range(max(names) + 1)], colours)
