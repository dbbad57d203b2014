"""The units of the transform stage: fit constants, sort records into runs, merge runs, write shards."""

import math
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import pairwise
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.catalog import Shard
from tfr_ops.catalog.documents import JoinedRows
from tfr_ops.catalog.shards import write_shard
from tfr_ops.document import Document, sha256
from tfr_ops.errors import StoreError
from tfr_ops.findings import Finding
from tfr_ops.records.arrays import from_numpy, offsets_of, to_numpy, whole
from tfr_ops.records.codec import decode, encode
from tfr_ops.records.framing import frame, payloads
from tfr_ops.records.hashing import mix
from tfr_ops.stages.context import Context
from tfr_ops.stages.conversion import VALUES, ConvertedPart, read_part
from tfr_ops.stages.exchange import (
    KEY,
    KeyRange,
    SortedRecords,
    concat_work,
    frame_sizes,
    from_ipc,
    read_range,
    to_ipc,
    write_run,
)
from tfr_ops.stages.looks import LOOKS, with_looks, without_looks, write_looks
from tfr_ops.stages.unit_result import Observed, UnitResult
from tfr_ops.storage import Store
from tfr_ops.transforms.base import DRAW, FRAME, ID, ORDER, SPLIT, BadRecord, Fitted, Grouped, internal_columns
from tfr_ops.transforms.identity import with_draws
from tfr_ops.transforms.join import Join
from tfr_ops.transforms.joined_rows import KEY_HASH, renamed, to_store
from tfr_ops.transforms.pipeline import Pipeline

GROUPS = ""
"""In place of a split's name: the runs before a later step hold all splits."""
TRANSFORMS_CHANGED = "The transforms or their code changed during the run. Run again."
_BATCH_SIZE = 8 * 2**20


class TransformUnit(Document):
    action: Literal["fit", "sort", "sort side", "merge", "write"]
    recipe: str = ""
    """The transforms that it was planned for."""
    partition: str = ""
    parts: list[ConvertedPart] = []
    range: KeyRange | None = None
    """What it reads, unless that is converted parts."""
    side: KeyRange | None = None
    """The records of the side that those of `range` can match, if the first step is a join."""
    earlier: list[str] = []
    """The files that say what the published build joined those records with, if the side has changed since."""
    earlier_names: dict[str, str] = {}
    constants: str | None = None
    start: int = 0
    """The records have been through the steps before this one."""
    stops: list[int] = []
    """The steps to fit, or the one before which to sort."""
    split: str = GROUPS
    build: str = ""
    shards: list[int] = []
    """The numbers of the shards to write."""


def run_transform_unit(context: Context, scratch: Store, folder: str, unit: TransformUnit) -> UnitResult:
    if unit.action in ("fit", "sort"):
        if context.recipe.fitted(unit.constants).recipe != unit.recipe:
            raise StoreError(TRANSFORMS_CHANGED)
        records, first = _load(context, scratch, unit), context.recipe.fitted(unit.constants).steps[unit.start :][:1]
        for join in (step for step in first if isinstance(step, Join) and unit.range):
            side = read_range(scratch, unit.side) if unit.side and unit.side.slices else None
            frames = side.frames(0, len(side.keys)) if side else pa.array([], pa.large_binary())
            earlier = [renamed(from_ipc(context.store.read(path)), unit.earlier_names) for path in unit.earlier]
            join.use_side(decode(payloads(frames), join.side_features), pa.concat_tables(earlier) if earlier else None)
        if unit.action == "fit":
            return _fit(context.recipe.fitted(unit.constants), unit, records)
        return sort_records(context, scratch, folder, unit, records)
    if unit.action == "sort side":
        return _sort_side(context, scratch, folder, unit)
    assert unit.range is not None
    ordered = read_range(scratch, unit.range)
    if unit.action == "write":
        return UnitResult(shards=list(_write(context, unit, ordered)))
    return UnitResult(runs={unit.split: write_run(scratch, folder, ordered)} if len(ordered.keys) else {})


def _load(context: Context, scratch: Store, unit: TransformUnit) -> list[pa.Table]:
    """Batches. A range of groups stays whole."""
    if unit.range is None:
        return [batch for part in unit.parts for batch in in_batches(read_part(context.store, part))]
    if not unit.range.slices:  # Only the side has keys in this range.
        kinds = {SPLIT: pa.string(), ID: pa.uint64(), ORDER: pa.uint64(), FRAME: pa.large_binary()}
        if context.recipe.pipeline.identity:
            kinds[DRAW] = pa.uint64()
        return [pa.table({name: pa.array([], kind) for name, kind in kinds.items()})]
    ordered = read_range(scratch, unit.range)
    return [ordered.table(0, len(ordered.keys)).drop([KEY])]


def in_batches(table: pa.Table) -> Iterator[pa.Table]:
    totals = offsets_of(frame_sizes(table))
    edges = [*np.unique(np.searchsorted(totals[:-1], range(0, totals[-1], _BATCH_SIZE))).tolist(), len(table)]
    return (table[start:stop] for start, stop in pairwise(edges))


def _decoded(
    pipeline: Pipeline, unit: TransformUnit, steps: list[int], records: pa.Table, *, rewrite: bool
) -> pa.Table:
    """With the features that these steps need. Records that are not rewritten keep their frames."""
    if pipeline.identity and unit.start == 0 and DRAW not in records.column_names:
        records = with_draws(records, pipeline.identity, pipeline.declared, unit.partition)
    features = pipeline.features_at(unit.start)
    reads = [pipeline.steps[at].reads for at in steps]
    if not rewrite and None not in reads:
        features = {name: feature for name, feature in features.items() if any(name in (read or ()) for read in reads)}
    table = without_looks(records.drop([FRAME]) if rewrite else records)
    columns = {}
    if VALUES in table.column_names:
        values, table = whole(table[VALUES]), table.drop([VALUES])
        columns = dict(zip((field.name for field in values.type), values.flatten(), strict=True))
    if others := {name: feature for name, feature in features.items() if name not in columns}:
        columns |= zip(others, decode(payloads(whole(records[FRAME])), others).columns, strict=True)
    for name in features:
        table = table.append_column(name, columns[name])
    return table


def _fit(pipeline: Pipeline, unit: TransformUnit, batches: list[pa.Table]) -> UnitResult:
    needed = {at: pipeline.needed_for(at, unit.start) for at in unit.stops}
    involved = [*unit.stops, *(at for steps in needed.values() for at in steps)]
    seen: dict[int, list[Observed]] = {at: [] for at in unit.stops}
    for records in batches:
        table = _decoded(pipeline, unit, involved, records, rewrite=False).drop([FRAME])
        for at in unit.stops:
            given, _ = pipeline.apply(needed[at], table, [])
            if pipeline.is_frozen_on_train(at):
                given = given.filter(pc.equal(given[SPLIT], "train"))
            seen[at].append(Observed(summary=fitted_step(pipeline, at).observe(given), records=len(given)))
    return UnitResult(observed=[merged(fitted_step(pipeline, at), seen[at]) for at in unit.stops])


def merged(step: Fitted, parts: Iterable[Observed]) -> Observed:
    def both(first: Observed, second: Observed) -> Observed:
        return Observed(summary=step.merge(first.summary, second.summary), records=first.records + second.records)

    return reduce(both, parts)


def fitted_step(pipeline: Pipeline, at: int) -> Fitted:
    step = pipeline.steps[at]
    assert isinstance(step, Fitted)
    return step


def sort_records(
    context: Context, scratch: Store, folder: str, unit: TransformUnit, batches: list[pa.Table]
) -> UnitResult:
    """Apply the unit's steps, and write runs: for the shards after the last step, and otherwise for the next one."""
    pipeline, [stop], settings = context.recipe.fitted(unit.constants), unit.stops, context.spec.shards
    steps = list(range(unit.start, stop))
    is_last = stop == len(pipeline.steps)
    grouper = pipeline.steps[stop] if not is_last and pipeline.next_exchange(stop) == stop else None
    rewrite = any(pipeline.steps[at].rewrites for at in steps)
    prefilter = isinstance(grouper, Grouped) and grouper.can_prefilter
    tables, filtered, added = [], 0, 0
    bad: list[BadRecord] = []
    findings: list[Finding] = []
    while batches:
        given = batches.pop(0)
        table = _decoded(pipeline, unit, steps + [stop] * bool(grouper), given, rewrite=rewrite)
        given = given.drop([FRAME])
        copies: list[int] = []
        table, dropped = pipeline.apply(steps + [stop] * prefilter, table, bad, findings, copies)
        filtered, added = filtered + dropped, added + sum(copies)
        if isinstance(grouper, Grouped):
            keys = grouper.group_keys(table)
        else:
            keys = mix(to_numpy(table[ID]), settings.seed) if settings.shuffle and is_last else to_numpy(table[ORDER])
        frames = frame(encode(table, pipeline.features_at(stop))) if rewrite else table[FRAME]
        kept = with_looks(table.select([SPLIT]) if is_last else internal_columns(table), table[ORDER], given)
        tables.append(kept.append_column(KEY, from_numpy(keys)).append_column(FRAME, frames))
    table = concat_work(tables)
    if not is_last:
        rows = {GROUPS: np.arange(len(table))}
    else:
        splits = sorted(pc.unique(table[SPLIT]).to_pylist())
        rows = {split: np.flatnonzero(to_numpy(pc.equal(table[SPLIT], split))) for split in splits}
        table = table.drop([SPLIT])
    runs = {
        split: write_run(scratch, folder, SortedRecords(table, chosen)) for split, chosen in rows.items() if len(chosen)
    }
    findings += [finding for at in steps if runs for finding in pipeline.steps[at].findings()]
    joins = {pipeline.label(at): step for at in steps if isinstance(step := pipeline.steps[at], Join)}
    return UnitResult(
        runs=runs,
        filtered=filtered,
        added=added,
        joins={label: join.counts for label, join in joins.items()},
        joined_rows={
            label: _write_joined_rows(scratch, folder, join)
            for label, join in joins.items()
            if join.counts.looked_up and context.sides[label].changes != "apply"
        },
        bad=bad,
        findings=findings,
    )


def _write_joined_rows(scratch: Store, folder: str, join: Join) -> JoinedRows:
    rows = to_store(pa.concat_tables(join.rows), join.context.hidden)
    data = to_ipc(rows)
    path = f"{folder}/joined-{sha256(data)[:24]}"
    scratch.create(path, data)
    return JoinedRows(path=path, low=rows[KEY_HASH][0].as_py(), high=rows[KEY_HASH][-1].as_py())


def _sort_side(context: Context, scratch: Store, folder: str, unit: TransformUnit) -> UnitResult:
    join = context.recipe.pipeline.steps[unit.start]
    assert isinstance(join, Join)
    frames = whole(pa.concat_tables(read_part(context.store, part) for part in unit.parts)[FRAME])
    table = pa.table({KEY: from_numpy(join.side_keys(decode(payloads(frames), join.key))), FRAME: frames})
    return UnitResult(runs={GROUPS: write_run(scratch, folder, SortedRecords(table, np.arange(len(table))))})


def _write(context: Context, unit: TransformUnit, records: SortedRecords) -> Iterator[Shard]:
    for number, (start, stop) in zip(unit.shards, records.cuts(len(unit.shards)), strict=False):
        pieces = records.cuts(math.ceil(records.sizes[start:stop].sum() / 2**20), start, stop)
        stem = f"builds/{unit.build}/{unit.split}-{number:05d}"
        batches = (records.frames(*piece) for piece in pieces)
        shard = write_shard(context.store, stem, unit.split, batches, context.spec.shards.compression)
        if (looks := records.column(LOOKS, start, stop)) is not None:
            write_looks(context.store, shard, looks)
        yield shard
