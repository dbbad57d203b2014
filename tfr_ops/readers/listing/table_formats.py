"""Detects tables of Delta, Hudi and Iceberg. Only a table's log says which of its Parquet files are live."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

from tfr_ops.errors import UsageError
from tfr_ops.findings import SKIPPED, Finding
from tfr_ops.readers.listing.table_history import delta_was_rewritten, hudi_was_rewritten, iceberg_was_rewritten
from tfr_ops.spill import Spilled
from tfr_ops.storage import ObjectInfo, Store, fetch_ahead

_ENTRIES_SEEN = 100
_DATA_FILE = re.compile(r"\.(parquet|orc|avro)$|/[^/.]+$")


class TableFormat(NamedTuple):
    name: str
    fix: str
    log: str
    """The folder of its log."""
    entry: str
    """How the name of a file in the log starts."""
    was_rewritten: Callable[[Store, Sequence[ObjectInfo]], bool]
    """It is given the table's folder, and the files that are to be read."""
    data: str = ""
    """How the path of a data file starts, from the table's folder."""


_FORMATS = (
    TableFormat(
        "a Delta table", "Give the source `format: delta`.", "_delta_log/", r"(?!0{20})\d{20}\.", delta_was_rewritten
    ),  # After one commit, every file is live.
    TableFormat("a Hudi table", "Export it to plain Parquet.", ".hoodie/", "", hudi_was_rewritten),
    TableFormat(
        "an Iceberg table",
        "Give the source `format: iceberg`.",
        "metadata/",
        r"(v\d+|\d{5,}(-.+)?|[0-9a-f-]{36})(\.gz)?\.metadata\.json|snap-\d+-.+\.avro|[0-9a-f-]{36}-m\d+\.avro",
        iceberg_was_rewritten,
        r"data/|[^/]+=|[0-9a-f]{8}/|[^/]+$",
    ),
)


class LoggedTable(NamedTuple):
    folder: str
    kind: TableFormat

    def refusal(self) -> UsageError:
        return UsageError(
            f"{self.folder} is {self.kind.name}, whose folder also holds the files of rows that were updated or "
            f"deleted. {self.kind.fix} If it was only ever appended to, and never compacted, end the "
            "source's uri with **/*.parquet."
        )

    def require_only_appended(self, folder: Store, objects: Sequence[ObjectInfo]) -> None:
        if self.kind.was_rewritten(folder, objects):
            raise UsageError(
                f"{self.folder} is {self.kind.name} in which rows were updated, deleted or compacted, or that was "
                f"made again, so its Parquet files also hold old rows. {self.kind.fix}"
            )

    def note(self) -> Finding:
        message = (
            f"{self.folder} is {self.kind.name}, and is read as plain Parquet, since what is left of its log shows no "
            f"update, deletion or compaction. {self.kind.fix}"
        )
        return Finding(check=SKIPPED, severity="warning", message=message)


def table_among(store: Store, listed: Iterable[ObjectInfo], objects: Sequence[ObjectInfo]) -> LoggedTable | None:
    """The table that some of the objects belong to, if its log is among what was `listed`."""
    tables = dict.fromkeys(_tables(store, listed))
    return _owner(tables, (_path(store, info.key) for info in objects)) if tables else None


def table_around(
    store: Store, objects: Sequence[ObjectInfo], open_folder: Callable[[str], Store]
) -> LoggedTable | None:
    """The table that the objects belong to, by a look into every folder above them. That takes three requests each."""
    root = store.uri() if "://" in store.uri() else os.path.realpath(store.uri())
    paths = Spilled(posixpath.join(root, info.key) for info in objects if _DATA_FILE.search(f"/{info.key}"))
    if not paths:
        return None
    shared = posixpath.commonprefix([min(paths), max(paths)])
    ends = [slash.start() for slash in re.finditer("(?<![:/])/", shared) if slash.start()]

    def look(place: tuple[int, TableFormat]) -> list[LoggedTable]:
        end, kind = place
        with suppress(UsageError):  # The credentials need not reach above the source.
            folder = open_folder(shared[: end + 1])
            return list(_tables(folder, islice(folder.list(kind.log), _ENTRIES_SEEN)))
        return []

    places = [(end, kind) for end in reversed(ends) for kind in _FORMATS]
    return _owner(dict.fromkeys(chain.from_iterable(fetch_ahead(look, places, ahead=6))), paths)


def _tables(store: Store, listed: Iterable[ObjectInfo]) -> Iterator[LoggedTable]:
    for info in listed:
        for kind in _FORMATS:
            if kind.log in info.key:
                folder, found, entry = f"/{info.key}".partition(f"/{kind.log}")
                if found and re.match(kind.entry, entry):
                    yield LoggedTable(_path(store, folder[1:]), kind)


def _owner(tables: Iterable[LoggedTable], paths: Iterable[str]) -> LoggedTable | None:
    files = Spilled(filter(_DATA_FILE.search, paths))
    for table in tables:
        if any(map(re.compile(f"{re.escape(table.folder)}/+(?:{table.kind.data})").match, files)):
            return table
    return None


def _path(store: Store, key: str) -> str:
    return store.uri(key).rstrip("/")
