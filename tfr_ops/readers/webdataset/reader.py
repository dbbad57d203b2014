"""WebDataset: tar shards, or loose files, in which 1.jpg, 1.txt and 1.json are one record with a column for each."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from tfr_ops.findings import HIDDEN, Finding, Reject, quoted
from tfr_ops.limits import CHUNK_SIZE, MAX_RECORD_SIZE
from tfr_ops.media import BadMedia, named_as_media
from tfr_ops.readers.archives.index import left_out_members
from tfr_ops.readers.archives.inflating import ArchiveFault
from tfr_ops.readers.archives.tars import TAR_NAME, TarStream, is_plain_file
from tfr_ops.readers.base import Chunk, Piece, Reader
from tfr_ops.readers.columns import folded, wanted
from tfr_ops.readers.encodings import WRONG_ENCODING, WrongEncoding, decode_file
from tfr_ops.readers.files import is_readme, unreadable
from tfr_ops.readers.image_column import fetch_files
from tfr_ops.readers.listing.folders import has_class_folders
from tfr_ops.readers.listing.samples import are_grouped, is_metadata, split_name
from tfr_ops.readers.pictures.tables import tables_about
from tfr_ops.readers.privacy import is_shown
from tfr_ops.readers.python_rows import columns_of
from tfr_ops.spill import Spilled
from tfr_ops.storage import ObjectInfo, Store

KEY = "__key__"
_CHUNK_SAMPLES = 10_000
_INTEGERS = ("cls", "cls2", "class", "count", "index", "inx", "id")  # The endings that WebDataset decodes as such.
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_MAX_ENDINGS = 32


@dataclass
class TarSample:
    file: str
    index: int
    key: str
    members: dict[str, bytes | None] = field(default_factory=dict)
    """The content of each member, by its ending. None for those that no feature reads."""
    fault: tuple[str, str] | None = None

    def add(self, ending: str, data: bytes | None) -> None:
        if ending in self.members:
            self.fault = "repeated member", f"has two .{ending} members. Give each sample a name of its own."
        self.members[ending] = data


class WebDatasetReader(Reader):
    priority = 55
    holds_files = True

    @classmethod
    def recognises(cls, store: Store, objects: Sequence[ObjectInfo]) -> bool:
        """A tar that holds anything but samples is listed as its members."""
        keys = Spilled(info.key for info in objects)
        media = Spilled(filter(named_as_media, keys))
        if not media:
            return any(map(TAR_NAME.search, keys))
        labelled = any(key.endswith(".cls") for key in keys)
        return are_grouped(keys) and (labelled or not has_class_folders(media)) and not tables_about(store, objects)

    def plan(self, objects: Sequence[ObjectInfo]) -> Iterable[Piece]:
        """A shard is one piece, and so is a sample of loose files."""
        files = [info for info in objects if not is_readme(info.key)]
        shards = [info for info in files if TAR_NAME.search(info.key)]
        if shards and not any(named_as_media(info.key) for info in files):
            pieces = list(super().plan(shards))
            skipped = [info.key for info in files if not TAR_NAME.search(info.key)]
        else:
            pieces, skipped = _loose_samples(files)
        for piece in pieces:
            notes = Finding.skipped("Files that belong to no sample", skipped) if piece is pieces[0] else []
            yield piece.model_copy(update={"details": piece.details | {"notes": [note.model_dump() for note in notes]}})

    def read(self, pieces: Sequence[Piece]) -> Iterator[Chunk]:
        findings = [Finding(**fields) for piece in pieces for fields in piece.details["notes"]]
        samples: list[TarSample] = []
        size = 0
        for item in self._loose(pieces) if "members" in pieces[0].details else self._sharded(pieces, findings):
            if isinstance(item, Chunk):
                yield item
                continue
            samples.append(item)
            size += sum(len(data or b"") for data in item.members.values())
            if size >= CHUNK_SIZE or len(samples) >= _CHUNK_SAMPLES:
                yield self._chunk(samples, [])
                samples = []
                size = 0
        yield self._chunk(samples, findings)

    @cached_property
    def _columns(self) -> frozenset[str]:
        return frozenset(map(folded, wanted(self.features)))

    @cached_property
    def _hides_keys(self) -> bool:
        """A key is the name of the sample's files, and so says where it is, unless the spec keeps it private."""
        if folded(KEY) in self._columns:
            return not is_shown(KEY, self)
        return any(fnmatchcase(KEY, glob) for glob in self.source.ignore)

    def _is_read(self, ending: str) -> bool:
        return not self.features or any(_is_from(column, ending) for column in self._columns)

    def _sharded(self, pieces: Sequence[Piece], findings: list[Finding]) -> Iterator[TarSample | Chunk]:
        for piece in pieces:
            sample = None
            left_out = list[str]()
            unnamed = list[str]()
            try:
                tar = TarStream(self.store, ObjectInfo(piece.key, piece.size, piece.etag))
                for member in tar.members():
                    key, ending = split_name(member.name)
                    if is_metadata(member.name) or is_readme(member.name):
                        continue
                    if not (ending and is_plain_file(member)):
                        (unnamed if is_plain_file(member) else left_out).append(member.name)
                        continue
                    if sample is None or key != sample.key:
                        if sample:
                            yield sample
                        sample = TarSample(piece.key, sample.index + 1 if sample else 0, key)
                    is_read = self._is_read(ending)
                    if is_read and member.size > MAX_RECORD_SIZE:
                        sample.fault = (
                            "member too large",
                            f"has a .{ending} beyond the limit of {MAX_RECORD_SIZE >> 20} MiB.",
                        )
                    sample.add(ending, tar.content(member) if is_read and not sample.fault else None)
            except ArchiveFault as fault:
                chunk = unreadable(piece.key, str(fault))
                if sample:  # More of its members may have followed.
                    sample.fault = ("cut archive", "is where the archive breaks off.")
                    chunk.rejects = []
                yield chunk
            if sample:
                yield sample
            findings += left_out_members(piece.key, left_out) + Finding.skipped("Members without an ending", unnamed)

    def _loose(self, pieces: Sequence[Piece]) -> Iterator[TarSample]:
        members = (item for piece in pieces for item in piece.details["members"])
        contents = fetch_files(self.store, (ObjectInfo(*info) for ending, *info in members if self._is_read(ending)))
        for piece in pieces:
            sample = TarSample(piece.key, 0, piece.details["sample"])
            for ending, *_ in piece.details["members"]:
                data = next(contents) if self._is_read(ending) else None
                if isinstance(data, BadMedia):
                    sample.fault = (data.reason, f"has a .{ending} that cannot be read: {data}")
                    data = None
                sample.add(ending, data)
            yield sample

    def _chunk(self, samples: list[TarSample], findings: list[Finding]) -> Chunk:
        valid = []
        records = []
        rejects = []
        for sample in samples:
            record = self._record(sample, findings)
            if sample.fault:
                key = HIDDEN if self._hides_keys else quoted(sample.key, 200)
                message = f"the sample {key} {sample.fault[1]}"
                rejects.append(Reject(file=sample.file, index=sample.index, reason=sample.fault[0], message=message))
            else:
                valid.append(sample)
                records.append(record)
        table = pa.table(columns_of(records, self._columns) or {KEY: pa.array([], pa.string())})
        files = pa.array([sample.file for sample in valid], pa.string())
        positions = np.array([sample.index for sample in valid], np.int64)
        return Chunk(table, files, positions, rejects=rejects, findings=findings + self._unread(valid), sparse=True)

    def _record(self, sample: TarSample, findings: list[Finding]) -> dict[str, Any]:
        """The sample's values by their endings. Sets its fault if it lacks a member, or one cannot be parsed."""
        for name, feature in self.features.items():
            columns = feature.columns(name)
            has_it = any(_is_from(folded(column), ending) for column in columns for ending in (KEY, *sample.members))
            if not (has_it or feature.optional or sample.fault):
                message = (
                    f"has no .{columns[0]}, only .{', .'.join(sample.members)}. In a tar, a sample's members must "
                    f'follow one another. If it may be absent, declare "{name}" `optional: true`.'
                )
                sample.fault = "missing member", message
        record: dict[str, Any] = {KEY: sample.key}
        for ending, data in sample.members.items():
            try:
                record[ending] = None if data is None else self._value(ending, data)
            except WrongEncoding as error:
                sample.fault = sample.fault or (WRONG_ENCODING, f"has a .{ending} that {error}")
                findings.append(error.finding(sample.file, member=f"sample {sample.index}, .{ending}"))
            except (ValueError, RecursionError) as error:
                sample.fault = sample.fault or ("invalid JSON", f"has a .{ending} that is not JSON ({error}).")
        return record

    def _value(self, ending: str, data: bytes) -> Any:
        """A member as a number, as parsed JSON, as text if a feature reads it so, or else as it is."""
        kind = ending.rpartition(".")[2]
        if kind == "json" and not self._is_read_whole_as(ending, "string", "bytes"):
            return json.loads(decode_file(data, self.source.encoding))
        if kind in _INTEGERS and data:
            text = decode_file(data, self.source.encoding).strip()
            return int(text) if _INTEGER.fullmatch(text) else text
        if self._is_read_whole_as(ending, "string", "class_label"):
            return decode_file(data, self.source.encoding)
        return data

    def _is_read_whole_as(self, ending: str, *types: str) -> bool:
        """Whether features read the member, and all of them as one value of these types."""
        readings = [
            folded(column) == folded(ending) and feature.type in types and not feature.shape
            for name, feature in self.features.items()
            for column in feature.columns(name)
            if _is_from(folded(column), ending)
        ]
        return bool(readings) and all(readings)

    def _unread(self, samples: list[TarSample]) -> list[Finding]:
        endings = sorted({ending for sample in samples for ending, data in sample.members.items() if data is None})
        endings = [ending for ending in endings if not any(fnmatchcase(ending, glob) for glob in self.source.ignore)]
        message = (
            f"The samples have members that the spec leaves out: {', '.join(map(quoted, endings[:10]))}. "
            "Declare a feature, or list the ending under source.ignore."
        )
        return [Finding(check="undeclared_column", severity="warning", message=message)] if endings else []


def _is_from(column: str, ending: str) -> bool:
    """Whether a folded column is this member, or a field of it."""
    return column == folded(ending) or (ending.endswith("json") and column.startswith(f"{folded(ending)}."))


def _loose_samples(files: Sequence[ObjectInfo]) -> tuple[list[Piece], list[str]]:
    """Where names have dots of their own, as photo.v2.jpg has, only the last starts the ending."""
    names = [split_name(info.key) for info in files]
    if len({ending for _, ending in names}) > min(_MAX_ENDINGS, max(4, len(files) // 2)):
        parts = (info.key.rpartition(".") for info in files)
        names = [(stem, ending and last.lower()) for (stem, _, last), (_, ending) in zip(parts, names, strict=True)]
    samples: dict[str, list[tuple[str, str, int, str]]] = {}
    for info, (key, ending) in zip(files, names, strict=True):
        if ending and not TAR_NAME.search(info.key):
            samples.setdefault(key, []).append((ending, info.key, info.size, info.etag))
    pieces = []
    used: set[str] = set()
    for key, members in samples.items():
        _, keys, sizes, _ = zip(*members, strict=True)
        pieces.append(Piece(key=keys[0], size=sum(sizes), etag="", details={"sample": key, "members": members}))
        used.update(keys)
    return pieces, [info.key for info in files if info.key not in used]
