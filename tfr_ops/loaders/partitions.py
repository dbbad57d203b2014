"""The partitions of a version that are read, with their splits and shards."""

from collections.abc import Iterable, Mapping

from tfr_ops.catalog import Catalog, Manifest, Partition, Version
from tfr_ops.catalog.held_out import splits_as_read
from tfr_ops.errors import UsageError, require_known, suggest
from tfr_ops.loaders.traced_shards import TracedShard, traced_shards

_READ_AT_ONCE = 100
"""A longer list of partitions is read when it is first needed, so that opening takes only a few requests."""


class ChosenPartitions:
    def __init__(self, catalog: Catalog, version: Version, named: Iterable[str] | None, *, open_windows: bool) -> None:
        """`named` and `open_windows` are `open_dataset`'s `partitions` and `open_windows`."""
        self.catalog = catalog
        self._title = f"{version.version} of {catalog.uri}"
        """What follows the word "version" in a message."""
        self._held_out = version.held_out
        self._shards: dict[str, list[TracedShard]] = {}
        self._known_splits = list(version.all_splits)
        self.splits = version.all_splits
        self._left_out = [] if open_windows or named is not None else version.open_windows
        self.entries: Mapping[str, Partition] = version.partitions
        if self._left_out:
            self.entries = version.closed_partitions
            self.splits = version.splits
        elif named is None and len(version.partitions) <= _READ_AT_ONCE:
            self.entries = dict(version.partitions.items())
        if named is not None:
            names = [named] if isinstance(named, str) else [str(name) for name in named]
            for name in names:
                require_known(f"Version {self._title}", "partition", name, version.partitions)
            if not names:
                raise UsageError("`partitions` is empty. Name some, or leave it out for all.")
            self.entries = {name: version.partitions[name] for name in names}
            self.splits = version.splits_of(self.entries)

    def num_records(self, split: str) -> int:
        """It also checks the name."""
        if split == "train" and split not in self._known_splits and self._held_out:
            raise UsageError(
                f"Version {self._title} has nothing to train on yet: `splits.newest` holds out all "
                f"{len(self._held_out)} of its partitions. Publish more."
            )
        if split not in self._known_splits:
            raise UsageError(
                f'Version {self._title} has no records in a split "{split}". {suggest(str(split), self._known_splits)}'
            )
        return self.splits.get(split, 0)

    def shards(self, split: str) -> list[TracedShard]:
        if split not in self._shards:
            records = self.num_records(str(split))
            if not records and self._left_out:
                raise UsageError(
                    f'All records of the split "{split}" in version {self._title} still wait for the '
                    "window of a join to close. To load them without all their labels, pass open_windows=True."
                )
            entries = sorted(self.entries.items())
            having = {name: entry for name, entry in entries if splits_as_read(self._held_out, name, entry).get(split)}
            stored = self.catalog.shards_of_each(having.values())
            shards = (
                shard
                for (name, entry), of_entry in zip(having.items(), stored, strict=True)
                for shard in traced_shards(self._held_out, name, entry.build, of_entry)
            )
            self._shards[split] = [shard for shard in shards if shard.split == split and shard.records]
        return self._shards[split]

    def manifest(self, entry: Partition) -> Manifest:
        return self.catalog.manifest(entry.build, entry.manifest_sha256)
