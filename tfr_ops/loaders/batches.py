"""Turns serialised records into NumPy batches, or into one dict for each record."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tfr_ops.catalog.tracing import ORIGIN
from tfr_ops.errors import UsageError
from tfr_ops.loaders.audio import AudioColumn
from tfr_ops.loaders.columns import MASK, Batch, BatchColumn, BatchField, DescribeRow, Ragged, SequenceColumn
from tfr_ops.loaders.images import ImageColumn
from tfr_ops.loaders.one_pass import Decoded, OnePass
from tfr_ops.loaders.options import LoaderOptions
from tfr_ops.loaders.padding import follow_padding
from tfr_ops.records.arrays import Spans, whole
from tfr_ops.records.codec import decode
from tfr_ops.spec import Feature, Features

Record = dict[str, Any]


class _Parsed(NamedTuple):
    """The features of some records, each from one of the two decoders."""

    by_one_pass: dict[str, Decoded]
    others: pa.Table | dict[str, pa.Array]


class BatchDecoder:
    def __init__(self, stored: Features, options: LoaderOptions, uri: str) -> None:
        """`stored` must list every feature that a record may have. `uri` names the dataset in errors."""
        self.options = options
        self._stored = stored
        self._uri = uri
        features = options.select(stored, uri)
        self._one_pass = OnePass(stored, features)
        self.columns = [batch_column(name, feature, options) for name, feature in features.items()]
        self._fixed = [column for column in self.columns if not column.field.varies]
        self._varying = [column for column in self.columns if column.field.varies]
        self.decodes_images = any(isinstance(column, ImageColumn) for column in self.columns)
        self.fields: dict[str, BatchField] = {column.name: column.field for column in self.columns}
        for column in self.columns:
            if not column.mask:
                continue
            if column.name + MASK in self.fields:
                raise UsageError(
                    f'The mask of "{column.name}" has the same name as a feature. Leave one out of `features`.'
                )
            self.fields[column.name + MASK] = column.mask
        if options.origin:  # Whoever reads the records adds it, since their bytes do not hold it.
            self.fields[ORIGIN] = BatchField(np.dtype(np.int64), ())

    def as_ragged(self) -> "BatchDecoder":
        """Return the decoder that `ragged=True` would have given."""
        return BatchDecoder(self._stored, self.options.model_copy(update={"ragged": True}), self._uri)

    def split_label(self, batch: Mapping[str, Any]) -> Any:
        """Return the batch in its final form: a dict, or (inputs, label) if there is a label."""
        inputs = dict(batch)
        label = self.options.label
        if label is None:
            return inputs
        labels = {name: inputs.pop(name) for name in dict.fromkeys(self.options.labels)}
        if isinstance(label, str):
            return inputs, labels[label]
        return inputs, labels

    def batches(self, records: Spans, edges: Sequence[int], describe_row: DescribeRow) -> list[Batch]:
        """Batch i gets the records from edges[i] to edges[i + 1]."""
        return self._assemble(self.columns, self._parse(records), edges, describe_row)

    def records(self, records: Spans, describe_row: DescribeRow) -> list[Record]:
        """Return each record as a batch of it alone would hold it, so nothing is padded to fit another record."""
        count = len(records.starts)
        parsed = self._parse(records)
        [batch_of_all] = self._assemble(self._fixed, parsed, [0, count], describe_row)
        results = [{name: values[row] for name, values in batch_of_all.items()} for row in range(count)]
        if self._varying:
            batches_of_one = self._assemble(self._varying, parsed, range(count + 1), describe_row)
            for record, batch in zip(results, batches_of_one, strict=True):
                for name, values in batch.items():
                    record[name] = values.values if isinstance(values, Ragged) else values[0]
        return results

    def _parse(self, records: Spans) -> _Parsed:
        found = self._one_pass.decode(records)
        others = {column.name: column.feature for column in self.columns if column.name not in found}
        return _Parsed(found, decode(records, others, label_numbers=True) if others else {})

    def _assemble(
        self, columns: Sequence[BatchColumn], parsed: _Parsed, edges: Sequence[int], describe_row: DescribeRow
    ) -> list[Batch]:
        batches: list[Batch] = [{} for _ in edges[1:]]
        for column in columns:
            if column.name in parsed.by_one_pass:
                column.add_decoded_to(batches, edges, parsed.by_one_pass[column.name], describe_row)
            else:
                column.add_to(batches, edges, whole(parsed.others[column.name]), describe_row)
        if self.decodes_images:
            follow_padding(batches, edges, parsed.others, columns)
        return batches


def batch_column(name: str, feature: Feature, options: LoaderOptions) -> BatchColumn:
    if options.decodes_pixels(feature):
        return ImageColumn(name, feature, options)
    if feature.type == "audio":
        return AudioColumn(name, feature, options)
    if feature.variable:
        return SequenceColumn(name, feature, options)
    return BatchColumn(name, feature, options)
