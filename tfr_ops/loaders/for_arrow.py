"""A split as a stream of Arrow batches, for DuckDB, Polars and pandas."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from tfr_ops.catalog import Shard
from tfr_ops.catalog.shards import read_shard
from tfr_ops.loaders.damage import shard_errors
from tfr_ops.loaders.options import LoaderOptions
from tfr_ops.loaders.where import RecordFilter
from tfr_ops.records.arrays import Spans
from tfr_ops.records.codec import arrow_schema, decode
from tfr_ops.records.framing import payloads
from tfr_ops.spec import Features
from tfr_ops.storage import Store


def arrow_reader(
    store: Store, shards: Sequence[Shard], stored: Features, options: LoaderOptions
) -> pa.RecordBatchReader:
    features = options.select(stored, store.uri())
    where = None if options.where is None else RecordFilter(options.where, stored)

    def batches() -> Iterator[pa.RecordBatch]:
        for shard in shards:
            first_row = 0
            for records in _records(store, shard):
                keep = where.matches(records, store.uri(shard.path), first_row) if where else slice(None)
                first_row += len(records.starts)
                kept = Spans(records.data, records.starts[keep], records.ends[keep])
                yield from decode(kept, features).to_batches()

    return pa.RecordBatchReader.from_batches(arrow_schema(features), batches())


def _records(store: Store, shard: Shard) -> Iterator[Spans]:
    with shard_errors(store, shard):
        yield from (payloads(frames) for frames in read_shard(store, shard) if len(frames))
