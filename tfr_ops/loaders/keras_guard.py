"""Stops Keras from dividing a tf.data.Dataset that is already one rank's share.

The distribution may be set after the dataset is made, and the threads that read a dataset cannot see it. But Keras
divides a dataset by calling its `rebatch`, so the check is there, and passes on to the datasets that are made from it.
"""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from tfr_ops.loaders.ranks import refuse_second_division

_STEPS = (
    "apply", "batch", "cache", "concatenate", "filter", "flat_map", "ignore_errors", "interleave", "map",
    "padded_batch", "prefetch", "ragged_batch", "rebatch", "repeat", "shuffle", "skip", "take", "unbatch",
    "with_options",
)  # fmt: skip


def guard(dataset: Any) -> Any:
    if not getattr(dataset, "_is_one_share", False):
        dataset.__class__ = _guarded_class(dataset.__class__)
    return dataset


@cache
def _guarded_class(base: Any) -> type:
    steps = {name: _guarded_step(getattr(base, name)) for name in _STEPS}
    return type(base.__name__, (base,), {"_is_one_share": True, **steps})


def _guarded_step(step: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(step)
    def guarded(*arguments: Any, **keywords: Any) -> Any:
        if step.__name__ == "rebatch":
            refuse_second_division()
        result = step(*arguments, **keywords)
        return guard(result) if hasattr(result, "rebatch") else result  # `apply` may return anything.

    return guarded
