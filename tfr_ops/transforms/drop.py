"""`drop: [a, b]` removes these features."""

from typing import ClassVar

import pyarrow as pa
from pydantic import BaseModel, RootModel

from tfr_ops.transforms.base import Transform
from tfr_ops.transforms.batches import BadRecord
from tfr_ops.transforms.context import TransformContext
from tfr_ops.transforms.options import SomeNameSet


class DropOptions(RootModel[SomeNameSet]):
    """The features to remove."""


class Drop(Transform):
    Options: ClassVar[type[BaseModel]] = DropOptions
    reads = frozenset[str]()
    filters = False

    def __init__(self, context: TransformContext) -> None:
        super().__init__(context)
        self.features = {name: context.features[name] for name in self.kept(context)}
        if not self.features:
            raise context.error("this leaves no feature. Keep at least one")
        self.lineage = {}
        self.dropped = context.features.keys() - self.features.keys()

    def kept(self, context: TransformContext) -> list[str]:
        names = context.parse(DropOptions).root
        context.require(names)
        return [name for name in context.features if name not in names]

    def apply(self, table: pa.Table, bad: list[BadRecord]) -> pa.Table:
        return table.select([name for name in table.column_names if name not in self.dropped])
