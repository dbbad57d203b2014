"""Undoing scaling, and turning ids into words, so that findings can speak of values as the source has them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.records.arrays import from_numpy, is_valid, to_numpy
from tfr_ops.spec import Feature
from tfr_ops.transforms.base import Transform
from tfr_ops.transforms.bucketize import Bucketize
from tfr_ops.transforms.by_feature import ByFeature
from tfr_ops.transforms.cross import Cross
from tfr_ops.transforms.fill_missing import FillMissing
from tfr_ops.transforms.hash import Hash
from tfr_ops.transforms.pipeline import Pipeline
from tfr_ops.transforms.rename import Rename
from tfr_ops.transforms.scaling import Scaling
from tfr_ops.transforms.vocabulary import Vocabulary
from tfr_ops.wording import OUT_OF_VOCABULARY, number


@dataclass(frozen=True)
class SourceUnits:
    """Of one stored feature."""

    feature: Feature
    """As it was before those transforms."""
    steps: tuple[Callable[[pa.Array], pa.Array], ...]
    misfit: Callable[[np.ndarray, np.ndarray], str | None] | None = None
    """That of the last, if it has constants."""

    def restore(self, elements: pa.Array) -> pa.Array:
        for step in reversed(self.steps):
            elements = step(elements)
        return elements


def source_units(pipeline: Pipeline) -> dict[str, SourceUnits]:
    """For each stored feature that a fitted transform has changed, and that no other step has replaced since."""
    units: dict[str, SourceUnits] = {}
    for step in pipeline.steps:
        if isinstance(step, Rename):
            units = {step.names.get(name, name): unit for name, unit in units.items()}
        elif undone := _inverses(step):
            for name, undo in undone.items():
                is_new = name not in units or isinstance(step, Cross)
                before = (
                    SourceUnits(step.context.features.get(name, step.features[name]), ()) if is_new else units[name]
                )
                misfit = partial(step.misfit, name) if isinstance(step, ByFeature) else None
                if isinstance(step, Scaling):
                    units[name] = SourceUnits(before.feature, (*before.steps, undo), misfit)
                else:
                    words = step.features[name].changed(type="string", default=None, file=False)
                    units[name] = SourceUnits(words, (partial(undo, before),), misfit)
        else:
            replaced = () if isinstance(step, FillMissing) else step.changes or ()
            units = {name: unit for name, unit in units.items() if name in step.features and name not in replaced}
    return units


def declared_names(pipeline: Pipeline) -> dict[str, str]:
    """For each stored feature that comes from a declared one, the name that it was declared under."""
    names = {name: name for name in pipeline.declared}
    for step in pipeline.steps:
        renamed = step.names if isinstance(step, Rename) else {}
        names = {renamed.get(name, name): first for name, first in names.items()}
        names = {name: first for name, first in names.items() if name in step.features}
    return names


def _unscale(offset: float, spread: float, feature: Feature, values: pa.Array) -> pa.Array:
    """Digits beyond what a float32 holds are rounded away, so that a zero is a zero again."""
    spread = spread or 1
    is_integer = "int" in (feature.dtype or feature.type)
    decimals = 0 if is_integer else min(5 - math.ceil(math.log10(spread)), 300)
    with np.errstate(all="ignore"):
        restored = (to_numpy(values).astype(np.float64) * spread + offset).round(decimals) + 0.0
    return from_numpy(restored, is_valid(values))


def _inverses(step: Transform) -> dict[str, Callable[..., pa.Array]]:
    """A function for each feature that undoes the step. For ids, it also takes the units before the step, first."""
    fitted = {name: own for name, own in step.constants.items() if own} if isinstance(step, ByFeature) else {}
    if isinstance(step, Scaling):
        return {
            name: partial(_unscale, *step.offset_and_spread(own), step.context.features[name])
            for name, own in fitted.items()
        }
    if isinstance(step, Vocabulary | Bucketize):
        return {
            name: partial(_look_up if isinstance(step, Vocabulary) else _ranges, own) for name, own in fitted.items()
        }
    return dict.fromkeys(step.changes or (), _hash_buckets) if isinstance(step, Hash | Cross) else {}


def _as_words(ids: pa.Array, word: Callable[[int], str]) -> pa.Array:
    used = pc.unique(ids).drop_null()
    return pa.array([word(int(own)) for own in used.to_pylist()], pa.string()).take(pc.index_in(ids, used))


def _look_up(constants: dict[str, Any], before: SourceUnits, ids: pa.Array) -> pa.Array:
    known, first = constants["values"], constants["num_ids"] - len(constants["values"])
    return _as_words(ids, lambda own: str(known[own - first]) if 0 <= own - first < len(known) else OUT_OF_VOCABULARY)


def _ranges(constants: dict[str, Any], before: SourceUnits, ids: pa.Array) -> pa.Array:
    edges = before.restore(pa.array(constants["boundaries"], pa.float64())).to_pylist()
    texts = [own if isinstance(own, str) else number(own) for own in edges]
    words = [
        f"from {low}" + f" to under {high}" * bool(high) for low, high in zip(texts, [*texts[1:], ""], strict=False)
    ]
    words.insert(0, f"under {texts[0]}" if texts else "any")
    return _as_words(ids, lambda own: words[min(max(own, 0), len(words) - 1)])


def _hash_buckets(before: SourceUnits, ids: pa.Array) -> pa.Array:
    return _as_words(ids, "hash bucket {}".format)
