"""The base classes of transforms, and the helpers that they share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Set
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from tfr_ops.errors import UsageError, suggest
from tfr_ops.features.cast import Fault, cast_column
from tfr_ops.findings import Finding
from tfr_ops.records.arrays import from_numpy, is_valid, list_array, offsets_of, to_numpy, whole
from tfr_ops.records.codec import element_type
from tfr_ops.records.hashing import hash_rows
from tfr_ops.spec import Feature, Features, Section
from tfr_ops.spec.origin import KeyPath, Origin

M = TypeVar("M", bound=BaseModel)

# A table has these columns in addition to its features. Every transform must preserve them.
ID = "__id"
"""uint64: a hash of the record's source-relative file and position."""
ORDER = "__order"
"""uint64: increases in the order of the source."""
SPLIT = "__split"
"""string: the record's split. It is "train" unless the source or the spec's splits assign another."""
DRAW = "__draw"
"""uint64: a hash of the record's values, for `splits` and `sample`. It is present only if they need it."""
RECORD_BITS = np.uint64(2**64 - 2**16)
"""Those of a DRAW that all copies of a record share, where a transform `expands` it."""
FRAME = "__frame"
"""The encoded record. The column is present only while no transform `rewrites` records."""


@dataclass(frozen=True)
class TransformContext:
    """The options and input features of a transform, and its location in the spec."""

    options: Any
    features: Features
    """The transform's input features."""
    origin: Origin
    keys: KeyPath
    constants: Any = None
    """The constants that were fitted for the transform, or None before they are fitted."""
    hidden: set[str] = field(default_factory=set)
    """The inputs and outputs whose values no message may quote. It is filled in once all transforms are made."""

    @property
    def label(self) -> str:
        """The transform's name in constants and messages, such as transforms.2.join."""
        return label_of(self.keys)

    def parse(self, model: type[M]) -> M:
        """Validate the options against `model`."""
        return self.origin.parse(model, self.options, self.keys)

    def error(self, message: str) -> UsageError:
        """Return an error that names the transform's line in the spec."""
        return self.origin.error(self.keys, message)

    def at(self, *keys: str) -> "TransformContext":
        """Return a copy whose errors name the line of these nested keys."""
        return replace(self, keys=(*self.keys, *keys))

    def with_constants(self, constants: Any) -> "TransformContext":
        return replace(self, constants=constants)

    def feature(self, settings: dict[str, Any]) -> Feature:
        """Build an output feature. Inconsistent settings are reported as an error in the spec."""
        return self.origin.parse(Feature, settings, self.keys)

    def require_types(self, names: Iterable[str], accepted: tuple[str, ...]) -> None:
        """Raise a UsageError unless all of these are input features of these types."""
        for name in names:
            self.require([name])
            if (kind := self.features[name].type) not in accepted:
                raise self.error(f'"{name}" is of type {kind}, but this transform accepts only {", ".join(accepted)}')

    def require(self, names: Iterable[str]) -> None:
        """Raise a UsageError unless all of these are input features."""
        for name in names:
            if name not in self.features:
                raise self.error(f'there is no feature "{name}" at this point. {suggest(name, self.features)}')


def label_of(keys: KeyPath) -> str:
    return ".".join(map(str, keys))


class BadRecord(NamedTuple):
    """A record for the quarantine, identified by its value in the ORDER column."""

    order: int
    feature: str | None
    reason: str
    message: str


class Transform(ABC):
    """An operation on batches of records.

    The constructor validates the options and computes the output features without reading any data. `apply` may drop
    records, and adds some only if the transform `expands`. Its result for a record does not depend on the
    rest of the batch.
    """

    Options: ClassVar[type[BaseModel]] = Section
    """The model of the transform's options in the spec."""
    features: Features
    """The output features."""
    reads: frozenset[str] | None = None
    """The features that the transform reads. None means all."""
    changes: frozenset[str] | None = None
    """The features that it sets, if that is its only effect. It is skipped while other features are being fitted."""
    quarantines = False
    """True if it sets records aside so readily that it must not be skipped while other features are being fitted."""
    rewrites = True
    """False if the transform only drops records or assigns splits, so that records need not be encoded again."""
    is_by_feature = False
    """True if each feature that it changes depends on that feature alone."""
    expands = False
    """True if it may add records. Each has the ORDER of the record that it comes from."""

    def __init__(self, context: TransformContext) -> None:
        self.context = context
        self.features = dict(context.features)

    @abstractmethod
    def apply(self, table: pa.Table, bad: list[BadRecord]) -> pa.Table:
        """Return the transformed batch. Dropped records count as filtered, unless they are added to `bad`."""

    def lenient(self, names: Set[str]) -> Self:
        """Return a copy for which these output features are optional, as a request need not have them."""
        other = copy(self)
        other.features = {
            name: own.model_copy(update={"optional": True}) if name in names else own
            for name, own in self.features.items()
        }
        return other

    def review(self, before: pa.Table, after: pa.Table) -> list[Finding]:
        """Return findings about what `apply` did to a batch. The counts of findings are summed over all batches."""
        return []

    def findings(self) -> list[Finding]:
        """Return any problems with the transform or its constants, for a build that has records."""
        return []

    def code(self) -> Any:
        """Return anything besides the options that affects the result. It becomes part of the build's key."""
        return None


class Fitted(Transform):
    """A transform whose constants are fitted to the data. The first commit freezes them."""

    train_only = True
    """Records are split before such a transform."""
    grows = False
    """True if each partition is observed, in all of its splits, and `fit` appends to the constants so far."""

    @property
    def has_constants(self) -> bool:
        return self.context.constants is not None

    @abstractmethod
    def observe(self, table: pa.Table) -> Any:
        """Return a JSON-serialisable summary of these records."""

    @abstractmethod
    def merge(self, first: Any, second: Any) -> Any:
        """Combine two summaries into one."""

    @abstractmethod
    def fit(self, summary: Any) -> Any:
        """Compute the constants from a summary, as a JSON-serialisable mapping for each feature."""


class Grouped(Transform):
    """A transform that needs related records in the same batch."""

    needs_exchange = True
    """False if, with its options, it needs no groups after all."""
    can_prefilter = False
    """True if it may also run on each batch before grouping, so that a very common key cannot overfill a unit."""
    mixes_values = True
    """Whether a record's values may depend on the others of its group. If so, it is given one split at a time."""

    @abstractmethod
    def group_keys(self, table: pa.Table) -> np.ndarray:
        """Return a uint64 key for each record. `apply` receives complete ranges of keys, in no particular order."""


def key_hashes(table: pa.Table, names: Iterable[str]) -> np.ndarray:
    """Hash these features of each record. If `names` is empty, return its DRAW, or else its ID."""
    if ordered := sorted(set(names)):
        return hash_rows(table[name] for name in ordered)
    return to_numpy(table[DRAW if DRAW in table.column_names else ID])


def copy_numbers(values: np.ndarray, order: np.ndarray) -> np.ndarray:
    """For each value, how many equal ones come before it in `order`, which must sort the values."""
    ordered = values[order]
    numbers = np.empty(len(values), np.int64)
    numbers[order] = np.arange(len(values)) - np.searchsorted(ordered, ordered)
    return numbers


def recast(values: pa.Array | pa.ChunkedArray, feature: Feature) -> tuple[pa.Array, np.ndarray]:
    """Return converted values as those of another feature, and a mask of those that do not fit it and are now null."""
    cast, faults = cast_column(values, feature.changed(optional=True, format=None))
    unfit = np.zeros(len(values), bool)
    unfit[[fault.row for fault in faults]] = True
    return cast, unfit


def internal_columns(table: pa.Table) -> pa.Table:
    """Return the columns that go with a record through all steps."""
    return table.select([name for name in (ID, ORDER, SPLIT, DRAW) if name in table.column_names])


def with_column(table: pa.Table, name: str, values: pa.Array | pa.ChunkedArray) -> pa.Table:
    """Return the table with this column replaced or appended."""
    if name in table.column_names:
        return table.set_column(table.column_names.index(name), name, values)
    return table.append_column(name, values)


def elements_of(table: pa.Table, name: str, feature: Feature) -> pa.Array:
    """Return the feature's values, or the elements of all its lists if it has a shape."""
    return whole(table[name]).flatten() if feature.shape else whole(table[name])


def with_elements(table: pa.Table, name: str, feature: Feature, change: Callable[[pa.Array], pa.Array]) -> pa.Table:
    """Return the table with each value of the feature changed, or with each element if it has a shape."""
    column = whole(table[name])
    if not feature.shape:
        return with_column(table, name, change(column))
    offsets = offsets_of(to_numpy(column.value_lengths().fill_null(0)))
    return with_column(table, name, list_array(change(column.flatten()), offsets, is_valid(column)))


def changed_default(old: Feature, change: Callable[[pa.Array], pa.Array]) -> Any:
    """Transform a feature's default like its values, so that it keeps its meaning."""
    if old.default is None:
        return None
    stored = old.fill_value()
    values = pa.array(stored if isinstance(stored, list) else [stored]).cast(element_type(old), safe=False)
    changed = change(values).to_pylist()
    return changed if isinstance(stored, list) else changed[0]


def quarantine_rows(table: pa.Table, feature: str | None, faults: list[Fault], bad: list[BadRecord]) -> pa.Table:
    """Add the rows that have faults to `bad`, and return the table without them."""
    if not faults:
        return table
    keep = np.ones(len(table), bool)
    for row, reason, message in faults:
        if keep[row]:
            keep[row] = False
            bad.append(BadRecord(table[ORDER][row].as_py(), feature, reason, message))
    return table.filter(from_numpy(keep))
