"""`standardize: [a, b]` gives each of these features mean 0 and standard deviation 1 in the train split."""

import math
from typing import Any

import numpy as np

from tfr_ops.errors import DataError
from tfr_ops.transforms.scaling import Scaling

_MAX_MAGNITUDE = 1e140  # Sums of squares stay finite below it.
# Standardised values beyond these have outgrown their constants.
_MAX_MEAN = 0.5
_MAX_DEVIATION = 2


class Standardize(Scaling):
    """Summarises by count, mean and sum of squared deviations. A plain sum of squares would lose precision."""

    def summarise_numbers(self, numbers: np.ndarray) -> list[float]:
        if (largest := float(np.abs(numbers).max())) > _MAX_MAGNITUDE:
            raise DataError(
                f"standardize of {', '.join(self.names)} found {largest:g}, which is too large. Filter it out."
            )
        # Measured from the first value, so that a constant feature has a deviation of exactly 0.
        shifted = numbers - numbers[0]
        return [len(numbers), float(numbers[0] + shifted.mean()), float(shifted.var() * len(numbers))]

    def combine(self, first: list[float], second: list[float]) -> list[float]:
        first_count, first_mean, first_squares = first
        second_count, second_mean, second_squares = second
        count = first_count + second_count
        gap = second_mean - first_mean
        share = second_count / count
        return [count, first_mean + gap * share, first_squares + second_squares + gap * gap * first_count * share]

    def constants_of(self, summary: list[float]) -> dict[str, Any]:
        count, mean, squares = summary
        return {"mean": mean, "std": math.sqrt(squares / count)}

    def misfit(self, name: str, values: np.ndarray, weights: np.ndarray) -> str | None:
        mean = float(np.average(values, weights=weights))
        deviation = math.sqrt(np.average((values - mean) ** 2, weights=weights))
        if abs(mean) <= _MAX_MEAN and deviation <= _MAX_DEVIATION:
            return None
        return f"has a mean of {mean:.2f} and a deviation of {deviation:.2f}, not 0 and 1"

    def offset_and_spread(self, constants: dict[str, Any]) -> tuple[float, float]:
        return constants["mean"], constants["std"]
