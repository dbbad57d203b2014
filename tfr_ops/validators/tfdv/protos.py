"""A profile as TFDV's statistics proto."""

import functools
import math
from collections.abc import Collection, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from tfr_ops.extras import require
from tfr_ops.profiles.profile import FeatureProfile, Profile
from tfr_ops.profiles.sketches import Categories, Numbers
from tfr_ops.spec import Feature, Features

_BUCKETS = 10
_DECILES = np.arange(1, _BUCKETS) / _BUCKETS
_STEPS = np.linspace(0, 1, _BUCKETS + 1)
_TOP_VALUES = 20
_STAGES_LEFT_OUT = "PLANNED", "ALPHA", "DEBUG_ONLY", "DEPRECATED", "DISABLED", "VALIDATION_DERIVED"


@functools.cache
def protos(name: str) -> Any:
    """The messages of schema, statistics or anomalies. They need neither TFDV nor TensorFlow."""
    return require(f"tensorflow_metadata.proto.v0.{name}_pb2")


def is_in_use(entry: Any) -> bool:
    """Whether TFDV and its parsers heed this entry of a schema."""
    stage = protos("schema").LifecycleStage.Name(entry.lifecycle_stage)
    return stage not in _STAGES_LEFT_OUT and not getattr(entry, "deprecated", False)


def to_text(message: Any) -> bytes:
    """The same format as `text_format` writes, but by compiled code where protobuf has that."""
    return str(message).encode()


def serialised(statistics: Any) -> bytes:
    """The engine takes the statistics of one dataset, where TFDV's files hold a list."""
    return statistics.datasets[0].SerializeToString()


def value_type(feature: Feature) -> str:
    """TFDV's type for the decoded values, so a float64 is a number and a class_label its name."""
    if feature.element in ("string", "class_label"):
        return "STRING"
    if feature.element == "bytes" or feature.is_media:
        return "BYTES"
    return "FLOAT" if feature.element.startswith("float") else "INT"


def schema_type(feature: Feature) -> str:
    """The same as a schema has it, where strings are bytes."""
    return value_type(feature).replace("STRING", "BYTES")


def statistics_proto(profile: Profile, features: Features, numbered: Collection[str] = ()) -> Any:
    """The profile as TFDV's statistics. The class_labels in `numbered` are given as the numbers that are stored."""
    statistics = protos("statistics").DatasetFeatureStatisticsList()
    dataset = statistics.datasets.add(num_examples=profile.records)
    for name, feature in features.items():
        if (of_feature := profile.features.get(name)) is None:
            continue
        kind = "INT" if name in numbered else value_type(feature)
        entry = dataset.features.add(type=kind, path={"step": [name]})
        if kind == "STRING":
            details = _fill_strings(entry.string_stats, of_feature)
        elif kind == "BYTES":
            details = _fill_bytes(entry, of_feature)
        else:
            details = _fill_numbers(entry.num_stats, of_feature.numbers() or _class_numbers(of_feature, feature))
        _fill_common(details.common_stats, of_feature, profile.records)
    return statistics


def with_empty_lists(profile: Profile, empty_lists: Mapping[str, int]) -> Profile:
    """The profile as TFDV counts, for which a feature with an empty list is present and has no values."""
    features = dict(profile.features)
    for name, count in empty_lists.items():
        present = features[name].present
        empty = min(count, profile.missing(name))
        mean = present / max(1, present + empty)
        lengths = Numbers(
            points=[0, 1], weights=[empty, present], min=0 if empty else 1, max=min(present, 1), mean=mean
        )
        features[name] = FeatureProfile(present=present + empty, aspects=features[name].aspects | {"length": lengths})
    return Profile(records=profile.records, features=features)


def without_lists_of_no_kind(profile: Profile, counts: Mapping[str, int]) -> Profile:
    """The profile as TFDV counts, for which such a list is missing. It was decoded as an empty one."""
    features = dict(profile.features)
    for name, count in counts.items():
        lengths = features[name].numbers("length")
        assert lengths
        of_no_kind = min(count, lengths.zeros)
        present = features[name].present - of_no_kind
        weights = dict(zip(lengths.points, lengths.weights, strict=True)) | {0: lengths.zeros - of_no_kind}
        points = sorted(length for length, weight in weights.items() if weight)
        others = Numbers(
            points=points,
            weights=[weights[length] for length in points],
            min=min(points, default=0),
            max=lengths.max,
            mean=lengths.mean * lengths.count / max(1, present),
        )
        features[name] = FeatureProfile(present=present, aspects=features[name].aspects | {"length": others})
    return Profile(records=profile.records, features=features)


def _fill_common(common: Any, profile: FeatureProfile, records: int) -> None:
    common.num_non_missing = profile.present
    common.num_missing = records - profile.present
    common.SetInParent()
    if profile.present:
        lengths = profile.numbers("length") or Numbers(points=[1], weights=[profile.present], min=1, max=1, mean=1)
        common.min_num_values = int(lengths.min)
        common.max_num_values = int(lengths.max)
        common.avg_num_values = lengths.mean
        common.tot_num_values = round(lengths.mean * profile.present)
        _fill_quantiles(common.num_values_histogram, lengths)


def _fill_numbers(stats: Any, numbers: Numbers) -> Any:
    ends = [numbers.min, numbers.max] if numbers.count else []
    if numbers.minus_infinity:
        ends.append(-math.inf)
    if numbers.plus_infinity:
        ends.append(math.inf)
    stats.min = min(ends, default=0)
    stats.max = max(ends, default=0)
    stats.mean = numbers.mean
    stats.std_dev = numbers.deviation
    stats.num_zeros = numbers.zeros
    standard = stats.histograms.add(num_nan=numbers.nan)
    quantiles = stats.histograms.add(num_nan=numbers.nan)
    quantiles.type = quantiles.QUANTILES
    if numbers.count:
        stats.median = numbers.median
        _fill_histogram(standard, numbers)
        _fill_quantiles(quantiles, numbers)
    return stats


def _fill_histogram(histogram: Any, numbers: Numbers) -> None:
    lowest = float(numbers.min)
    edges = np.maximum(np.unique(lowest * (1 - _STEPS) + float(numbers.max) * _STEPS), lowest)
    has_width = numbers.min < numbers.max and len(edges) > 1
    if not has_width:
        edges = np.array([edges[0], edges[0]])
    _fill_buckets(histogram, numbers, edges)


def _fill_quantiles(histogram: Any, numbers: Numbers) -> None:
    histogram.type = histogram.QUANTILES
    inner = numbers.points * len(_DECILES) if len(numbers.points) == 1 else numbers.quantiles(_DECILES).tolist()
    count = sum(numbers.weights) / _BUCKETS
    for low, high in pairwise([numbers.min, *inner, numbers.max]):
        histogram.buckets.add(low_value=low, high_value=high, sample_count=count)


def _fill_buckets(histogram: Any, numbers: Numbers, edges: np.ndarray) -> None:
    counts = np.bincount(np.searchsorted(edges[1:-1], numbers.points), numbers.weights, len(edges) - 1)
    for low, high, count in zip(edges.tolist(), edges[1:].tolist(), counts.tolist(), strict=False):
        histogram.buckets.add(low_value=low, high_value=high, sample_count=count)


def _fill_strings(stats: Any, profile: FeatureProfile) -> Any:
    categories = profile.categories()
    sizes = profile.numbers("bytes")
    assert categories and sizes
    stats.unique = len(categories.counts)
    stats.avg_length = sizes.mean
    for value, count in list(categories.counts.items())[:_TOP_VALUES]:
        stats.top_values.add(value=value, frequency=count)
    add_ranks(stats.rank_histogram, categories.counts)
    return stats


def add_ranks(histogram: Any, counts: dict[str, Any]) -> None:
    for rank, (value, count) in enumerate(counts.items(), len(histogram.buckets)):
        histogram.buckets.add(low_rank=rank, high_rank=rank, label=value, sample_count=count)


def _fill_bytes(entry: Any, profile: FeatureProfile) -> Any:
    stats = entry.bytes_stats
    sizes = profile.numbers("bytes")
    assert sizes
    stats.min_num_bytes = sizes.min
    stats.avg_num_bytes = sizes.mean
    stats.max_num_bytes = sizes.max
    stats.max_num_bytes_int = int(sizes.max)
    if formats := profile.categories("format"):
        add_ranks(entry.custom_stats.add(name="image_format_histogram").rank_histogram, formats.counts)
    for aspect in ("width", "height", "channels"):
        if (numbers := profile.numbers(aspect)) and numbers.count:
            entry.custom_stats.add(name=f"image_max_{aspect}", num=numbers.max)
            _fill_histogram(entry.custom_stats.add(name=f"image_{aspect}_histogram").histogram, numbers)
    return stats


def _class_numbers(profile: FeatureProfile, feature: Feature) -> Numbers:
    """The statistics of a class_label's numbers, from the counts of its names."""
    counts = (profile.categories() or Categories(counts={})).counts
    parts = []
    for number, name in enumerate(feature.names or ()):
        if count := counts.get(name):
            zeros = count if number == 0 else 0
            parts.append(
                Numbers(points=[number], weights=[count], count=count, zeros=zeros, min=number, max=number, mean=number)
            )
    return Numbers.merge([Numbers(points=[], weights=[]), *parts])
