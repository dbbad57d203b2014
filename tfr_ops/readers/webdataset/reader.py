"""WebDataset: tar shards, or loose files, in which 1.jpg, 1.txt and 1.json are one record with a column for each."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import islice
from tarfile import TarInfo
from typing import Any

import numpy as np
import pyarrow as pa

from tfr_ops.findings import HIDDEN, Finding, Reject, quoted
from tfr_ops.limits import CHUNK_SIZE, PastLimit
from tfr_ops.media import BadMedia, named_as_media
from tfr_ops.readers.archives.index import left_out_members
from tfr_ops.readers.archives.inflating import ArchiveFault
from tfr_ops.readers.archives.tars import TAR_NAME, TarStream, is_plain_file
from tfr_ops.readers.base import Chunk, Piece, Reader
from tfr_ops.readers.columns import folded, wanted
from tfr_ops.readers.encodings import WRONG_ENCODING, WrongEncoding, decode_file
from tfr_ops.readers.files import unreadable
from tfr_ops.readers.image_column import fetch_files
from tfr_ops.readers.listing.folders import has_class_folders
from tfr_ops.readers.listing.samples import (
    MEMBERS_SEEN,
    are_grouped,
    have_markdown,
    is_document,
    member_kind,
    split_name,
)
from tfr_ops.readers.pictures.split_lists import UNLISTED, unlisted_finding
from tfr_ops.readers.pictures.tables import tables_about
from tfr_ops.readers.privacy import is_shown
from tfr_ops.readers.python_rows import columns_of
from tfr_ops.readers.webdataset import members
from tfr_ops.readers.webdataset.halves import Halves, MemberRun, SeenRuns, halves_across, member_names, runs_of
from tfr_ops.readers.webdataset.key_splits import folder_of, key_findings, with_key_splits
from tfr_ops.readers.webdataset.layout import loose_samples, sample_members, shard_pieces
from tfr_ops.readers.webdataset.members import BadMember, kind_of
from tfr_ops.readers.webdataset.sample import MemberGrowth, TarSample
from tfr_ops.spill import Spilled
from tfr_ops.storage import ObjectInfo, Store

KEY = "__key__"
_CHUNK_SAMPLES = 10_000
_COUNTS = ("class", "count")
"""WebDataset writes integers to these, and does not decode them."""
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")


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
        has_markdown = self._has_markdown(objects)
        files = [info for info in objects if not is_document(info.key, has_markdown)]
        shards = [info for info in files if TAR_NAME.search(info.key)]
        if shards and not any(named_as_media(info.key) for info in files):
            pieces = list(with_key_splits(self.store, shard_pieces(shards, has_markdown), self.source.splits))
            skipped = [info.key for info in files if not TAR_NAME.search(info.key)]
            notes = self._about_halves(halves_across(self.store, shards, has_markdown))
        else:
            pieces, skipped = loose_samples(files)
            notes = []
        skipped += [info.key for info in objects if is_document(info.key, has_markdown)]
        notes += Finding.skipped("Files that belong to no sample", skipped)
        for piece in pieces:
            dumped = [note.model_dump() for note in notes] if piece is pieces[0] else []
            yield piece.model_copy(update={"details": piece.details | {"notes": dumped}})

    def read(self, pieces: Sequence[Piece]) -> Iterator[Chunk]:
        findings = [Finding(**fields) for piece in pieces for fields in piece.details["notes"]]
        samples: list[TarSample] = []
        size = 0
        for item in self._loose(pieces) if "members" in pieces[0].details else self._sharded(pieces, findings):
            if isinstance(item, Chunk):
                yield item
                continue
            samples.append(item)
            size += item.size
            if size >= CHUNK_SIZE or len(samples) >= _CHUNK_SAMPLES:
                yield self._chunk(samples, [])
                samples = []
                size = 0
        yield self._chunk(samples, findings)

    def _has_markdown(self, objects: Sequence[ObjectInfo]) -> bool:
        """Whether .md files are members of samples: as the features say, or without any as the first names do."""
        if self.features:
            return any(column.rpartition(".")[2] == "md" for column in self._columns)
        shard = next((info for info in objects if TAR_NAME.search(info.key)), None)
        names = islice(member_names(self.store, shard), MEMBERS_SEEN) if shard else (info.key for info in objects)
        return have_markdown(names)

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

    def _shown(self, key: str) -> str:
        return HIDDEN if self._hides_keys else quoted(key, 200)

    def _about_halves(self, halves: Halves | None) -> list[Finding]:
        return [halves.finding(self._shown(halves.first.key))] if halves else []

    def _sharded(self, pieces: Sequence[Piece], findings: list[Finding]) -> Iterator[TarSample | Chunk]:
        index = SeenRuns()
        for piece in pieces:
            endings = set[str]()
            last = None
            key_by_folder = dict[str, str]()
            for item in self._shard(piece, findings):
                if isinstance(item, TarSample):
                    last = MemberRun(item.file, item.key, tuple(item.members))
                    index.add(last)
                    endings.update(last.endings)
                    key_by_folder[folder_of(item.key)] = item.key
                    item.split = piece.details.get("splits", {}).get(folder_of(item.key))
                yield item
            if piece.details.get("reports_keys"):
                findings += key_findings(piece.key, list(key_by_folder.values()))
            if last and self._may_go_on(last, endings) and piece.details["next"]:
                following = ObjectInfo(*piece.details["next"])
                runs = runs_of(following, member_names(self.store, following), piece.details["has_markdown"])
                for run in islice(runs, 1):
                    index.add(run)
        findings += self._about_halves(index.halves)

    def _may_go_on(self, last: MemberRun, endings: set[str]) -> bool:
        """Whether a shard's last sample lacks a member that others have, or that a feature reads."""
        if last.kinds < set(map(member_kind, endings)):
            return True
        return not all(self._has_member(name, last.endings) for name in self.features)

    def _shard(self, piece: Piece, findings: list[Finding]) -> Iterator[TarSample | Chunk]:
        sample = None
        growth = MemberGrowth()
        skipped = list[TarInfo]()
        try:
            tar = TarStream(self.store, ObjectInfo(piece.key, piece.size, piece.etag))
            for member in sample_members(tar, piece.details["has_markdown"], skipped):
                key, ending = split_name(member.name)
                if sample is None or key != sample.key:
                    if sample:
                        yield sample
                    sample = TarSample(piece.key, sample.index + 1 if sample else 0, key)
                growth.stored = min(member.offset_data + member.size, piece.size)
                content = None
                try:
                    if self._is_read(ending) and not sample.fault:
                        sample.make_room(member.size)
                        content = self._unpacked(sample, ending, tar.content(member), growth)
                except BadMember as error:
                    sample.refuse(ending, error)
                sample.add(ending, content)
        except (ArchiveFault, PastLimit) as fault:
            chunk = unreadable(piece.key, str(fault))
            if sample:  # More of its members may have followed.
                sample.fault = ("cut archive", "is where the archive breaks off.")
                chunk.rejects = []
            yield chunk
        if sample:
            yield sample
        findings += left_out_members(piece.key, [member.name for member in skipped if not is_plain_file(member)])
        findings += Finding.skipped(
            "Members that belong to no sample", [member.name for member in skipped if is_plain_file(member)]
        )

    def _loose(self, pieces: Sequence[Piece]) -> Iterator[TarSample | Chunk]:
        files = (item for piece in pieces for item in piece.details["members"])
        contents = fetch_files(self.store, (ObjectInfo(*info) for ending, *info in files if self._is_read(ending)))
        growth = MemberGrowth()
        for piece in pieces:
            sample = TarSample(piece.key, 0, piece.details["sample"])
            growth.stored += piece.size
            for ending, file, *_ in piece.details["members"]:
                data = next(contents) if self._is_read(ending) else None
                content = None
                try:
                    if isinstance(data, BadMedia):
                        raise BadMember(data.reason, f"cannot be read: {data}")
                    if data is not None:
                        sample.make_room(len(data))
                        content = self._unpacked(sample, ending, data, growth, is_loose=True)
                except BadMember as error:
                    sample.refuse(ending, error)
                except PastLimit as limit:
                    yield unreadable(file, str(limit))
                    return
                sample.add(ending, content)
            yield sample

    def _unpacked(
        self, sample: TarSample, ending: str, data: bytes, growth: MemberGrowth, *, is_loose: bool = False
    ) -> bytes | dict[str, bytes]:
        """A member without its gzip, and with its arrays apart. Raises BadMember, or PastLimit for the whole file."""
        is_unpacked_by_store = is_loose and not data.startswith(members.GZIP_MAGIC)
        if ending.rpartition(".")[2] == "gz" and not is_unpacked_by_store:
            data = growth.joined(members.gunzipped(data), sample)
        if kind_of(ending) not in members.ARRAYS or self._is_read_whole_as(ending, "bytes"):
            return data
        if kind_of(ending) == "npz":
            return {name: growth.joined(blocks, sample) for name, blocks in members.npz_entries(data)}
        return members.tenbin_arrays(data)

    def _chunk(self, samples: list[TarSample], findings: list[Finding]) -> Chunk:
        valid = []
        records = []
        rejects = []
        for sample in samples:
            record = self._record(sample, findings)
            if sample.fault:
                message = f"the sample {self._shown(sample.key)} {sample.fault[1]}"
                rejects.append(Reject(file=sample.file, index=sample.index, reason=sample.fault[0], message=message))
            else:
                valid.append(sample)
                records.append(record)
        table = pa.table(columns_of(records, self._columns) or {KEY: pa.array([], pa.string())})
        files = pa.array([sample.file for sample in valid], pa.string())
        positions = np.array([sample.index for sample in valid], np.int64)
        splits = [sample.split for sample in valid]
        findings = findings + self._unread(valid) + unlisted_finding(splits.count(UNLISTED))
        chunk = Chunk(table, files, positions, rejects=rejects, findings=findings, sparse=True)
        if any(splits):
            chunk.splits = pa.array(splits, pa.string())
        return chunk

    def _record(self, sample: TarSample, findings: list[Finding]) -> dict[str, Any]:
        """The sample's values by their endings. Sets its fault if it lacks a member, or one cannot be parsed."""
        for name, feature in self.features.items():
            if not (feature.optional or sample.fault or self._has_member(name, sample.members)):
                message = (
                    f"has no .{feature.columns(name)[0]}, only .{', .'.join(sample.members)}. A sample's members must "
                    f"follow one another in one tar, as `tar --sort=name` writes them. If it may be absent, declare "
                    f'"{name}" `optional: true`.'
                )
                sample.fault = "missing member", message
        record: dict[str, Any] = {KEY: sample.key}
        for ending, data in sample.members.items():
            if data is None:
                continue
            try:
                record[ending] = self._value(ending, data) if isinstance(data, bytes) else data
            except WrongEncoding as error:
                sample.fault = sample.fault or (WRONG_ENCODING, f"has a .{ending} that {error}")
                findings.append(error.finding(sample.file, member=f"sample {sample.index}, .{ending}"))
            except (BadMember, PastLimit) as error:
                sample.refuse(ending, error)
        return record

    def _has_member(self, name: str, endings: Iterable[str]) -> bool:
        """Whether a sample with these endings has one that the feature reads."""
        columns = self.features[name].columns(name)
        return any(_is_from(folded(column), ending) for ending in (KEY, *endings) for column in columns)

    def _value(self, ending: str, data: bytes) -> Any:
        """A member as a number, as a parsed value, as text if a feature reads it so, or else as it is."""
        kind = kind_of(ending)
        format = members.NESTED.get(kind)
        if format == "JSON" and not self._is_read_whole_as(ending, "string", "bytes"):
            return members.parse_json(decode_file(data, self.source.encoding))
        if format and format != "JSON" and not self._is_read_whole_as(ending, "bytes"):
            return members.parse_binary(format, data)
        is_text = self._is_read_whole_as(ending, "string", "class_label")
        if data and (kind in members.INTEGERS or kind in _COUNTS):
            text = decode_file(data, self.source.encoding).strip()
            if _PLAIN_INTEGER.fullmatch(text) or (kind in members.INTEGERS and not is_text):
                with suppress(ValueError):
                    return int(text)
            return text
        return decode_file(data, self.source.encoding) if is_text else data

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
    return column == folded(ending) or (members.has_fields(ending) and column.startswith(f"{folded(ending)}."))
