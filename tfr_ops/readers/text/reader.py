"""Reading text files: large ones in pieces, small ones many at a time."""

from abc import abstractmethod
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tfr_ops.findings import Finding, Reject
from tfr_ops.limits import MAX_TEXT_RECORD_SIZE, shared_allowance
from tfr_ops.readers.archives.store import growth_in_archive
from tfr_ops.readers.base import Chunk, Extent, Piece, Reader, piece_of
from tfr_ops.readers.columns import folded, wanted
from tfr_ops.readers.encodings import (
    SAMPLE_SIZE,
    WRONG_ENCODING,
    WrongEncoding,
    misread_utf8,
    undecodable,
)
from tfr_ops.readers.files import SMALL_FILE, Unreadable, survey, unreadable, without_readmes
from tfr_ops.readers.notation import Notation
from tfr_ops.readers.text.decoding import can_decode, check_encoding, decoded_cells
from tfr_ops.readers.text.scanner import (
    DETAIL,
    END,
    LINE,
    START,
    STATE,
    TOO_LONG,
    VALID,
    Layout,
    Scanner,
)
from tfr_ops.readers.text.stream import (
    BLOCK_SIZE,
    HEAD_SIZE,
    NO_LIMIT,
    Text,
    joined_blocks,
    open_text,
    past_line,
)
from tfr_ops.records.arrays import as_bytes, from_numpy
from tfr_ops.spec import Features, Source
from tfr_ops.storage import ObjectInfo, Store, fetch_ahead
from tfr_ops.storage.decompression import Growth

_MAX_RECORD_SHOWN = 10_000
_DOUBTS_EXAMINED = 100
_MANY_FEATURES = 500
"""Each feature costs some time in each chunk, so from this number on the chunks are larger."""
_FIRST_READ_PAST_PIECE = 2**16


class _RecordFault(NamedTuple):
    reason: str
    message: str
    column: str | None = None


_TOO_LONG = _RecordFault("too long", f"it is longer than the limit of {MAX_TEXT_RECORD_SIZE >> 20} MiB.")
_UNDECODABLE = _RecordFault(WRONG_ENCODING, "it cannot be decoded. Name the file's encoding in source.encoding.")
_HALF_A_LETTER = _RecordFault(
    "not Unicode", "it has an escape from \\ud800 to \\udfff, which is only half of a character."
)


class _TextFile(NamedTuple):
    key: str
    text: Text
    layout: Layout
    from_start: bool = True
    """False in a later piece, whose lines are counted from where it begins."""

    def place(self, line: int, position: int) -> str:
        return f"line {line}" if self.from_start else f"byte {position:,}"


class _Scan(NamedTuple):
    """How many records a scanner has found in one file, and where."""

    file: _TextFile
    records: int
    offset: int
    """Where the scanner's data begins in the file."""
    lines_before: int


class TextReader(Reader):
    decodes_cells = False
    """Whether the format's cells are found in the stored bytes, and then decoded."""

    def __init__(self, store: Store, source: Source, features: Features) -> None:
        super().__init__(store, source, features)
        self._wanted = frozenset(map(folded, wanted(features)))
        self.layouts: dict[str, Layout] = {}
        """The layout of each file that was opened, for `init`."""
        self.undecoded: list[bytes] = []
        """Some of the bytes that could not be decoded, for `init`."""

    @abstractmethod
    def layout(self, key: str, text: Text) -> Layout:
        """Detects the layout from the head of the file. Raises Unreadable."""

    @abstractmethod
    def scanner(self, dialect: Any) -> Scanner: ...

    def rewritten(self, text: Text, layout: Layout) -> Text:
        """The text that the scanner is given. Raises Unreadable."""
        return text

    def finish(self, chunk: Chunk, dialect: Any) -> Chunk:
        return chunk

    def doubts(self, text: Text, layout: Layout, place: str, record: bytes, detail: int) -> list[Finding]:
        """What to say of a record that the scanner finds doubtful."""
        return []

    def plan(self, objects: Sequence[ObjectInfo]) -> Iterator[Piece]:
        objects = without_readmes(objects)
        large = (info for info in objects if self._piece_count(info) > 1)
        cuts = fetch_ahead(self._cut, large, ahead=8)
        for info in objects:
            yield from next(cuts) if self._piece_count(info) > 1 else super().plan([info])

    def _piece_count(self, info: ObjectInfo) -> int:
        return round(info.size / self.source.unit_size)

    def _cut(self, info: ObjectInfo) -> list[Piece]:
        entire = piece_of(info)
        with suppress(Unreadable):  # Reading reports it.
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
                file = self._open(piece, self._blocks(piece, 0) if data is None else [data], len(pieces))
            except Unreadable as error:
                yield self._unreadable(piece.key, error)
                continue
            is_small = len(file.text.head) < HEAD_SIZE
            if not is_small or size > BLOCK_SIZE:
                yield from self._read_small(batch)
                batch = []
                size = 0
            if is_small:
                batch.append(file)
                size += len(file.text.head)
            else:
                yield from self._read_surveyed(file)
        yield from self._read_small(batch)

    def _unreadable(self, key: str, error: Unreadable) -> Chunk:
        if isinstance(error, WrongEncoding):
            self._keep_for_init(error)
        return unreadable(key, str(error), error.check)

    def _keep_for_init(self, error: WrongEncoding) -> None:
        if sum(map(len, self.undecoded)) < SAMPLE_SIZE:
            self.undecoded.append(error.sample)

    def _fetch_small(self, piece: Piece) -> bytes | None:
        if not piece.size:
            return b""
        return self.store.read_stored(piece.key, etag=piece.etag).data if piece.size <= SMALL_FILE else None

    def _blocks(self, piece: Piece, at: int) -> Iterator[bytes]:
        """Blocks from `at` on. Past the piece's end they start small, as only the rest of one record is needed."""
        stop = piece.start + piece.length
        while at < piece.size:
            wanted = stop - at if at < stop else max(_FIRST_READ_PAST_PIECE, at - stop)
            size = min(wanted, BLOCK_SIZE if at else HEAD_SIZE)
            yield self.store.read(piece.key, at, at + size, etag=piece.etag)
            at += size

    def _open(self, piece: Piece, blocks: Iterable[bytes], files: int = 1) -> _TextFile:
        """Opens one of so many files that are read together. Raises Unreadable."""
        growth = Growth(growth_in_archive(piece.etag), shared_allowance(files))
        text = open_text(blocks, self.source.encoding, decodes_cells=self.decodes_cells, growth=growth)
        layout = self.layout(piece.key, text)
        text = self.rewritten(text, layout)
        header = text.head[: layout.body]
        for number, line in enumerate(header.splitlines(), start=1):
            if not can_decode(line, text.encoding):
                raise undecodable(text.encoding, f"line {number}", text.head)
        self.layouts[piece.key] = layout
        if misread := text.misread or misread_utf8(header, text.encoding):
            layout = layout._replace(findings=(*layout.findings, misread.finding(piece.key)))
        return _TextFile(piece.key, text, layout)

    def _read_surveyed(self, file: _TextFile) -> Iterator[Chunk]:
        _, chunks = survey(self._read_whole(file), self.features)
        return chunks

    def _read_whole(self, file: _TextFile) -> Iterator[Chunk]:
        blocks: Iterator[bytes] = chain([file.text.head[file.layout.body :]], file.text.rest)
        if len(self.features) >= _MANY_FEATURES:
            blocks = joined_blocks(blocks, 4 * BLOCK_SIZE)
        try:
            yield from self._stream(file, blocks, file.layout.body, NO_LIMIT, file.layout.lines)
        except Unreadable as error:
            yield self._unreadable(file.key, error)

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
        next_block = next(blocks, None) if offset < stop else None
        while offset + at < stop:
            data = as_bytes(text)
            scanner.used[:] = 0
            scanned = scanner.scan(data, at, min(stop - offset, len(data)), final=next_block is None)
            if scanner.count:
                yield self._chunk(scanner, data, [_Scan(file, scanner.count, offset, lines)])
            if scanned.failure:
                raise Unreadable(scanned.failure)
            at = scanned.end
            lines += scanned.lines
            if scanned.full or offset + at >= stop:
                continue
            if next_block is None:
                break
            offset += at
            text = text[at:]
            at = 0
            if len(text) > MAX_TEXT_RECORD_SIZE + len(b"\r\n"):
                if not file.layout.line_by_line:
                    raise Unreadable(f"has a record in line {lines + 1} that cannot be read: {_TOO_LONG.message}")
                reject = Reject(file=file.key, line=lines + 1, reason=_TOO_LONG.reason, message=_TOO_LONG.message)
                yield Chunk(pa.table({}), file.key, np.zeros(0, np.int64), rejects=[reject], sparse=True)
                skipped, blocks = past_line(chain([text, next_block], blocks))
                offset += skipped
                text = b""
                lines += 1
            else:
                text += next_block
            next_block = next(blocks, None)
        return Extent(began=began, ended=offset + at, lines=lines)

    def _read_small(self, files: list[_TextFile]) -> Iterator[Chunk]:
        """A chunk holds whole files, so that the notation of each can be detected."""
        for (dialect, _), group in groupby(files, lambda file: (file.layout.dialect, file.text.encoding)):
            batch = list(group)
            scanner = self.scanner(dialect)
            data = as_bytes(b"".join(file.text.head for file in batch))
            start = 0
            scans: list[_Scan] = []
            for file in batch:
                used_before = scanner.used.copy()
                count_before = scanner.count
                end = start + len(file.text.head)
                scanner.begin_file()
                scanned = scanner.scan(data[:end], start + file.layout.body, end, final=True)
                if scanned.full or scanned.failure:
                    scanner.used[:] = used_before
                    if scans:
                        yield self._chunk(scanner, data, scans)
                    yield from self._read_surveyed(file)
                    scanner.used[:] = 0
                    scans = []
                else:
                    scans.append(_Scan(file, scanner.count - count_before, -start, file.layout.lines))
                start = end
            if scans:
                yield self._chunk(scanner, data, scans)

    def _chunk(self, scanner: Scanner, data: np.ndarray, scans: list[_Scan]) -> Chunk:
        """All that the scanner holds. The files have one dialect and one encoding."""
        files, counts, offsets, lines_before = zip(*scans, strict=True)
        records = scanner.records[: scanner.count]
        owners = np.repeat(np.arange(len(files)), counts)
        positions = records[:, START] + np.repeat(offsets, counts)
        lines = records[:, LINE] + np.repeat(lines_before, counts) + 1
        findings = [finding for file in files for finding in file.layout.findings]
        faults = _malformed(scanner)

        for file, (first, stop) in zip(files, pairwise(np.cumsum([0, *counts]).tolist()), strict=True):
            misread, undecoded = check_encoding(data, records[first:stop], file.text.encoding)
            if misread:
                findings.append(misread.finding(file.key))
            if undecoded:
                faults |= {first + row: _UNDECODABLE for row in undecoded}
                row = first + min(undecoded)
                place = file.place(lines[row], positions[row])
                error = undecodable(file.text.encoding, place, b"\n".join(undecoded.values()))
                findings.append(error.finding(file.key))
                self._keep_for_init(error)
        rows = np.delete(np.arange(len(records)), list(faults))

        for row in scanner.doubtful(rows)[:_DOUBTS_EXAMINED].tolist():
            file = files[owners[row]]
            stored = data[records[row, START] : records[row, END]].tobytes()
            place = f"{file.key}, {file.place(lines[row], positions[row])}"
            findings += self.doubts(file.text, file.layout, place, stored, records[row, DETAIL])

        cells = scanner.table(data, rows)
        table, invalid = decoded_cells(cells, files[0].text.encoding, are_as_stored=self.decodes_cells)
        if invalid:
            faults |= {int(rows[at]): _HALF_A_LETTER._replace(column=column) for at, column in invalid.items()}
            kept = np.delete(np.arange(len(rows)), list(invalid))
            table = table.take(from_numpy(kept))
            rows = rows[kept]

        keys = [file.key for file in files]
        names = pa.array(keys).take(from_numpy(owners[rows])) if len(files) > 1 and len(rows) else keys[0]
        chunk = Chunk(table, names, positions[rows], lines[rows], findings=findings)
        for row, (reason, message, column) in sorted(faults.items()):
            stored = data[records[row, START] : records[row, END]][:_MAX_RECORD_SHOWN].tobytes()
            record = stored.decode(errors="backslashreplace")
            key = keys[owners[row]]
            reject = Reject(file=key, line=lines[row], feature=column, reason=reason, message=message, record=record)
            chunk.rejects.append(reject)
        return self.finish(chunk, files[0].layout.dialect)


def _malformed(scanner: Scanner) -> dict[int, _RecordFault]:
    """The records that the scanner found to be invalid, by their rows."""
    faults = {}
    for row in np.flatnonzero(scanner.records[: scanner.count, STATE] != VALID).tolist():
        state, detail = scanner.records[row, [STATE, DETAIL]].tolist()
        faults[row] = _TOO_LONG if state == TOO_LONG else _RecordFault(*scanner.fault(state, detail))
    return faults
