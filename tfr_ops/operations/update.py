"""`tfr-ops init --update`: changing a spec in place, so that it fits its source as that is now."""

import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import yaml
from pydantic import ByteSize

from tfr_ops.catalog import WHOLE, Catalog
from tfr_ops.catalog.standing import Standings
from tfr_ops.engine.context import Context
from tfr_ops.errors import DataError, UsageError
from tfr_ops.findings import errors_among
from tfr_ops.gate.inputs import absent_columns_of
from tfr_ops.inference.remedies import Remedies, Remedy, Symptoms
from tfr_ops.readers import declared_features
from tfr_ops.readers.base import Chunk
from tfr_ops.readers.conform import conform
from tfr_ops.readers.source import SourceFiles
from tfr_ops.spec import Feature, Spec, load_spec
from tfr_ops.spec.editing import with_settings
from tfr_ops.spec.validation import Limits
from tfr_ops.spec.yaml_text import entry
from tfr_ops.timeline import natural_key
from tfr_ops.wording import listed

_MAX_UNPUBLISHED = 14
"""Of the partitions that wait to be run, this many of the newest are read."""
_MAX_READINGS = 3
"""A record is bad for its first fault, so an edit may bring another to light."""
_UNCUT = ByteSize(2**60)


@dataclass
class SpecUpdate:
    partitions: list[str]
    """Those that were read."""
    old_text: str
    new_text: str
    remedies: list[Remedy] = field(default_factory=list)
    needs_rebuild: bool = False
    notes: list[str] = field(default_factory=list)


def update_spec(path: Path, partitions: Sequence[str] = ()) -> SpecUpdate:
    """By default it reads the newest partition, those that are blocked, and those that were never run."""
    context = Context(load_spec(path))
    data = path.read_bytes()
    encoding = yaml.reader.Reader(data).encoding or "utf-8"
    names = [context.source.partition_name(name) for name in partitions] or _partitions_to_read(context)
    update = SpecUpdate(sorted(names, key=natural_key), data.decode(encoding), data.decode(encoding))
    # Beside the spec, since its relative paths start there.
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        spec = context.spec
        had_columns = _columns_published(context.dataset)
        for name in update.partitions:
            for _ in range(_MAX_READINGS):
                remedies = _remedies(spec, name, had_columns, update, is_newest=name == update.partitions[-1])
                for remedy in remedies:
                    update.new_text = _with_remedy(update.new_text, spec, remedy)
                    draft.write_bytes(update.new_text.encode(encoding))
                    spec = _checked(draft, spec, remedy)
                update.remedies += remedies
                if not remedies:
                    break
        if update.remedies:
            update.needs_rebuild = _needs_rebuild(Context(spec), update.partitions)
            update.notes += _cautions(spec, update.remedies)
            shutil.copymode(path, draft)
            shutil.move(draft, path.resolve())
    except OSError as error:
        raise UsageError(f"{path} cannot be changed: {error.strerror}.") from None
    finally:
        draft.unlink(missing_ok=True)
    return update


def _partitions_to_read(context: Context) -> list[str]:
    names = sorted((name or WHOLE for name in context.source.partitions()), key=natural_key)
    latest = context.dataset.latest()
    standings = Standings(context.dataset).of_runs()
    blocked = {standing.partition for standing in standings if standing.can_be_decided}
    undecided = {standing.partition for standing in standings if standing.fate == "blocked"}
    waiting = [name for name in names if name not in blocked and not (latest and name in latest.partitions)]
    chosen = {*waiting[-_MAX_UNPUBLISHED:], *undecided.intersection(names)}
    not_rejected = [name for name in names if name in undecided or name not in blocked]
    return list(chosen.union(not_rejected[-1:]))


def _columns_published(catalog: Catalog) -> set[str]:
    """The features that had a column in the newest published partition."""
    latest = catalog.latest()
    if not (latest and latest.partitions):
        return set()
    manifest = catalog.manifest_of(latest, max(latest.partitions, key=natural_key))
    return manifest.contract.declared.keys() - absent_columns_of(manifest.findings)


def _remedies(
    spec: Spec, partition: str, had_columns: set[str], update: SpecUpdate, *, is_newest: bool
) -> list[Remedy]:
    """It adds to `had_columns` the features that have a column here."""
    whole_files = spec.model_copy(update={"source": spec.source.model_copy(update={"unit_size": _UNCUT})})
    source = SourceFiles(whole_files, declared_features(spec))
    symptoms = _read(source, partition)
    had_columns |= source.features.keys() - symptoms.absent
    remedies = []
    for remedy in Remedies(source, partition, symptoms).find():
        is_gone = is_newest and remedy.feature in had_columns and remedy.feature not in spec.validation.presence.ignore
        if remedy.cause != "lost" or is_gone:
            remedies.append(remedy)
        elif remedy.settings:  # A later partition may have it again.
            remedies.append(remedy._replace(cause="blanks"))
    if not remedies:
        update.notes += _what_is_left(symptoms, partition, source)
    return remedies


def _read(source: SourceFiles, partition: str) -> Symptoms:
    inputs = source.pin(partition)
    symptoms = Symptoms()
    keys_found = set[str]()
    for chunk in inputs.reader.read(list(inputs.reader.plan(inputs.data))) if inputs.objects else ():
        if not isinstance(chunk, Chunk):
            continue
        if errors := errors_among(chunk.findings):
            raise DataError(f"{errors[0].message} The spec was not changed.")
        symptoms.read += len(chunk.positions) + len(chunk.rejects)
        symptoms.add_rejects(chunk.rejects)
        for conformed in conform(chunk, inputs.reader):
            symptoms.add_findings(conformed.findings)
            symptoms.add_rejects(conformed.rejects)
            keys_found.update(conformed.keys_found)
    symptoms.absent -= keys_found
    return symptoms


def _what_is_left(symptoms: Symptoms, partition: str, source: SourceFiles) -> list[str]:
    place = f"In {partition}, " if partition else "In the source, "
    required = [name for name in symptoms.absent if not source.features[name].optional]
    if required:
        return [f"{place}most features have no column. Check that it is the right data, and that it has its header."]
    return [
        f'{place}{count:,} of {symptoms.read:,} records stay bad for "{column}: {reason}".'
        for (column, reason), count in symptoms.bad.items()
    ]


def _with_remedy(text: str, spec: Spec, remedy: Remedy) -> str:
    written = spec.origin.written
    feature = Feature.expand(written["features"].get(remedy.feature, {}))
    text = with_settings(text, ["features", remedy.feature], remedy.settings, feature)
    if remedy.cause != "lost":
        return text
    presence = Limits.expand((written.get("validation") or {}).get("presence", {})) or {}
    ignored = [*spec.validation.presence.ignore, remedy.feature]
    return with_settings(text, ["validation", "presence"], {"ignore": ignored}, presence)


def _checked(draft: Path, before: Spec, remedy: Remedy) -> Spec:
    """The edited spec, if the edit has changed just what it was meant to, and the transforms still fit."""
    old = before.features.get(remedy.feature)
    expected = before.features | {remedy.feature: old.changed(**remedy.settings) if old else Feature(**remedy.settings)}
    by_hand = f"Edit it by hand: `{entry(remedy.feature, expected[remedy.feature].settings())}` under `features`."
    try:
        after = load_spec(draft)
        Context(after)
    except UsageError as error:
        cause = str(error).replace(f"{draft}, ", "")
        raise UsageError(f"The spec was not changed, since it would then be wrong at {cause} {by_hand}") from None
    others = {"features": True, "validation": {"presence": {"ignore"}}}
    if after.features != expected or after.model_dump(exclude=others) != before.model_dump(exclude=others):  # type: ignore[arg-type]
        raise UsageError(f"The spec was not changed, since an alias would change with {remedy.feature}. {by_hand}")
    return after


def _cautions(spec: Spec, remedies: Sequence[Remedy]) -> Iterator[str]:
    for remedy in remedies:
        if remedy.cause == "renamed":
            *_, old, new = remedy.settings["column"]
            yield f'"{new}" was taken for "{old}". If they differ in meaning or in unit, make them two features.'
    changed = [remedy.feature for remedy in remedies if remedy.cause in ("lost", "fractions", "blanks")]
    for rules in (spec.validation.source, spec.validation):
        if changed and rules.schema_file:
            yield (
                f"{rules.schema_file} is yours, and was not changed. If its rules for {listed(changed)} "
                "forbid this, the next run shows the edit."
            )


def _needs_rebuild(context: Context, partitions: Sequence[str]) -> bool:
    latest = context.dataset.latest()
    has_others = latest is not None and any(name != partitions[-1] for name in latest.partitions)
    return bool(latest and has_others and latest.contract.differences(context.contract()))
