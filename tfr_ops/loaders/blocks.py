"""Cuts a shard into blocks: the ranges of rows that a shuffled loop fetches, caches and opens as one.

They depend on the shard alone, so every epoch, rank and job finds the same ones in the cache. Users have saved
positions in an order that follows from them; see `state.FORMAT`.
"""

import math
from itertools import pairwise

from tfr_ops.catalog import Shard

BLOCK_BYTES = 8 * 2**20
BLOCK_RECORDS = 2**16
_USUAL_COMPRESSION_RATIO = 4
"""A manifest has only a shard's stored size."""


def expected_size(shard: Shard, rows: range) -> int:
    """Return about how many bytes these rows take uncompressed."""
    ratio = 1 if shard.compression == "none" else _USUAL_COMPRESSION_RATIO
    return ratio * shard.size * len(rows) // shard.records


def blocks_of(shard: Shard) -> list[range]:
    by_size = math.ceil(expected_size(shard, range(shard.records)) / BLOCK_BYTES)
    by_records = math.ceil(shard.records / BLOCK_RECORDS)
    count = min(max(by_size, by_records), shard.records)
    edges = [number * shard.records // count for number in range(count + 1)]
    return [range(start, stop) for start, stop in pairwise(edges)]
