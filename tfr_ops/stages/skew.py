"""Comparing raw serving logs with the data that a version was made of."""

import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from tfr_ops.catalog import Catalog, Version
from tfr_ops.errors import DataError, UsageError
from tfr_ops.features.cast import Fault
from tfr_ops.findings import Counts, Finding, Reject
from tfr_ops.gate import BuildProfile, Policy, judge
from tfr_ops.profiles.profile import Profile
from tfr_ops.profiles.source_view import SourceView
from tfr_ops.profiles.timeline import natural_key, next_name
from tfr_ops.profiles.window import WINDOW, choose_window
from tfr_ops.records.arrays import from_numpy, to_numpy
from tfr_ops.serving.preprocess import apply_stop, with_absent
from tfr_ops.serving.route import find_route
from tfr_ops.spec import Features, Spec, load_spec
from tfr_ops.spec.validation import Validation
from tfr_ops.spec.variables import variables_in
from tfr_ops.stages.history import in_source_units, load_history
from tfr_ops.stages.logs import Logs, read_logs
from tfr_ops.stages.trial import profile_table
from tfr_ops.transforms.base import ID, ORDER, SPLIT, BadRecord, quarantine_rows
from tfr_ops.transforms.filter import Filter
from tfr_ops.transforms.pipeline import Pipeline
from tfr_ops.transforms.plan import pipeline_of
from tfr_ops.transforms.privacy import hidden_inputs, hide_in_records
from tfr_ops.transforms.source_units import declared_names, source_units
from tfr_ops.transforms.vocabulary import Vocabulary
from tfr_ops.validators.base import CheckInput
from tfr_ops.validators.tfdv.skew import schema_skew
from tfr_ops.wording import listed, percent

_MAX_BAD, _MORE_FILTERED = 0.01, 0.1
_OF_LOGS = "drift", "presence", "domain", "relations", "sentinel", "vocabulary", "features"
"""The spec's settings that hold for logs too."""
# Logs are no partition: their number and their times say nothing, and the same request may well come twice.
_NOT_OF_LOGS = dict.fromkeys(["volume", "duplicates", "leakage", "timestamps"], False)


class Skew(BaseModel):
    version: int
    records: int
    compared: list[str]
    absent: list[str]
    """The features that were not compared, since the logs lack one of their inputs."""
    findings: list[Finding]
    notes: list[str]


def find_skew(
    catalog: Catalog,
    version: Version,
    logs: str,
    code: str | os.PathLike[str] | None = None,
    features: Sequence[str] = (),
) -> Skew:
    """The logs go through the version's transforms, and the gate then judges them as it would the next partition.

    `features` are the model's inputs, which the logs must give. Without them, all that the logs give are compared.
    """
    if not version.partitions:
        raise UsageError(f"Version {version.version} of {catalog.uri} has no records to compare with.")
    contract, constants = version.contract, catalog.constants(version.contract.constants)
    pipeline = pipeline_of(contract, constants, catalog.uri, code)
    inputs = find_route(pipeline, contract.features, None, catalog.uri)
    spec = load_spec(
        {"name": "logs", "destination": ".", "source": {"uri": logs} | (contract.plan.source if contract.plan else {})}
    )
    needs = {
        name: find_route(pipeline, contract.features, name, catalog.uri).inputs
        for name in features or contract.features
    }
    found = read_logs(spec, inputs, hidden_inputs(pipeline.steps))
    # An optional input that no request has is missing from each, which the gate then judges.
    excused = {name for own in needs.values() for name, feature in own.items() if features and feature.optional}
    table, rejects = found.table.drop(sorted(found.absent - excused)), found.rejects
    absent = {name: column for name, own in needs.items() for column in own if column not in table.column_names}
    if not (served := [name for name in needs if name not in absent]):
        columns = listed(dict.fromkeys(absent.values()))
        raise DataError(f"{logs} lacks the columns that the features of {catalog.uri} are made of, such as {columns}.")
    remarks = [_about_absent(absent, found, are_inputs=bool(features))] if absent else []
    read, notes = len(table) + len(rejects), [own for own in remarks if isinstance(own, str)]
    bad: list[BadRecord] = []
    logged = {name: contract.features[name] for name in served}
    if grown := _grown_ids(pipeline, _transformed(pipeline, logged, table, []), notes):
        pipeline = pipeline_of(contract, constants | grown, catalog.uri, code)
    stored = _transformed(pipeline, logged, table, bad)[len(pipeline.steps)]
    findings = [own for own in remarks if isinstance(own, Finding)] + _bad_requests(rejects, bad, read)
    findings += _filtered(version, len(table) - len(bad) - len(stored), read)
    findings += _compare(catalog, version, spec, pipeline, stored, served) if len(stored) else []
    findings.sort(key=lambda own: own.severity)
    return Skew(
        version=version.version, records=read, compared=served, absent=list(absent), findings=findings, notes=notes
    )


def _about_absent(absent: dict[str, str], logs: Logs, *, are_inputs: bool) -> Finding | str:
    """`absent` has, for each feature that cannot be made, a column that it lacks."""
    message = f"The logs have no {', '.join(dict.fromkeys(absent.values()))}"
    if derived := [name for name, column in absent.items() if name != column]:
        message += f", and so no {listed(derived)}"
    message += f". They have {listed(logs.unused)}, which no feature reads." if logs.unused else "."
    if are_inputs:
        return Finding(check="columns", feature=next(iter(absent)), severity="error", message=message)
    return f"{message} That is right for what the model does not take. To be sure, name its inputs with --feature."


def _transformed(pipeline: Pipeline, wanted: Features, table: pa.Table, bad: list[BadRecord]) -> dict[int, pa.Table]:
    """What each step that it takes is given, and after the last place the result.

    Filters apply where they can, since training never saw what they drop.
    """
    numbers, route = from_numpy(np.arange(len(table), dtype=np.uint64)), find_route(pipeline, wanted, None, "")
    table = (
        table.append_column(ID, numbers)
        .append_column(ORDER, numbers)
        .append_column(SPLIT, pa.repeat("train", len(table)))
    )
    for name in (name for name, own in route.inputs.items() if not own.optional):
        rows = np.flatnonzero(to_numpy(table[name].is_null())).tolist()
        table = quarantine_rows(table, name, [Fault(row, "missing", "the value is missing.") for row in rows], bad)
    stops, given = {stop.step: stop for stop in route.stops}, {}
    for at, step in enumerate(pipeline.steps):
        known_bad = len(bad)
        if step in stops:
            given[at], table = table, apply_stop(stops[step], table, bad, everything=True)
        elif isinstance(step, Filter) and step.condition.reads <= _given_columns(table, route.inputs):
            table = step.apply(table, bad)
        bad[known_bad:] = hide_in_records(step, bad[known_bad:])
    return given | {len(pipeline.steps): table}


def _given_columns(table: pa.Table, inputs: Features) -> set[str]:
    """Logs may have a column for the label, which is empty since it is not known yet."""
    return {name for name in table.column_names if name in inputs or table[name].null_count < len(table)}


def _grown_ids(pipeline: Pipeline, given: dict[int, pa.Table], notes: list[str]) -> dict[str, Any]:
    """The constants that publishing the logs would give. A growing vocabulary meets new values every day."""
    grown = {}
    for at, step in enumerate(pipeline.steps):
        if isinstance(step, Vocabulary) and step.grows and at in given:
            grown[pipeline.label(at)] = step.fit(step.observe(with_absent(step, given[at])))
            for name, own in grown[pipeline.label(at)].items():
                if new := own["num_ids"] - step.constants[name]["num_ids"]:
                    notes.append(f"{name} has {new:,} values that this version has no id for.")
    return grown


def _bad_requests(rejects: list[Reject], bad: list[BadRecord], read: int) -> list[Finding]:
    if not (count := len(rejects) + len(bad)):
        return []
    example = (
        rejects[0].describe() if rejects else f'Record {bad[0].order}, feature "{bad[0].feature}": {bad[0].message}'
    )
    message = f"{count:,} of {read:,} logged records ({percent(count / read)}) would have been quarantined. "
    message += example
    return [Finding(check="bad_records", severity="error" if count / read > _MAX_BAD else "warning", message=message)]


def _filtered(version: Version, count: int, read: int) -> list[Finding]:
    """A served model gets the requests that a filter kept out of training."""
    newest = sorted(version.partitions, key=natural_key)[-WINDOW:]
    counts = (version.partitions[name].counts for name in newest)
    shares = np.array([counted.filtered / max(1, counted.read + counted.added) for counted in counts])
    excess = count / read - shares.max()
    if excess <= max(_MORE_FILTERED, 2 / math.sqrt(read), shares.std()):
        return []
    message = (
        f"The spec's filters drop {percent(count / read)} of the logged records, and at most {percent(shares.max())} "
        "of a recent partition. Training has seen nothing like those, and they were not compared. Did a unit change?"
    )
    return [Finding(check="filtered", severity="error" if excess > 0.5 else "warning", message=message)]


def _compare(
    catalog: Catalog, version: Version, spec: Spec, pipeline: Pipeline, table: pa.Table, served: list[str]
) -> list[Finding]:
    newest = max(version.partitions, key=natural_key)
    manifest = catalog.manifest_of(version, newest)
    build = CheckInput(spec, catalog, manifest, version, None, source_units(pipeline), declared_names(pipeline))
    name = newest and next_name(version.partitions)
    history, _ = load_history(build, choose_window(catalog, version, name), set())
    view = SourceView({own: pipeline.features[own] for own in served}, build.units)
    profile = profile_table(
        view, table, BuildProfile(name, view.features, Counts(read=len(table), published=len(table)))
    )
    written = catalog.verdict(version.partitions[newest].verdict).spec.get("validation") or {}
    ignored = {key: own for key, own in written.items() if key in _OF_LOGS and not variables_in(own)}
    ignored["features"] = {name: own for name, own in (ignored.get("features") or {}).items() if name in served}
    policy = Policy(Validation.model_validate(ignored | _NOT_OF_LOGS | {"tfdv": False}))  # So the gate judges ranges.
    judgement = judge(profile, in_source_units(history, view), policy)
    # Ids and dates have moved on by however long ago the training data was.
    findings = [
        own for own in judgement.findings if own.severity == "error" or own.feature not in judgement.identifiers
    ]
    return findings + list(schema_skew(build, history.statistics, Profile.of(table, view.stored), view.stored))
