"""Finds samples whose members do not follow one another, in one shard or across shards.

Two runs of members with one key are halves of a sample if they have no kind of member in common. Otherwise they are
two samples, as in shards that each count from 0.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import combinations, groupby, islice
from operator import itemgetter
from typing import NamedTuple

from tfr_ops.findings import Finding
from tfr_ops.readers.archives.inflating import ArchiveFault
from tfr_ops.readers.archives.tars import TarStream, is_plain_file
from tfr_ops.readers.listing.samples import MEMBERS_SEEN, is_document, is_metadata, member_kind, split_name
from tfr_ops.spill import SpilledDict
from tfr_ops.storage import ObjectInfo, Store, fetch_ahead

_SHARDS_OPENED = 8
"""Of how many shards the first members are compared. All shards are listed only if those give cause."""


class MemberRun(NamedTuple):
    """Members with one key that follow one another."""

    file: str
    key: str
    endings: tuple[str, ...]

    @property
    def kinds(self) -> frozenset[str]:
        return frozenset(map(member_kind, self.endings))


class Halves(NamedTuple):
    first: MemberRun
    second: MemberRun

    def finding(self, shown_key: str) -> Finding:
        first, second = (", ".join(f".{ending}" for ending in run.endings) for run in self)
        if self.first.file == self.second.file:
            cause = f"other members lie between its {first} and its {second}"
            fix = "Unpack the shard, and write it again with `tar --sort=name`"
        else:
            cause = f"its {first} is there, and its {second} is in {self.second.file}"
            fix = "Unpack the shards into one folder, and write whole samples to each with `tar --sort=name`"
        message = (
            f"{self.first.file} has the sample {shown_key} in two halves: {cause}. The members of a sample must follow "
            f"one another in one shard. {fix}, or give the unpacked files as the source."
        )
        return Finding(check="split_samples", severity="error", message=message)


class SeenRuns:
    """The runs that were seen, and the first two of them that are halves."""

    def __init__(self) -> None:
        self._runs = SpilledDict[MemberRun]()
        self.halves: Halves | None = None

    def add(self, run: MemberRun) -> None:
        if self.halves:
            return
        earlier = self._runs.get(run.key)
        if earlier and earlier.kinds.isdisjoint(run.kinds):
            self.halves = Halves(earlier, run)
        self._runs[run.key] = run


def member_names(store: Store, shard: ObjectInfo) -> Iterator[str]:
    """The names of the members that belong to samples, up to any damage."""
    with suppress(ArchiveFault):
        for member in filter(is_plain_file, TarStream(store, shard).members()):
            _, ending = split_name(member.name)
            if ending and not is_metadata(member.name):
                yield member.name


def runs_of(shard: ObjectInfo, names: Iterable[str], has_markdown: bool) -> Iterator[MemberRun]:
    members = (split_name(name) for name in names if not is_document(name, has_markdown))
    for key, group in groupby(members, itemgetter(0)):
        yield MemberRun(shard.key, key, tuple(ending for _, ending in group))


def halves_across(store: Store, shards: Sequence[ObjectInfo], has_markdown: bool) -> Halves | None:
    """Halves in different shards, as where one tar has the images and another their labels."""
    if len(shards) < 2:
        return None

    def first_runs(shard: ObjectInfo) -> list[MemberRun]:
        names = list(islice(member_names(store, shard), MEMBERS_SEEN))
        runs = list(runs_of(shard, names, has_markdown))
        return runs if len(names) < MEMBERS_SEEN else runs[:-1]  # The last may go on.

    count = min(len(shards), _SHARDS_OPENED)
    opened = [shards[number * (len(shards) - 1) // (count - 1)] for number in range(count)]
    kinds = {run.kinds for runs in fetch_ahead(first_runs, opened) for run in runs}
    if not any(one.isdisjoint(other) for one, other in combinations(kinds, 2)):
        return None
    index = SeenRuns()
    for shard in shards:
        for run in runs_of(shard, member_names(store, shard), has_markdown):
            index.add(run)
            if index.halves:
                return index.halves
    return None
