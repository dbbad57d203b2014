"""Which published partitions a build is compared with."""

from bisect import bisect_left
from collections.abc import Mapping

from tfr_ops.catalog import WHOLE, Catalog, Partition, Version
from tfr_ops.catalog.retired import has_retired_shards
from tfr_ops.document import Document
from tfr_ops.timeline import cycles_before, natural_key, numbered_near, season_of

WINDOW = 56
"""The partitions whose metrics the limits are learned from."""
NEAREST = 7
"""The partitions that make up the baseline, for the limits that a spec sets and for the report."""


class Neighbour(Document):
    verdict: str
    version: int
    new_normal: bool = False

    @classmethod
    def of(cls, entry: Partition) -> "Neighbour":
        return cls(verdict=entry.verdict, version=entry.version, new_normal=_accepted_as(entry) == "new_normal")


class Window(Document):
    """Data that was accepted once is neither among the nearest nor in the season."""

    partition: str
    nearest: dict[str, Neighbour] = {}
    """Without partitions, the earlier versions. Its own partition is among them only as a new normal."""
    season: dict[str, Neighbour] = {}
    cycles: list[str] = []
    """The last verdicts, passed or not, on the partitions one and two cycles earlier."""

    def eras(self, joined: Mapping[str, str]) -> dict[str, str | None]:
        """For each partition and for the build's, the one that was accepted as the normal it follows, if any.

        A partition joins the era of the one before it at the time it came, or, with none before it, of the one after.
        So a backfill of old days is still compared with old days, and a backfill that runs backwards can move the
        normal. `joined` has the exceptions: partitions that waited, and turned out to have a later normal's level.
        """
        eras: dict[str, str | None] = {}
        known: list[str] = []
        arrivals = sorted(self.nearest, key=lambda name: (self.nearest[name].version, natural_key(name)))
        for name in dict.fromkeys([*arrivals, self.partition]):
            place = bisect_left(known, natural_key(name), key=natural_key)
            if name in self.nearest and self.nearest[name].new_normal:
                eras[name] = name
            else:
                eras[name] = joined.get(name) or (eras[known[max(place - 1, 0)]] if known else None)
            known.insert(place, name)
        return eras

    def baseline(self, eras: Mapping[str, str | None]) -> dict[str, str]:
        """The verdicts of the nearest other partitions of the build's era, or of the last version."""
        names = sorted(name for name in self.nearest if eras[name] == eras[self.partition])
        if self.partition == _LATEST:
            return {WHOLE: self.nearest[names[-1]].verdict} if names else {}
        names = [name for name in names if name != self.partition] or names
        return {name: self.nearest[name].verdict for name in _nearest(names, self.partition, NEAREST)}


_LATEST = "version now"  # It sorts after every number.


def choose_window(catalog: Catalog, version: Version | None, partition: str) -> Window:
    if version is None:
        return Window(partition=partition or _LATEST)
    if partition == WHOLE:
        return Window(partition=_LATEST, nearest=_earlier_versions(catalog, version))
    entries = version.partitions.around(partition, WINDOW)
    entries |= {name: entry for name in numbered_near(partition, WINDOW) if (entry := version.partitions.get(name))}
    normal = {name: Neighbour.of(entry) for name, entry in entries.items() if _accepted_as(entry) != "once"}
    names = _nearest([name for name in normal if name != partition or normal[name].new_normal], partition, WINDOW)
    season = {name: version.partitions.get(name) for name in season_of(partition) if name not in names}
    return Window(
        partition=partition,
        cycles=[run.verdict for run in map(catalog.last_run, cycles_before(partition)) if run],
        nearest={name: normal[name] for name in names},
        season={name: Neighbour.of(entry) for name, entry in season.items() if entry and _accepted_as(entry) != "once"},
    )


def _earlier_versions(catalog: Catalog, latest: Version) -> dict[str, Neighbour]:
    """The versions that were made by the same spec, and not rolled back."""
    latest_entry = latest.partitions.get(WHOLE)
    if latest_entry is None:
        return {}
    by_build = {}
    for version in catalog.history(max(1, latest.version - WINDOW + 1)):
        entry = version.partitions.get(WHOLE) if version.version <= latest.version else None
        if entry is None or _accepted_as(entry) == "once" or has_retired_shards(latest, WHOLE, entry.content):
            continue
        if not version.contract.differences(latest.contract):
            by_build[entry.build] = Neighbour.of(entry).model_copy(update={"version": version.version})
    neighbours = list(by_build.values())
    if not neighbours:
        # `gc` has removed them, but the verdict of data that was accepted once still names its baseline.
        baseline = catalog.verdict(latest_entry.verdict).baseline
        neighbours = [Neighbour(verdict=key, version=0) for key in baseline.values()]
    return {f"version {neighbour.version:08d}": neighbour for neighbour in neighbours}


def _nearest(names: list[str], partition: str, count: int) -> list[str]:
    """The names next to the partition's in their order, on either side."""
    names = sorted(names, key=natural_key)
    gap = bisect_left(names, natural_key(partition), key=natural_key) - 0.5
    by_distance = sorted(range(len(names)), key=lambda place: abs(place - gap))
    return [names[place] for place in sorted(by_distance[:count])]


def _accepted_as(entry: Partition) -> str | None:
    return entry.accepted.mode if entry.accepted else None
