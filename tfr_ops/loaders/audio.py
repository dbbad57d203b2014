"""Decodes an audio feature into batches of samples."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tfr_ops.errors import DataError
from tfr_ops.loaders.columns import Batch, DescribeRow, SequenceColumn
from tfr_ops.loaders.options import LoaderOptions
from tfr_ops.media import BadMedia
from tfr_ops.media.wav import decode_wav
from tfr_ops.records.arrays import from_numpy, is_valid, list_array, offsets_of
from tfr_ops.spec import Feature


class AudioColumn(SequenceColumn):
    """Batches clips as float32 (batch, samples), padded with silence like any feature of variable length."""

    def __init__(self, name: str, feature: Feature, options: LoaderOptions) -> None:
        super().__init__(name, Feature(type="float32", shape=(None,), optional=feature.optional), options)
        self.feature = feature

    def add_to(
        self, batches: Sequence[Batch], edges: Sequence[int], array: pa.Array, describe_row: DescribeRow
    ) -> None:
        clips = [np.zeros(0, np.float32)] * len(array)
        for row, data in enumerate(array.to_pylist()):
            if data is None:
                continue
            try:
                clips[row] = decode_wav(data)
            except BadMedia as fault:
                raise DataError(f'{describe_row(row)}, feature "{self.name}": {fault}') from None
        offsets = offsets_of(np.array([len(clip) for clip in clips]))
        samples = list_array(from_numpy(np.concatenate(clips)), offsets, is_valid(array))
        super().add_to(batches, edges, samples, describe_row)
