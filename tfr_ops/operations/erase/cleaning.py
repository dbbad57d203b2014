"""The end of an erasure: deleting what no version names any more, and scrubbing what stays."""

from collections.abc import Collection, Iterable, Iterator

from tfr_ops.catalog import Catalog, Manifest, Verdict
from tfr_ops.catalog.holds import build_of
from tfr_ops.catalog.needs import Needs
from tfr_ops.catalog.retention import RetentionPolicy, collect, waiting_runs
from tfr_ops.errors import StoreError
from tfr_ops.operations.erase.contracts import Contracts
from tfr_ops.operations.erase.scrubbing import Scrubber
from tfr_ops.storage import ObjectInfo, Store, fetch_ahead
from tfr_ops.transforms.cache_files import CACHES, cache_folder

_WITH_WORDS = "alerts/held/", "alerts/undelivered/", "rejections/", "acceptances/"


def clean_up(catalog: Catalog, scrubber: Scrubber, contracts: Contracts, cached: Collection[str] | None) -> None:
    """`cached` has the partitions whose caches go, or None for all."""
    store = catalog.store
    needs = Needs(catalog)
    needs.add_versions(catalog.history())
    needs.add_blocked(waiting_runs(catalog))
    list(fetch_ahead(lambda key: _switch_schemas(catalog, key, contracts), needs.verdicts))
    garbage = collect(catalog, RetentionPolicy(grace_hours=0, ends_erasure=True))
    _delete_what_is_not_borrowed(catalog, needs)
    caches = [CACHES] if cached is None else list(map(cache_folder, cached))
    store.delete([catalog.METRICS_TABLE, *(info.key for folder in caches for info in store.list(folder))])

    def scrub(info: ObjectInfo) -> None:
        data = store.read_if_exists(info.key) or b""
        build = build_of(info.key.split("/")[1])
        is_of_replaced_build = info.key.startswith("verdicts/") and build not in needs.own_builds
        if (new := scrubber.file(info.key, data, is_of_their_records=is_of_replaced_build)) is not data:
            store.write(info.key, new)

    list(fetch_ahead(scrub, (info for folder in ("verdicts/", *_WITH_WORDS) for info in store.list(folder))))
    store.tidy()
    if garbage.held_back.runs or garbage.held_back.rebuilds:
        raise StoreError(
            "The records are erased from every version, but a run or a commit in progress keeps older files that may "
            "hold the value. Run the same command again once that has ended."
        )


def _switch_schemas(catalog: Catalog, key: str, contracts: Contracts) -> None:
    """A verdict that waits or was accepted keeps the schema that would admit it."""
    if verdict := catalog.find_verdict(key):
        update = {
            "judged_by": contracts.schema(verdict.judged_by),
            "next_schema": contracts.schema(verdict.next_schema),
        }
        new: Verdict = verdict.model_copy(update=update)
        if new != verdict:
            catalog.store.write(catalog.verdict_key(key), new.to_bytes())


def _delete_what_is_not_borrowed(catalog: Catalog, needs: Needs) -> None:
    """`gc` keeps the whole folder of a build that another borrows from."""
    store = catalog.store
    if not (lenders := needs.builds - needs.own_builds):
        return
    manifests = fetch_ahead(catalog.find_manifest, needs.own_builds)
    borrowed = set(_stems(store, (manifest for manifest in manifests if manifest and manifest.borrows)))
    files = (info.key for build in lenders for info in store.list(f"builds/{build}/"))
    store.delete([key for key in files if _stem(key) not in borrowed])


def _stems(store: Store, manifests: Iterable[Manifest]) -> Iterator[str]:
    for manifest in manifests:
        yield from (_stem(shard.path) for shard in manifest.shards)
        for trail in (manifest.trails or {}).values():
            yield from map(_stem, [trail.path, *trail.open(store).paths])


def _stem(path: str) -> str:
    """What a shard shares with its index and the other files beside it."""
    return path.partition(".")[0]
