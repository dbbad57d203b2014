"""The groups in which PyTorch, JAX and TensorFlow connect a job's processes. Only torchrun's store needs an import.

Each group has a store of keys and values. Unlike a collective, using it never waits for another process, so it is safe
where only some ranks make a loader. None of the three has a public name for its store.
"""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from importlib import import_module
from typing import Any, NamedTuple

from tfr_ops.loaders.launchers import torchrun_ranks

_TIMEOUT_MS = 60_000
_group_owners: set[int] = set()
"""The processes that had a group when they forked."""


class ProcessGroup(NamedTuple):
    name: str
    rank: int
    size: int
    first_value: Callable[[str, str], str]
    """Offers a value for a key, and returns the first that any process has offered."""
    store_error: type[Exception] = RuntimeError
    """What `first_value` raises if the process that held the store has ended."""


def process_group() -> ProcessGroup | None:
    return torch_group() or jax_group() or tensorflow_group()


def is_inherited() -> bool:
    """Return whether this process shares its group's connection with a parent, and so must not use it."""
    data = sys.modules.get("torch.utils.data")
    is_dataloader_worker = bool(data and data.get_worker_info())
    was_forked_from_a_member = bool(_group_owners - {os.getpid()})
    return was_forked_from_a_member or is_dataloader_worker


def torch_group() -> ProcessGroup | None:
    distributed: Any = sys.modules.get("torch.distributed")
    if not (hasattr(distributed, "is_initialized") and distributed.is_initialized()):
        return None

    def first_value(key: str, value: str) -> str:
        return distributed.distributed_c10d._get_default_store().compare_set(key, "", value).decode()

    return ProcessGroup("torch.distributed", distributed.get_rank(), distributed.get_world_size(), first_value)


def torchrun_agent() -> ProcessGroup | None:
    """Return the ranks of torchrun as a group, through its agent's store. They need not have started a group."""
    ranks = torchrun_ranks()
    if ranks is None or ranks[1] == 1 or os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True":
        return None

    def first_value(key: str, value: str) -> str:
        address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
        timeout = timedelta(milliseconds=_TIMEOUT_MS)
        store = import_module("torch.distributed").TCPStore(*address, is_master=False, timeout=timeout)
        return store.compare_set(key, "", value).decode()

    return ProcessGroup("torchrun", *ranks, first_value)


def jax_group() -> ProcessGroup | None:
    state = getattr(sys.modules.get("jax._src.distributed"), "global_state", None)
    if state is None or state.client is None:
        return None

    def first_value(key: str, value: str) -> str:
        with suppress(RuntimeError):  # The key exists.
            state.client.key_value_set(key, value)
        return state.client.blocking_key_value_get(key, _TIMEOUT_MS)

    return ProcessGroup("jax.distributed", state.process_id, state.num_processes, first_value)


def tensorflow_group() -> ProcessGroup | None:
    """Return the group of the workers of a MultiWorkerMirroredStrategy."""
    module = sys.modules.get("tensorflow.python.eager.context")
    context = module.context_safe() if module else None
    server = getattr(context, "_collective_ops_server_def", None)
    if context is None or server is None or not context.coordination_service:
        return None
    errors = sys.modules["tensorflow"].errors
    tasks = [(job.name, index) for job in server.cluster.job for index in sorted(job.tasks)]

    def first_value(key: str, value: str) -> str:
        with suppress(errors.AlreadyExistsError):
            context.set_config_key_value(key, value)
        return context.get_config_key_value(key, _TIMEOUT_MS)

    rank = tasks.index((server.job_name, server.task_index))
    return ProcessGroup("tf.distribute", rank, len(tasks), first_value, errors.OpError)


def _before_fork() -> None:
    if process_group():
        _group_owners.add(os.getpid())


os.register_at_fork(before=_before_fork)
