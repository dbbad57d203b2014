"""A version, a change to one, and its file in format 1 or 2."""

import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self

from pydantic import model_validator

from tfr_ops.catalog.contract import Contract
from tfr_ops.catalog.documents import Partition
from tfr_ops.catalog.pages import Page, PagedMap, PageIndex, PageReader
from tfr_ops.document import Document
from tfr_ops.storage import Store

RetiredAs = Callable[[Partition], set[str]]


# These have names of their own so that a Dataset, which holds them, can be pickled.
class PartitionPage(Page[Partition]): ...


class PartitionIndex(PageIndex[Partition]): ...


class RetiredPage(Page[list[str]]): ...


class RetiredIndex(PageIndex[list[str]]): ...


@dataclass(frozen=True)
class Change:
    """How the next version differs from the latest."""

    action: str
    partition: str | None
    contract: Contract
    tfdv_schema: str | None
    partitions: Mapping[str, Partition | None]
    """The entries to set. None removes one."""
    retired: Mapping[str, list[str] | None]
    made_by: dict[str, Any]

    @property
    def builds(self) -> set[str]:
        return {entry.build for entry in self.partitions.values() if entry}

    @property
    def claims(self) -> set[str]:
        """The names that gc must leave alone until this is committed. An old version stands for all that it names."""
        if "rollback_to" in self.made_by:
            return self.builds | {f"version-{self.made_by['rollback_to']}"}
        return self.builds | {entry.verdict for entry in self.partitions.values() if entry}


@dataclass(frozen=True)
class Version:
    version: int
    commit_id: str
    """Random. By it a writer recognises its own commit after a lost reply."""
    created: datetime | None
    action: str
    """publish, accept, rebuild, rollback or drop."""
    partition: str | None
    """The partition that the action was about."""
    contract: Contract
    tfdv_schema: str | None
    partitions: PagedMap[Partition]
    retired: PagedMap[list[str]]
    """For each partition, the digests of the data that was rolled back or dropped. Only `accept` brings it back."""
    splits: dict[str, int]
    """The number of records in each."""
    made_by: dict[str, Any]

    @property
    def records(self) -> int:
        return sum(self.splits.values())

    def holds(self, partition: str, stored: str | None, checks: str, contract: Contract) -> bool:
        """Whether it has the same data: equal shards and counts, which read alike and passed the same checks."""
        entry = self.partitions.get(partition)
        same_shards = entry is not None and (entry.stored, entry.checks) == (stored, checks)
        return same_shards and self.contract.reads_like(contract)

    def changes_to(self, partitions: Mapping[str, Partition]) -> dict[str, Partition | None]:
        """What turns this version's partitions into those."""
        removed = dict.fromkeys(name for name in self.partitions if name not in partitions)
        return removed | {name: entry for name, entry in partitions.items() if self.partitions.get(name) != entry}

    def has_retired(self, partition: str, digests: Set[str]) -> bool:
        """Whether that data was rolled back or dropped."""
        return not digests.isdisjoint(self.retired.get(partition, ()))

    def retired_after(
        self, removed: Iterable[tuple[str, Partition]], published: Mapping[str, Partition], retired_as: RetiredAs
    ) -> dict[str, list[str] | None]:
        """The changes to `retired`: the removed data joins it, and the published data leaves it."""
        digests: dict[str, set[str]] = {name: set() for name in published}
        for name, entry in removed:
            if name not in published or published[name].build != entry.build:
                digests.setdefault(name, set()).update(retired_as(entry))
        changes: dict[str, list[str] | None] = {}
        for name, added in digests.items():
            before = self.retired.get(name, [])
            after = added.union(before)
            if after and name in published:
                after -= retired_as(published[name])
            if sorted(after) != before:
                changes[name] = sorted(after) or None
        return changes

    def to_bytes(self) -> bytes:
        partitions, retired = self.partitions.index, self.retired.index
        if partitions.root or retired.root:
            content = {"format_version": 2, "partition_pages": partitions, "retired_pages": retired}
        else:
            content = {"partitions": partitions.recent, "retired": retired.recent, "splits": None}
        return VersionFile.model_validate(vars(self) | {"partitions": None, "retired": None} | content).to_bytes()


class VersionFile(Document):
    format_version: int = 1
    version: int
    commit_id: str = ""
    created: datetime | None = None
    action: str
    partition: str | None = None
    contract: Contract
    tfdv_schema: str | None = None
    made_by: dict[str, Any] = {}
    # Format 1 lists everything.
    partitions: dict[str, Partition] | None = None
    retired: dict[str, list[str]] | None = None
    # Format 2 names pages, and so has to state the totals.
    partition_pages: PartitionIndex | None = None
    retired_pages: RetiredIndex | None = None
    splits: dict[str, int] | None = None

    @model_validator(mode="after")
    def _has_partitions(self) -> Self:
        if self.partitions is None and not (self.partition_pages and self.retired_pages and self.splits is not None):
            raise ValueError("it names no partitions")
        return self


class VersionFormat:
    """Reads and makes the versions of one catalog, which share a cache of pages."""

    def __init__(self, store: Store, pages_folder: str) -> None:
        self._folder = pages_folder
        self._partitions = PageReader(store, PartitionPage)
        self._retired = PageReader(store, RetiredPage)
        self._last: tuple[bytes, VersionFile] | None = None

    def parse(self, data: bytes, uri: str) -> Version:
        """A run reads one version many times, and with thousands of features that is slow to parse."""
        last = self._last
        file = last[1] if last and last[0] == data else VersionFile.from_bytes(data, uri)
        self._last = data, file
        partitions, retired = self._maps(file)
        return Version(
            version=file.version,
            commit_id=file.commit_id,
            created=file.created,
            action=file.action,
            partition=file.partition,
            contract=file.contract,
            tfdv_schema=file.tfdv_schema,
            partitions=partitions,
            retired=retired,
            splits=records_by_split(partitions.values()) if file.splits is None else file.splits,
            made_by=file.made_by,
        )

    def apply(self, latest: Version | None, change: Change) -> tuple[Version, dict[str, bytes]]:
        """The next version, and the pages to store before its file."""
        number = latest.version + 1 if latest else 1
        partitions, retired = (latest.partitions, latest.retired) if latest else self._maps(None)
        splits = Counter(latest.splits if latest else {})
        splits.update(records_by_split(filter(None, change.partitions.values())))
        splits.subtract(records_by_split(filter(None, map(partitions.get, change.partitions))))
        prefix = f"{self._folder}{number:08d}-"
        partitions, partition_pages = partitions.changed(change.partitions, prefix)
        retired, retired_pages = retired.changed(change.retired, prefix)
        version = Version(
            version=number,
            commit_id=uuid.uuid4().hex,
            created=datetime.now(UTC),
            action=change.action,
            partition=change.partition,
            contract=change.contract,
            tfdv_schema=change.tfdv_schema,
            partitions=partitions,
            retired=retired,
            splits=dict(+splits),
            made_by=change.made_by,
        )
        return version, partition_pages | retired_pages

    def _maps(self, file: VersionFile | None) -> tuple[PagedMap[Partition], PagedMap[list[str]]]:
        if file and file.partition_pages and file.retired_pages:
            partitions, retired = file.partition_pages, file.retired_pages
        else:
            entries, contents = (file.partitions or {}, file.retired or {}) if file else ({}, {})
            partitions = PartitionIndex(count=len(entries), recent=entries)
            retired = RetiredIndex(count=len(contents), recent=contents)
        return PagedMap(partitions, self._partitions), PagedMap(retired, self._retired)


def records_by_split(entries: Iterable[Partition]) -> dict[str, int]:
    records = Counter[str]()
    for entry in entries:
        records.update(entry.splits)
    return dict(records)


def page_version(path: str) -> int:
    """The number of the version that a page was written for."""
    return int(path.rpartition("/")[2].partition("-")[0])
