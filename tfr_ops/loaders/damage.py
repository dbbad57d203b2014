"""The errors for a published shard that is missing or damaged."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from tfr_ops.catalog import Shard
from tfr_ops.catalog.shards import audit_shard
from tfr_ops.errors import DataError, StoreError
from tfr_ops.loaders.traced_shards import with_origin
from tfr_ops.records.framing import FrameError
from tfr_ops.storage import NotFound, Store


@contextmanager
def shard_errors(store: Store, shard: Shard) -> Iterator[None]:
    """Add advice on how to recover to the errors from reading a published shard."""
    try:
        yield
    except NotFound:
        raise DataError(
            f"{store.uri(shard.path)} does not exist. If `tfr-ops gc` has removed this version, open a later one."
        ) from None
    except DataError as error:
        fault = with_origin(store, shard, error.record, str(error)) if isinstance(error, FrameError) else error
        raise DataError(
            f"{fault} The shard was damaged after it was published. "
            f"Restore it from a backup; `tfr-ops verify {store.uri()}` finds any others."
        ) from None


def raise_damaged(store: Store, shard: Shard) -> NoReturn:
    """Read the whole shard, so that the error names the damaged record and byte."""
    with shard_errors(store, shard):
        for _ in audit_shard(store, shard):
            pass
    raise StoreError(f"{store.uri(shard.path)} changed while it was being read. Run again.")
