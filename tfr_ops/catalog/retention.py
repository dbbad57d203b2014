"""`gc`: finding and deleting what nothing needs. `holds` explains why it is safe beside runs.

Everything that is stored begins as garbage. Then all that a run, a commit, a draft or a kept version needs is taken
out of it: once before the rest is marked for deletion, and once more after.
"""

import json
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from tfr_ops.catalog.caches import unneeded_cache_files
from tfr_ops.catalog.catalog import Catalog
from tfr_ops.catalog.documents import LastRun, Stamp
from tfr_ops.catalog.erasures import count_erasures
from tfr_ops.catalog.holds import Claim, Lease, build_of, draft_name, key_of, mark_for_deletion, name_of_file, read_all
from tfr_ops.catalog.needs import Needs
from tfr_ops.catalog.overtaken import can_be_taken_over
from tfr_ops.catalog.standing import Standing, Standings
from tfr_ops.catalog.version import page_version
from tfr_ops.storage import ObjectInfo, Upload, fetch_ahead
from tfr_ops.timeline import DAY, HOUR
from tfr_ops.transforms.cache_files import CACHES

Folders = dict[str, list[ObjectInfo]]
"""Stored objects, by the name under which they are marked and deleted together."""


@dataclass(frozen=True)
class RetentionPolicy:
    """A version is kept if any rule keeps it. With no rule, all are. The latest and the tagged ones always are."""

    keep: int | None = None
    keep_days: float | None = None
    grace_hours: float = 24
    """An unfinished run or upload counts as abandoned this long after it began."""
    ends_erasure: bool = False
    """Whether this is the last step of `erase`. Constants then stay only for versions and for runs that wait."""


@dataclass(frozen=True)
class HeldBack:
    """What keeps data that the policy alone would remove."""

    tags: dict[str, int] = field(default_factory=dict)
    blocked: list[str] = field(default_factory=list)
    runs: int = 0
    rebuilds: int = 0
    erasures: int = 0
    """How many have not finished. Nothing is removed meanwhile, since no version names their new builds yet."""


@dataclass
class Garbage:
    versions: list[int] = field(default_factory=list)
    builds: Folders = field(default_factory=dict)
    """The objects of each build, and of its verdicts."""
    conversions: Folders = field(default_factory=dict)
    by_products: Folders = field(default_factory=dict)
    """Constants, schemas, and the verdicts of builds that stay."""
    pages: list[ObjectInfo] = field(default_factory=list)
    leftovers: list[ObjectInfo] = field(default_factory=list)
    """Expired leases and claims, and an outdated table of metrics."""
    audits: list[ObjectInfo] = field(default_factory=list)
    """Those that a killed run, or an earlier release, has left beside a finished verdict."""
    caches: list[ObjectInfo] = field(default_factory=list)
    """The files of the steps' caches."""
    drafts: Folders = field(default_factory=dict)
    """The drafts of rebuilds that are over or abandoned."""
    uploads: list[Upload] = field(default_factory=list)
    held_back: HeldBack = field(default_factory=HeldBack)

    def names(self) -> Iterator[str]:
        """The names to mark for deletion."""
        yield from (*self.builds, *self.conversions, *self.by_products)
        yield from map(draft_name, self.drafts)
        yield from (f"version-{number}" for number in self.versions)

    def objects(self) -> Iterator[ObjectInfo]:
        for folders in (self.builds, self.conversions, self.by_products, self.drafts):
            yield from (info for folder in folders.values() for info in folder)
        yield from (*self.pages, *self.leftovers, *self.audits, *self.caches)


def find_garbage(catalog: Catalog, policy: RetentionPolicy) -> Garbage:
    """What `collect` would delete. Nothing is written.

    Objects are listed first, so whoever wrote one has by then a lease, a version or a blocked run.
    """
    store = catalog.store
    verdicts, audits = _list_verdicts(catalog)
    builds = _by_folder([*store.list("builds/"), *verdicts])
    garbage = Garbage(
        builds=builds, conversions=_by_folder(store.list("conversions/")), pages=list(store.list("pages/"))
    )
    for info in (*verdicts, *store.list("constants/"), *store.list("schemas/")):
        garbage.by_products.setdefault(_owner(info), []).append(info)
    garbage.audits = audits
    garbage.caches = list(store.list(CACHES))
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


def _list_verdicts(catalog: Catalog) -> tuple[list[ObjectInfo], list[ObjectInfo]]:
    """The objects of the verdicts, and apart from them the audits that have served their purpose."""
    objects = list(catalog.store.list("verdicts/"))
    finished = {_owner(info) for info in objects if info.key == catalog.verdict_key(_owner(info))}
    audits = {info.key: info for info in objects if _owner(info) in finished and "/audit/" in info.key}
    return [info for info in objects if info.key not in audits], list(audits.values())


def _by_folder(objects: Iterable[ObjectInfo]) -> Folders:
    folders: Folders = defaultdict(list)
    for info in objects:
        folders[build_of(info.key.split("/")[1])].append(info)
    return folders


def _cutoff(policy: RetentionPolicy) -> float:
    """The time before which unfinished work counts as abandoned."""
    return time.time() - policy.grace_hours * HOUR


def _old_versions(catalog: Catalog, policy: RetentionPolicy) -> list[int]:
    """The versions that neither `keep` nor `keep_days` keeps."""
    if policy.keep is None and policy.keep_days is None:
        return []
    kept_since = time.time() - (policy.keep_days or 0) * DAY
    made = [(version.version, version.created.timestamp() if version.created else 0) for version in catalog.history()]
    newest_kept = policy.keep or 1
    return [number for number, created in made[:-newest_kept] if policy.keep_days is None or created < kept_since]


def _without_what_is_needed(catalog: Catalog, policy: RetentionPolicy, garbage: Garbage) -> Garbage:
    """The part of the garbage that nothing needs.

    The order of the reads matters. It is that in which a run hands its build on: lease, claim, draft, version.
    """
    store = catalog.store
    _, unfinished = count_erasures(store)
    if unfinished and not policy.ends_erasure:
        return Garbage(held_back=HeldBack(erasures=len(unfinished)))
    needs = Needs(catalog)
    leases, expired_leases = _read_leases(catalog, policy)
    claims = read_all(catalog.store, Claim, "claims/")
    blocked = waiting_runs(catalog)
    needs.add_blocked(blocked)

    latest = catalog.latest_number()
    drafts = _by_folder(store.list("rebuilds/"))
    finished = set() if leases else _finished_drafts(catalog, policy, drafts, latest) & garbage.drafts.keys()
    live_drafts = drafts.keys() - finished
    claimed = set[str]()
    void_claims = []
    for info, claim in claims:
        draft = _draft_of(claim)
        is_draft_gone = draft is not None and draft not in live_drafts and not leases
        if is_draft_gone or store.stat(claim.version_key) is not None:
            void_claims.append(info)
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
        unneeded = _builds_of_other_conversions(catalog, unneeded, leased)
    builds = {name: [info for info in garbage.builds[name] if _owner(info) not in needs.verdicts] for name in unneeded}
    runs_in_progress = len(leases)
    if claimed and not leases:  # A commit with no run, such as `accept`.
        runs_in_progress = 1
    return Garbage(
        versions=sorted(expiring),
        builds={name: objects for name, objects in builds.items() if objects},
        conversions={name: objects for name, objects in garbage.conversions.items() if key_of(name) not in leased},
        # A run does not say beforehand which of these it will use, so they wait until none is under way.
        by_products={} if runs_in_progress else _unneeded_by_products(garbage, needs, policy),
        # A later version shares only pages of the one before it, so an old page that is unused now stays unused.
        pages=[info for info in garbage.pages if info.key not in needs.pages and page_version(info.key) <= latest],
        leftovers=expired_leases + void_claims + _outdated_table(catalog, needs),
        drafts={rebuild: drafts[rebuild] for rebuild in finished},
        audits=garbage.audits,
        caches=[] if runs_in_progress else unneeded_cache_files(garbage.caches, needs, _cutoff(policy)),
        uploads=garbage.uploads,
        held_back=HeldBack(
            tags={name: number for name, number in tags.items() if number in garbage.versions} | garbage.held_back.tags,
            blocked=[run.partition for run in blocked],
            runs=runs_in_progress,
            rebuilds=len(live_drafts),
        ),
    )


def _read_leases(catalog: Catalog, policy: RetentionPolicy) -> tuple[list[Lease], list[ObjectInfo]]:
    """The leases that still hold, and the objects of those that have expired."""
    leases = []
    expired = []
    for info, lease in read_all(catalog.store, Lease, "leases/"):
        if info.modified < _cutoff(policy):
            expired.append(info)
        else:
            leases.append(lease)
    return leases, expired


def waiting_runs(catalog: Catalog) -> list[LastRun]:
    """The blocked runs whose verdicts nobody has rejected. A later run may be asking about a rejected build again."""
    waiting = [standing.partition for standing in Standings(catalog).of_runs() if _is_open(standing)]
    return list(filter(None, fetch_ahead(catalog.last_run, waiting)))


def _is_open(standing: Standing) -> bool:
    is_rejected_as_it_is = standing.rejection is not None and standing.rejection.verdict == standing.verdict
    return standing.can_be_decided and not is_rejected_as_it_is


def _draft_of(claim: Claim) -> str | None:
    """The draft that the claim commits to, or None if it commits to the dataset itself."""
    return claim.version_key.split("/")[1] if claim.version_key.startswith("rebuilds/") else None


def _builds_of_other_conversions(catalog: Catalog, builds: list[str], leased: set[str]) -> list[str]:
    """The builds that are known to come from no leased conversion. One without a manifest may still be written."""
    manifests = fetch_ahead(catalog.find_manifest, builds)
    pairs = zip(builds, manifests, strict=True)
    return [name for name, manifest in pairs if manifest and manifest.conversion not in leased]


def _finished_drafts(catalog: Catalog, policy: RetentionPolicy, drafts: Folders, latest: int) -> set[str]:
    """Those that no rebuild can go on with. An idle one is given up, unless it is current and something is blocked."""
    idle = {rebuild for rebuild, objects in drafts.items() if max(info.modified for info in objects) < _cutoff(policy)}
    earlier = {rebuild for rebuild in drafts if int(key_of(rebuild)) < latest}
    over = {rebuild for rebuild in earlier if rebuild in idle or not can_be_taken_over(catalog, rebuild, latest)}
    if idle - over:
        idle -= {run.rebuild for run in catalog.last_runs() if not run.passed}
    return over | idle


def _owner(info: ObjectInfo) -> str:
    """The name of the verdict that the object belongs to, or else the hash that names its constants or schema."""
    folder, name, *_ = info.key.split("/")
    return name if folder == "verdicts" else name_of_file(info.key)


def _unneeded_by_products(garbage: Garbage, needs: Needs, policy: RetentionPolicy) -> Folders:
    """The constants, schemas and verdicts that nothing needs, apart from the verdicts that go with their builds."""

    def is_unneeded(name: str, objects: list[ObjectInfo]) -> bool:
        is_verdict = "." in name  # Its name starts with its build's.
        goes_with_its_build = is_verdict and build_of(name) not in needs.builds
        return not (name in needs.verdicts or objects[0].key in needs.files or goes_with_its_build)

    def unneeded() -> Folders:
        return {name: objects for name, objects in garbage.by_products.items() if is_unneeded(name, objects)}

    needs.add_pieces()
    are_constants_at_stake = any(objects[0].key.startswith("constants/") for objects in unneeded().values())
    if are_constants_at_stake and not policy.ends_erasure:
        needs.add_constants_of_builds()  # It reads every manifest, so it is done only if constants are at stake.
        needs.add_pieces()
    return unneeded()


def _outdated_table(catalog: Catalog, needs: Needs) -> list[ObjectInfo]:
    """The table of metrics, if it is damaged or quotes a verdict that goes. The next run makes it again."""
    info = catalog.store.stat(catalog.METRICS_TABLE)
    data = catalog.store.read_if_exists(catalog.METRICS_TABLE)
    with suppress(ValueError, LookupError, TypeError):
        if needs.verdicts.issuperset(json.loads(data or b"")["rows"]):
            return []
    return [info] if info else []
