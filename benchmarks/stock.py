"""The baselines that need TFDV or tfx_bsl, whose pyarrow may be too old for tfr-ops. They run in another process."""

import functools
from pathlib import Path

import pyarrow as pa

from tests.support.stock_tfdv import StockProcess


@functools.cache
def stock_process():
    """It can call the modules in baselines/, and ends when this process does."""
    return StockProcess(Path(__file__).with_name("baselines"))


def as_stream(batch):
    """The batch in Arrow's stream format, which every release of pyarrow reads."""
    stream = pa.BufferOutputStream()
    with pa.ipc.new_stream(stream, batch.schema) as writer:
        writer.write_batch(batch)
    return stream.getvalue().to_pybytes()
