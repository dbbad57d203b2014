"""TFRecord files from any writer: plain, gzip or zlib, with Examples or SequenceExamples."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa

from tfr_ops.findings import Finding, Reject
from tfr_ops.readers.base import Chunk, Piece, Reader, piece_of
from tfr_ops.readers.tfrecord.columns import Columns
from tfr_ops.records.compression import detect_compression
from tfr_ops.records.salvage import FileDamage, Frames, holds_records, salvage
from tfr_ops.storage import ObjectInfo, Store, fetch_ahead

_NAME = re.compile(r"\.tfrec(ords?)?\b", re.I)
_HEAD_SIZE = 2**16
_BLOCK_SIZE = 4 * 2**20
_MIN_UNITS = 16
_COMPANION_ENDINGS = ".json", ".txt", ".md", ".html", ".pbtxt", ".idx", ".index", ".tfindex", "license"


def is_companion(key: str) -> bool:
    """Whether it is named like the metadata of TensorFlow Datasets, a DALI index, a label map or a report."""
    return key.lower().endswith(_COMPANION_ENDINGS)


class TfRecordReader(Reader):
    priority = 40

    @classmethod
    def recognises(cls, store: Store, objects: Sequence[ObjectInfo]) -> bool:
        first = next((info for info in objects if info.size and not is_companion(info.key)), objects[0])
        return holds_records(store.read(first.key, 0, _HEAD_SIZE)) or (
            _NAME.search(first.key.rpartition("/")[2]) is not None and not is_companion(first.key)
        )

    def plan(self, objects: Sequence[ObjectInfo]) -> Iterable[Piece]:
        """Only a walk from the start finds where a record begins and what its index is, since a payload may hold
        frames itself. That reads the file once more, which pays only where too few files would leave workers idle."""
        large = max(2 * self.source.unit_size, sum(info.size for info in objects) // _MIN_UNITS)
        for info in objects:
            whole = piece_of(info)
            if info.size > large and detect_compression(self._range(whole, 0, _HEAD_SIZE)) == "none":
                yield from self._cut(whole)
            else:
                yield whole

    def _cut(self, whole: Piece) -> Iterator[Piece]:
        start = record = 0
        for item in salvage(self._blocks(whole, ahead=8), "none"):
            if isinstance(item, FileDamage):
                if item.kind != "checksum":
                    break
                continue
            while (at := np.searchsorted(item.offsets, start + self.source.unit_size)) < len(item.offsets):
                end = int(item.offsets[at])
                yield whole.model_copy(update={"start": start, "end": end, "details": {"record": record}})
                start = end
                record = int(item.indexes[at])
        yield whole.model_copy(update={"start": start, "details": {"record": record}})

    def read(self, pieces: Sequence[Piece]) -> Iterator[Chunk]:
        columns = Columns(self.features)
        for piece in pieces:
            if self.features:  # Otherwise the caller infers types, which must hold for all files.
                columns = Columns(self.features)
            blocks = self._blocks(piece, ahead=2)
            head = next(blocks, b"")
            if is_companion(piece.key) and not piece.start and not holds_records(head[:_HEAD_SIZE]):
                continue
            compression = "none" if piece.start else detect_compression(head)
            first = piece.details.get("record", 0)
            for item in salvage(chain([head], blocks), compression, record=first, offset=piece.start):
                if isinstance(item, Frames):
                    yield from columns.chunks(piece.key, item)
                else:
                    yield _damaged(piece.key, item, compression)
            yield from columns.closing(piece.key)

    def _blocks(self, piece: Piece, ahead: int) -> Iterator[bytes]:
        stop = piece.start + piece.length
        starts = range(piece.start, stop, _BLOCK_SIZE)
        return fetch_ahead(lambda start: self._range(piece, start, min(start + _BLOCK_SIZE, stop)), starts, ahead)

    def _range(self, piece: Piece, start: int, end: int) -> bytes:
        return self.store.read(piece.key, start, end, etag=piece.etag)


def _damaged(file: str, damage: FileDamage, compression: str) -> Chunk:
    chunk = Chunk(pa.table({}), file, np.zeros(0, np.int64), sparse=True)
    place = f"at byte {damage.offset}"
    if compression != "none":
        place += " after decompression"
    reason = {"checksum": "wrong checksum", "cut short": "file cut short", "unreadable": "damaged file"}[damage.kind]
    chunk.rejects.append(Reject(file=file, index=damage.record, reason=reason, message=f"{place}, {damage.fault}."))
    if damage.kind != "checksum":
        # The number of lost records is unknown, so bad_records alone cannot judge it.
        fix = {
            "cut short": "Any records after it are missing. Check that its writer closed it, and copy it again. "
            "To publish the records before the cut, use `tfr-ops accept`.",
            "unreadable": "The number of lost records is unknown. "
            "`tfr-ops doctor --repair DIR` writes the valid records to new files.",
        }[damage.kind]
        message = f"{file}, record {damage.record} {place}: {damage.fault}. {fix}"
        chunk.findings.append(Finding(check="source", severity="error", message=message))
    return chunk
