"""`pack: {features: [ids], length: 2048}` puts the lists of several records into one record of a fixed length.

A record is cut into *pieces* that fit, which for most is just one. In a packed record each piece is a *segment*.
"""

from collections.abc import Set
from typing import TYPE_CHECKING, Annotated, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from tfr_ops.compiled import kernel
from tfr_ops.errors import NotInGraph
from tfr_ops.features.cast import Fault
from tfr_ops.findings import Finding
from tfr_ops.records.arrays import from_numpy, list_array, offsets_of, read_only, to_numpy, whole
from tfr_ops.records.hashing import mix
from tfr_ops.spec.base import Section
from tfr_ops.transforms.base import Grouped
from tfr_ops.transforms.batches import (
    DRAW,
    ID,
    ORDER,
    SOURCES,
    BadRecord,
    internal_columns,
    quarantine_rows,
    with_column,
)
from tfr_ops.transforms.best_fit import Slots, best_fit
from tfr_ops.transforms.context import TransformContext
from tfr_ops.transforms.lineage import Lineage
from tfr_ops.transforms.options import SomeNameSet
from tfr_ops.wording import listed

if TYPE_CHECKING:
    from tfr_ops.tf_ops.columns import Column, Columns

SEGMENT_IDS = "_segment_ids"
POSITIONS = "_positions"
_SALT = 0x7061636B  # Keeps what is packed together independent of the shuffle.

Length = Annotated[int, Field(gt=0, le=2**24)]


class PackOptions(Section):
    features: SomeNameSet
    """The flat lists of numbers or bools to pack. Those of one record go into the same packed record, with the same
    segment id."""
    length: Length | dict[str, Length]
    """The length of every packed list, or one for each feature, as `{inputs: 512, targets: 128}`."""


class _Cuts(NamedTuple):
    """The pieces that some records are cut into."""

    rows: np.ndarray
    """The record of each."""
    numbers: np.ndarray
    """Its number within that record, from 0."""
    sizes: np.ndarray
    """Its length in each feature."""


class Pack(Grouped):
    Options = PackOptions
    expands = True
    merges = True
    growth = 3

    def __init__(self, context: TransformContext) -> None:
        super().__init__(context)
        self.options = context.parse(PackOptions)
        self.names = sorted(set(self.options.features))
        context.require_types(self.names, ("int64", "float32", "float64", "bool", "tensor"))
        self._require_only_lists()
        self.lengths = self._lengths()
        self.reads = frozenset(self.names)
        self.features = {}
        lineage = {}
        for name in filter(self.lengths.get, context.features):
            shape = [self.lengths[name]]
            given = context.features[name]
            self.features[name] = context.feature({"type": given.type, "dtype": given.dtype, "shape": shape})
            lineage[name] = Lineage(effect="adjusted", inputs=(name,))
            for output in (name + SEGMENT_IDS, name + POSITIONS):
                if output in self.lengths:
                    raise context.error(f'it adds "{output}" for "{name}". Rename the feature that has that name')
                self.features[output] = context.feature({"type": "int64", "shape": shape})
                lineage[output] = Lineage(effect="computed", inputs=(name,))
        self.lineage = lineage

    def _require_only_lists(self) -> None:
        """A text may be left behind if its tokens are packed, since nothing of it is lost."""
        given = self.context.features
        for name in self.names:
            if len(given[name].shape) != 1:
                raise self.context.error(f'"{name}" is no flat list. Only a feature such as `shape: [null]` is packed')
        texts = {given[name].column for name in self.names} & {name for name in given if given[name].type == "string"}
        if others := [f'"{name}"' for name in given if name not in self.names and name not in texts]:
            raise self.context.error(
                f"a packed record holds several records, so it has no one value of {listed(others)}. Put "
                f"`- select: [{', '.join(self.names)}]` before this step; `splits` can still use what that removes. "
                "To keep a value, `derive` a list that repeats it for each token, and pack that too"
            )

    def _lengths(self) -> dict[str, int]:
        length = self.options.length
        if isinstance(length, int):
            return dict.fromkeys(self.names, length)
        if sorted(length) != self.names:
            raise self.context.at("length").error(f"give one number, or one for each of {', '.join(self.names)}")
        return {name: length[name] for name in self.names}

    def group_keys(self, table: pa.Table) -> np.ndarray:
        """Any records can be packed together, so each unit gets a random part of the partition."""
        return mix(to_numpy(table[ID]), _SALT)

    def apply(self, table: pa.Table, bad: list[BadRecord]) -> pa.Table:
        pieces = self._longest_first(table, self._cut(table))
        slots = best_fit(pieces.sizes, self._capacities)
        is_first = slots.segments == 1  # These come in the order of their packed records.
        packed = _internal_columns_of(table, pieces.rows[is_first], pieces.numbers[is_first])
        packed = with_column(packed, SOURCES, _sources_of(table, pieces, slots))
        return self._with_lists(packed, table, self.names, pieces, slots)

    def added_pieces(self, table: pa.Table) -> int:
        """How many more pieces than records there are."""
        return int(np.maximum(self._piece_counts(self._sizes(table)) - 1, 0).sum())

    def review(self, before: pa.Table, after: pa.Table) -> list[Finding]:
        sizes = self._sizes(before)
        is_cut = self._piece_counts(sizes) > 1
        is_aligned = (sizes == sizes[:, :1]).all(axis=1) & (len(set(self.lengths.values())) == 1)
        what = (
            "`pack` cuts each feature of a long record at its own length, so a piece of one may not belong with that "
            "of another. Raise `length`, or `filter` them out. Records whose features were cut out of step"
        )
        return Finding.counted("pack", what, int((is_cut & ~is_aligned).sum()))

    # A request is packed alone, so that its values do not depend on its batch.

    def can_serve(self, outputs: Set[str]) -> bool:
        return True

    def apply_to_requests(self, table: pa.Table, bad: list[BadRecord], needed: Set[str], useful: Set[str]) -> pa.Table:
        inputs = self.required_inputs(needed | useful)
        names = [name for name in self.names if name in inputs and name in table.column_names]
        for name in names:
            sizes = _sizes_of(table[name])
            faults = [
                Fault(
                    row, "too long", f"it has {sizes[row]:,} values, and a packed record holds {self.lengths[name]:,}."
                )
                for row in np.flatnonzero(sizes > self.lengths[name]).tolist()
            ]
            table = quarantine_rows(table, name, faults, bad)
        rows = np.arange(len(table))
        pieces = _Cuts(rows, np.zeros_like(rows), self._sizes(self.with_absent_inputs(table)))
        slots = Slots(bins=rows, segments=np.ones_like(rows), starts=np.zeros_like(pieces.sizes))
        return self._with_lists(internal_columns(table), table, names, pieces, slots)

    def column_in_graph(self, name: str, columns: "Columns") -> "Column":
        raise NotInGraph("a packing of records")

    @property
    def _capacities(self) -> np.ndarray:
        return np.array(list(self.lengths.values()), np.int64)

    def _sizes(self, table: pa.Table) -> np.ndarray:
        """A row for each record, and a column for each feature."""
        return np.column_stack([_sizes_of(table[name]) for name in self.names])

    def _piece_counts(self, sizes: np.ndarray) -> np.ndarray:
        """A record with no values has no piece."""
        return np.ceil(sizes / self._capacities).astype(np.int64).max(axis=1)

    def _cut(self, table: pa.Table) -> _Cuts:
        sizes = self._sizes(table)
        counts = self._piece_counts(sizes)
        rows = np.repeat(np.arange(len(table)), counts)
        numbers = np.arange(len(rows)) - offsets_of(counts)[rows]
        remaining = sizes[rows] - np.outer(numbers, self._capacities)
        return _Cuts(rows, numbers, remaining.clip(0, self._capacities))

    def _longest_first(self, table: pa.Table, pieces: _Cuts) -> _Cuts:
        """Ties go by what the records are, and not by the order in which they have arrived."""
        fullness = (pieces.sizes / self._capacities).sum(axis=1)
        ties = to_numpy(table[ORDER])[pieces.rows], self.group_keys(table)[pieces.rows]
        order = np.lexsort((*ties, -fullness))
        return _Cuts(*(column[order] for column in pieces))

    def _with_lists(self, packed: pa.Table, table: pa.Table, names: list[str], pieces: _Cuts, slots: Slots) -> pa.Table:
        """The packed records, with the three outputs of each of these features of the table."""
        for name in names:
            feature = self.names.index(name)
            length = self.lengths[name]
            values = to_numpy(whole(table[name]).flatten())
            sources = offsets_of(_sizes_of(table[name]))[pieces.rows] + pieces.numbers * length
            targets = slots.bins * length + slots.starts[:, feature]
            sizes = np.ascontiguousarray(pieces.sizes[:, feature])
            outputs = [np.zeros(len(packed) * length, dtype) for dtype in (values.dtype, np.int64, np.int64)]
            _lay_out(read_only(values), sources, targets, sizes, slots.segments, *outputs)
            offsets = np.arange(len(packed) + 1) * length
            for suffix, output in zip(("", SEGMENT_IDS, POSITIONS), outputs, strict=True):
                packed = packed.append_column(name + suffix, list_array(from_numpy(output), offsets))
        return packed


def _sizes_of(lists: pa.ChunkedArray) -> np.ndarray:
    """A missing list counts as an empty one."""
    return to_numpy(pc.list_value_length(lists).fill_null(0)).astype(np.int64)


def _sources_of(table: pa.Table, pieces: _Cuts, slots: Slots) -> pa.Array:
    """For each packed record, the ORDER of each of its segments."""
    in_order = np.lexsort((slots.segments, slots.bins))
    orders = to_numpy(table[ORDER])[pieces.rows[in_order]]
    return list_array(from_numpy(orders), offsets_of(np.bincount(slots.bins)))


def _internal_columns_of(table: pa.Table, rows: np.ndarray, numbers: np.ndarray) -> pa.Table:
    """A packed record is known by its first piece, so two that begin with pieces of one record are told apart."""
    packed = internal_columns(table).take(from_numpy(rows))
    for name in {ID, DRAW}.intersection(packed.column_names):
        packed = with_column(packed, name, from_numpy(mix(to_numpy(packed[name]), numbers)))
    return packed


@kernel
def _lay_out(
    values: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    sizes: np.ndarray,
    segments: np.ndarray,
    packed_values: np.ndarray,
    segment_ids: np.ndarray,
    positions: np.ndarray,
) -> None:
    for piece in range(len(sizes)):
        source = np.uint64(sources[piece])  # With unsigned indexes, the loop is vectorised.
        target = np.uint64(targets[piece])
        segment = segments[piece]
        for position in range(np.uint64(sizes[piece])):
            packed_values[target + position] = values[source + position]
            segment_ids[target + position] = segment
            positions[target + position] = position
