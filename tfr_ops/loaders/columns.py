"""Converts decoded features to the NumPy arrays of batches: fills in defaults, reshapes and pads."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tfr_ops.errors import DataError, UsageError
from tfr_ops.loaders.one_pass import Decoded
from tfr_ops.loaders.options import LoaderOptions
from tfr_ops.records.arrays import is_valid, offsets_of, to_numpy, value_offsets
from tfr_ops.spec import Feature
from tfr_ops.spec.features import MEDIA

MASK = "_mask"
_DTYPES = {"class_label": "int64", "timestamp": "int64", "string": "object", "bytes": "object"}
_DTYPES |= dict.fromkeys(MEDIA, "object")

DescribeRow = Callable[[int], str]
"""Returns where a row comes from and where it is stored. It reads the store, so call it only for an error."""


class Ragged(NamedTuple):
    values: np.ndarray
    offsets: np.ndarray

    def rows(self) -> list[np.ndarray]:
        return [self.values[start:stop] for start, stop in pairwise(self.offsets.tolist())]


Batch = dict[str, Any]
"""Maps each name to an array or a Ragged."""


def with_ragged_rows(batch: Batch) -> Batch:
    """Return the batch as NumPy users get it: each Ragged becomes a list of arrays."""
    return {name: values.rows() if isinstance(values, Ragged) else values for name, values in batch.items()}


class BatchField(NamedTuple):
    """The dtype and shape of one entry of a batch, which are known before any record is read."""

    dtype: np.dtype
    shape: tuple[int | None, ...]
    """The shape of one record. A dimension is None if it differs between batches."""
    ragged: bool = False

    @property
    def varies(self) -> bool:
        """Whether the shape differs between batches."""
        return None in self.shape


class BatchColumn:
    """Batches a feature of fixed shape."""

    def __init__(self, name: str, feature: Feature, options: LoaderOptions) -> None:
        self.name = name
        self.feature = feature
        self.options = options
        self.dtype = np.dtype(feature.dtype or _DTYPES.get(feature.type, feature.type))
        self.fill = np.array(feature.fill_value(), self.dtype)
        is_label = name in options.labels
        self.is_required_label = is_label and feature.default is None
        self.classes = len(feature.names or ()) if is_label and options.one_hot else 0
        """The length of a one-hot vector, or 0 if the feature stays as it is."""
        self.mask: BatchField | None = None
        if options.masks and feature.optional:
            self.mask = BatchField(np.dtype(bool), ())
        self.field = self._field(feature.shape)

    def _field(self, shape: tuple[int | None, ...], ragged: bool = False) -> BatchField:
        if self.classes:
            return BatchField(np.dtype(np.float32), (*shape, self.classes), ragged)
        return BatchField(self.dtype, shape, ragged)

    def add_to(
        self, batches: Sequence[Batch], edges: Sequence[int], array: pa.Array, describe_row: DescribeRow
    ) -> None:
        """Add the feature to each batch. Batch i gets the rows from edges[i] to edges[i + 1] of `array`."""
        self.add_decoded_to(batches, edges, self._from_arrow(array), describe_row)

    def _from_arrow(self, array: pa.Array) -> Decoded:
        present = is_valid(array)
        elements = self._elements(array.flatten() if self.feature.shape else array.drop_null())
        if not array.null_count:
            return Decoded(elements, present)
        values = np.zeros((len(array), self.feature.size), self.dtype)
        values[present] = elements.reshape(-1, self.feature.size)
        return Decoded(values.ravel(), present)

    def add_decoded_to(
        self, batches: Sequence[Batch], edges: Sequence[int], decoded: Decoded, describe_row: DescribeRow
    ) -> None:
        values = decoded.values.astype(self.dtype, copy=False)
        present = decoded.present
        if np.count_nonzero(present) < len(present):  # For a single record, this is four times as fast as `all`.
            self._check_present(present, describe_row)
            values.reshape(len(present), -1)[~present] = self.fill
        if self.feature.shape:
            shape: Any = (len(present), *self.feature.shape)
            values = values.reshape(shape)
        values = self._one_hot(values)
        for batch, start, stop in zip(batches, edges, edges[1:], strict=False):
            batch[self.name] = values[start:stop]
            if self.mask:
                batch[self.name + MASK] = present[start:stop]

    def _check_present(self, present: np.ndarray, describe_row: DescribeRow) -> np.ndarray:
        is_required = self.is_required_label or not self.feature.optional
        if is_required and not present.all():
            where = describe_row(int(present.argmin()))
            if not self.feature.optional:
                raise DataError(f'{where}: the required feature "{self.name}" is missing.')
            raise DataError(
                f'{where}: the label "{self.name}" is missing, and a placeholder would corrupt training. '
                f"In the spec, drop such records with `filter: '\"{self.name}\" IS NOT NULL'`, or declare a `default`."
            )
        return present

    def _elements(self, values: pa.Array) -> np.ndarray:
        """Return the values as a copy, since Arrow's memory is read-only and PyTorch's tensors must be writable."""
        if self.dtype == object:
            return to_numpy(values.cast(pa.binary()))
        if self.feature.type == "timestamp":
            values = values.cast(pa.int64())
        return to_numpy(values).astype(self.dtype)

    def _one_hot(self, values: np.ndarray) -> np.ndarray:
        if not self.classes:
            return values
        return (values[..., None] == np.arange(self.classes)).astype(np.float32)


class SequenceColumn(BatchColumn):
    """Batches a feature whose first dimension varies."""

    def __init__(self, name: str, feature: Feature, options: LoaderOptions) -> None:
        super().__init__(name, feature, options)
        self.length = options.padded_length(name)
        self.field = self._field((self.length, *feature.shape[1:]), ragged=options.ragged and not self.length)
        if options.masks and not self.field.ragged:
            self.mask = BatchField(np.dtype(bool), (self.length,))
        self.has_list_default = self.fill.ndim > 0
        padded_like = feature.changed(default=None) if self.has_list_default else feature
        self.padding = np.array(padded_like.fill_value(), self.dtype)

    def _from_arrow(self, array: pa.Array) -> Decoded:
        present = is_valid(array)
        return Decoded(self._elements(array.flatten()), present, np.diff(value_offsets(array)) * present)

    def add_decoded_to(
        self, batches: Sequence[Batch], edges: Sequence[int], decoded: Decoded, describe_row: DescribeRow
    ) -> None:
        values, lengths = self._steps(decoded, describe_row)
        if self.length and lengths.max() > self.length:
            raise UsageError(
                f'{describe_row(int(lengths.argmax()))}: "{self.name}" has length {lengths.max()}, '
                f"but pad_to is {self.length}. Raise pad_to, or shorten the feature with `derive` in the spec."
            )
        at = 0
        for batch, start, stop in zip(batches, edges, edges[1:], strict=False):
            in_batch = lengths[start:stop]
            sizes = in_batch.tolist()
            steps = values[at : at + sum(sizes)]
            at += len(steps)
            if self.field.ragged:
                batch[self.name] = Ragged(self._one_hot(steps), offsets_of(in_batch))
                if self.mask:
                    batch[self.name + MASK] = decoded.present[start:stop]
            else:
                batch |= self._padded(steps, in_batch, self.length or max(sizes))

    def _padded(self, steps: np.ndarray, lengths: np.ndarray, padded_length: int) -> Batch:
        """Return the feature of one batch, and its mask if that is wanted."""
        shape = (len(lengths), padded_length, *steps.shape[1:])
        if len(steps) == len(lengths) * padded_length and not self.mask:
            return {self.name: self._one_hot(steps.reshape(shape))}
        mask = np.arange(padded_length) < lengths[:, None]
        padded = np.full(shape, self.padding, self.dtype)
        padded[mask] = steps
        padded = self._one_hot(padded)
        if self.classes:
            padded[~mask] = 0
        return {self.name: padded, self.name + MASK: mask} if self.mask else {self.name: padded}

    def _steps(self, decoded: Decoded, describe_row: DescribeRow) -> tuple[np.ndarray, np.ndarray]:
        """Return all steps concatenated, and each record's number of steps.

        A missing value has no steps, unless the feature's default is a list.
        """
        values, present, counts = decoded
        assert counts is not None
        values = values.astype(self.dtype, copy=False)
        missing = len(present) - np.count_nonzero(present)
        if missing:
            self._check_present(present, describe_row)
        if missing and self.has_list_default:
            counts = np.where(present, counts, len(self.fill))
            is_stored = np.repeat(present, counts)
            with_defaults = np.empty(counts.sum(), self.dtype)
            with_defaults[is_stored] = values
            with_defaults[~is_stored] = np.tile(self.fill, missing)
            values = with_defaults
        size = self.feature.size
        shape: Any = (len(values) // size, *self.feature.shape[1:])
        return values.reshape(shape), counts // size
