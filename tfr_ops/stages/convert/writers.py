"""Where a convert unit puts its records: into parts, or through the first transforms into sorted runs."""

import uuid
from collections.abc import Iterable

import pyarrow as pa

from tfr_ops.catalog import Quarantine
from tfr_ops.engine import exchange
from tfr_ops.engine.context import Context
from tfr_ops.engine.conversion import ConvertedPart, first_order, to_transform, write_part, write_places
from tfr_ops.engine.job import Job
from tfr_ops.engine.sorting import Sorter, in_batches
from tfr_ops.engine.unit_result import UnitResult
from tfr_ops.findings import Finding, FindingsByTopic, Reject
from tfr_ops.media.resizing import EarlyResizer
from tfr_ops.storage import Store
from tfr_ops.transforms.batches import FRAME

_REJECTS_PER_FILE = 20_000
_FINDINGS_PER_UNIT = 200


class PartWriter:
    """Holds no more than one part and one quarantine file at a time."""

    def __init__(self, store: Store, folder: str, number: int) -> None:
        self.store = store
        self.folder = folder
        # Every attempt has its own names, so that the result that counts never names another attempt's bytes.
        self.stem = f"{folder}/part-{number:06d}-{uuid.uuid4().hex[:8]}"
        self.next_order = first_order(number)
        self.parts: list[ConvertedPart] = []
        self.sorted: list[UnitResult] = []
        self.quarantine: list[Quarantine] = []
        self.findings: FindingsByTopic = {}
        self.resizers: dict[str, EarlyResizer] = {}
        """What the reader may resize each image feature with."""
        self._tables: list[pa.Table] = []
        self._rejects: list[Reject] = []
        self._held = 0

    def add(self, records: pa.Table, rejects: list[Reject], findings: Iterable[Finding]) -> None:
        size = records[FRAME].nbytes + sum(len(reject.record or "") for reject in rejects)
        if self._held + size > exchange.UNIT_SIZE or len(self._rejects) >= _REJECTS_PER_FILE:
            self.flush()
        if len(records):
            self._tables.append(records)
        self._rejects += rejects
        self._held += size
        for finding in findings:
            if len(self.findings) < _FINDINGS_PER_UNIT or finding.severity == "error":
                finding.add_to(self.findings)

    def flush(self) -> None:
        if self._tables:
            table = pa.concat_tables(self._tables)
            path = f"{self.stem}-{len(self.parts)}"
            part = ConvertedPart(
                path=path, first=self.next_order, records=len(table), size=exchange.frame_sizes(table).sum()
            )
            self._write(part, table)
            write_places(self.store, part, table)
            self.parts.append(part)
            self.next_order += part.records
        if self._rejects:
            self.quarantine.append(Quarantine.write(self.store, self.folder, self._rejects))
        self._tables = []
        self._rejects = []
        self._held = 0

    def _write(self, part: ConvertedPart, table: pa.Table) -> None:
        write_part(self.store, part, table)


class SortingWriter(PartWriter):
    """Takes each part through the steps before `stop`, as a unit of the transform stage would."""

    def __init__(self, store: Store, folder: str, number: int, context: Context, job: Job, stop: int) -> None:
        super().__init__(store, folder, number)
        plan = context.fitted(job.constants)
        self.sorter = Sorter(context, plan, job.partition, 0, stop)
        if resize := plan.passes.early_resize:
            self.resizers[resize.name] = resize.early

    def _write(self, part: ConvertedPart, table: pa.Table) -> None:
        result = self.sorter.sort(list(in_batches(to_transform(part, table))), self.store, self.folder)
        self.sorted.append(result)
        for resizer in self.resizers.values():
            resizer.forget_older()
