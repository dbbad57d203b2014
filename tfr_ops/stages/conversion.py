"""A conversion on the store: TFRecord parts in the order of the source, each with the origins of its records.

Where convert is fused with the first transforms, sorted runs take the place of the parts' records.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
import pyarrow as pa

from tfr_ops.catalog import Quarantine
from tfr_ops.document import Document
from tfr_ops.findings import Finding, Reject
from tfr_ops.readers.base import Extent, Piece
from tfr_ops.readers.conform import ABSENCE_CHECKS
from tfr_ops.records.arrays import from_numpy, joined
from tfr_ops.records.framing import scan
from tfr_ops.spill import Spilled
from tfr_ops.stages.context import Context
from tfr_ops.stages.exchange import DamagedWork, from_ipc, to_ipc
from tfr_ops.stages.fusion import fusion_of
from tfr_ops.stages.job import Job
from tfr_ops.stages.looks import LOOKS
from tfr_ops.stages.passes import Pass
from tfr_ops.stages.unit_result import UnitResult
from tfr_ops.storage import Store
from tfr_ops.transforms.base import FRAME, ID, ORDER, SPLIT, BadRecord

VALUES = "__values"
"""A column that is never stored: a struct of features as they were before encoding, which spares decoding them."""
_ROW_BITS = 36  # A record's ORDER is its unit's number, then its row in that unit.


class SourceUnit(Document):
    format: str
    pieces: list[Piece]
    splits: dict[str, str] = {}
    """The split of each file, where the source's names assign them."""
    side: str | None = None
    """The label of the join whose side it is, unless it is the dataset's own source."""


class ConvertedPart(Document):
    path: str
    first: int
    """The ORDER of its first record."""
    records: int
    size: int


class Converted(Document):
    """The result of one unit."""

    read: int
    checksum: int = 0
    """The sum of a hash of each record that it converted."""
    parts: list[ConvertedPart]
    quarantine: list[Quarantine]
    findings: list[Finding]
    keys_found: list[str] = []
    """The features whose key some of its JSON records have."""
    extent: Extent | None = None
    classes: dict[str, dict[int, str]] = {}
    lines_before: int = 0
    """To be added to its line numbers. Known only once the earlier pieces of its file are converted."""
    side: str | None = None
    sorted: list[UnitResult] = []
    """For each part, if convert was fused with the first transforms."""


class Conversion:
    def __init__(self, units: Iterable[Converted]) -> None:
        self.units = Spilled(units, page_size=1)

    def units_of(self, side: str | None = None) -> Iterator[Converted]:
        return (unit for unit in self.units if unit.side == side)

    def parts_of(self, side: str | None) -> Iterator[ConvertedPart]:
        return (part for unit in self.units_of(side) for part in unit.parts)

    @property
    def parts(self) -> Iterator[ConvertedPart]:
        return self.parts_of(None)

    @property
    def sorted(self) -> Iterator[UnitResult]:
        return (result for unit in self.units for result in unit.sorted)

    def findings_of(self, side: str | None = None) -> Iterator[Finding]:
        """Those of the units, except that a JSON key is absent only if no unit has it."""
        keys = {name for unit in self.units_of(side) for name in unit.keys_found}
        for unit in self.units_of(side):
            yield from (
                found for found in unit.findings if not (found.check in ABSENCE_CHECKS and found.feature in keys)
            )


def conversion_pass(context: Context, job: Job, scratch: Store | None = None) -> Pass[SourceUnit, Converted]:
    """`scratch` takes the work of a fused conversion in place of the dataset's store."""
    fusion = fusion_of(context, job)
    output = (scratch or context.store, fusion.folder) if fusion else None
    return Pass(context.store, job.folder, SourceUnit, Converted, output)


def first_order(unit: int) -> int:
    return unit << _ROW_BITS


def write_part(store: Store, part: ConvertedPart, table: pa.Table) -> None:
    """The table has the columns FRAME, ID, SPLIT, file, line and index, and LOOKS if there are images."""
    with store.spool(durable=False) as file:
        for frames in table[FRAME].chunks:
            file.write(joined(frames).data)
        store.create_from(f"{part.path}.tfrecord", file)
    write_origins(store, part, table)


def write_origins(store: Store, part: ConvertedPart, table: pa.Table) -> None:
    origins = table.select([name for name in table.column_names if name not in (FRAME, VALUES)])
    store.create(f"{part.path}.origins", to_ipc(origins))


def read_part(store: Store, part: ConvertedPart) -> pa.Table:
    frames, valid, end, _ = scan(store.read(f"{part.path}.tfrecord"))
    origins = from_ipc(store.read(f"{part.path}.origins"))
    if (len(frames), len(origins), end) != (part.records, part.records, part.size) or not valid.all():
        raise DamagedWork(f"{store.uri(part.path)}.tfrecord is damaged.")
    return to_transform(part, origins.append_column(FRAME, frames))


def to_transform(part: ConvertedPart, table: pa.Table) -> pa.Table:
    """The part's records with the columns that the transform stage needs."""
    order = from_numpy(np.arange(part.first, part.first + part.records, dtype=np.uint64))
    kept = {name: table[name] for name in (FRAME, ID, SPLIT, LOOKS, VALUES) if name in table.column_names}
    return pa.table({**kept, ORDER: order})


def trace(store: Store, conversion: Conversion, records: Iterable[BadRecord]) -> Iterator[Reject]:
    """Where in the source these records came from."""
    loaded, origins, unit_at = None, pa.table({}), lru_cache(1)(conversion.units.__getitem__)
    for order, feature, reason, message in sorted(records, key=lambda record: record.order):
        unit = unit_at(order >> _ROW_BITS)
        part = next(part for part in reversed(unit.parts) if part.first <= order)
        if part != loaded:
            loaded, origins = part, from_ipc(store.read(f"{part.path}.origins"))
        file, line, index = (origins[name][order - part.first].as_py() for name in ("file", "line", "index"))
        place = {"line": line + unit.lines_before} if line else {"index": index}
        yield Reject(file=file, feature=feature, reason=reason, message=message, **place)
