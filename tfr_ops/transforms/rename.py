"""`rename: {old: new}` renames features, all at once, so that two can be swapped."""

from collections import Counter
from collections.abc import Set
from typing import TYPE_CHECKING, Annotated

import pyarrow as pa
from pydantic import ConfigDict, Field, RootModel

from tfr_ops.transforms.base import Transform
from tfr_ops.transforms.batches import BadRecord
from tfr_ops.transforms.context import TransformContext
from tfr_ops.transforms.lineage import Lineage
from tfr_ops.transforms.options import NewName

if TYPE_CHECKING:
    from tfr_ops.tf_ops.columns import Columns


class RenameOptions(RootModel[Annotated[dict[str, NewName], Field(min_length=1)]]):
    """The new name for each old name."""

    model_config = ConfigDict(coerce_numbers_to_str=True)


class Rename(Transform):
    Options = RenameOptions
    filters = False

    def __init__(self, context: TransformContext) -> None:
        super().__init__(context)
        self.names = context.parse(RenameOptions).root
        context.require(self.names)
        [(name, count)] = Counter(self.names.get(old, old) for old in context.features).most_common(1)
        if count > 1:
            raise context.error(f'{count} features would be named "{name}". Drop or rename the other first')
        self.features = {self.names.get(old, old): feature for old, feature in context.features.items()}
        for name, mask in self.features.items():
            if mask.of in self.names:
                self.features[name] = mask.changed(of=self.names[mask.of])
        self.reads = frozenset(self.names)
        self.lineage = {new: Lineage(effect="moved", inputs=(old,)) for old, new in self.names.items()}

    def apply(self, table: pa.Table, bad: list[BadRecord]) -> pa.Table:
        # While constants are fitted, a `drop` may have been skipped and have left a column of the new name.
        others = {name: table[name] for name in table.column_names if name not in self.names}
        return pa.table(others | {new: table[old] for old, new in self.names.items()})

    def in_graph(self, columns: "Columns", needed: Set[str]) -> "Columns":
        others = {name: column for name, column in columns.items() if name not in self.names}
        return others | {new: columns[old] for old, new in self.names.items() if old in columns}
