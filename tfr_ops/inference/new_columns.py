"""A small sample of one partition of a spec's source, for what its undeclared columns hold."""

from functools import cached_property

import numpy as np

from tfr_ops.features.base import filled
from tfr_ops.inference.notation import find_notation
from tfr_ops.inference.types import infer_feature
from tfr_ops.readers import reader_class
from tfr_ops.readers.columns import match_columns
from tfr_ops.readers.conform import null_missing_words
from tfr_ops.readers.drafting.guess import MAX_BAD_FRACTION, SampledColumn, Settings, try_cast
from tfr_ops.readers.drafting.sample import SourceSample, take_sample
from tfr_ops.readers.source import SourceFiles
from tfr_ops.spec import Feature

_SAMPLE_SIZE = 4 * 2**20
_MAX_NUMBERS = 10_000


class PartitionSample:
    """It is taken on first use."""

    def __init__(self, source: SourceFiles, partition: str) -> None:
        self._source = source
        self._partition = partition

    @cached_property
    def _read(self) -> tuple[SourceSample, str]:
        """The sample, and the format."""
        inputs = self._source.pin(self._partition)
        reader = reader_class(inputs.format)(self._source.listing.store, self._source.options, {})
        return take_sample(reader, inputs.data, size=_SAMPLE_SIZE), inputs.format

    @cached_property
    def columns(self) -> dict[str, SampledColumn]:
        sample, format = self._read
        notation, _, _ = find_notation(sample)
        options = self._source.options
        return {
            column.name: column._replace(values=null_missing_words(column.values, options.missing))
            for column in sample.sampled_columns(notation, format, partitions=int(options.partitioned))
        }

    def guess(self, name: str) -> Settings:
        """The feature for a new column, which earlier partitions lack. Empty if no type can store it."""
        settings = infer_feature(self.columns[name], complete=False).settings
        is_label = settings.get("type") == "class_label"
        return settings and settings | {"optional": True} | ({"grow": True} if is_label else {})

    def fits(self, name: str, feature: Feature) -> bool:
        """Whether the column has values, and they could be the feature's."""
        column = self.columns.get(name)
        if column is None or column.values.null_count == len(column.values):
            return False
        if feature.is_media or feature.file:
            return True
        settings = {key: value for key, value in feature.settings().items() if key not in ("optional", "default")}
        return try_cast(column, settings, column.values, int(MAX_BAD_FRACTION * len(column.values))) is not None

    def is_in_place_of(self, name: str, lost: str) -> bool:
        """Whether the column follows the one that the spec has before the lost feature. Only a CSV has an order."""
        sample, _ = self._read
        matched = match_columns(self._source.features, self.columns)
        features = list(self._source.features)
        before_lost = [column for other in features[: features.index(lost)] for column in matched.get(other, ())]
        read = {column for columns in matched.values() for column in columns}
        before_new = [column for column in list(self.columns)[: list(self.columns).index(name)] if column in read]
        return sample.marks is None or before_lost[-1:] == before_new[-1:]

    def numbers(self, name: str) -> np.ndarray:
        """Some of the column's values that are numbers."""
        column = self.columns.get(name)
        tried = column and try_cast(column, {"type": "float64"}, column.values[:_MAX_NUMBERS], _MAX_NUMBERS)
        return filled(tried[0].drop_null()) if tried else np.zeros(0)
