"""Batches as a tf.data.Dataset.

A call from TensorFlow into Python costs about as much as decoding a batch, so one call returns a stack of batches
and tf.data unstacks it. Arrays whose shapes differ between batches are passed flattened, each with its shape.
Everything is copied several times on the way, so lists are padded only when they have arrived.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tfr_ops.errors import UsageError
from tfr_ops.extras import require
from tfr_ops.loaders.columns import MASK, Batch, BatchField, SequenceColumn
from tfr_ops.loaders.keras_guard import guard
from tfr_ops.loaders.pipeline import Batches
from tfr_ops.loaders.ranks import framework_divides, refuse_second_division, require_rank
from tfr_ops.loaders.state import LoaderPosition


def tf_dataset(batches: Batches, *, graph: bool) -> Any:
    tf = require("tensorflow")
    options = batches.options
    batches.position(options.epoch, options.first_batch, options.world_size)  # It checks that the batch exists.
    _check_job(batches)
    length = batches.count(options.world_size) - options.first_batch
    if graph:
        from tfr_ops.loaders.graph import graph_dataset

        dataset = graph_dataset(batches)
    else:
        dataset = _python_dataset(tf, batches).apply(tf.data.experimental.assert_cardinality(length))
    settings = tf.data.Options()
    policies = tf.data.experimental.AutoShardPolicy
    settings.experimental_distribute.auto_shard_policy = policies.OFF if options.world_size > 1 else policies.DATA
    dataset = dataset.prefetch(tf.data.AUTOTUNE).with_options(settings)
    if graph:
        # This answers len() and Keras. assert_cardinality would fail on each service worker that reads only a part.
        dataset.cardinality = lambda: tf.constant(length, tf.int64)
    return guard(dataset) if options.world_size > 1 else dataset


def _check_job(batches: Batches) -> None:
    if batches.options.names_share or not framework_divides():
        require_rank(batches.options, "to_tf")
    if batches.options.world_size > 1:
        refuse_second_division()
    batches.version_check.note_use()  # tf.data reads ahead, so a look at one batch cannot be told from a loop.
    batches.version_check.require()


def _python_dataset(tf: Any, batches: Batches) -> Any:
    from tfr_ops.loaders.tf_padding import pad_lists

    options = batches.options
    rows = options.batch_size if options.drop_remainder else None
    to_pad = _columns_to_pad(batches)
    sent = batches.decoded_by(batches.decoder.as_ragged()) if to_pad else batches
    packers = {name: _FieldPacker(tf, field, rows) for name, field in sent.fields.items()}
    signature = {name: packer.signature() for name, packer in packers.items()}

    @tf.autograph.experimental.do_not_convert
    def unpack(stacks: dict[str, Any]) -> Any:
        batch = {name: packer.unpack(stacks[name]) for name, packer in packers.items()}
        for column in to_pad:
            padded, mask = pad_lists(column, batch[column.name])
            batch[column.name] = tf.ensure_shape(padded, (rows, *column.field.shape))
            if column.mask:
                batch[column.name + MASK] = tf.ensure_shape(mask, (rows, *column.mask.shape))
        return batches.decoder.split_label({name: batch[name] for name in batches.fields})

    dataset = tf.data.Dataset.from_generator(_StackGenerator(sent, packers), output_signature=signature)
    # If nothing is flattened, unpacking only separates the label, and can be done once for a whole stack.
    if not any(packer.flat for packer in packers.values()):
        return dataset.map(unpack).unbatch()
    return dataset.unbatch().map(unpack)


def _columns_to_pad(batches: Batches) -> list[SequenceColumn]:
    """Return the lists that are padded to the longest of a batch, unless more is done with them once they are."""
    if batches.options.transform or batches.options.ragged or batches.decoder.decodes_images:
        return []
    return [column for column in batches.decoder.columns if isinstance(column, SequenceColumn) and not column.length]


class _FieldPacker:
    """Stacks one field of several batches in Python, and restores it in the TensorFlow graph."""

    def __init__(self, tf: Any, field: BatchField, rows: int | None) -> None:
        self.tf = tf
        self.field = field
        self.rows = rows
        self.dtype = tf.string if field.dtype == object else tf.as_dtype(field.dtype)
        self.flat = field.varies

    def signature(self) -> tuple[Any, ...]:
        """Return the specs of what `stack` returns."""
        spec = self.tf.TensorSpec
        if not self.flat:
            return (spec((None, self.rows, *self.field.shape), self.dtype),)
        values = spec((None, None), self.dtype)
        dimensions = len(self.field.shape)
        if not self.field.ragged:
            return values, spec((None, 1 + dimensions), self.tf.int64)
        offsets_per_batch = self.rows + 1 if self.rows else None
        return values, spec((None, dimensions), self.tf.int64), spec((None, offsets_per_batch), self.tf.int64)

    def stack(self, values: list[Any]) -> tuple[np.ndarray, ...]:
        """Return the batches' values. Flattened ones are followed by their shapes, and ragged ones by their offsets."""
        if not self.flat:
            return (_stack(values),)
        arrays = [ragged.values for ragged in values] if self.field.ragged else values
        largest = max(array.size for array in arrays)
        padding = b"" if self.dtype == "string" else 0
        flat = np.full((len(arrays), largest), padding, self.field.dtype)
        for row, array in zip(flat, arrays, strict=True):
            row[: array.size] = array.ravel()
        shapes = np.array([array.shape for array in arrays], np.int64)
        if not self.field.ragged:
            return flat, shapes
        return flat, shapes, _stack([ragged.offsets for ragged in values])

    def unpack(self, parts: Sequence[Any]) -> Any:
        if not self.flat:
            return parts[0]
        tf = self.tf
        values, shape = parts[:2]
        values = tf.reshape(values[: tf.reduce_prod(shape)], shape)
        if not self.field.ragged:
            return tf.ensure_shape(values, (self.rows, *self.field.shape))
        offsets = parts[2]
        return tf.RaggedTensor.from_row_splits(tf.ensure_shape(values, self.field.shape), offsets, validate=False)


def _stack(arrays: list[np.ndarray]) -> np.ndarray:
    if len(arrays) == 1:
        return arrays[0][None]
    return np.concatenate(arrays).reshape(len(arrays), *arrays[0].shape)


class _StackGenerator:
    """The generator for `from_generator`. Each call yields the stacks of the next epoch."""

    def __init__(self, batches: Batches, packers: dict[str, _FieldPacker]) -> None:
        self._batches = batches
        self._packers = packers
        self._epochs = itertools.count(batches.options.epoch)
        self._finished = False

    def __call__(self) -> Iterator[dict[str, Any]]:
        options = self._batches.options
        # A tf.data.Dataset has a fixed length, so later epochs of a resumed one would silently skip records.
        if options.first_batch and self._finished:
            raise UsageError(
                f"With first_batch, this dataset is the rest of epoch {options.epoch}, which has already been read. "
                f"Continue with to_tf(..., epoch={options.epoch + 1})."
            )
        epoch = options.epoch if options.first_batch else next(self._epochs)
        position = LoaderPosition(epoch, first_batch=options.first_batch)
        for chunk in self._batches.read(position, options.rank, options.world_size):
            if options.transform:
                self._check_transformed(chunk)
            for _, group in itertools.groupby(chunk, self._count_records):
                same_size = list(group)
                yield {
                    name: packer.stack([batch[name] for batch in same_size]) for name, packer in self._packers.items()
                }
        self._finished = True

    def _check_transformed(self, chunk: list[Batch]) -> None:
        for batch in chunk:
            if batch.keys() != self._packers.keys():
                raise UsageError(f"`transform` returned {sorted(batch)}. Always return {sorted(self._packers)}.")
            for name, packer in self._packers.items():
                dtype, shape, ragged = packer.field
                values = batch[name].values[None] if ragged else batch[name]
                if values.dtype != dtype or not packer.tf.TensorShape(shape).is_compatible_with(values.shape[1:]):
                    raise UsageError(
                        f'`transform` returned "{name}" as {values.dtype} {values.shape[1:]}, but to_tf took {dtype} '
                        f"{shape} from the first record. Return the same for all records."
                    )

    def _count_records(self, batch: Batch) -> int:
        name, packer = next(iter(self._packers.items()))
        return len(batch[name].offsets) - 1 if packer.field.ragged else len(batch[name])
