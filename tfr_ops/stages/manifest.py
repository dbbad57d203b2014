"""Closing a build: its manifest, with its own copy of what must outlive the converted parts."""

from collections.abc import Iterable, Iterator
from itertools import chain

from tfr_ops.catalog import Contract, Manifest, Quarantine, Shard
from tfr_ops.catalog.classes import merge_classes
from tfr_ops.catalog.contract import FittedOn
from tfr_ops.catalog.documents import Joined, JoinedRows
from tfr_ops.findings import Counts, Finding, Reject
from tfr_ops.spec import digest
from tfr_ops.stages.context import Context
from tfr_ops.stages.conversion import Conversion, trace
from tfr_ops.stages.job import Job
from tfr_ops.stages.libraries import library_versions
from tfr_ops.stages.side_changes import findings_on_change
from tfr_ops.stages.unit_result import UnitResult
from tfr_ops.storage import Store, fetch_ahead
from tfr_ops.transforms.join import JoinCounts


def write_manifest(
    context: Context,
    job: Job,
    build: str,
    constants: str | None,
    conversion: Conversion,
    converted_in: Store,
    scratch: Store,
    outcomes: Iterable[UnitResult],
) -> None:
    store, folder = context.store, f"builds/{build}"
    mask = context.spec.origin.masked
    quarantine = list(_copy_quarantine(converted_in, store, folder, conversion))
    # What is lost of a cut archive counts as one record, as for any other file that cannot be read to its end.
    lost = [
        Reject(file=note.values[0], reason="unreadable file", message=note.message.replace(note.values[0], "it", 1))
        for note in job.notes
        if note.is_about_files
    ]
    quarantine += [Quarantine.write(store, folder, lost)] if lost else []
    store.create_from_blocks(f"{folder}/inputs.jsonl", store.stream(f"{job.folder}/inputs.jsonl"))
    findings: dict[tuple[str, str | None, str], Finding] = {}
    for finding in chain(
        conversion.findings_of(), *(_side_findings(context, conversion, label) for label in context.sides)
    ):
        finding.add_to(findings)
    shards: list[Shard] = []
    filtered = added = 0
    counts = {label: JoinCounts() for label in context.sides}
    joined_rows: dict[str, list[JoinedRows]] = {label: [] for label in context.sides}
    for outcome in outcomes:
        shards += outcome.shards
        filtered, added = filtered + outcome.filtered, added + outcome.added
        for label, counted in outcome.joins.items():
            counts[label] += counted
        for label, file in outcome.joined_rows.items():
            joined_rows[label].append(file.copied(scratch, store, build))
        for finding in outcome.findings:
            finding.add_to(findings)
        if outcome.bad:
            bad = [record._replace(message=mask(record.message)) for record in outcome.bad]
            quarantine.append(Quarantine.write(store, folder, list(trace(converted_in, conversion, bad))))
    if not any(conversion.units_of()):
        message = (
            f"{context.source.listing.location(job.partition)} holds no data. Check the source's uri and the partition."
        )
        empty = Finding(check="empty", severity="error", message=message, acceptable=False)
        findings[empty.topic] = empty
    joins = [_joined(context, job, conversion, label, counts[label], joined_rows[label]) for label in context.sides]
    for label, earlier in job.earlier.items():
        for finding in findings_on_change(label, earlier, counts[label].changed, counts[label].lost):
            finding.add_to(findings)
    manifest = Manifest(
        build=build,
        conversion=job.conversion,
        unforced=job.unforced,
        own_inputs=job.own_inputs,
        partition=job.partition,
        contract=_contract(context, job, constants, sum(shard.records for shard in shards)),
        # Each of these is counted where it happens, so that their sum is a real check.
        counts=Counts(
            read=sum(unit.read for unit in conversion.units_of()) + len(lost),
            added=added,
            quarantined=sum(file.records for file in quarantine),
            filtered=filtered,
            published=sum(shard.records for shard in shards),
        ),
        shards=shards,
        quarantine=quarantine,
        findings=[finding.masked(mask) for finding in (*job.notes, *findings.values())],
        inputs=f"{folder}/inputs.jsonl",
        libraries=library_versions(),
        joins=joins or None,
        classes=merge_classes(unit.classes for unit in conversion.units) or None,
        sparse=any(unit.keys_found for unit in conversion.units_of()) or None,
        source_records=_source_records(conversion),
    )
    store.create(Manifest.key(build), manifest.to_bytes())


def _contract(context: Context, job: Job, constants: str | None, records: int) -> Contract:
    fits_alone = context.recipe.fitted(job.constants).has_frozen_constants
    fitted_on = FittedOn(partition=job.partition, records=records) if fits_alone else job.fitted_on
    return context.recipe.contract(constants).model_copy(update={"fitted_on": fitted_on})


def _source_records(conversion: Conversion) -> str:
    checksum = sum(unit.checksum for unit in conversion.units_of()) % 2**64
    return digest(checksum, sum(unit.read for unit in conversion.units_of()))


def _joined(
    context: Context, job: Job, conversion: Conversion, label: str, counts: JoinCounts, rows: list[JoinedRows]
) -> Joined:
    pipeline = context.recipe.pipeline
    features = sorted(pipeline.derived_from(pipeline.steps.index(context.sides[label].step)))
    bad = [file for unit in conversion.units_of(label) for file in unit.quarantine]
    return Joined(
        step=label,
        features=features,
        records=counts.looked_up,
        unmatched=counts.unmatched,
        is_complete=label not in job.incomplete,
        side_records=sum(unit.read for unit in conversion.units_of(label)),
        bad_side_records=sum(file.records for file in bad),
        bad_side_record=next(bad[0].read(context.store)).describe() if bad else None,
        rows=rows,
        key=context.sides[label].key_types if rows else None,
        side=None if counts.changed and context.sides[label].changes == "keep" else job.whole_sides.get(label),
    )


def _side_findings(context: Context, conversion: Conversion, label: str) -> Iterator[Finding]:
    for finding in conversion.findings_of(label):
        lacks_key = finding.check == "absent_column" and finding.feature in context.sides[label].step.key
        check, severity = ("join", "error") if lacks_key else (finding.check, finding.severity)
        yield finding.model_copy(
            update={"check": check, "severity": severity, "message": f"In the side of {label}: {finding.message}"}
        )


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
