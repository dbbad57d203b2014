"""For each build that is kept, the build and the verdicts that take its place."""

import json
from collections.abc import Callable, Iterator

from tfr_ops.catalog import Catalog, LastRun, Manifest, Partition, Verdict
from tfr_ops.catalog.holds import is_erased_copy
from tfr_ops.catalog.pages import distinct_entries
from tfr_ops.catalog.retention import waiting_runs
from tfr_ops.catalog.trails import Reaches, StepTrails, Trail
from tfr_ops.catalog.verification import objects_key
from tfr_ops.document import sha256
from tfr_ops.operations.erase.builds import BuildRewriter
from tfr_ops.operations.erase.contracts import Contracts
from tfr_ops.operations.erase.histories import Histories, HistoryChanges
from tfr_ops.operations.erase.scrubbing import Scrubber
from tfr_ops.operations.erase.search import Found, KeptBuild, Search, history_trails
from tfr_ops.operations.erase.target import Target
from tfr_ops.plan.forms import made_from, same_values, vocabularies_of
from tfr_ops.stages.ingest.side_changes import with_recorded_rows
from tfr_ops.storage import fetch_ahead

_THREADS = 4
_OUT_OF_DATE = "erased"
"""In place of the key of a reach, so that the next run builds the partition again."""


def scrubber_for(catalog: Catalog, target: Target) -> Scrubber:
    contract = catalog.version().contract
    made = made_from(contract, target.feature)
    keys = same_values(contract, target.feature) | {name for _, name in vocabularies_of(contract, target.feature)}
    return Scrubber(target.texts, made | {*target.columns}, keys | ({*target.columns} - made))


class Replacements:
    def __init__(self, catalog: Catalog, target: Target, scrubber: Scrubber, contracts: Contracts) -> None:
        self._catalog = catalog
        self._store = catalog.store
        self._target = target
        self.scrubber = scrubber
        self._contracts = contracts
        self._search = Search(catalog, target, catalog.version().records)
        self.searched: dict[str, tuple[KeptBuild, Found]] = {}
        """By the name of the build."""
        self.quarantined = 0
        self.needing_source: list[str] = []
        self._next_version = 1
        self._pages: set[str] = set()
        self._specs: list[object] = []
        self._written: set[str] = set()
        self._manifests: dict[str, Manifest] = {}
        """The new ones, by the name of the old build."""
        self._with_their_records: set[str] = set()
        self._trails: dict[str, Trail] = {}
        """The new ones, by the old path."""
        self._reaches: dict[str, Reaches] = {}
        self._verdicts: dict[str, Verdict] = {}

    def search(self) -> None:
        """Search the builds that have come since the last call."""
        builds = fetch_ahead(lambda build: (build, self._search.in_build(build)), self._new_builds(), _THREADS)
        self.searched |= {build.manifest.build: (build, found) for build, found in builds}

    def _new_builds(self) -> Iterator[KeptBuild]:
        seen = set(self.searched)
        for version in self._catalog.history(self._next_version):
            self._next_version = version.version + 1
            if (spec := version.made_by.get("spec")) not in self._specs:
                self._specs.append(spec)
            for _, entry in distinct_entries([version.partitions], self._pages):
                if entry.build not in seen:
                    seen.add(entry.build)
                    manifest = self._catalog.manifest(entry.build, entry.manifest_sha256)
                    yield KeptBuild(with_recorded_rows(self._store, manifest), version.contract, version.version)
        for run in waiting_runs(self._catalog):
            is_due = not (run.build in seen or run.rebuild)
            if is_due and (waiting := self._catalog.find_manifest(run.build)):
                yield KeptBuild(waiting, waiting.contract, None)

    def write(self, erasure: int) -> None:
        """Write the new builds, for all that have been kept by now."""
        self.search()
        histories = Histories(self._catalog, self._target, self._search, self.searched)
        due = [(build, found) for name, (build, found) in self.searched.items() if name not in self._written]
        changes = [(build, found, histories.changes_in(build)) for build, found in due]
        list(fetch_ahead(lambda each: self._write_build(*each, erasure), changes, _THREADS))
        for build, _, of_histories in changes:
            self._written.add(build.manifest.build)
            self._renew_reaches(build, histories, of_histories)

    def _write_build(self, build: KeptBuild, found: Found, histories: HistoryChanges, erasure: int) -> None:
        old = build.manifest
        rewriter = BuildRewriter(
            self._catalog, self._target, self.scrubber, self._search, old, found, histories, erasure
        )
        update: dict[str, object] = {"contract": self._contracts.without_classes(old.contract)}
        if build.version is None and (old.erasures or 0) == erasure - 1:  # So that it can still be accepted.
            update = {"contract": self._contracts.blanked(old.contract), "erasures": erasure}
        if not rewriter.is_needed and old.model_copy(update=update) == old:
            return
        key = Manifest.key(rewriter.name)
        new = Manifest.find(self._store, key) or rewriter.write().model_copy(update=update).create_or_load(
            self._store, key
        )
        self._manifests[old.build] = new
        self._trails |= {trail.path: (new.trails or {})[label] for label, trail in (old.trails or {}).items()}
        self.quarantined += rewriter.quarantined
        if rewriter.has_their_records:
            self._with_their_records.add(old.build)
        if histories.needs_source:
            self.needing_source = sorted({*self.needing_source, old.partition or "the data"})

    def _renew_reaches(self, build: KeptBuild, histories: Histories, changes: HistoryChanges) -> None:
        """A build that was up to date with the old trails is so with the new ones."""
        manifest = build.manifest
        if not (self._trails and build.version and manifest.reaches):
            return
        reaches = dict(self._catalog.version(build.version).partitions[manifest.partition].reaches or {})
        for label in history_trails(manifest):
            seen = histories.trails_seen_by(build, label)
            renewed = {name: self._trails.get(trail.path, trail) for name, trail in seen.items()}
            reach = reaches[label]
            if changes.needs_source:
                reaches[label] = reach.model_copy(update={"key": _OUT_OF_DATE})
            elif StepTrails(seen).reach(manifest.partition, reach.period) == reach:
                reaches[label] = StepTrails(renewed).reach(manifest.partition, reach.period)
        self._reaches[manifest.build] = reaches

    def entry(self, entry: Partition) -> Partition:
        if not (entry.accepted or entry.build in self._manifests or entry.build in self._reaches):
            return entry
        accepted = entry.accepted and entry.accepted.model_copy(update={"why": self.scrubber.text(entry.accepted.why)})
        update = {"accepted": accepted, "reaches": self._reaches.get(entry.build, entry.reaches)}
        if (manifest := self._manifests.get(entry.build)) is None or not (verdict := self._verdict(entry.verdict)):
            return entry.model_copy(update=update)
        return Partition.of(manifest, verdict).model_copy(
            update=update | {"version": entry.version, "run_id": entry.run_id}
        )

    def run(self, run: LastRun) -> LastRun:
        verdict = self._verdict(run.verdict) if run.build in self._manifests else None
        if verdict is None:
            return run
        reaches = None if run.passed else run.reaches
        return run.model_copy(update={"build": verdict.build, "verdict": verdict.key, "twin": None, "reaches": reaches})

    def _verdict(self, key: str) -> Verdict | None:
        """The same verdict on the new build, with copies of its files. None if `gc` has removed it."""
        if key in self._verdicts or (old := self._catalog.find_verdict(key)) is None:
            return self._verdicts.get(key)
        manifest = self._manifests[old.build]
        new_key = f"{manifest.build}.{key.partition('.')[2]}"
        is_theirs = old.build in self._with_their_records
        folder = Catalog.verdict_key(key, "")
        for name in (info.key.removeprefix(folder) for info in self._store.list(folder)):
            if name != "verdict.json" and "/" not in name:
                data = self.scrubber.file(name, self._store.read(folder + name), is_of_their_records=is_theirs)
                self._store.create(Catalog.verdict_key(new_key, name), data)
        note = ["Records were erased since. The statistics and the report still count them."] if is_theirs else []
        scrubbed = Verdict.model_validate(self.scrubber.json(old.model_dump(mode="json")))
        erased = self.searched[old.build][0].manifest.counts.published - manifest.counts.published
        update = {
            "erased": (old.erased or 0) + erased or None,
            "key": new_key,
            "build": manifest.build,
            "manifest_sha256": sha256(self._store.read(Manifest.key(manifest.build))),
            "objects": objects_key(self._store, manifest.build),
            "notes": list(dict.fromkeys([*scrubbed.notes, *note])),
        }
        self._verdicts[key] = scrubbed.model_copy(update=update).create_or_load(
            self._store, Catalog.verdict_key(new_key)
        )
        return self._verdicts[key]

    def is_published(self, build: str) -> bool:
        return build in self.searched and self.searched[build][0].version is not None

    def partitions_where(self, test: Callable[[KeptBuild, Found], bool]) -> list[str]:
        """Among the builds as they were before this erasure."""
        written = {manifest.build for manifest in self._manifests.values()}
        before = (searched for name, searched in self.searched.items() if name not in written)
        return sorted({build.manifest.partition or "the data" for build, found in before if test(build, found)})

    def cached_partitions(self) -> set[str] | None:
        """Those whose caches may hold results for their records. None for all, if a step is given the value."""
        contract = self._catalog.version().contract
        holding = made_from(contract, self._target.feature) | {self._target.feature}
        lineages = (
            lineage for step in contract.plan.steps if step.operation == "python" for lineage in step.lineage.values()
        )
        if any(not holding.isdisjoint(lineage.inputs) for lineage in lineages):
            return None
        # A build's name says that it was written again, also in an earlier try.
        rewritten = {build.manifest.partition for name, (build, _) in self.searched.items() if is_erased_copy(name)}
        return rewritten | {manifest.partition for manifest in self._manifests.values()}

    def is_in_a_spec(self) -> bool:
        written = {build.contract.as_written for build, _ in self.searched.values()}
        written |= {json.dumps(spec) for spec in self._specs}
        return any(self.scrubber.text(text) != text for text in written)
