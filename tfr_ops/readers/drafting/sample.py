"""All of a small source, or an even sample of a large one, as one column for each name."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import pyarrow as pa
from pydantic import ByteSize

from tfr_ops.features.base import is_list, is_text, plain
from tfr_ops.features.text import to_json, to_string
from tfr_ops.findings import Finding, Reject
from tfr_ops.readers.base import Chunk, Piece, Reader
from tfr_ops.readers.columns import folded
from tfr_ops.readers.conform import with_folders
from tfr_ops.readers.drafting.guess import SampledColumn
from tfr_ops.readers.notation import Marks, Notation
from tfr_ops.readers.text.reader import TextReader
from tfr_ops.readers.text.scanner import BARE_NANS, QUOTED, Layout
from tfr_ops.records.arrays import is_valid, whole
from tfr_ops.storage import ObjectInfo

T = TypeVar("T")

SAMPLE_SIZE = 96 * 2**20
_MAX_FILES = 2000
_SAMPLE_POINTS = 24
_SMALL_FILE = 2**20
_REJECT_SIZE = 1000  # About what a bad record takes in memory.


@dataclass
class SourceSample:
    columns: dict[str, pa.Array] = field(default_factory=dict)
    spellings: dict[str, dict[str, None]] = field(default_factory=dict)
    """For each column, how the files write its name."""
    untyped: set[str] = field(default_factory=set)
    """Columns whose text may stand for a value of any type."""
    mixed: set[str] = field(default_factory=set)
    """Columns that are nested in some files and not in others, here as JSON text."""
    bare_nans: Counter[str] = field(default_factory=Counter)
    """For each column of JSON strings, how many of its values are NaN without quotes."""
    step_sizes: dict[str, set[int]] = field(default_factory=dict)
    int_or_float: set[str] = field(default_factory=set)
    files: pa.Array = field(default_factory=lambda: pa.array([], pa.string()))
    """The file of each row."""
    rows: int = 0
    complete: bool = True
    marks: Marks | None = None
    rejects: list[Reject] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    layouts: list[Layout] = field(default_factory=list)
    """The layout of each text file."""
    undecoded: list[bytes] = field(default_factory=list)
    """Some of the text that could not be decoded."""

    @property
    def texts(self) -> dict[str, pa.Array]:
        """The columns of text."""
        return {name: values for name, values in self.columns.items() if is_text(values.type)}

    def sampled_columns(self, notation: Notation, source_format: str, partitions: int) -> list[SampledColumn]:
        return [
            SampledColumn(
                name,
                values,
                untyped=name in self.untyped,
                notation=notation,
                marks=self.marks,
                in_examples=source_format == "tfrecord",
                step_sizes=self.step_sizes.get(name),
                mixed=name in self.mixed,
                partitions=partitions,
            )
            for name, values in self.columns.items()
        ]


def take_sample(
    reader: Reader, objects: Sequence[ObjectInfo], *, all_files: bool = False, size: int | None = None
) -> SourceSample:
    """`size` is about how many bytes of the source to read, if not SAMPLE_SIZE."""
    sample = SourceSample()
    parts: dict[str, dict[int, pa.Array]] = {}
    spellings: dict[str, str] = {}
    files = []
    typed = set[str]()
    for number, chunk in enumerate(_chunks(reader, objects, sample, all_files, size or SAMPLE_SIZE)):
        table = with_folders(chunk)
        rows = len(chunk.positions)
        metadata = {column.name: column.metadata or {} for column in chunk.table.schema}
        for column, values in zip(table.schema, table.columns, strict=True):
            # A file that spells a name differently has the same column, unless it has both spellings.
            name = spellings.setdefault(folded(column.name), column.name)
            name = column.name if name in metadata or number in parts.get(name, ()) else name
            if name and rows:
                parts.setdefault(name, {})[number] = plain(whole(values))
                sample.spellings.setdefault(name, {})[column.name] = None
                if column.name in metadata and (chunk.lines is None or QUOTED in metadata[column.name]):
                    typed.add(name)
                    sample.bare_nans[name] += int(metadata[column.name].get(BARE_NANS, 0))
        files.append(pa.repeat(chunk.files, rows) if isinstance(chunk.files, str) else whole(chunk.files))
        sample.rows = sample.rows + rows
        sample.marks = chunk.marks or sample.marks
        sample.step_sizes |= chunk.step_sizes
        sample.int_or_float |= chunk.int_or_float
        sample.rejects += chunk.rejects
        sample.findings += chunk.findings
    sample.columns = {name: _joined(by_chunk, [len(keys) for keys in files]) for name, by_chunk in parts.items()}
    nested = {
        name for name, by_chunk in parts.items() if any(pa.types.is_nested(part.type) for part in by_chunk.values())
    }
    sample.mixed = {name for name in nested if not pa.types.is_nested(sample.columns[name].type)}
    sample.untyped = parts.keys() - typed
    sample.files = pa.concat_arrays(files) if files else sample.files
    if isinstance(reader, TextReader):
        sample.layouts = list(reader.layouts.values())
        sample.undecoded = reader.undecoded
    return sample


def spread(items: Sequence[T], most: int) -> list[T]:
    """Up to `most` evenly spaced items, including the first and the last."""
    return [items[at] for at in np.unique(np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int))]


def spread_rows(values: pa.Array, most: int) -> np.ndarray:
    """The numbers of up to `most` evenly spaced rows that have a value."""
    return np.array(spread(np.flatnonzero(is_valid(values)).tolist(), most), np.int64)


def _chunks(
    reader: Reader, objects: Sequence[ObjectInfo], sample: SourceSample, all_files: bool, sample_size: int
) -> Iterator[Chunk]:
    total = sum(info.size for info in objects)
    most = _MAX_FILES if total <= sample_size else max(_SAMPLE_POINTS, len(objects) * sample_size // total)
    chosen = list(objects) if all_files else spread(objects, min(most, _MAX_FILES))
    # Cutting any other format may read a whole file, which is too slow for a sample.
    cut = total > sample_size and reader.source.format in ("csv", "jsonl", "parquet", "delta", "iceberg")
    reader.source = reader.source.model_copy(
        update={"unit_size": ByteSize(sample_size // _SAMPLE_POINTS if cut else 2**60)}
    )
    pieces = list(reader.plan(chosen))
    small = [piece for piece in pieces if _is_small_file(piece)]
    large = [piece for piece in pieces if not _is_small_file(piece)]
    groups: list[list[Piece]] = [
        *([small] if small else []),
        *([piece] for piece in spread(large, 4 * _SAMPLE_POINTS if total <= sample_size else _SAMPLE_POINTS)),
    ]
    sample.complete = len(chosen) == len(objects) and sum(map(len, groups)) == len(pieces)
    room = 3 * sample_size
    for number, group in enumerate(groups):
        share = room // (len(groups) - number)
        for chunk in reader.read(group):
            if not isinstance(chunk, Chunk):
                continue
            if share < 0:
                sample.complete = False
                break
            if not group[0].exact:  # It may have begun inside a record, and its lines count from there.
                chunk.rejects = []
            # Trying a type copies a column several times, so one column may fill only 40% of the room.
            largest = max((column.nbytes for column in chunk.table.columns), default=0)
            size = max(chunk.table.nbytes, 5 * largest // 2) + _REJECT_SIZE * len(chunk.rejects)
            share = share - size
            room = room - size
            yield chunk


def _is_small_file(piece: Piece) -> bool:
    return piece.length == piece.size and piece.size < _SMALL_FILE


def _joined(parts: dict[int, pa.Array], sizes: list[int]) -> pa.Array:
    kinds = list(dict.fromkeys(part.type for part in parts.values() if part.null_count < len(part)))
    wider = [pa.int64(), pa.float64()] if all(map(_is_number, kinds)) and len(kinds) > 1 else []
    for kind in wider or kinds or [pa.string()]:
        with suppress(pa.ArrowException):
            return pa.concat_arrays([_as(parts.get(at), size, kind) for at, size in enumerate(sizes)])
    texts = {at: to_string(to_json(part))[0] for at, part in parts.items()}
    return pa.concat_arrays([_as(texts.get(at), size, pa.string()) for at, size in enumerate(sizes)])


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind)


def _as(part: pa.Array | None, size: int, kind: pa.DataType) -> pa.Array:
    if part is None or part.null_count == size:
        return pa.nulls(size, kind)
    if part.type != kind and not (
        (is_list(kind) and is_list(part.type)) or (_is_number(kind) and _is_number(part.type))
    ):
        raise pa.ArrowInvalid("Only numbers widen.")
    return part if part.type == kind else part.cast(kind)
