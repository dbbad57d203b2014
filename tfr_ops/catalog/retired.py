"""Data that was rolled back or dropped, and how a later build is recognised as the same.

A version keeps digests of it, each with its kind before a colon. One equal digest is enough:

    shards:   the same shards, or the same work, which a refit gives other shards
    files:    the same objects of the source, whatever the spec makes of them and whatever is joined to them
    records:  the same records in any files and any order, as after a table's compaction
    count:    the same number of records. It stands in for `records` where the build has no such digest
"""

from collections.abc import Container, Iterable, Mapping
from contextlib import suppress

from tfr_ops.catalog.catalog import Catalog
from tfr_ops.catalog.documents import Manifest, Partition
from tfr_ops.catalog.version import Version
from tfr_ops.errors import DataError
from tfr_ops.spec import digest
from tfr_ops.storage import NotFound

_ANY_COUNT = "count:any"
"""For data of which nothing is left but a digest of its shards."""

Changes = dict[str, list[str] | None]


class Retired:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def includes(self, version: Version, manifest: Manifest) -> bool:
        """Whether this build holds data that was rolled back or dropped."""
        if manifest.partition not in version.retired:
            return False
        digests = self._digests_of(manifest)
        found = self._in_version(version, manifest.partition) & (digests | {_ANY_COUNT})
        published = version.partitions.get(manifest.partition)
        if found == {_ANY_COUNT} and published:
            return not _is_same_source(digests, self._digests_of_entry(published))
        return bool(found)

    def includes_entry(self, version: Version, name: str, entry: Partition) -> bool:
        return name in version.retired and self.includes(version, self._catalog.manifest(entry.build))

    def changes(
        self,
        version: Version,
        published: Mapping[str, Partition],
        removed: Iterable[tuple[str, Partition]] = (),
        rebuilds: Container[int] = (),
    ) -> Changes:
        """The removed data joins what the version has retired, and the published data leaves it.

        Undoing one of the `rebuilds` says nothing against the sources that it read.
        """
        added: dict[str, set[str]] = {name: set() for name in published if name in version.retired}
        for name, entry in removed:
            kept = published.get(name)
            if kept is None or kept.build != entry.build:
                digests = self._same_shards(entry) if entry.version in rebuilds else self._retired_as(entry, kept)
                added.setdefault(name, set()).update(digests)
        changes: Changes = {}
        for name, digests in added.items():
            after = digests | self._in_version(version, name)
            if name in published:
                after -= self._digests_of_entry(published[name]) | {_ANY_COUNT}
            if sorted(after) != version.retired.get(name, []):
                changes[name] = sorted(after) or None
        return changes

    def _retired_as(self, entry: Partition, kept: Partition | None) -> set[str]:
        """`kept` is what the partition goes back to. If that has the same source, the source was not at fault."""
        digests = self._digests_of_entry(entry)
        if kept and _is_same_source(digests, self._digests_of_entry(kept)):
            return _of_kinds(digests, "shards")
        return digests - _of_kinds(digests, "count") if _of_kinds(digests, "records") else digests

    def _in_version(self, version: Version, name: str) -> set[str]:
        digests = set(version.retired.get(name, ()))
        return digests if all(":" in text for text in digests) else self._migrated(version, name, digests)

    def _migrated(self, version: Version, name: str, digests: set[str]) -> set[str]:
        """Digests without a kind are all of shards. The other kinds come from the versions that held the data."""
        held = (earlier.partitions.get(name) for earlier in self._catalog.history(end=version.version))
        entries = {entry.build: entry for entry in held if entry and entry.content in digests}
        published = version.partitions.get(name)
        migrated = {f"shards:{text}" for text in digests}
        for entry in entries.values():
            migrated |= self._retired_as(entry, published)
        if not entries:
            migrated.add(_ANY_COUNT)
        return migrated - self._digests_of_entry(published) if published else migrated

    def _digests_of_entry(self, entry: Partition) -> set[str]:
        """A build that is damaged can still be rolled back or dropped."""
        with suppress(DataError, NotFound):
            return self._digests_of(self._catalog.manifest(entry.build, entry.manifest_sha256))
        return {f"shards:{entry.content}", f"count:{entry.counts.read}"}

    def _same_shards(self, entry: Partition) -> set[str]:
        with suppress(DataError, NotFound):
            return _same_shards(self._catalog.manifest(entry.build, entry.manifest_sha256))
        return {f"shards:{entry.content}"}

    def _digests_of(self, manifest: Manifest) -> set[str]:
        files = (pinned for pinned in self._catalog.inputs(manifest) if "side" not in pinned)
        digests = _same_shards(manifest) | {
            f"shards:{digest(manifest.unforced or manifest.conversion, manifest.contract.recipe)}",
            f"files:{digest(files)}",
            f"count:{manifest.counts.read}",
        }
        return digests | {f"records:{manifest.source_records}"} if manifest.source_records else digests


def has_retired_shards(version: Version, partition: str, content: str) -> bool:
    """Whether a build with this `content` was itself rolled back or dropped."""
    return content in (text.removeprefix("shards:") for text in version.retired.get(partition, ()))


def _same_shards(manifest: Manifest) -> set[str]:
    """The second still holds after ids have grown."""
    declared = {name: feature.settings() for name, feature in manifest.contract.declared.items()}
    shards = digest(manifest.shard_hashes, manifest.counts, declared, manifest.contract.recipe)
    return {f"shards:{manifest.content}", f"shards:{shards}"}


def _is_same_source(first: set[str], second: set[str]) -> bool:
    return bool(_of_kinds(first & second, "files", "records"))


def _of_kinds(digests: set[str], *kinds: str) -> set[str]:
    return {text for text in digests if text.partition(":")[0] in kinds}
