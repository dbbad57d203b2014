"""Converts batches to tensors, and sends them cheaply from a DataLoader worker."""

from typing import Any

from tfr_ops.extras import require
from tfr_ops.loaders.columns import Ragged

torch = require("torch")

_MIN_SHARED_BYTES = 128 * 2**10
"""A smaller tensor is sent from a worker faster through the pipe than through its own shared-memory file."""
_NUMPY_TYPES = {
    torch.bool, torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64,
    torch.float16, torch.float32, torch.float64,
}  # fmt: skip


def tensors(values: Any) -> Any:
    """Convert to tensors. Strings stay a NumPy array of bytes, which a DataLoader passes on without visiting each."""
    if isinstance(values, Ragged):
        return [tensors(row) for row in values.rows()]
    if isinstance(values, list):
        return values  # The rows of an empty ragged batch.
    return values if values.dtype == object else torch.from_numpy(values)


class WorkerBatch(dict[str, Any]):
    """A batch in a worker process. It is unpickled in the main process as a plain dict."""

    def __copy__(self) -> "WorkerBatch":
        return WorkerBatch(self)

    def __reduce__(self) -> tuple[Any, ...]:
        small = {name: value.numpy() for name, value in self.items() if _is_small(value)}
        return _unpack, ({**self, **small}, list(small))


def _is_small(value: Any) -> bool:
    # A collate_fn may have added anything, such as a type that NumPy lacks.
    plain = type(value) is torch.Tensor and value.is_cpu and value.layout == torch.strided and not value.requires_grad
    return plain and value.dtype in _NUMPY_TYPES and value.nbytes < _MIN_SHARED_BYTES


def _unpack(batch: dict[str, Any], small: list[str]) -> dict[str, Any]:
    return batch | {name: torch.from_numpy(batch[name]) for name in small}
