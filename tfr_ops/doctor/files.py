"""Finds and reads the files, and writes their repaired copies."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from tfr_ops.catalog import WHOLE
from tfr_ops.doctor.report import FileReport
from tfr_ops.errors import UsageError
from tfr_ops.readers.dataset import PublishedShard
from tfr_ops.readers.listing.companions import split_companions
from tfr_ops.readers.listing.files import Listing
from tfr_ops.readers.opening import open_listing
from tfr_ops.readers.tfrecord.reader import is_companion
from tfr_ops.records.compression import compress, detect_compression
from tfr_ops.records.salvage import FileDamage, Frames, holds_records, salvage
from tfr_ops.storage import Store, StoreAccess, open_store

_HEAD_SIZE = 2**16
_BYTES_QUOTED = 24


@dataclass
class RecordFile:
    store: Store
    key: str
    etag: str | None
    report: FileReport
    head: bytes
    """The first few bytes of the file if they are not the start of a record, and otherwise empty."""

    def read(self) -> Iterator[Frames | FileDamage]:
        return salvage(self.store.stream(self.key, etag=self.etag), self.report.compression)


def find_files(uris: Sequence[str]) -> list[RecordFile]:
    """List the files at these URIs, each of which is a file, a folder, a glob or a dataset."""
    files: dict[str, RecordFile] = {}
    for uri in uris:
        listing = _listing(uri)
        store = listing.store
        objects = listing.objects(WHOLE)
        companions = {info.key for info in split_companions(store, objects)[1]}
        chosen = [info for info in objects if info.key not in companions and not is_companion(info.key)] or objects
        if not chosen:
            raise UsageError(f"There is no file at {uri}.")
        for info in chosen:
            head = store.read(info.key, 0, _HEAD_SIZE)
            etag = None if isinstance(info, PublishedShard) else info.etag
            report = FileReport(file=store.uri(info.key), compression=detect_compression(head), size=info.size)
            foreign_head = b"" if holds_records(head) else head[:_BYTES_QUOTED]
            files.setdefault(report.file, RecordFile(store, info.key, etag, report, foreign_head))
    if not files:
        raise UsageError("Name at least one file.")
    return list(files.values())


def has_files(uri: str) -> bool:
    return bool(_listing(uri).objects(WHOLE))


def _listing(uri: str) -> Listing:
    if not uri:
        raise UsageError("A file's name is empty. For the current folder, give a dot.")
    if "{partition" in uri:
        raise UsageError(f"{uri}: write the partition's name, or *, in place of the braces.")
    location = uri if "://" in uri else os.path.abspath(os.path.expanduser(uri))
    return open_listing(location, None, StoreAccess.from_environment("source"))


class RepairWriter:
    """Writes repaired copies. Each keeps its compression, and its path relative to the files' common folder."""

    def __init__(self, folder: str, files: Sequence[RecordFile]) -> None:
        self._store = open_store(folder, StoreAccess.from_environment("destination"))
        # `commonpath` would drop a slash of "://".
        shared_start = os.path.commonprefix([file.report.file for file in files])  # noqa: RUF071
        self._common_folder = shared_start[: shared_start.rfind("/") + 1]
        for file in files:
            if self._store.stat(self._key(file)) is not None:
                raise self._exists_error(file)

    def write(self, file: RecordFile, blocks: Iterable[bytes]) -> str:
        with self._store.spool() as spool:
            for block in compress(blocks, file.report.compression):
                spool.write(block)
            if not self._store.create_from(self._key(file), spool):
                raise self._exists_error(file)
        self._store.tidy()
        return self._store.uri(self._key(file))

    def _key(self, file: RecordFile) -> str:
        return file.report.file.removeprefix(self._common_folder).replace("://", "/").lstrip("/")

    def _exists_error(self, file: RecordFile) -> UsageError:
        uri = self._store.uri(self._key(file))
        return UsageError(f"{uri} already exists, and a repair never overwrites a file. Name a new folder.")
