"""Judging records in memory, as a backtest does with the faults that it plants. Nothing is stored."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from tfr_ops.findings import Counts
from tfr_ops.gate import BuildProfile, Policy, judge
from tfr_ops.gate.faults import FAULTS, Delivery
from tfr_ops.profiles.measuring import Measurer, combine
from tfr_ops.profiles.profile import Profile
from tfr_ops.profiles.source_view import SourceView
from tfr_ops.profiles.window import choose_window
from tfr_ops.records.arrays import from_numpy, whole
from tfr_ops.records.codec import decode
from tfr_ops.records.framing import payloads
from tfr_ops.records.hashing import mix
from tfr_ops.stages import convert
from tfr_ops.stages.check_input import check_input
from tfr_ops.stages.context import Context
from tfr_ops.stages.conversion import read_part
from tfr_ops.stages.history import in_source_units, load_history
from tfr_ops.stages.job import Job
from tfr_ops.transforms.base import FRAME, ID, ORDER, SPLIT, BadRecord
from tfr_ops.transforms.pipeline import Pipeline
from tfr_ops.transforms.source_units import source_units

_MAX_SIZE = 256 * 2**20


class Trial(BaseModel):
    """A fault counts as noticed only by a finding that the same records without it did not get."""

    partition: str
    fault: str
    features: tuple[str, ...]
    noticed: bool
    blocked: bool


def converted_records(context: Context, job: Job) -> pa.Table | None:
    """With the declared features and SPLIT. None if they are too many to hold in memory, or need a join."""
    parts = list(convert.finish(context, job).parts)
    if not parts or context.sides or sum(part.size for part in parts) > _MAX_SIZE:
        return None
    table = pa.concat_tables(read_part(context.store, part) for part in parts)
    return decode(payloads(whole(table[FRAME])), context.recipe.declared).append_column(SPLIT, table[SPLIT])


def try_faults(context: Context, job: Job, records: pa.Table, previous: pa.Table | None, seed: int) -> Iterator[Trial]:
    """Against the history that the job's build was judged by."""
    build = check_input(context, job)
    policy = Policy.of(context.spec)
    pipeline = context.recipe.fitted(build.manifest.contract.constants)
    history, _ = load_history(build, choose_window(build.catalog, build.version, job.partition), set())
    history = in_source_units(history, build.view)

    def topics(table: pa.Table) -> set[tuple[str, str | None, str]]:
        profile = profile_records(pipeline, table, job.partition, policy.validation.slices)
        return {finding.topic for finding in judge(profile, history, policy).findings}

    honest = topics(records)
    for number, fault in enumerate(FAULTS):
        delivery = Delivery(records, previous, pipeline.declared, np.random.default_rng([seed, number]))
        if planted := fault.plant(delivery):
            new = topics(planted.table) - honest
            blocked = any(severity == "error" for _, _, severity in new)
            yield Trial(
                partition=job.partition, fault=fault.name, features=planted.features, noticed=bool(new), blocked=blocked
            )


def profile_records(pipeline: Pipeline, table: pa.Table, partition: str, slices: Sequence[str] = ()) -> BuildProfile:
    """The table has the declared features and SPLIT. The profile is in the source's units."""
    read = len(table)
    reasons = Counter[str]()
    rows = np.arange(len(table), dtype=np.uint64)
    table = table.append_column(ID, from_numpy(mix(rows))).append_column(ORDER, from_numpy(rows))
    for name, feature in pipeline.declared.items():
        if table[name].null_count and not feature.optional:
            reasons[f"{name}: missing"] = table[name].null_count
            table = table.filter(table[name].is_valid())
    bad: list[BadRecord] = []
    added: list[int] = []
    table, filtered = pipeline.apply(range(len(pipeline.steps)), table, bad, added=added)
    reasons.update(record.reason for record in bad)
    view = SourceView(pipeline.features, source_units(pipeline))
    counts = Counts(read=read, added=sum(added), quarantined=reasons.total(), filtered=filtered, published=len(table))
    return profile_table(view, table, BuildProfile(partition, view.features, counts, quarantine=reasons), slices)


def profile_table(view: SourceView, table: pa.Table, profile: BuildProfile, slices: Sequence[str] = ()) -> BuildProfile:
    """The profile with the statistics of these transformed records."""
    parts = {split: table.filter(pc.equal(table[SPLIT], split)) for split in pc.unique(table[SPLIT]).to_pylist()}
    if not parts:
        return profile
    stored = dict[str, Profile]()
    measures = []
    for split in sorted(parts, key=lambda split: -len(parts[split])):
        measurer = Measurer(view, slices, sampled=not stored)
        measurer.add(parts[split])
        measures.append((split, measurer.result()))
        stored[split] = Profile.of(parts[split], view.stored)
    metrics, hashes = combine(view, Profile.merge(list(stored.values())), measures, {})
    return replace(
        profile, splits={split: view.profile(part) for split, part in stored.items()}, metrics=metrics, hashes=hashes
    )
