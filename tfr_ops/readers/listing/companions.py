"""Files that an export writes about its data. They are pinned with it, and are not read as records."""

import re
from collections.abc import Sequence
from functools import partial

from tfr_ops.findings import Finding
from tfr_ops.media import named_as_media
from tfr_ops.readers.endings import named_as_table
from tfr_ops.readers.files import is_readme
from tfr_ops.records.salvage import holds_records
from tfr_ops.spill import Spilled
from tfr_ops.storage import ObjectInfo, Store, fetch_ahead

_BESIDE_ANY = re.compile(
    r"(^|/)(dataset_(infos?|dict)\.json|(saved_model|keras_metadata|fingerprint|FeatureStats)\.pb|stats_tfrecord"
    r"|manifest-(summary|files)\.(json|checksum)"
    r"|(md5|sha\d+)sums(\.txt)?|events\.out\.tfevents\.[^/]+)$|\.(pbtxt|csv\.metadata|md5|sha1|sha256|sha512)$",
    re.I,
)
_BESIDE_PARQUET = re.compile(
    r"(^|/)(state|features|metadata|schema|manifest|croissant)\.json$|\.(labels\.txt|image\.json|index)$", re.I
)
_BESIDE_RECORDS = re.compile(
    r"\.(json|txt|pb|idx|index|tfindex|config|meta|ckpt|data-\d{5}-of-\d{5})$|(^|/)(checkpoint|asset_map|assets/[^/]+)$",
    re.I,
)
_MANIFEST = re.compile(r"manifest(\.json)?$")
_HEAD_SIZE = 2**16


def without_images(objects: Sequence[ObjectInfo]) -> Sequence[ObjectInfo]:
    """The objects that are no images or clips. Those often lie in the folder of the table that names them."""
    return Spilled(info for info in objects if not named_as_media(info.key))


def split_companions(store: Store, objects: Sequence[ObjectInfo]) -> tuple[Sequence[ObjectInfo], list[ObjectInfo]]:
    """The files of a table, and their companions."""
    files = without_images(objects)
    keys = {info.key for info in files if _BESIDE_ANY.search(info.key) or _is_redshift_manifest(store, info, files)}
    rest = Spilled(info for info in files if info.key not in keys and info.size and not is_readme(info.key))
    # Names such as state.json or a.pb may be those of data, so the other files decide.
    doubtful = Spilled(info.key for info in rest if _BESIDE_RECORDS.search(info.key))
    first = next((info for info in rest if not _BESIDE_RECORDS.search(info.key)), None)
    if first and doubtful:
        head = _head(store, first.key)
        if head.startswith(b"PAR1"):
            keys.update(filter(_BESIDE_PARQUET.search, doubtful))
        elif holds_records(head) or ".tfrec" in first.key.rpartition("/")[2].lower():
            keys.update(filter(None, fetch_ahead(partial(_unless_records, store), doubtful)))
    if len(keys) == len(files):  # The uri asks for these very files.
        return files, []
    return Spilled(info for info in files if info.key not in keys), [info for info in files if info.key in keys]


def tables_beside_files(objects: Sequence[ObjectInfo]) -> Sequence[ObjectInfo]:
    """With `file: true`, a table may name files of any kind in its folder, so only names can tell it from them."""
    return Spilled(info for info in objects if named_as_table(info.key)) or objects


def table_files(store: Store, objects: Sequence[ObjectInfo]) -> Sequence[ObjectInfo]:
    return split_companions(store, objects)[0]


def companion_notes(companions: Sequence[ObjectInfo]) -> list[Finding]:
    return Finding.skipped("Manifests, indexes and other metadata", [info.key for info in companions])


def _is_redshift_manifest(store: Store, info: ObjectInfo, files: Sequence[ObjectInfo]) -> bool:
    """UNLOAD writes <prefix>manifest beside <prefix>0000_part_00."""
    name = _MANIFEST.search(info.key)
    if name is None:
        return False
    part = re.compile(re.escape(info.key[: name.start()]) + r"\d{4}_part_\d\d")
    if not name[1] and any(part.match(other.key) for other in files):
        return True
    head = _head(store, info.key)
    return re.match(rb'\s*\{\s*"entries"\s*:\s*\[\s*(\]|\{[^]]*"url")', head) is not None


def _unless_records(store: Store, key: str) -> str | None:
    """The key, unless its file holds TFRecords. There may be an index for each shard, so those are not opened."""
    return key if key.endswith((".idx", ".index", ".tfindex")) or not holds_records(_head(store, key)) else None


def _head(store: Store, key: str) -> bytes:
    return store.read(key, 0, _HEAD_SIZE)
