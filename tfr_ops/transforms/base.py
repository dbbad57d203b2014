"""The base classes of transforms.

A transform says here all that anything else needs to know of it: what it does to a batch (`apply`), where each of its
outputs comes from (`lineage`), its form in TensorFlow (`in_graph`), and how it is undone (`source_units`).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Set
from copy import copy
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from tfr_ops.errors import NotInGraph
from tfr_ops.findings import Finding
from tfr_ops.records.codec import arrow_type
from tfr_ops.spec import Feature, Features, Section
from tfr_ops.transforms import TRANSFORMS
from tfr_ops.transforms.batches import BadRecord
from tfr_ops.transforms.context import TransformContext
from tfr_ops.transforms.lineage import Lineage, Lineages, in_place, inputs_of
from tfr_ops.transforms.source_units import SourceUnits

if TYPE_CHECKING:
    from tfr_ops.tf_ops.columns import Column, Columns


class Transform(ABC):
    """An operation on batches of records.

    The constructor validates the options and computes the output features without reading any data. `apply` may drop
    records, and adds some only if the transform `expands`. Its result for a record does not depend on the rest of the
    batch. The defaults are those of a transform that may do anything else.

    Args:
        context: Its options and its input features.
    """

    Options: ClassVar[type[BaseModel]] = Section
    """The model of the transform's options in the spec."""
    free_options: ClassVar[frozenset[str]] = frozenset()
    """The options that can be changed with no rebuild."""
    features: Features
    """The output features."""
    reads: frozenset[str] | None = None
    """The features that it reads. None means all."""
    filters = True
    """Whether it may drop records or assign splits. If not, it is skipped while other features are being fitted."""
    quarantines = False
    """True if it sets records aside so readily that it must not be skipped then either."""
    expands = False
    """True if it may add records. Each has the ORDER of the record that it comes from."""
    merges = False
    """True if it puts several records into one, and drops none."""
    needs_exchange = False
    """True if it needs related records in the same batch."""
    looked_up: Mapping[str, Feature] = MappingProxyType({})
    """The features that it adds from other records or tables. A request brings those along."""

    def __init__(self, context: TransformContext) -> None:
        self.context = context
        self.features = dict(context.features)

    @abstractmethod
    def apply(self, table: pa.Table, bad: list[BadRecord]) -> pa.Table:
        """Return the transformed batch.

        Args:
            table: The input features, and some internal columns that must be preserved.
            bad: Takes the records for the quarantine. Other records that are dropped count as filtered.
        """

    def review(self, before: pa.Table, after: pa.Table) -> list[Finding]:
        """Return findings about what `apply` did to a batch. The counts of findings are summed over all batches.

        Args:
            before: What `apply` was given.
            after: What it returned.
        """
        return []

    def findings(self) -> list[Finding]:
        """Return any problems with the transform or its constants, for a build that has records."""
        return []

    @property
    def label(self) -> str:
        return self.context.label

    # What decides its result.

    def canonical_options(self) -> Any:
        """Its options, so that two spellings of one step are equal. A plug-in's stay as they were written."""
        if self.context.keys[-1] not in TRANSFORMS.built_in:
            return self.context.options
        return self.context.parse(self.Options).model_dump(by_alias=True, exclude_defaults=True)

    def code(self) -> Any:
        """Return anything besides the options that affects the result. It becomes part of the build's key."""
        return None

    # Where its outputs come from.

    @cached_property
    def lineage(self) -> Lineages:
        inputs = self.context.features
        from_all = Lineage(effect="computed", inputs=tuple(inputs))
        kept = [name for name, feature in self.features.items() if inputs.get(name) == feature]
        return dict.fromkeys(self.features, from_all) | in_place("revised", kept)

    @property
    def rewrites(self) -> bool:
        """False if it only drops records or assigns splits, so that they need not be encoded again."""
        return bool(self.lineage) or list(self.features) != list(self.context.features)

    def hidden_outputs(self, hidden_inputs: Set[str]) -> set[str]:
        """The outputs that may still hold a value of these inputs, which no message may quote."""
        hidden = set()
        for name in self.features:
            lineage = self.lineage.get(name)
            source = (lineage and lineage.continues) or name
            is_hashed = lineage is not None and lineage.effect == "hashed"
            if source in hidden_inputs and not is_hashed:
                hidden.add(name)
        return hidden

    def quotable_features(self, output: str | None) -> Set[str] | None:
        """The features whose values a message about this output may quote. None means all."""
        lineage = self.lineage.get(output) if output else None
        return set(lineage.inputs) if lineage and lineage.effect != "revised" else self.reads

    def source_units(self, name: str, before: SourceUnits | None) -> SourceUnits | None:
        """How to turn an output back into what the source had, given how to do that for the input that it continues."""
        return before if self.lineage[name].effect in ("moved", "revised") else None

    # How a request goes through it.

    def required_inputs(self, outputs: Set[str]) -> set[str]:
        """The features that a request must bring to this step for these to come out."""
        if self.reads is None:  # It gets the others too, if the request has them.
            return set(outputs) & self.context.features.keys()
        runs_code = any(self.lineage[name].effect == "revised" for name in self.lineage.keys() & outputs)
        return inputs_of(self.lineage, outputs) | (self.reads if runs_code else set())

    def can_serve(self, outputs: Set[str]) -> bool:
        """Whether it can make these outputs for a record that comes alone."""
        return not (self.expands or self.needs_exchange)

    def text_inputs(self, outputs: Set[str]) -> Set[str]:
        """The inputs whose exact text decides these outputs, so that JSON with other spacing would change them."""
        return set()

    def apply_to_requests(self, table: pa.Table, bad: list[BadRecord], needed: Set[str], useful: Set[str]) -> pa.Table:
        """As `apply`, for records that may lack what is not `needed`. `useful` outputs are made if they can be."""
        lenient = copy(self)
        lenient.features = {
            name: feature if name in needed else feature.model_copy(update={"optional": True})
            for name, feature in self.features.items()
        }
        result = lenient.apply(self.with_absent_inputs(table), bad)
        if self.reads is None:
            return result
        made_of_nothing = self.features.keys() - needed - useful
        return result.select([name for name in result.column_names if name not in made_of_nothing])

    def with_absent_inputs(self, table: pa.Table) -> pa.Table:
        """The table with a column of missing values for each feature that it reads and the table lacks."""
        present = set(table.column_names)
        for name, feature in self.context.features.items():
            if name not in present and (self.reads is None or name in self.reads):
                table = table.append_column(name, pa.nulls(len(table), arrow_type(feature)))
        return table

    def in_graph(self, columns: "Columns", needed: Set[str]) -> "Columns":
        """As `apply`, on tensors, for the `needed` outputs. By default each is made alone, by `column_in_graph`."""
        return columns | {name: self.column_in_graph(name, columns) for name in needed & self.lineage.keys()}

    def column_in_graph(self, name: str, columns: "Columns") -> "Column":
        raise NotInGraph("a step that runs Python")


class Fitted(Transform):
    """A transform whose constants are fitted to the data. The first commit freezes them.

    Args:
        context: Its options, its input features, and its constants once it has some.
    """

    train_only = True
    """Records are split before such a transform."""
    observes = True
    """False if its constants need no records. `fit` is then given an empty summary, before any are read."""
    growing: tuple[str, ...] = ()
    """The features whose ids grow. Each partition is then observed whole, and `fit` appends to the constants so far."""

    @abstractmethod
    def observe(self, table: pa.Table) -> Any:
        """Return a JSON-serialisable summary.

        Args:
            table: Some of the records to fit on.
        """

    @abstractmethod
    def merge(self, first: Any, second: Any) -> Any:
        """Combine two summaries into one.

        Args:
            first: What `observe` or `merge` has returned.
            second: The same, for other records.
        """

    @abstractmethod
    def fit(self, summary: Any) -> Any:
        """Compute the constants, as a JSON-serialisable mapping for each feature.

        Args:
            summary: That of all the records to fit on.
        """

    @property
    def has_constants(self) -> bool:
        return self.context.constants is not None

    @property
    def freezes(self) -> bool:
        """Whether it has constants that later partitions cannot add to."""
        return not self.growing

    @property
    def is_frozen_on_train(self) -> bool:
        """Whether it is fitted on the train split, once and for all."""
        return self.train_only and not self.growing

    def require_continuable(self, name: str, constants: dict[str, Any]) -> None:
        """Raise a UsageError unless these grown ids, of an earlier spec, keep their numbers under this one."""

    def scales(self, summary: Any) -> dict[str, tuple[float, float]]:
        """For each feature that it scales, the offset and the spread that this summary gives."""
        return {}


class Grouped(Transform):
    """A transform that needs related records in the same batch.

    Args:
        context: Its options and its input features.
    """

    needs_exchange = True
    can_prefilter = False
    """True if it may also run on each batch before grouping, so that a very common key cannot overfill a unit."""
    growth = 1
    """About how many times as large its result is in memory as what it is given. Its units are that much smaller."""
    mixes_values = True
    """Whether a record's values may depend on the others of its group. If so, it is given one split at a time."""
    group_by: tuple[str, ...] = ()
    """The features that are equal within each group, if it knows of any."""
    time: str | None = None
    """The timestamp from which each record looks back, if any does."""
    span: int | None = None
    """How many microseconds it looks back at most. None for no limit."""

    @abstractmethod
    def group_keys(self, table: pa.Table) -> np.ndarray:
        """Return a uint64 key for each record. `apply` receives complete ranges of keys, in no particular order.

        Args:
            table: A batch of records.
        """


class LooksBack(Grouped):
    """A transform whose result depends on the earlier partitions, of which each has kept a trail for it.

    A trail holds the least that later partitions need of the records that the step is given.

    Args:
        context: Its options and its input features.
    """

    mixes_values = False
    keeps_trail = True
    """False where its options keep it within the partition."""
    reads_own_trail = False
    """Whether it is given the partition's own trail too, after the earlier ones, so that a group may be cut."""
    spans: Mapping[str, int | None] = MappingProxyType({})
    """For each output that is less than complete while the past is short, how far it looks back."""
    read_trails: Callable[[], Iterable[pa.Table]] | None = None
    """Gives the trails, with at least the keys of the batch. It is None where the batch is all that there is."""

    @abstractmethod
    def to_trail(self, table: pa.Table) -> pa.Table:
        """Return what to keep of these records, with their ORDER."""

    @abstractmethod
    def trail_hashes(self, trail: pa.Table) -> np.ndarray:
        """Return the `group_keys` of the records that the rows stand for. The bits of SPREAD do not count."""

    def with_trails(self, read_trails: Callable[[], Iterable[pa.Table]]) -> Self:
        step = copy(self)
        step.read_trails = read_trails
        return step


def mixes_values(step: Transform) -> bool:
    """Whether a record's values may depend on other records after this step."""
    return isinstance(step, Grouped) and step.needs_exchange and step.mixes_values
