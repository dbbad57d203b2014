"""`verify`: every hash, frame, index and count of a version."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial

from tfr_ops.catalog.catalog import Catalog
from tfr_ops.catalog.documents import Manifest, Shard
from tfr_ops.catalog.holds import read_named_by_hash
from tfr_ops.catalog.shards import audit_shard
from tfr_ops.catalog.trails import Trail
from tfr_ops.catalog.version import Version
from tfr_ops.document import Document
from tfr_ops.errors import DataError
from tfr_ops.records.ipc import DamagedWork, from_ipc
from tfr_ops.spec import digest
from tfr_ops.storage import NotFound, Store, fetch_ahead

_THREADS = 4
"""How many partitions are checked at once, and how many files of each."""


class Damage(Document):
    partition: str | None = None
    build: str | None = None
    message: str
    repaired: bool = False


def verify_version(catalog: Catalog, version: Version) -> Iterator[Damage]:
    for path in filter(None, [version.contract.constants, version.tfdv_schema]):
        if message := _attempt(partial(read_named_by_hash, catalog.store, path)):
            yield Damage(message=message)
        elif path == version.contract.constants:
            _, *pieces = catalog.constants_format.files(path)
            checks = [partial(read_named_by_hash, catalog.store, piece) for piece in pieces]
            yield from (Damage(message=message) for message in fetch_ahead(_attempt, checks, _THREADS) if message)
    try:
        names = list(version.partitions)  # Listing them reads and checks every page.
        list(version.retired)
    except (DataError, NotFound) as error:
        yield Damage(message=str(error))
        return
    for damages in fetch_ahead(partial(_verify_partition, catalog, version), names, _THREADS):
        yield from damages


def objects_key(store: Store, build: str) -> str:
    """A digest that changes when any object of the build is replaced or lost."""
    return digest(sorted((info.key, info.etag) for info in store.list(f"builds/{build}/")))


def verify_build(store: Store, manifest: Manifest) -> list[str]:
    checks: list[Callable[[], object]] = [partial(_check_shard, store, shard) for shard in manifest.shards]
    checks += [partial(read_named_by_hash, store, file.path) for file in manifest.quarantine]
    beside = [*(shard.orders for shard in manifest.shards), *(file.path for file in manifest.places or ())]
    checks += [partial(_check_table, store, path) for path in [*beside, *(manifest.fingerprints or ())] if path]
    checks += [partial(_check_trail, store, trail) for trail in (manifest.trails or {}).values()]
    return [message for message in fetch_ahead(_attempt, checks, _THREADS) if message]


def _verify_partition(catalog: Catalog, version: Version, name: str) -> list[Damage]:
    entry = version.partitions[name]
    try:
        manifest = catalog.manifest_of(version, name)
        messages = verify_build(catalog.store, manifest)
        in_manifest = sum(manifest.splits.values()), sum(manifest.reasons.values()), manifest.splits
        in_version = entry.counts.published, entry.counts.quarantined, entry.splits
        if in_manifest != in_version or not entry.counts.balanced:
            messages.append(f"The counts of version {version.version} do not match those of its manifest.")
        if entry.shards not in (None, manifest.shards):
            messages.append(f"The shards of version {version.version} do not match those of its manifest.")
        verdict = catalog.verdict(entry.verdict)
        if verdict.manifest_sha256 != entry.manifest_sha256 or not (verdict.passed or entry.accepted):
            messages.append(f"{catalog.store.uri(catalog.verdict_key(entry.verdict))} does not admit this build.")
    except (DataError, NotFound) as error:
        messages = [str(error)]
    return [Damage(partition=name or None, build=entry.build, message=message) for message in messages]


def _attempt(check: Callable[[], object]) -> str | None:
    """The message of the damage that the check finds, if any."""
    try:
        check()
    except (DataError, NotFound) as error:
        return str(error)
    return None


def _check_shard(store: Store, shard: Shard) -> None:
    deque(audit_shard(store, shard), maxlen=0)


def _check_table(store: Store, path: str) -> None:
    try:
        from_ipc(store.read(path))
    except DamagedWork:
        raise DataError(f"{store.uri(path)} does not match its checksum.") from None


def _check_trail(store: Store, trail: Trail) -> None:
    for path in trail.open(store).paths:
        read_named_by_hash(store, path)
