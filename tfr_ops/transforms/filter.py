"""`filter: condition` keeps the records for which the condition is true. As in SQL, NULL is not true."""

import pyarrow as pa
from pydantic import RootModel

from tfr_ops.expressions.expression import Condition, Sql
from tfr_ops.findings import Finding
from tfr_ops.transforms.base import Transform
from tfr_ops.transforms.batches import BadRecord, quarantine_rows
from tfr_ops.transforms.context import TransformContext


class FilterOptions(RootModel[Sql]):
    """A SQL condition. Records for which it is not true are filtered out."""


class Filter(Transform):
    Options = FilterOptions

    def __init__(self, context: TransformContext) -> None:
        super().__init__(context)
        self.condition = Condition(context.parse(FilterOptions).root, context.features, context)
        self.reads = self.condition.reads
        self.lineage = {}

    def findings(self) -> list[Finding]:
        return self.condition.findings()

    def apply(self, table: pa.Table, bad: list[BadRecord]) -> pa.Table:
        keep, faults = self.condition.matches(table)
        quarantine_rows(table, None, faults, bad)
        return table.filter(keep)
