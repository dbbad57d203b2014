"""A distribution as its distinct values in order, each with a weight. `bucketize` and the profiles both keep such."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def summed(distributions: Sequence[Sequence[Any]]) -> tuple[np.ndarray, np.ndarray]:
    """The points of all, in order, each with the sum of its weights."""
    all_points, all_weights = zip(*distributions, strict=True)
    points, places = np.unique(np.concatenate(all_points), return_inverse=True)
    return points, np.bincount(places, np.concatenate(all_weights))


def thinned(points: np.ndarray, weights: np.ndarray, most: int) -> tuple[list[float], list[float]]:
    """Too many points are replaced by their quantiles, each with an equal part of the weight."""
    if len(points) > most:
        ranks = np.cumsum(weights)
        weight_each = ranks[-1] / most
        kept, repeats = np.unique(np.searchsorted(ranks, (np.arange(most) + 0.5) * weight_each), return_counts=True)
        points = points[kept]
        weights = repeats * weight_each
    return points.tolist(), weights.tolist()
