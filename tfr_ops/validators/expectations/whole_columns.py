"""Expectations that no shard can answer alone. The shards are read once more, for just the columns that they need."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa

from tfr_ops.catalog.shards import read_shard
from tfr_ops.records.arrays import from_numpy, whole
from tfr_ops.records.codec import arrow_schema, decode
from tfr_ops.records.framing import payloads
from tfr_ops.records.hashing import hash_rows
from tfr_ops.scratch import scratch_folder
from tfr_ops.validators.base import CheckInput
from tfr_ops.validators.expectations.engine import ExpectationResult, columns_of, evaluate, narrowed
from tfr_ops.validators.expectations.suite import CompiledExpectation

RECORDS_AT_ONCE = 500_000
_MAX_BUCKETS = 200  # Each is an open file.


def evaluate_whole(build: CheckInput, rules: Sequence[CompiledExpectation]) -> list[ExpectationResult]:
    records = build.manifest.counts.published
    with scratch_folder() as temporary:
        spool = Path(temporary, "columns")
        if columns := columns_of([rule for rule in rules if rule.scope != "types"]):
            _write([spool], ((0, table) for table in _read_shards(build, columns)))
        outcomes = []
        for rule in rules:
            if rule.scope == "types":
                outcomes += evaluate([rule], _example_record(build))
            elif not rule.columns:
                outcomes += evaluate([rule], pa.table({}), records)
            elif rule.scope == "keys":
                bucket_count = min(math.ceil(records / RECORDS_AT_ONCE), _MAX_BUCKETS)
                outcomes.append(_by_key(rule, spool, bucket_count))
            else:
                outcomes += evaluate([rule], pa.concat_tables(_read(spool, rule.columns)))
        return outcomes


def _by_key(rule: CompiledExpectation, spool: Path, count: int) -> ExpectationResult:
    """Evaluate a rule on uniqueness in `count` buckets, one at a time. Equal keys share one, so the counts add up."""

    def by_bucket() -> Iterator[tuple[int, pa.Table]]:
        for table in _read(spool, rule.columns):
            places = hash_rows(table[name] for name in rule.subjects) % np.uint64(count)
            yield from ((bucket, table.filter(from_numpy(places == bucket))) for bucket in range(count))

    buckets = [spool.with_name(f"bucket-{number}") for number in range(count)]
    _write(buckets, by_bucket())
    tables = (pa.concat_tables(_read(bucket, rule.columns)) for bucket in buckets)
    return sum((evaluate([rule], table)[0] for table in tables if len(table)), ExpectationResult())


def _example_record(build: CheckInput) -> pa.Table:
    """One record of zeros. Every stored value has its feature's type, so this stands for all of them."""
    schema = arrow_schema(build.features)
    return pa.table([pa.array([_zero_of(kind)], kind) for kind in schema.types], schema=schema)


def _zero_of(kind: pa.DataType) -> object:
    if pa.types.is_list(kind):
        return []
    return {"string": "", "binary": b"", "bool": False}.get(str(kind), 0)


def _read_shards(build: CheckInput, columns: list[str]) -> Iterator[pa.Table]:
    features = {name: build.features[name] for name in columns}
    for shard in build.manifest.shards:
        for frames in read_shard(build.catalog.store, shard):
            yield narrowed(decode(payloads(frames), features), features)


def _write(paths: list[Path], tables: Iterable[tuple[int, pa.Table]]) -> None:
    """Append each table to the file whose number comes with it."""
    with ExitStack() as stack:
        writers: list[pa.RecordBatchStreamWriter] = []
        for number, table in tables:
            if not writers:
                files = [stack.enter_context(path.open("wb")) for path in paths]
                writers = [stack.enter_context(pa.ipc.new_stream(file, table.schema)) for file in files]
            writers[number].write_batch(pa.record_batch(list(map(whole, table.columns)), schema=table.schema))


def _read(path: Path, columns: Sequence[str]) -> Iterator[pa.Table]:
    with path.open("rb") as file:
        for batch in pa.ipc.open_stream(file):
            # Copied, or each column would keep its whole batch in memory.
            yield pa.table({name: pa.concat_arrays([batch[name]]) for name in columns})
