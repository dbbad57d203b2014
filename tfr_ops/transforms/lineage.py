"""What a transform says about each feature that it sets. A version stores this, so it imports nothing slow."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from tfr_ops.document import Document

Effect = Literal["moved", "copied", "adjusted", "revised", "hashed", "computed", "joined"]
"""
moved     the values of its input, under a new name
copied    the values of its input, which stays too
adjusted  the same quantity as its first input, in another type, scale or size, or as an id
revised   its input after code that may or may not have changed it
hashed    a hash of its inputs, from which they cannot be read
computed  anything else that is made from its inputs
joined    a value from another table, which its inputs are the key to
"""


class Lineage(Document):
    """Where one output of a transform comes from."""

    effect: Effect
    inputs: tuple[str, ...]
    ids: dict[str, Any] | None = None
    """The options that decide what its ids stand for, where no fitted constants do."""

    @property
    def continues(self) -> str | None:
        """The input that this output still is. Reports go on speaking of it as the source has it."""
        return self.inputs[0] if self.effect in ("moved", "adjusted", "revised") else None

    @property
    def original(self) -> str | None:
        """The input whose values it has, unchanged."""
        return self.inputs[0] if self.effect in ("moved", "copied") else None


Lineages = Mapping[str, Lineage]
"""By the name of the output. A feature that is not named passes by the transform."""


def in_place(effect: Effect, names: Iterable[str], ids: dict[str, Any] | None = None) -> dict[str, Lineage]:
    """The lineage of a transform that changes each of these features, and looks at no other for that."""
    return {name: Lineage(effect=effect, inputs=(name,), ids=ids) for name in names}


def inputs_of(lineages: Lineages, outputs: Iterable[str]) -> set[str]:
    """The features that these are made from."""
    inputs: set[str] = set()
    for name in outputs:
        inputs.update(lineages[name].inputs if name in lineages else [name])
    return inputs
