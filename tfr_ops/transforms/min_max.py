"""`min_max: [a]` scales each of these features so that the train split runs from 0 to 1. Nothing is clipped."""

from typing import Any

import numpy as np

from tfr_ops.transforms.scaling import Scaling
from tfr_ops.wording import percent

_MAX_OUTSIDE = 0.1


class MinMax(Scaling):
    def summarise_numbers(self, numbers: np.ndarray) -> list[float]:
        return [float(numbers.min()), float(numbers.max())]

    def combine(self, first: list[float], second: list[float]) -> list[float]:
        return [min(first[0], second[0]), max(first[1], second[1])]

    def constants_of(self, summary: list[float]) -> dict[str, Any]:
        return {"min": summary[0], "max": summary[1]}

    def misfit(self, name: str, values: np.ndarray, weights: np.ndarray) -> str | None:
        outside = float(np.average((values < 0) | (values > 1), weights=weights))
        return f"has {percent(outside)} of its values outside 0 to 1" if outside > _MAX_OUTSIDE else None

    def offset_and_spread(self, constants: dict[str, Any]) -> tuple[float, float]:
        return constants["min"], constants["max"] - constants["min"]
