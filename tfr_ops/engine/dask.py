"""All that is particular to Dask: reaching a scheduler, and what its errors mean."""

import asyncio
import re
import sys
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any

from tfr_ops.errors import StoreError, UsageError
from tfr_ops.extras import require

if TYPE_CHECKING:
    from distributed import Client

_ADDRESS = re.compile(r"(tcp|tls)://[^/@\s]+:\d{1,5}/?")
_CONNECT_SECONDS = 5
_TLS_SETTINGS = "distributed.comm.tls in Dask's settings"


def connect(address: str) -> "Client":
    if not _ADDRESS.fullmatch(address):  # Given no address, Dask would start a cluster here.
        raise UsageError("Write the scheduler's address as tcp://HOST:PORT or tls://HOST:PORT, as in its log.")
    distributed = require("distributed")
    try:
        security = distributed.Security().get_connection_args("client")
    except OSError as error:
        raise UsageError(f"A certificate or a key under {_TLS_SETTINGS} cannot be loaded: {error}") from None
    is_tls = address.startswith("tls://")
    if is_tls and security["ssl_context"] is None:
        raise UsageError(f"tls:// needs certificates. Give `ca-file` and `client` under {_TLS_SETTINGS}.")
    if not asyncio.run(_is_scheduler(address, security)):
        cause = "one authority has signed its certificate and this machine's" if is_tls else "it does not need tls://"
        raise StoreError(
            f"No Dask scheduler answers at {address}. Check that it runs, that this is its own port (usually 8786, "
            f"and not that of its dashboard), and that {cause}."
        )
    return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)


async def _is_scheduler(address: str, security: dict[str, Any]) -> bool:
    """A `Client` would wait for ever for a server that accepts the connection and says nothing."""
    distributed = require("distributed")
    try:
        async with asyncio.timeout(_CONNECT_SECONDS), distributed.rpc(address, connection_args=security) as server:
            return (await server.identity())["type"] == "Scheduler"
    except Exception:  # Dask takes another protocol's reply for lengths, and fails in many ways.
        return False


def as_executor(workers: "Executor | Client | None") -> Executor | None:
    """A `Client` looks like an executor, but its futures are not those of `concurrent.futures`."""
    distributed = sys.modules.get("distributed")
    if workers is not None and distributed and isinstance(workers, distributed.Client):
        return workers.get_executor()  # type: ignore[union-attr]
    return workers


def cause_of(error: Exception) -> str | None:
    """What to tell the user, if this is a failure of Dask's."""
    distributed = sys.modules.get("distributed")
    if distributed and isinstance(error, distributed.KilledWorker):
        return (
            "Several workers of the cluster have died on the same unit, perhaps for lack of memory. Give each thread "
            "of a worker 3 GB, and run again; finished work is kept."
        )
    if distributed and isinstance(error, distributed.client.ClosedClientError | distributed.comm.CommClosedError):
        return "The connection to the Dask scheduler is lost. Run again once it is back; finished work is kept."
    return None
