"""Records that name images in other objects.

Those images are inputs too, and their bytes are most of the work. So such records are read once, at ingest. Their
images are pinned, and the plan holds the records themselves, in slices that are sized by those images.
"""

import dataclasses
import json
import tempfile
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, zip_longest
from operator import attrgetter, itemgetter
from typing import IO

import pyarrow as pa

from tfr_ops.readers.base import Chunk, Extent, Piece, Pin, Pins, Reader
from tfr_ops.readers.columns import first_value, match_columns
from tfr_ops.readers.conform import notation_of, with_folders
from tfr_ops.readers.file_cells import file_cells
from tfr_ops.readers.files import is_readme
from tfr_ops.readers.frozen import FrozenChunk
from tfr_ops.readers.image_column import Cell, files_of, paths_by_file
from tfr_ops.readers.image_paths import ImageFinder
from tfr_ops.readers.listing.companions import without_images
from tfr_ops.readers.listing.splits import source_splits
from tfr_ops.readers.pictures.path_splits import PathSplits
from tfr_ops.readers.privacy import hide_in_rejects
from tfr_ops.spec import Features
from tfr_ops.spill import Spilled, batched, spilled_sort
from tfr_ops.storage import ObjectInfo, Store

_SLICE_SIZE = 16 * 2**20
_ROWS_PER_SLICE = 1000
_FILES_AT_ONCE = 1000
_ROW_WEIGHT = 32  # A unit reads its neighbours' plans with its own, so a byte in the plan counts for more.


class LinkedReader(Reader):
    _spool: IO[str] | None = None

    @abstractmethod
    def records(self, objects: Sequence[ObjectInfo]) -> Iterator[Chunk]:
        """All records, in order, with image paths in place of images."""

    @abstractmethod
    def cells(self, chunk: Chunk) -> list[list[Cell]]:
        """Each column of images."""

    @abstractmethod
    def look_up(
        self, named: Iterable[tuple[str, str]], listed: Sequence[ObjectInfo], partition: str
    ) -> Iterable[ObjectInfo]:
        """The images that these files and their paths lead to, each once."""

    @abstractmethod
    def pin_of(self, file: str, path: str) -> Pin:
        """The image that one path leads to. It is called after `look_up`."""

    def pin(self, objects: Sequence[ObjectInfo], partition: str) -> Sequence[ObjectInfo]:
        self._spool = tempfile.TemporaryFile("w+")  # noqa: SIM115
        named = Spilled[tuple[str, str]]()
        for chunk in self.records(objects):
            pairs: set[tuple[str, str]] = set()
            for cells in self.cells(chunk):
                for file, paths in paths_by_file(zip(files_of(chunk), cells, strict=True)).items():
                    pairs.update((file, path) for path in paths)
            named.extend(sorted(pairs))
            print(json.dumps(FrozenChunk.of(chunk).to_json()), file=self._spool)
        return spilled_sort(self.look_up(named, objects, partition), attrgetter("key"))

    def plan(self, objects: Sequence[ObjectInfo]) -> Iterable[Piece]:
        if self._spool is None:
            self.pin(objects, "")
        assert self._spool is not None
        with self._spool as spool:
            self._spool = None
            spool.seek(0)
            for line in spool:
                yield from self._slices(self.with_splits(FrozenChunk.from_json(json.loads(line))))

    def with_splits(self, frozen: FrozenChunk) -> FrozenChunk:
        """The records with the splits that are known only once all have been read."""
        return frozen

    def read(self, pieces: Sequence[Piece]) -> Iterator[Chunk | Extent]:
        return (FrozenChunk.from_json(piece.details["slice"]).chunk() for piece in pieces)

    def _slices(self, frozen: FrozenChunk) -> Iterator[Piece]:
        chunk = frozen.chunk()
        files = files_of(chunk)
        columns = self.cells(chunk)
        max_size = min(self.source.unit_size, _SLICE_SIZE)
        min_weight = max_size // _ROWS_PER_SLICE + _ROW_WEIGHT * chunk.table.nbytes // max(1, len(files))
        start = 0
        size = 0
        pins = Pins()
        for row, file in enumerate(files):
            row_cells = (cells[row] for cells in columns)
            row_pins = {path: self.pin_of(file, path) for path in row_cells if isinstance(path, str)}
            weight = max(min_weight, sum(pin.size for pin in row_pins.values() if isinstance(pin, ObjectInfo)))
            if row > start and size + weight > max_size:
                yield _piece(frozen, start, row, size, pins)
                start = row
                size = 0
                pins = Pins()
            pins.setdefault(file, {}).update(row_pins)
            size += weight
        yield _piece(frozen, start, len(files), size, pins)


class LinkedTable(LinkedReader):
    """Any table format, where features are read from files. Those that the table itself holds need no linking."""

    def __init__(self, table: Reader) -> None:
        super().__init__(table.store, table.source, table.features)
        self.table = table
        self.hidden = table.hidden
        self._embedded = False
        self._path_splits: PathSplits | None = None

    @classmethod
    def recognises(cls, store: Store, objects: Sequence[ObjectInfo]) -> bool:
        return False

    def cells(self, chunk: Chunk) -> list[list[Cell]]:
        table = with_folders(chunk)
        matched = match_columns(self.features, table.column_names)
        file_columns: list[list[Cell]] = []
        for name, columns in matched.items():
            feature = self.features[name]
            if feature.is_media or feature.file:
                rows = file_cells(first_value(table, columns), chunk, feature)
                file_columns += map(list, zip_longest(*(cells or () for cells in rows)))  # A column for each frame.
        return file_columns

    def look_up(
        self, named: Iterable[tuple[str, str]], listed: Sequence[ObjectInfo], partition: str
    ) -> Iterable[ObjectInfo]:
        self._finder = ImageFinder(self, listed, partition)
        for file, pairs in groupby(named, itemgetter(0)):
            self._finder.look_up(self._finder.start_of(file), (path for _, path in pairs))
        return self._finder.found.values()

    def pin_of(self, file: str, path: str) -> Pin:
        return self._finder.pin(self._finder.start_of(file), path)

    def pin(self, objects: Sequence[ObjectInfo], partition: str) -> Sequence[ObjectInfo]:
        kinds: set[type] = set()
        for chunk in self.records(objects):
            kinds = {type(cell) for cells in self.cells(chunk) for cell in cells if cell is not None}
            if kinds:
                break
        self._embedded = str not in kinds and not self.source.images
        if self._embedded:
            return []
        tables = Spilled(info.key for info in without_images(objects) if not is_readme(info.key))
        if self.source.splits is not False and not source_splits(tables, self.source.splits).by_file:
            self._path_splits = PathSplits(tables, self.source.splits, is_partitioned=self.source.partitioned)
        return super().pin(objects, partition)

    def with_splits(self, frozen: FrozenChunk) -> FrozenChunk:
        """Where the tables' own names give no splits, the folders of the files that their records name may."""
        if not (self._path_splits and self._path_splits.names):
            return frozen
        chunk = frozen.chunk()
        if chunk.splits is None:
            splits = list(map(self._path_splits.split_of, self._first_paths(chunk)))
            chunk.splits = pa.array(splits, pa.string())
            chunk.findings += self._path_splits.findings(splits)
        return FrozenChunk.of(chunk)

    def _first_paths(self, chunk: Chunk) -> list[str | None]:
        """The first path that each record has."""
        rows = zip(*self.cells(chunk), [None] * len(chunk.positions), strict=True)
        return [next((cell for cell in row if isinstance(cell, str)), None) for row in rows]

    def plan(self, objects: Sequence[ObjectInfo]) -> Iterable[Piece]:
        return self.table.plan(objects) if self._embedded else super().plan(objects)

    def read(self, pieces: Sequence[Piece]) -> Iterator[Chunk | Extent]:
        if "slice" in pieces[0].details:
            yield from super().read(pieces)
            return
        for item in self.table.read(pieces):
            if isinstance(item, Chunk):
                item.follows_paths = False
            yield item

    def records(self, objects: Sequence[ObjectInfo]) -> Iterator[Chunk]:
        planned = self.table.plan(without_images(objects))
        for uncut, pieces in groupby(planned, lambda piece: piece.length == piece.size):
            for item in self._read_in_batches(pieces) if uncut else self._read_in_order(pieces):
                if isinstance(item, Chunk):
                    # A slice may have too few values to detect whether the day or the month comes first.
                    item.notation = item.notation or notation_of(item, with_folders(item), self.table.features)
                    if self._path_splits:
                        self._path_splits.add(filter(None, self._first_paths(item)))
                    yield self._without_unread(item)

    def _without_unread(self, chunk: Chunk) -> Chunk:
        """The plan is stored, so it holds no more of the records than the features need."""
        names = chunk.table.column_names
        read = {column for columns in match_columns(self.features, names).values() for column in columns}
        if not read:  # One empty column keeps the number of rows.
            table = pa.table({name: pa.nulls(len(chunk.table)) for name in names[:1]})
        else:
            table = chunk.table.select([name for name in names if name in read])
        unread = [name for name in names if name not in table.column_names]
        rejects = hide_in_rejects(chunk.rejects, self)
        return dataclasses.replace(chunk, table=table, unread=[*unread, *chunk.unread], rejects=rejects)

    def _read_in_batches(self, pieces: Iterator[Piece]) -> Iterator[Chunk | Extent]:
        return chain.from_iterable(map(self.table.read, batched(pieces, _FILES_AT_ONCE)))

    def _read_in_order(self, pieces: Iterable[Piece]) -> Iterator[Chunk]:
        """Each piece of a cut file begins where the one before it ended, and its lines count on from there."""
        ended = lines = 0
        for piece in pieces:
            if piece.exact:
                lines = 0
            else:
                piece = piece.model_copy(update={"start": ended, "end": max(ended, piece.end or 0), "exact": True})
            for item in self.table.read([piece]):
                if isinstance(item, Extent):
                    ended = item.ended
                    lines += item.lines
                    continue
                rejects = [
                    reject.model_copy(update={"line": reject.line + lines}) if reject.line else reject
                    for reject in item.rejects
                ]
                file_lines = None if item.lines is None else item.lines + lines
                yield dataclasses.replace(item, lines=file_lines, rejects=rejects)


def with_links(reader: Reader) -> Reader:
    """The reader to plan and read with."""
    is_table = not (reader.loads_images or reader.holds_files)
    return LinkedTable(reader) if is_table and names_files(reader.features) else reader


def names_files(features: Features) -> bool:
    return any(feature.is_media or feature.file for feature in features.values())


def _piece(frozen: FrozenChunk, start: int, stop: int, size: int, pins: Pins) -> Piece:
    rest = frozen.rest | {"pins": pins}
    if start:  # The first slice has them.
        rest.update(rejects=[], findings=[], classes={})
    part = FrozenChunk(frozen.table[start:stop], frozen.by_row[start:stop], rest)
    details = {"slice": part.to_json(), "slice_files": list(pins)}
    return Piece(key=next(iter(pins), ""), size=max(1, size), etag="", details=details)
