"""Undoing scaling, and turning ids into words, so that findings can speak of values as the source has them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.spec import Feature

Misfit = Callable[[np.ndarray, np.ndarray], str | None]
"""From stored values and their weights, it says how they show that their constants no longer fit."""


@dataclass(frozen=True)
class SourceUnits:
    """How to turn one stored feature back into what the source had."""

    feature: Feature
    """The feature as it was before its transforms."""
    steps: tuple[Callable[[pa.Array], pa.Array], ...] = ()
    """The inverse of each of those transforms, in the plan's order."""
    misfit: Misfit | None = None
    """The test of the last transform's constants, if it has any."""

    def restore(self, elements: pa.Array) -> pa.Array:
        for step in reversed(self.steps):
            elements = step(elements)
        return elements


def ids_as_words(ids: Feature, word_for: Callable[[int], str], misfit: Misfit | None = None) -> SourceUnits:
    words = ids.changed(type="string", default=None, file=False)
    return SourceUnits(words, (partial(_as_words, word_for),), misfit)


def hash_bucket_units(buckets: Feature) -> SourceUnits:
    return ids_as_words(buckets, "hash bucket {}".format)


def _as_words(word_for: Callable[[int], str], ids: pa.Array) -> pa.Array:
    used = pc.unique(ids).drop_null()
    words = pa.array([word_for(int(number)) for number in used.to_pylist()], pa.string())
    return words.take(pc.index_in(ids, used))
