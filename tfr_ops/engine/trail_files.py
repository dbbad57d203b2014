"""Writing the files of a trail, and reading slices of them. catalog/trails.py says what a trail is."""

import math
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa

from tfr_ops.catalog.origins import encode_orders
from tfr_ops.catalog.trails import ORDERS, Slice, TrailFile, trail_name
from tfr_ops.engine import exchange
from tfr_ops.errors import DataError, StoreError
from tfr_ops.records.arrays import from_numpy, offsets_of, stable_order, to_numpy, whole
from tfr_ops.records.ipc import DamagedWork, from_ipc, to_ipc
from tfr_ops.storage import NotFound, Store
from tfr_ops.transforms.base import LooksBack
from tfr_ops.transforms.batches import ORDER, without_spread

_BLOCK_SIZE = 256 * 2**10


def write_trail_file(store: Store, folder: str, step: LooksBack, trail: pa.Table, home: Store) -> tuple[TrailFile, int]:
    """Returns it with the bytes of its columns. The records of one key stay in the order of the source.

    `home` is where it will be kept, and be read by every partition within reach.
    """
    hashes = without_spread(step.trail_hashes(trail))
    in_source = stable_order(to_numpy(trail[ORDER]))
    order = in_source[stable_order(hashes[in_source])]
    table = trail.drop_columns([ORDER]).combine_chunks()
    count = min(math.ceil(table.nbytes / _BLOCK_SIZE), exchange.BLOCKS, len(table))
    edges = np.linspace(0, len(table), count + 1).astype(np.int64)
    blocks = [table.take(from_numpy(order[start:stop])) for start, stop in pairwise(edges)]
    compress = exchange.is_worth_compressing(home, blocks[0])
    encoded = [to_ipc(block, compress=compress) for block in blocks]
    data = b"".join(encoded)
    file = TrailFile(
        name=trail_name(data),
        keys=hashes[order[np.minimum(edges, len(table) - 1)]].tolist(),
        offsets=offsets_of(np.array(list(map(len, encoded)))).tolist(),
    )
    store.create(f"{folder}/{file.name}", data)
    store.create(f"{folder}/{file.name}{ORDERS}", encode_orders(whole(trail[ORDER]).take(from_numpy(order))))
    return file, sum(block.nbytes for block in blocks)


def read_published(store: Store, slices: Iterable[Slice]) -> Iterator[pa.Table]:
    """Slices of the trails of other builds, whose loss no new conversion of this one would mend."""

    def read(where: Slice) -> pa.Table:
        try:
            return from_ipc(store.read(*where))
        except (DamagedWork, NotFound) as error:
            kind = StoreError if isinstance(error, NotFound) else DataError
            fix = f"`tfr-ops verify {store.uri()} --repair` has the next run of its partition write it again."
            raise kind(
                f"{store.uri(where[0])}, which a later partition looks back on, is damaged or lost. {fix}"
            ) from None

    return store.fetch_ahead(read, slices, ahead=8)


def in_units(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The same rows in fewer tables, since a step has to index its own keys anew for each."""
    held: list[pa.Table] = []
    size = 0
    for table in tables:
        held.append(table)
        size += table.get_total_buffer_size()
        if size >= exchange.UNIT_SIZE:
            yield pa.concat_tables(held)
            held = []
            size = 0
    if held:
        yield pa.concat_tables(held)
