"""Closing a build: its manifest, with its own copy of what must outlive the converted parts."""

from collections.abc import Iterable, Iterator

from tfr_ops.catalog import Contract, Manifest, Quarantine, Shard
from tfr_ops.catalog.caches import record_use
from tfr_ops.catalog.classes import merge_classes
from tfr_ops.catalog.documents import Joined, JoinedRows, PlaceFile
from tfr_ops.document import sha256
from tfr_ops.engine.context import Context
from tfr_ops.engine.conversion import Conversion, trace
from tfr_ops.engine.job import Job
from tfr_ops.engine.libraries import library_versions
from tfr_ops.engine.schedule import Schedule
from tfr_ops.engine.unit_result import UnitResult
from tfr_ops.findings import Counts, Finding, FindingsByTopic, Reject
from tfr_ops.plan.contract import MAIN_SOURCE, FittedOn
from tfr_ops.plan.graph import descendants
from tfr_ops.plan.keys import fit_key
from tfr_ops.spec import digest
from tfr_ops.stages.convert.source_audit import write_source_audit
from tfr_ops.stages.ingest.side_changes import findings_on_change
from tfr_ops.stages.transform.carried import CarriedOver
from tfr_ops.stages.transform.corrections import check_corrections
from tfr_ops.stages.transform.short_histories import short_histories
from tfr_ops.storage import Store, fetch_ahead
from tfr_ops.transforms.join import JoinCounts


class _Totals:
    """What the units of a build have come to."""

    def __init__(self, schedule: Schedule, build: str, carried: CarriedOver | None) -> None:
        self._schedule = schedule
        self._build = build
        if carried:
            self.places = _copy_places(schedule.context.store, schedule.context.store, carried.places, build)
        else:
            self.places = _copy_places(
                schedule.workspace.converted, schedule.context.store, schedule.conversion.places, build
            )
        self.fingerprints: list[str] = []
        self.shards: list[Shard] = []
        self.quarantine: list[Quarantine] = []
        self.findings: FindingsByTopic = {}
        self.revised: dict[str, list[str]] = {}
        self.filtered = sum(unit.erased for unit in schedule.conversion.units_of())
        self.cache_files: set[str] = set()
        self.merged = 0
        self.added = 0
        self.joins = {label: JoinCounts() for label in schedule.context.sides}
        self.joined_rows: dict[str, list[JoinedRows]] = {label: [] for label in schedule.context.sides}

    def add(self, result: UnitResult) -> None:
        context = self._schedule.context
        workspace = self._schedule.workspace
        self.shards += result.shards
        self.filtered += result.filtered
        self.merged += result.merged
        self.added += result.added
        self.cache_files.update(result.cache_files)
        self.add_findings(result.findings)
        for label, names in result.revised.items():
            self.revised[label] = sorted({*self.revised.get(label, ()), *names})
        for label, counts in result.joins.items():
            self.joins[label] += counts
        for label, file in result.joined_rows.items():
            self.joined_rows[label].append(file.copied(workspace.scratch, context.store, self._build))
        bad = [record._replace(message=context.spec.origin.masked(record.message)) for record in result.bad]
        self.add_rejects(list(trace(context.store, self.places, bad)))
        if result.fingerprints:
            path = f"builds/{self._build}/{result.fingerprints.rpartition('/')[2]}"
            context.store.create(path, workspace.scratch.read(result.fingerprints))
            self.fingerprints.append(path)

    def add_findings(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            finding.add_to(self.findings)

    def add_rejects(self, rejects: list[Reject]) -> None:
        if rejects:
            self.quarantine.append(Quarantine.write(self._schedule.context.store, f"builds/{self._build}", rejects))


def write_manifest(schedule: Schedule, build: str, carried: CarriedOver | None = None) -> None:
    """The schedule has been walked to its end. It has applied all steps, but for those that are `carried` over."""
    context = schedule.context
    job = schedule.job
    conversion = schedule.conversion
    store = context.store
    inputs = f"builds/{build}/inputs.jsonl"
    store.create_from_blocks(inputs, store.stream(f"{job.folder}/inputs.jsonl"))
    lost = _lost_files(job)
    totals = _Totals(schedule, build, carried)
    sides = [label for label in context.sides if not (carried and label in carried.labels)]
    totals.quarantine += _copy_quarantine(schedule.workspace.converted, store, f"builds/{build}", conversion)
    totals.add_rejects(lost)
    totals.add_findings(conversion.findings_of())
    for label in sides:
        totals.add_findings(_side_findings(context, conversion, label))
    for result in schedule.results():
        totals.add(result)
    if not (carried or any(conversion.units_of())):
        empty = _no_data(context, job)
        totals.findings[empty.topic] = empty
    for label in filter(job.earlier.get, sides):
        joined = totals.joins[label]
        totals.add_findings(findings_on_change(label, job.earlier[label], joined.changed, joined.lost))
    # Each of these is counted where it happens, so that their sum is a real check.
    counts = Counts(
        read=sum(unit.read for unit in conversion.units_of()) + len(lost),
        added=totals.added,
        quarantined=sum(file.records for file in totals.quarantine),
        filtered=totals.filtered,
        merged=totals.merged,
        published=sum(shard.records for shard in totals.shards),
    )
    joins = [_joined(schedule, label, totals) for label in sides]
    source_audit = None
    if job.source_rules and not carried:
        source_audit = write_source_audit(context, job, schedule.workspace.converted, conversion, build)
    manifest = Manifest(
        build=build,
        conversion=job.conversion,
        unforced=job.unforced,
        own_inputs=job.own_inputs,
        partition=job.partition,
        contract=_contract(schedule, counts.published).with_seen({}, totals.revised),
        counts=counts,
        shards=totals.shards,
        quarantine=totals.quarantine,
        findings=[finding.masked(context.spec.origin.masked) for finding in (*job.notes, *totals.findings.values())],
        inputs=inputs,
        libraries=library_versions(),
        joins=joins or None,
        classes=merge_classes(unit.classes for unit in conversion.units) or None,
        sparse=any(unit.keys_found for unit in conversion.units_of()) or None,
        places=totals.places or None,
        fingerprints=totals.fingerprints or None,
        erasures=job.erasures or None,
        trails=schedule.keep_trails(f"builds/{build}") or None,
        reaches=schedule.reaches or None,
        short_histories=short_histories(schedule, carried.times if carried else schedule.times) or None,
        source_records=_source_records(conversion),
        source_audit=source_audit,
    )
    if carried:
        manifest = carried.added_to(manifest)
    record_use(store, manifest, totals.cache_files)
    store.create(Manifest.key(build), manifest.to_bytes())


def _copy_places(source: Store, target: Store, files: Iterable[PlaceFile], build: str) -> list[PlaceFile]:
    def copied(file: PlaceFile) -> PlaceFile:
        data = source.read(file.path)
        path = f"builds/{build}/places-{sha256(data)[:24]}"
        target.create(path, data)
        return file.model_copy(update={"path": path})

    return list(fetch_ahead(copied, files, ahead=8))


def _lost_files(job: Job) -> list[Reject]:
    """What is lost of a cut archive counts as one record, as for any other file that cannot be read to its end."""
    return [
        Reject(file=note.values[0], reason="unreadable file", message=note.message.replace(note.values[0], "it", 1))
        for note in job.notes
        if note.is_about_files
    ]


def _no_data(context: Context, job: Job) -> Finding:
    place = context.source.listing.location(job.partition)
    message = f"{place} holds no data. Check the source's uri and the partition."
    return Finding(check="empty", severity="error", message=message, acceptable=False)


def _contract(schedule: Schedule, records: int) -> Contract:
    context = schedule.context
    job = schedule.job
    fits_alone = context.fitted(job.constants).has_constants_to_freeze
    fitted_on = job.fitted_on
    if fits_alone:
        fitted_on = FittedOn(partition=job.partition, records=records, inputs=fit_key([job.conversion]))
    contract = context.contract(schedule.constants).model_copy(update={"fitted_on": fitted_on})
    for unit in schedule.conversion.units:
        contract = contract.with_seen({unit.side or MAIN_SOURCE: unit.habits}, {})
    return contract


def _source_records(conversion: Conversion) -> str:
    checksum = sum(unit.checksum for unit in conversion.units_of()) % 2**64
    return digest(checksum, sum(unit.read for unit in conversion.units_of()))


def _joined(schedule: Schedule, label: str, totals: _Totals) -> Joined:
    """It adds any finding on the side's corrections to the totals."""
    context = schedule.context
    job = schedule.job
    conversion = schedule.conversion
    counts = totals.joins[label]
    rows = totals.joined_rows[label]
    corrections = check_corrections(schedule, context.sides[label].step, rows)
    totals.add_findings(filter(None, [corrections.finding]))
    features = sorted(descendants(context.plan.steps, label) & context.plan.features.keys())
    bad = [file for unit in conversion.units_of(label) for file in unit.quarantine]
    return Joined(
        step=label,
        features=features,
        records=counts.looked_up,
        unmatched=counts.unmatched,
        is_complete=label not in job.incomplete,
        side_records=sum(unit.read for unit in conversion.units_of(label)),
        bad_side_records=sum(file.records for file in bad),
        bad_side_record=next(bad[0].read(schedule.workspace.converted)).describe() if bad else None,
        rows=rows,
        key=context.sides[label].key_types if rows else None,
        side=None if counts.changed and context.sides[label].changes == "keep" else job.whole_sides.get(label),
        checked_side=corrections.side,
        unmatched_corrections=corrections.unmatched,
    )


def _side_findings(context: Context, conversion: Conversion, label: str) -> Iterator[Finding]:
    for finding in conversion.findings_of(label):
        update = {"message": f"In the side of {label}: {finding.message}"}
        if finding.check == "absent_column" and finding.feature in context.sides[label].step.key:
            update |= {"check": "join", "severity": "error"}
        yield finding.model_copy(update=update)


def _copy_quarantine(converted_in: Store, store: Store, folder: str, conversion: Conversion) -> Iterator[Quarantine]:
    def renumbered(source: tuple[Quarantine, int]) -> Quarantine:
        file, lines_before = source
        rejects = [
            reject.model_copy(update={"line": reject.line + lines_before}) if reject.line else reject
            for reject in file.read(converted_in)
        ]
        return Quarantine.write(store, folder, rejects)

    files = ((file, unit.lines_before) for unit in conversion.units_of() for file in unit.quarantine)
    return fetch_ahead(renumbered, files, ahead=4)
