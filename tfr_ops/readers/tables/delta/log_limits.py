"""Bounds what the entries of a Delta log decode to, since deltalake holds all their actions at once."""

from contextlib import suppress
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tfr_ops.limits import MAX_TEXT_RECORD_SIZE, check_expansion, check_size
from tfr_ops.readers.parquet.batches import read_batches
from tfr_ops.readers.parquet.columns import ParquetColumns
from tfr_ops.readers.parsed_size import checked_json_size


def check_entry(path: Path) -> None:
    """Raises PastLimit."""
    if path.suffix == ".json":
        _check_actions(path)
        return
    with suppress(pa.ArrowException, OSError):  # A checkpoint may still be incomplete. deltalake judges that.
        _check_checkpoint(path)


def _check_actions(path: Path) -> None:
    with path.open("rb") as file:
        while line := file.readline(MAX_TEXT_RECORD_SIZE + 1):
            check_size(len(line), MAX_TEXT_RECORD_SIZE)
            checked_json_size(line)


def _check_checkpoint(path: Path) -> None:
    with pa.OSFile(str(path)) as source:
        reopen = partial(pq.ParquetFile, source)
        file = reopen()
        row_sizes = ParquetColumns(file.schema_arrow, {}).row_sizes
        size = 0
        for number in range(file.num_row_groups):
            for batch in read_batches(file, number, file.schema_arrow.names, source, reopen, row_sizes):
                size += int(row_sizes(batch).sum())
                check_expansion(size, source.size())
