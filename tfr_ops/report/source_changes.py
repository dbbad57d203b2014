"""The source files that differ between two versions, from the lists that their builds pinned."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from tfr_ops.catalog import Catalog, Version
from tfr_ops.storage import fetch_ahead


class SourceChange(NamedTuple):
    partition: str
    file: str
    change: Literal["added", "removed", "changed"]
    old_size: int | None
    new_size: int | None


class _Pinned(NamedTuple):
    size: int
    etag: str


def source_changes(catalog: Catalog, old: Version, new: Version, partitions: Sequence[str]) -> Iterator[SourceChange]:
    sides = fetch_ahead(lambda name: (_files(catalog, old, name), _files(catalog, new, name)), partitions, ahead=8)
    for name, (before, after) in zip(partitions, sides, strict=True):
        for file in sorted(before.keys() | after.keys()):
            was = before.get(file)
            now = after.get(file)
            if was and now:
                if was != now:
                    yield SourceChange(name, file, "changed", was.size, now.size)
            elif now:
                yield SourceChange(name, file, "added", None, now.size)
            elif was:
                yield SourceChange(name, file, "removed", was.size, None)


def _files(catalog: Catalog, version: Version, name: str) -> dict[str, _Pinned]:
    if name not in version.partitions:
        return {}
    files = {}
    for pinned in catalog.inputs(catalog.manifest_of(version, name)):
        label = f"{pinned['key']} (side of {pinned['side']})" if "side" in pinned else pinned["key"]
        files[label] = _Pinned(pinned["size"], pinned["etag"])
    return files
