"""`gc`: finding and deleting what nothing needs. `holds` explains why it is safe beside runs."""

import json
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

from tfr_ops.catalog.catalog import Catalog
from tfr_ops.catalog.documents import Manifest, Stamp
from tfr_ops.catalog.holds import Claim, Lease, draft_name, key_of, mark_for_deletion, name_of_file
from tfr_ops.catalog.needs import Needs
from tfr_ops.catalog.version import page_version
from tfr_ops.document import Document
from tfr_ops.storage import ObjectInfo, Upload, fetch_ahead

D = TypeVar("D", bound=Document)
Folders = dict[str, list[ObjectInfo]]


@dataclass(frozen=True)
class RetentionPolicy:
    """A version is kept if any rule keeps it. With no rule, all are. The latest and the tagged ones always are."""

    keep: int | None = None
    keep_days: float | None = None
    grace_hours: float = 24
    """An unfinished run or upload counts as abandoned this long after it began."""


@dataclass(frozen=True)
class HeldBack:
    """What keeps data that the policy alone would remove."""

    tags: dict[str, int] = field(default_factory=dict)
    blocked: list[str] = field(default_factory=list)
    runs: int = 0
    rebuilds: int = 0


@dataclass
class Garbage:
    versions: list[int] = field(default_factory=list)
    builds: Folders = field(default_factory=dict)
    """Each with its verdicts."""
    conversions: Folders = field(default_factory=dict)
    by_products: Folders = field(default_factory=dict)
    """Constants, schemas, and the verdicts of builds that stay."""
    pages: list[ObjectInfo] = field(default_factory=list)
    leftovers: list[ObjectInfo] = field(default_factory=list)
    """Expired leases and claims, and an outdated table of metrics."""
    drafts: Folders = field(default_factory=dict)
    """Of rebuilds that are over or abandoned."""
    uploads: list[Upload] = field(default_factory=list)
    held_back: HeldBack = field(default_factory=HeldBack)

    def names(self) -> Iterator[str]:
        yield from (*self.builds, *self.conversions, *self.by_products)
        yield from map(draft_name, self.drafts)
        yield from (f"version-{number}" for number in self.versions)

    def objects(self) -> Iterator[ObjectInfo]:
        for folders in (self.builds, self.conversions, self.by_products, self.drafts):
            yield from (info for folder in folders.values() for info in folder)
        yield from (*self.pages, *self.leftovers)


def find_garbage(catalog: Catalog, policy: RetentionPolicy) -> Garbage:
    """Writes nothing. Objects are listed first, so whoever wrote one has by then a lease, version or blocked run."""
    store = catalog.store
    verdicts = list(store.list("verdicts/"))
    builds = _by_folder([*store.list("builds/"), *verdicts])
    garbage = Garbage(
        builds=builds, conversions=_by_folder(store.list("conversions/")), pages=list(store.list("pages/"))
    )
    for info in (*verdicts, *store.list("constants/"), *store.list("schemas/")):
        garbage.by_products.setdefault(_owner(info), []).append(info)
    garbage.drafts = _by_folder(store.list("rebuilds/"))
    garbage.versions = _old_versions(catalog, policy)
    garbage.uploads = [upload for upload in store.unfinished_uploads() if upload.started < _cutoff(policy)]
    return _without_what_is_needed(catalog, policy, garbage)


def collect(catalog: Catalog, policy: RetentionPolicy) -> Garbage:
    """Delete the garbage, and return what that was."""
    store = catalog.store
    garbage = find_garbage(catalog, policy)
    list(fetch_ahead(lambda name: mark_for_deletion(store, name), garbage.names()))
    garbage = _without_what_is_needed(catalog, policy, garbage)
    list(fetch_ahead(lambda number: _expire(catalog, number), garbage.versions))
    store.delete(info.key for info in garbage.objects())
    for upload in garbage.uploads:
        store.abort(upload)
    return garbage


def _expire(catalog: Catalog, number: int) -> None:
    """A stub stays in the version's place, so that a stalled publisher cannot take its number again."""
    stamp = Stamp.load(catalog.store, catalog.version_key(number))
    catalog.store.write(catalog.version_key(number), stamp.model_copy(update={"expired": True}).to_bytes())


def _by_folder(objects: Iterable[ObjectInfo]) -> Folders:
    folders: Folders = defaultdict(list)
    for info in objects:
        folders[info.key.split("/")[1].partition(".")[0]].append(info)  # A verdict's name starts with its build's.
    return folders


def _cutoff(policy: RetentionPolicy) -> float:
    return time.time() - policy.grace_hours * 3600


def _old_versions(catalog: Catalog, policy: RetentionPolicy) -> list[int]:
    if policy.keep is None and policy.keep_days is None:
        return []
    oldest = time.time() - (policy.keep_days or 0) * 86400
    made = [(version.version, version.created.timestamp() if version.created else 0) for version in catalog.history()]
    return [number for number, created in made[: -(policy.keep or 1)] if policy.keep_days is None or created < oldest]


def _read_all(catalog: Catalog, kind: type[D], folder: str) -> list[tuple[ObjectInfo, D]]:
    pairs = fetch_ahead(lambda info: (info, kind.find(catalog.store, info.key)), catalog.store.list(folder))
    return [(info, document) for info, document in pairs if document is not None]


def _without_what_is_needed(catalog: Catalog, policy: RetentionPolicy, garbage: Garbage) -> Garbage:
    """Reads in the order in which a run hands its build on: from lease to claim, to draft, to version."""
    store = catalog.store
    leftovers = []
    needs = Needs(catalog)
    claimed = set[str]()
    leases = []
    for info, lease in _read_all(catalog, Lease, "leases/"):
        leftovers += [info] if info.modified < _cutoff(policy) else []
        leases += [] if info.modified < _cutoff(policy) else [lease]
    claims = _read_all(catalog, Claim, "claims/")
    blocked = catalog.blocked_runs()
    rejected = {own.verdict for own in catalog.rejections_of(blocked).values()}
    blocked = [run for run in blocked if run.verdict not in rejected]  # A later run may be asking about it again.
    needs.add_blocked(blocked)

    latest = catalog.latest_number()
    drafts = _by_folder(store.list("rebuilds/"))
    finished = set() if leases else _finished_drafts(catalog, policy, drafts, latest) & garbage.drafts.keys()
    live_drafts = drafts.keys() - finished
    for info, claim in claims:
        draft = claim.version_key.split("/")[1] if claim.version_key.startswith("rebuilds/") else None
        is_draft_gone = draft is not None and draft not in live_drafts and not leases
        if is_draft_gone or store.stat(claim.version_key) is not None:
            leftovers.append(info)
        else:
            claimed.update(claim.builds)
    for rebuild in live_drafts:
        needs.add_draft(rebuild)

    oldest_base = min((lease.base for lease in leases), default=latest)
    tags = catalog.tags()
    expiring = {number for number in garbage.versions if number < oldest_base and f"version-{number}" not in claimed}
    expiring -= set(tags.values())
    needs.add_versions(version for version in catalog.history() if version.version not in expiring)

    leased = {lease.conversion for lease in leases}
    unneeded = [name for name in garbage.builds if name not in needs.builds and name not in claimed]
    if leases:
        manifests = fetch_ahead(lambda name: Manifest.find(store, Manifest.key(name)), unneeded)
        pairs = zip(unneeded, manifests, strict=True)
        unneeded = [name for name, manifest in pairs if manifest and manifest.conversion not in leased]
    builds = {name: [info for info in garbage.builds[name] if _owner(info) not in needs.verdicts] for name in unneeded}
    return Garbage(
        versions=sorted(expiring),
        builds={name: objects for name, objects in builds.items() if objects},
        conversions={name: objects for name, objects in garbage.conversions.items() if key_of(name) not in leased},
        # A run does not say beforehand which of these it will use, so they wait until none is under way.
        by_products={} if leases or claimed else _unneeded_by_products(garbage, needs),
        # A later version shares only pages of the one before it, so an old page that is unused now stays unused.
        pages=[info for info in garbage.pages if info.key not in needs.pages and page_version(info.key) <= latest],
        leftovers=leftovers + _outdated_table(catalog, needs),
        drafts={rebuild: drafts[rebuild] for rebuild in finished},
        uploads=garbage.uploads,
        held_back=HeldBack(
            tags={name: number for name, number in tags.items() if number in garbage.versions} | garbage.held_back.tags,
            blocked=[run.partition for run in blocked],
            runs=len(leases) or int(bool(claimed)),
            rebuilds=len(live_drafts),
        ),
    )


def _finished_drafts(catalog: Catalog, policy: RetentionPolicy, drafts: Folders, latest: int) -> set[str]:
    """A draft can only be committed on the version that it began on. An idle one with nothing blocked is given up."""
    over = {rebuild for rebuild in drafts if int(key_of(rebuild)) < latest}
    idle = {rebuild for rebuild, objects in drafts.items() if max(info.modified for info in objects) < _cutoff(policy)}
    if idle - over:
        idle -= {run.rebuild for run in catalog.last_runs() if not run.passed}
    return over | idle


def _owner(info: ObjectInfo) -> str:
    """The name of its build or verdict, or the hash of constants or a schema."""
    folder, name, *_ = info.key.split("/")
    return name if folder == "verdicts" else name_of_file(info.key)


def _unneeded_by_products(garbage: Garbage, needs: Needs) -> Folders:
    def unneeded() -> Folders:
        return {
            name: objects
            for name, objects in garbage.by_products.items()
            if name not in needs.verdicts
            and objects[0].key not in needs.files
            and ("." not in name or name.partition(".")[0] in needs.builds)  # Other verdicts go with their builds.
        }

    if any(objects[0].key.startswith("constants/") for objects in unneeded().values()):
        needs.add_constants_of_builds()
    return unneeded()


def _outdated_table(catalog: Catalog, needs: Needs) -> list[ObjectInfo]:
    """It is a copy of some verdicts' metrics, and the next run makes it again."""
    info = catalog.store.stat(catalog.METRICS_TABLE)
    data = catalog.store.read_if_exists(catalog.METRICS_TABLE)
    with suppress(ValueError, LookupError, TypeError):
        if needs.verdicts.issuperset(json.loads(data or b"")["rows"]):
            return []
    return [info] if info else []
