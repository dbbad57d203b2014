"""All that one partition reads, as it is now: its own objects, and those of the sides of its joins."""

import uuid
from dataclasses import dataclass

from tfr_ops.spec import digest
from tfr_ops.stages.context import Context
from tfr_ops.stages.source import PinnedInputs


@dataclass(frozen=True)
class Inputs:
    key: str
    """That of their conversion."""
    main: PinnedInputs
    sides: dict[str, list[PinnedInputs]]
    incomplete: list[str]
    """The joins whose windows have not closed yet."""
    unforced: str | None
    """The key before `force` changed it, if it did."""


def pin_inputs(context: Context, partition: str, *, force: bool = False) -> Inputs:
    """`force` gives the same objects a new key, for good: a later run must not go back to the work that it replaced."""
    main = context.source.pin(partition)
    pinned = {label: side.pin(partition) for label, side in context.sides.items()}
    sides = {label: inputs for label, (inputs, _) in pinned.items()}
    incomplete = [label for label, (_, is_complete) in pinned.items() if not is_complete]
    side_keys = {label: [own.key for own in inputs] for label, inputs in sides.items()}
    key = digest(main.key, side_keys, incomplete) if sides else main.key
    if force:
        context.store.write(f"forced/{key}", uuid.uuid4().hex.encode())
    salt = context.store.read_if_exists(f"forced/{key}")
    return Inputs(digest(key, salt.hex()) if salt else key, main, sides, incomplete, key if salt else None)
