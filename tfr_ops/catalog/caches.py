"""Which files of the steps' caches each build has used, and so which of them `gc` may remove."""

from collections import defaultdict
from collections.abc import Iterable
from posixpath import basename, dirname, split, splitext

import pyarrow as pa

from tfr_ops.catalog.documents import Manifest
from tfr_ops.catalog.needs import Needs
from tfr_ops.records.ipc import to_ipc
from tfr_ops.storage import ObjectInfo, Store, fetch_ahead
from tfr_ops.transforms.cache_files import CACHES, USED, cache_folder, read_table

_FILE = "file"


def record_use(store: Store, manifest: Manifest, files: Iterable[str]) -> None:
    """It is kept by the build's data, since a version keeps its old build where a new one has the same."""
    by_folder = defaultdict(list)
    for file in sorted(files):
        by_folder[dirname(file)].append(file)
    for folder, names in by_folder.items():
        store.write(f"{folder}/{manifest.stored}{USED}", to_ipc(pa.table({_FILE: names})))


def clear_cache(store: Store, partition: str) -> None:
    store.delete_under(cache_folder(partition))


def unneeded_cache_files(candidates: list[ObjectInfo], needs: Needs, cutoff: float) -> list[ObjectInfo]:
    """What a failed run has left stays for the next one, unless it was written before `cutoff`."""
    if not candidates:
        return []
    store = needs.catalog.store
    folders = defaultdict(list)
    for info in store.list(CACHES):
        folders[dirname(info.key)].append(info)
    kept_data = defaultdict(set)
    for partition, stored in needs.stored:
        kept_data[cache_folder(partition)].add(stored)

    def unneeded_in(folder: str) -> list[ObjectInfo]:
        parent, code = split(folder)
        data = kept_data.get(f"{parent}/", set()) if code in needs.code_digests else set()
        uses = [info for info in folders[folder] if info.key.endswith(USED)]
        needed = _needed(store, uses, data)
        waiting_since = max([cutoff, *(info.modified for info in uses)])
        return [info for info in folders[folder] if _name(info) not in needed and info.modified <= waiting_since]

    unneeded = {info for found in fetch_ahead(unneeded_in, folders) for info in found}
    return [info for info in candidates if info in unneeded]


def _needed(store: Store, uses: list[ObjectInfo], kept_data: set[str | None]) -> set[str]:
    """The names of the uses by this data, and of the files that they list."""
    kept = [info for info in uses if basename(_name(info)) in kept_data]
    if kept_data and uses and not kept:  # The kept builds were made from the shards of one that ran the step.
        kept = [max(uses, key=lambda info: info.modified)]
    tables = filter(None, (read_table(store, info.key) for info in kept))
    return {*map(_name, kept), *(file for table in tables for file in table[_FILE].to_pylist())}


def _name(info: ObjectInfo) -> str:
    return splitext(info.key)[0]
