"""The few figures of a partition that the gate follows over time. They are in the source's units."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa
from pydantic import Field

from tfr_ops.document import Document
from tfr_ops.profiles.profile import FeatureProfile, Profile
from tfr_ops.profiles.relations import Relations
from tfr_ops.profiles.sentinels import find_sentinel
from tfr_ops.profiles.sketches import Categories, Numbers
from tfr_ops.records.arrays import from_numpy, to_numpy
from tfr_ops.spec import Feature, Features
from tfr_ops.wording import number

QUANTILES = {"p5": 0.05, "p25": 0.25, "p50": 0.5, "p75": 0.75, "p95": 0.95}
_SIZES = {"size": 0.5, "reach": 0.9}
"""The quantiles of the values without their signs and zeros."""
SAMPLE_RECORDS = 2000
"""The records on which the slower figures are measured, such as the share of distinct values."""

_MAX_CATEGORY_CHARACTERS = 4000  # A feature whose distinct values are longer in all keeps only its commonest.
_COMMONEST = 50
_MAX_CODES = 12  # Integers with no more distinct values than this are followed as categories too.
_CLIP_FAULTS = {"silent": ("silence", 0.99), "clipped": ("clipping", 0.01)}
"""The shares of clips that are followed: those in which the aspect reaches this value."""
_LARGEST = 1e150  # Squares stay finite.
_LARGEST_FLOAT32 = 3e38

Kind = Literal["number", "timestamp", "text", "other"]
Intervals = dict[str, tuple[float, float]]
"""For each quantile, the lowest and the highest value that chance could have given it."""


class Figure(NamedTuple):
    """A metric's value as people are shown it."""

    value: float
    is_estimate: bool = False

    def text(self, write: Callable[[float], str] = number) -> str:
        return f"about {write(self.value)}" if self.is_estimate else write(self.value)


class FeatureMetrics(Document):
    kind: Kind
    stats: dict[str, float]
    """The figures about the values have plain names, as `p50`. The others begin with their aspect, as `length p50`."""
    counts: dict[str, int] = {}
    """The number of values in each category, the commonest first."""
    patterns: dict[str, float] = {}
    checksum: int | None = None
    """The sum of the values' hashes. None if records are not compared by this feature."""
    exact: dict[str, dict[str, float]] = {}
    """The quantiles in `stats`, which the gate judges, are from a sketch. For each aspect whose exact ones are known,
    these are those that differ."""
    intervals: Intervals = Field(default_factory=dict, exclude=True)
    """How far chance could have moved each quantile. Only the build that is judged needs them."""

    @classmethod
    def of(cls, profile: FeatureProfile, feature: Feature, records: int) -> Self:
        numbers = profile.numbers()
        categories = profile.categories()
        kind: Kind = "number" if numbers else "other"
        if feature.type == "timestamp":
            kind = "timestamp"
        stats = {"missing": 1 - profile.present / records, "present": profile.present}
        counts = {}
        exact: dict[str, dict[str, float]] = {}
        intervals: Intervals = {}
        if numbers and numbers.total:
            stats["not finite"] = numbers.not_finite / numbers.total
        if numbers and numbers.count:
            points = _decimal_points(numbers.points, feature)
            weights = np.array(numbers.weights)
            stats = {"sentinel": 0.0} | stats
            if (place := find_sentinel(points, weights)) is not None:
                stats |= {"sentinel": weights[place] / numbers.count, "sentinel value": points[place]}
                points = np.delete(points, place)
                weights = np.delete(weights, place)
            # The values of one list are not independent draws, so it is records that are counted.
            if count := min(round(weights.sum()), profile.present):
                stats |= {"count": count} | _number_stats(points, weights)
                intervals |= _add_quantiles(stats, "", points, weights, count)
                exact |= exact_quantiles(stats, "values", numbers, feature, sentinel=place)
            if len(points) <= _MAX_CODES and kind == "number" and stats.get("whole") == 1:
                counts = {f"{point:.0f}": round(weight) for point, weight in zip(points, weights, strict=True)}
        if categories and categories.total:
            kind = "text"
            counts = categories.counts
            stats |= _category_stats(categories) | {"count": min(categories.total, profile.present)}
        for aspect in _followed_aspects(feature):
            intervals |= add_aspect(stats, aspect, profile.numbers(aspect))
            exact |= exact_quantiles(stats, aspect, profile.numbers(aspect))
        for stat, (aspect, least) in _CLIP_FAULTS.items():
            clips = profile.numbers(aspect)
            if clips and clips.count:
                stats[stat] = np.array(clips.weights)[np.array(clips.points) >= least].sum() / clips.count
        return cls(kind=kind, stats=short(stats), counts=counts, exact=exact, intervals=intervals)

    def figure(self, stat: str) -> Figure:
        """One of `stats`. A quantile is exact where that is known, and otherwise an estimate."""
        aspect, _, name = stat.rpartition(" ")
        if name not in QUANTILES and name not in _SIZES:
            return Figure(self.stats[stat])
        exact = self.exact.get(aspect or "values")
        if exact is None:
            return Figure(self.stats[stat], is_estimate=True)
        return Figure(exact.get(name, self.stats[stat]))

    @property
    def is_complete(self) -> bool:
        """Whether `counts` has all of its categories."""
        return self.kind == "text" and sum(self.counts.values()) >= self.stats["total"]

    @property
    def commonest(self) -> str | float | None:
        """The commonest value. None if there is none, or it is a text that is too long to keep."""
        return next(iter(self.counts), None) if self.kind == "text" else self.stats.get("top value")

    def trimmed(self) -> Self:
        if sum(len(value) + 4 for value in self.counts) <= _MAX_CATEGORY_CHARACTERS:
            return self
        commonest = list(self.counts.items())[:_COMMONEST]
        return self.model_copy(update={"counts": {value: count for value, count in commonest if count > 1}})

    def share(self, category: str) -> float:
        return self.share_of([category])

    def share_of(self, categories: Iterable[str]) -> float:
        """The share of the values that are any of these."""
        total = self.stats.get("total") or sum(self.counts.values()) or 1
        return sum(self.counts.get(category, 0) for category in categories) / total


class UsedBands(Document):
    """The low and the high end of the bands that a build was judged by."""

    records: tuple[float, float] | None = None
    features: dict[str, dict[str, tuple[float, float]]] = {}
    """By feature, and then by the name of the metric. That of a category is `is VALUE`."""


class Metrics(Document):
    """One row of a dataset's history."""

    records: int
    features: dict[str, FeatureMetrics]
    stats: dict[str, float] = {}
    """The figures about whole records."""
    relations: Relations | None = None
    hashes: str | None = None
    """A sample of its records, as the text of `StoredHashes`."""
    pictures: dict[str, str] = {}
    """For each image feature, the perceptual hashes of a sample."""
    slices: dict[str, dict[str, "Metrics"]] = {}
    """By feature, and then by its value."""
    unusual: list[str] = []
    """What the gate found unusual. These figures do not count as usual later on."""
    compared_with: int = 0
    """How many partitions it was judged against."""
    joined: str | None = None
    """The later partition, accepted as the new normal, whose level it has."""

    @classmethod
    def of(cls, profile: Profile, features: Features) -> Self:
        measured = {
            name: FeatureMetrics.of(profile.features[name], feature, profile.records)
            for name, feature in features.items()
            if name in profile.features
        }
        return cls(records=profile.records, features=measured)

    def without(self, names: set[str]) -> Self:
        slices = {
            name: {key: part.without(names) for key, part in parts.items()}
            for name, parts in self.slices.items()
            if name not in names
        }
        features = {name: figures for name, figures in self.features.items() if name not in names}
        relations = self.relations and self.relations.without(names)
        return self.model_copy(update={"features": features, "slices": slices, "relations": relations})

    def trimmed(self) -> Self:
        """The row as it is stored: without the rare values of a feature that has many."""
        slices = {name: {key: part.trimmed() for key, part in parts.items()} for name, parts in self.slices.items()}
        features = {name: figures.trimmed() for name, figures in self.features.items()}
        return self.model_copy(update={"features": features, "slices": slices})


def median_of(numbers: Numbers) -> Figure:
    finest = numbers.refined()
    return Figure(finest.median, is_estimate=not finest.is_exact and numbers.min != numbers.max)


def add_aspect(stats: dict[str, float], aspect: str, numbers: Numbers | None) -> Intervals:
    """Add its quantiles to `stats`, and return their intervals."""
    if not (numbers and numbers.count):
        return {}
    count = min(numbers.count, round(stats["present"]))
    stats[f"{aspect} max"] = numbers.max
    return _add_quantiles(stats, f"{aspect} ", np.array(numbers.points), np.array(numbers.weights), count)


def exact_quantiles(
    stats: Mapping[str, float],
    aspect: str,
    numbers: Numbers | None,
    feature: Feature | None = None,
    sentinel: int | None = None,
) -> dict[str, dict[str, float]]:
    """The aspect's entry in `FeatureMetrics.exact`, if it has one.

    The feature's own values come with the feature, and with the place of their sentinel among the sketch's points.
    """
    if not (numbers and numbers.count):
        return {}
    if numbers.tally is None:
        return {aspect: {}} if numbers.is_exact else {}
    points, weights = numbers.finest()
    if sentinel is not None:
        is_real = points != numbers.points[sentinel]
        points = points[is_real]
        weights = weights[is_real]
    quantiles = dict(zip(QUANTILES, _at(points, weights, list(QUANTILES.values())), strict=True))
    prefix = f"{aspect} "
    if feature:
        prefix = ""
        quantiles |= _sizes(points, weights)
        quantiles = dict(zip(quantiles, _decimal_points(list(quantiles.values()), feature).tolist(), strict=True))
    return {aspect: short({name: value for name, value in quantiles.items() if value != stats.get(prefix + name)})}


def short(stats: Mapping[str, float]) -> dict[str, float]:
    """Fractions lose the digits that say nothing, which halves the stored table."""
    return {name: float(f"{value:.5g}" if abs(value) < 1 else value) for name, value in stats.items()}


def _decimal_points(stored: list[float], feature: Feature) -> np.ndarray:
    points = np.clip(stored, -_LARGEST, _LARGEST)
    if feature.element == "float32":  # As it was written: 0.1, not 0.10000000149.
        written = from_numpy(np.clip(points, -_LARGEST_FLOAT32, _LARGEST_FLOAT32).astype(np.float32)).cast(pa.string())
        return to_numpy(written.cast(pa.float64()))
    return points / 1e6 if feature.type == "timestamp" else points


def _at(points: np.ndarray, weights: np.ndarray, shares: list[float]) -> list[float]:
    ranks = np.cumsum(weights)
    places = ranks.searchsorted([min(max(share, 0), 1) * ranks[-1] for share in shares])
    return points.take(places, mode="clip").tolist()


def _add_quantiles(
    stats: dict[str, float], prefix: str, points: np.ndarray, weights: np.ndarray, count: int
) -> Intervals:
    """Returns their intervals: two standard errors and half a value to each side."""
    intervals = {}
    for name, share in QUANTILES.items():
        chance = 2 * math.sqrt(share * (1 - share) / count) + 0.5 / count
        low, quantile, high = _at(points, weights, [share - chance, share, share + chance])
        stats[prefix + name] = quantile
        intervals[prefix + name] = low, high
    return intervals


def _followed_aspects(feature: Feature) -> list[str]:
    aspects = ["length"] if feature.variable else []
    if feature.type in ("string", "bytes"):
        aspects.append("bytes")
    if feature.type == "audio":
        aspects += ["duration", "loudness", "silence", "clipping"]
    return aspects


def _number_stats(points: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    shares = weights / weights.sum()
    stats = {
        "min": points[0],
        "max": points[-1],
        "zero": shares[points == 0].sum(),
        "negative": shares[points < 0].sum(),
        "whole": shares[points == points.round()].sum().round(6),
        "top": shares.max(),
        "top value": points[shares.argmax()],
    }
    return stats | _sizes(points, weights)


def _sizes(points: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    nonzero = points != 0
    if not nonzero.any():
        return {}
    order = np.argsort(np.abs(points[nonzero]))
    sizes = _at(np.abs(points[nonzero])[order], weights[nonzero][order], list(_SIZES.values()))
    return {name: max(size, 1 / _LARGEST) for name, size in zip(_SIZES, sizes, strict=True)}


def _category_stats(categories: Categories) -> dict[str, float]:
    total = categories.total
    counts = list(categories.counts.values())
    once = counts.count(1) + categories.other
    return {"total": total, "top": max(counts, default=1) / total, "once": once / total}
