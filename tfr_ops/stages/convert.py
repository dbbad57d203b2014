"""Stage 2: read a unit, cast it to the declared features, set bad records aside, and encode the others."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.catalog.classes import merge_classes
from tfr_ops.catalog.holds import is_leased
from tfr_ops.errors import StoreError, UsageError
from tfr_ops.findings import Finding
from tfr_ops.readers.archives.store import DamagedMember
from tfr_ops.readers.base import Chunk, Extent
from tfr_ops.readers.conform import Conformed, conform
from tfr_ops.readers.linked import with_links
from tfr_ops.readers.privacy import hide_in_rejects
from tfr_ops.records.arrays import from_numpy, whole
from tfr_ops.records.codec import encode
from tfr_ops.records.framing import checksums, frame
from tfr_ops.records.hashing import hash_column, mix
from tfr_ops.spec import Features
from tfr_ops.stages.builds import find_build
from tfr_ops.stages.context import Context
from tfr_ops.stages.conversion import VALUES, Conversion, Converted, SourceUnit, conversion_pass
from tfr_ops.stages.fusion import fusion_of
from tfr_ops.stages.job import Job
from tfr_ops.stages.looks import looks_column
from tfr_ops.stages.part_writers import PartWriter, SortingWriter
from tfr_ops.stages.passes import Pass, PendingUnits
from tfr_ops.stages.transform_units import TRANSFORMS_CHANGED
from tfr_ops.storage import Changed, NotFound, Store
from tfr_ops.transforms.base import FRAME, ID, SPLIT

_PLAIN_TYPES = "int64", "float32", "float64", "bool", "timestamp", "string"


def plan(context: Context, job: Job) -> PendingUnits | None:
    if job.unchanged or (job.is_small and fusion_of(context, job)) or find_build(context, job):
        return None
    return conversion_pass(context, job).pending()


def run_unit(context: Context, job: Job, folder: str, number: int, scratch: Store | None = None) -> None:
    units = conversion_pass(context, job, scratch)
    if folder not in (job.folder, units.output_folder):
        raise StoreError(TRANSFORMS_CHANGED)
    units.run(number, lambda unit: _convert(context, job, units, number, unit))


def finish(context: Context, job: Job, scratch: Store | None = None) -> Conversion:
    """The whole conversion. Any unit that has not run does so now, in this process."""
    units = conversion_pass(context, job, scratch)

    def results() -> Iterator[Converted]:
        if pending := units.pending():
            for number in pending.units:
                run_unit(context, job, pending.folder, number, scratch)
        return _aligned(context, job, units)

    # They are stored in pages, as a plan is, so that each later planner needs few requests.
    aligned = Pass(units.output_store, f"{units.output_folder}/aligned", Converted, Converted)
    aligned.plan(results)
    return Conversion(aligned.units())


def remove_hidden_values(context: Context, job: Job) -> None:
    """Delete the job's parts if they hold values that the spec drops or hashes. Call it once the lease is given up."""
    has_hidden = context.source.hidden or any(side.source.hidden for side in context.sides.values())
    if not (job.folder and has_hidden):
        return
    store = context.store
    with suppress(StoreError):  # Then they wait for `gc`, as they do while another run has them.
        if not is_leased(store, job.conversion, job.run_id):
            # The results go first, so that no run takes a unit for finished whose parts are gone.
            for prefix in ("aligned/", "done/", "part-", "summaries/", "work/", "fused/", "plan.json", "plan/"):
                store.delete([info.key for info in store.list(f"{job.folder}/{prefix}")])


def _aligned(context: Context, job: Job, units: Pass[SourceUnit, Converted]) -> Iterator[Converted]:
    """A piece of a cut file must begin where the one before it ended. Where its reader guessed wrong, as inside a
    quoted cell with line breaks, it is converted again from the right place."""
    ended = lines = 0
    for number, (unit, result) in enumerate(zip(units.units(), units.results(), strict=True)):
        piece = unit.pieces[0]
        if piece.exact:
            lines = 0
        elif result.extent and result.extent.began != ended:
            corrected = piece.model_copy(update={"start": ended, "end": max(ended, piece.end or 0), "exact": True})
            result = _convert(context, job, units, number, unit.model_copy(update={"pieces": [corrected]}))
        yield result.model_copy(update={"lines_before": lines})
        if result.extent:
            ended, lines = result.extent.ended, lines + result.extent.lines


def _convert(
    context: Context, job: Job, units: Pass[SourceUnit, Converted], number: int, unit: SourceUnit
) -> Converted:
    reader = (context.sides[unit.side].source if unit.side else context.source).reader(unit.format)
    fusion = None if unit.side else fusion_of(context, job)
    place = units.output_store, units.output_folder, number
    output = SortingWriter(*place, context, job, fusion.stop) if fusion else PartWriter(*place)
    reader.resizers = output.resizers
    read, extent, keys = 0, None, set[str]()
    checksum = 0
    classes: dict[str, dict[int, str]] = {}
    try:
        for item in with_links(reader).read(unit.pieces):
            if isinstance(item, Extent):
                extent = item
                continue
            read += len(item.positions) + len(item.rejects)
            classes = merge_classes([classes, item.classes])
            conformed = conform(item, reader)
            keys.update(conformed.keys_found)
            rejects = hide_in_rejects(item.rejects, reader) + conformed.rejects
            rejects.sort(key=lambda bad: (bad.file, bad.line or bad.index or 0))
            records = _records(reader.features, item, conformed, unit.splits)
            checksum += int(mix(checksums(whole(records[FRAME]))).sum())
            if fusion and fusion.stop:
                records = _with_values(records, conformed.table, reader.features)
            output.add(records, rejects, item.file_findings() + conformed.findings)
    except DamagedMember as error:
        output.findings["source", None, "error"] = Finding(
            check="source", severity="error", message=str(error), acceptable=False
        )
    except NotFound as error:
        raise StoreError(f"{error} It was there when this run began. Run again to start afresh.") from None
    except Changed as error:
        raise StoreError(str(error)) from None
    output.flush()
    return Converted(
        read=read,
        checksum=checksum % 2**64,
        parts=output.parts,
        quarantine=output.quarantine,
        findings=list(output.findings.values()),
        keys_found=sorted(keys),
        extent=extent,
        side=unit.side,
        classes=classes,
        sorted=output.sorted,
    )


def _records(features: Features, chunk: Chunk, conformed: Conformed, named: dict[str, str]) -> pa.Table:
    rows, none = conformed.rows, np.zeros(len(conformed.rows), np.int64)
    files, picks = (pa.array([chunk.files]), none) if isinstance(chunk.files, str) else (chunk.files, rows)
    positions = chunk.positions[rows].astype(np.int64)
    columns = {
        FRAME: frame(encode(conformed.table, features)),
        ID: from_numpy(mix(positions, hash_column(files)[picks])),
        SPLIT: _splits_of(files, named).take(from_numpy(picks))
        if chunk.splits is None
        else chunk.splits.take(from_numpy(rows)),
        "file": files.take(from_numpy(picks)),
        "line": from_numpy(none if chunk.lines is None else chunk.lines[rows].astype(np.int64)),
        "index": from_numpy(positions),
    }
    return pa.table(columns | looks_column(chunk, conformed.table, features))


def _with_values(records: pa.Table, table: pa.Table, features: Features) -> pa.Table:
    """Only of the features that decoding would give back just as they are."""
    names = [name for name, own in features.items() if own.type in _PLAIN_TYPES and not (own.shape or own.dtype)]
    columns = [whole(table[name]) for name in names]
    return records.append_column(VALUES, pa.StructArray.from_arrays(columns, names)) if names else records


def _splits_of(files: pa.Array, named: dict[str, str]) -> pa.Array:
    if not named:
        return pa.repeat("train", len(files))
    found = pc.index_in(files, pa.array([*named], pa.string()))
    if found.null_count:
        raise UsageError(
            "The format's reader names its records' files otherwise than the source does, so their splits are "
            "unknown. Set `splits: false` in the source."
        )
    return pa.array([*named.values()], pa.string()).take(found)
