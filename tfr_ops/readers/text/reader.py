"""Reading text files: large ones in pieces, small ones many at a time."""

from abc import abstractmethod
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tfr_ops.findings import Finding, Reject, quoted
from tfr_ops.readers.base import Chunk, Extent, Piece, Reader
from tfr_ops.readers.columns import match_columns
from tfr_ops.readers.files import SMALL_FILE, survey, unreadable, without_readmes
from tfr_ops.readers.notation import Notation
from tfr_ops.readers.privacy import is_shown
from tfr_ops.readers.text.decoding import decode_cells
from tfr_ops.readers.text.encodings import (
    WINDOWS_1252,
    detect_legacy,
    legacy_finding,
    spec_name,
    utf8_finding,
    utf8_lead,
)
from tfr_ops.readers.text.scanner import (
    DETAIL,
    END,
    LINE,
    MAX_RECORD_SIZE,
    START,
    STATE,
    TOO_LONG,
    VALID,
    Layout,
    Scanner,
)
from tfr_ops.readers.text.stream import BLOCK_SIZE, HEAD_SIZE, Text, Unreadable, joined_blocks, open_text, past_line
from tfr_ops.records.arrays import as_bytes, from_numpy, whole
from tfr_ops.spec import Features, Source
from tfr_ops.spec.source import MIXED
from tfr_ops.storage import ObjectInfo, Store, fetch_ahead

_TOO_LONG = "too long", f"it is longer than the limit of {MAX_RECORD_SIZE >> 20} MiB."
_MAX_RECORD_SHOWN = 10_000
_VALUES_SAMPLED = 1000
_DOUBTS_EXAMINED = 100
_WIDE = 500  # Features. Each costs some time in each chunk.


class _TextFile(NamedTuple):
    key: str
    text: Text
    layout: Layout
    from_start: bool = True
    """False in a later piece, whose lines are counted from where it begins."""


class TextReader(Reader):
    single_bytes = False
    """Whether cells can be decoded one by one from encodings such as Windows-1252."""

    def __init__(self, store: Store, source: Source, features: Features) -> None:
        super().__init__(store, source, features)
        self.layouts: dict[str, Layout] = {}
        """Of the files that were opened, for `init`."""
        self.encodings: set[str] = set()
        """Those that were detected in them, for `init`. ASCII adds none."""

    @abstractmethod
    def layout(self, key: str, text: Text) -> Layout:
        """Detects the layout from the head of the file. Raises Unreadable."""

    @abstractmethod
    def scanner(self, dialect: Any) -> Scanner: ...

    def finish(self, chunk: Chunk, dialect: Any) -> Chunk:
        return chunk

    def doubts(self, text: Text, layout: Layout, place: str, record: bytes, detail: int) -> list[Finding]:
        """What to say of a record that the scanner finds doubtful."""
        return []

    @classmethod
    def peek(cls, store: Store, info: ObjectInfo) -> bytes | None:
        """The start of the text, or None if the file is not text."""
        with suppress(Unreadable):
            blocks = store.stream(info.key, etag=info.etag, block_size=HEAD_SIZE)
            return open_text(blocks, None, single_bytes=True).head
        return None

    def plan(self, objects: Sequence[ObjectInfo]) -> Iterator[Piece]:
        objects = without_readmes(objects)
        large = (info for info in objects if self._piece_count(info) > 1)
        cuts = fetch_ahead(self._cut, large, ahead=8)
        for info in objects:
            yield from next(cuts) if self._piece_count(info) > 1 else super().plan([info])

    def _piece_count(self, info: ObjectInfo) -> int:
        return round(info.size / self.source.unit_size)

    def _cut(self, info: ObjectInfo) -> list[Piece]:
        entire = Piece(key=info.key, size=info.size, etag=info.etag)
        with suppress(Unreadable):
            file = self._open(entire, self._blocks(entire, 0))
            if file.text.as_stored and file.layout.line_by_line:
                notation, _ = survey(self._read_whole(file), self.features)
                count = self._piece_count(info)
                details = {"notation": list(notation)}
                return [
                    entire.model_copy(update={"start": start, "end": end, "exact": not start, "details": details})
                    for start, end in pairwise(info.size * edge // count for edge in range(count + 1))
                ]
        return [entire]

    def read(self, pieces: Sequence[Piece]) -> Iterator[Chunk | Extent]:
        if pieces and pieces[0].end is not None:
            yield from self._read_cut(pieces[0])
            return
        batch: list[_TextFile] = []
        size = 0
        for piece, data in zip(pieces, fetch_ahead(self._fetch_small, pieces), strict=True):
            try:
                file = self._open(piece, self._blocks(piece, 0) if data is None else [data])
            except Unreadable as error:
                yield unreadable(piece.key, str(error))
                continue
            small = len(file.text.head) < HEAD_SIZE
            if not small or size > BLOCK_SIZE:
                yield from self._read_small(batch)
                batch = []
                size = 0
            if small:
                batch.append(file)
                size += len(file.text.head)
            else:
                yield from survey(self._read_whole(file), self.features)[1]
        yield from self._read_small(batch)

    def _fetch_small(self, piece: Piece) -> bytes | None:
        if not piece.size:
            return b""
        return self.store.read(piece.key, etag=piece.etag) if piece.size <= SMALL_FILE else None

    def _blocks(self, piece: Piece, at: int) -> Iterator[bytes]:
        """Blocks from `at` on. Past the piece's end they start small, as only the rest of one record is needed."""
        stop = piece.start + piece.length
        while at < piece.size:
            size = min(stop - at if at < stop else max(2**16, at - stop), BLOCK_SIZE if at else HEAD_SIZE)
            yield self.store.read(piece.key, at, at + size, etag=piece.etag)
            at += size

    def _open(self, piece: Piece, blocks: Iterable[bytes]) -> _TextFile:
        text = open_text(
            blocks, None if self.source.encoding == MIXED else self.source.encoding, single_bytes=self.single_bytes
        )
        layout = self.layouts[piece.key] = self.layout(piece.key, text)
        self.encodings.update(filter(None, [text.detected]))
        if text.overridden_utf8:
            finding = utf8_finding(piece.key, str(self.source.encoding), text.overridden_utf8)
            layout = layout._replace(findings=(*layout.findings, finding))
        return _TextFile(piece.key, text._replace(overridden_utf8=b""), layout)

    def _read_whole(self, file: _TextFile) -> Iterator[Chunk]:
        blocks: Iterator[bytes] = chain([file.text.head[file.layout.body :]], file.text.rest)
        if len(self.features) >= _WIDE:
            blocks = joined_blocks(blocks, 4 * BLOCK_SIZE)
        try:
            yield from self._stream(file, blocks, file.layout.body, 2**62, file.layout.lines)
        except Unreadable as error:
            yield unreadable(file.key, str(error))

    def _read_cut(self, piece: Piece) -> Iterator[Chunk | Extent]:
        file = self._open(piece, [self.store.read(piece.key, 0, HEAD_SIZE, etag=piece.etag)])
        file = file._replace(from_start=not piece.start)
        began = max(piece.start, file.layout.body)
        stop = piece.start + piece.length
        if piece.exact or began == file.layout.body:
            blocks = self._blocks(piece, began)
        else:
            skipped, blocks = past_line(self._blocks(piece, began - 1), limit=piece.length + 1)
            began += skipped - 1
        chunks = self._stream(file, blocks, began, stop, 0 if piece.start else file.layout.lines)
        while True:
            try:
                chunk = next(chunks)
            except StopIteration as end:
                yield end.value
                return
            chunk.notation = Notation(*piece.details["notation"])
            yield chunk

    def _stream(
        self, file: _TextFile, blocks: Iterator[bytes], offset: int, stop: int, lines: int
    ) -> Generator[Chunk, None, Extent]:
        """The records that begin between `offset`, where the blocks start, and `stop`."""
        scanner = self.scanner(file.layout.dialect)
        began = offset
        text = b""
        at = 0
        coming = next(blocks, None) if offset < stop else None
        while offset + at < stop:
            data = as_bytes(text)
            scanner.used[:] = 0
            at, count, full, failure = scanner.scan(data, at, min(stop - offset, len(data)), coming is None)
            if scanner.count:
                yield self._chunk(scanner, data, [file], np.array([[scanner.count, offset, lines]]))
            if failure:
                raise Unreadable(failure)
            lines += count
            if full or offset + at >= stop:
                continue
            if coming is None:
                break
            offset = offset + at
            text = text[at:]
            at = 0
            if len(text) > MAX_RECORD_SIZE + 2:
                if not file.layout.line_by_line:
                    raise Unreadable(f"has a record in line {lines + 1} that cannot be read: {_TOO_LONG[1]}")
                reject = Reject(file=file.key, line=lines + 1, reason=_TOO_LONG[0], message=_TOO_LONG[1])
                yield Chunk(pa.table({}), file.key, np.zeros(0, np.int64), rejects=[reject], sparse=True)
                skipped, blocks = past_line(chain([text, coming], blocks))
                offset = offset + skipped
                text = b""
                lines = lines + 1
            else:
                text += coming
            coming = next(blocks, None)
        return Extent(began=began, ended=offset + at, lines=lines)

    def _read_small(self, files: list[_TextFile]) -> Iterator[Chunk]:
        """A chunk holds whole files, so that the notation of each can be detected."""
        for (dialect, _), group in groupby(files, lambda file: (file.layout.dialect, file.text.encoding)):
            batch = list(group)
            scanner = self.scanner(dialect)
            data = as_bytes(b"".join(file.text.head for file in batch))
            start = 0
            pending: list[_TextFile] = []
            file_offsets: list[tuple[int, int, int]] = []
            for file in batch:
                before = scanner.used.copy()
                end = start + len(file.text.head)
                scanner.begin_file()
                scanned = scanner.scan(data[:end], start + file.layout.body, end, True)
                if not scanned.full and not scanned.failure:
                    pending.append(file)
                    file_offsets.append((scanner.count - before[0], -start, file.layout.lines))
                else:
                    scanner.used[:] = before
                    if pending:
                        yield self._chunk(scanner, data, pending, np.array(file_offsets))
                    yield from survey(self._read_whole(file), self.features)[1]
                    scanner.used[:] = 0
                    pending = []
                    file_offsets = []
                start = end
            if pending:
                yield self._chunk(scanner, data, pending, np.array(file_offsets))

    def _is_read(self, column: str, columns: list[str]) -> bool:
        return any(column in names for names in match_columns(self.features, columns).values())

    def _chunk(self, scanner: Scanner, data: np.ndarray, files: list[_TextFile], file_offsets: np.ndarray) -> Chunk:
        """For each file, `file_offsets` has its number of records and what to add to their offsets and lines."""
        records = scanner.records[: scanner.count]
        owners = np.repeat(np.arange(len(files)), file_offsets[:, 0])
        positions = records[:, START] + file_offsets[owners, 1]
        lines = records[:, LINE] + file_offsets[owners, 2] + 1
        rows = np.flatnonzero(records[:, STATE] == VALID)
        faults: dict[int, tuple[str | None, str, str]] = {
            row: (None, *(_TOO_LONG if records[row, STATE] == TOO_LONG else scanner.fault(*records[row, STATE:])))
            for row in np.flatnonzero(records[:, STATE] != VALID).tolist()
        }
        cells = scanner.table(data, rows)
        findings = [finding for file in files for finding in file.layout.findings]
        for row in scanner.doubtful(rows)[:_DOUBTS_EXAMINED].tolist():
            file = files[owners[row]]
            stored = data[records[row, START] : records[row, END]]
            where = f"{file.key}, line {lines[row]}" if file.from_start else f"{file.key}, byte {positions[row]:,}"
            findings += self.doubts(file.text, file.layout, where, stored.tobytes(), records[row, DETAIL])
        columns = []
        valid = np.ones(len(rows), bool)
        legacy_values: list[dict[bytes, bool]] = [{} for _ in files]
        for name, column in zip(cells.column_names, map(whole, cells.columns), strict=True):
            text, broken, legacy = decode_cells(column, files[0].text.encoding)
            columns.append(text)
            if broken is None or (self.features and not self._is_read(name, cells.column_names)):
                continue
            valid &= ~broken
            for at in np.flatnonzero(broken).tolist():
                message = f"{quoted(column[at].as_py())} cannot be decoded. {self._encoding_fix()}"
                faults[int(rows[at])] = name, "wrong encoding", message
            if legacy is not None:
                shown = not self.features or is_shown(name, self)
                _collect(legacy_values, column.filter(from_numpy(legacy)), owners[rows[legacy]], shown)
        for file, values, last, count in zip(
            files, legacy_values, file_offsets[:, 0].cumsum(), file_offsets[:, 0], strict=True
        ):
            stored = data[records[last - count, START] : records[last - 1, END]] if count else data[:0]
            findings += self._encoding_findings(file, stored, values)
        table = pa.table(columns, schema=pa.schema([field.with_type(pa.string()) for field in cells.schema]))
        if not valid.all():
            table = table.filter(from_numpy(valid))
            rows = rows[valid]
        keys = [file.key for file in files]
        names = pa.array(keys).take(from_numpy(owners[rows])) if len(files) > 1 and len(rows) else keys[0]
        chunk = Chunk(table, names, positions[rows], lines[rows], findings=findings)
        for row, (feature, reason, message) in sorted(faults.items()):
            start, end = records[row, :LINE]
            record = data[start : min(end, start + _MAX_RECORD_SHOWN)].tobytes().decode(errors="backslashreplace")
            place = {"file": keys[owners[row]], "line": lines[row], "feature": feature}
            chunk.rejects.append(Reject(**place, reason=reason, message=message, record=record))
        return self.finish(chunk, files[0].layout.dialect)

    def _encoding_fix(self) -> str:
        if self.source.encoding in (None, MIXED):
            return "Name the file's encoding in source.encoding."
        mixed = " If the files differ, write `encoding: mixed`." * self.single_bytes
        return f"source.encoding is {spec_name(str(self.source.encoding))}; correct it if that is wrong.{mixed}"

    def _encoding_findings(
        self, file: _TextFile, stored: np.ndarray, legacy_values: dict[bytes, bool]
    ) -> list[Finding]:
        """Whether the records in `stored` were decoded right.

        `legacy_values` were read as Windows-1252. Each says whether a message may show it.
        """
        if file.text.encoding == "utf-8":
            return []
        header = file.text.head[: file.layout.body]
        if file.text.encoding is not None:
            data = header + stored.tobytes()
            return [utf8_finding(file.key, file.text.encoding, data)] if utf8_lead(data) > 0 else []
        if not header.isascii():
            lines = pa.array(header.splitlines(), pa.binary())
            if (legacy := decode_cells(lines, None)[2]) is not None:
                # What is taken for a header or a title may be a record.
                legacy_values |= dict.fromkeys(lines.filter(from_numpy(legacy)).to_pylist(), False)
        if not legacy_values:
            return []
        encoding = detect_legacy(legacy_values)
        self.encodings.add(encoding)
        if encoding == WINDOWS_1252 and self.source.encoding == MIXED:
            return []
        return [legacy_finding(file.key, encoding, [value for value, shown in legacy_values.items() if shown])]


def _collect(by_file: list[dict[bytes, bool]], values: pa.Array, owners: np.ndarray, shown: bool) -> None:
    """Adds each file's first distinct values. `owners` numbers the file of each value, and is sorted."""
    for owner, first, count in zip(*np.unique(owners, return_index=True, return_counts=True), strict=True):
        by_file[owner] |= dict.fromkeys(values[first : first + count].unique()[:_VALUES_SAMPLED].to_pylist(), shown)
