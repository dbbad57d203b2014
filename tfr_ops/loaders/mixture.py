"""Several datasets read as one, in given proportions."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction
from numbers import Real
from typing import Any, Literal

import pyarrow as pa

from tfr_ops.errors import UsageError
from tfr_ops.loaders.batches import BatchDecoder
from tfr_ops.loaders.dataset import Dataset
from tfr_ops.loaders.loadable import Loadable
from tfr_ops.loaders.options import LoaderOptions, explains_unknown_keywords
from tfr_ops.loaders.pipeline import Batches
from tfr_ops.loaders.record_numbers import origin_table
from tfr_ops.plan.constants import is_same_table
from tfr_ops.plan.parent import makings_of
from tfr_ops.spec import Feature, Features

Stop = Literal["first_exhausted", "all_exhausted"]
_MAY_DIFFER = "optional", "column", "format", "pixels", "segment"
"""These settings of a feature do not change what its values mean."""
_FIXED_IDS = "buckets", "boundaries"


@explains_unknown_keywords
def mix(
    datasets: Iterable[tuple[Dataset, float]], *, stop: Stop = "first_exhausted", own_constants: bool = False
) -> "Mixture":
    """Read the datasets as one. Each gives a share of the records in proportion to its weight, in every batch.

    Args:
        datasets: Pairs of a dataset from `open_dataset` and its weight, a number above 0.
        stop: When an epoch ends. With "first_exhausted" it is when one dataset has given all its records, so none is
            repeated. With "all_exhausted" it is when every dataset has, and those that run out sooner start over.
        own_constants: Whether a feature may be scaled or filled by constants that each dataset fitted for itself.
    """
    pairs = list(datasets) if isinstance(datasets, Iterable) else []
    if not pairs or not all(isinstance(pair, Sequence) and len(pair) == 2 for pair in pairs):
        raise UsageError("mix takes a list of (dataset, weight) pairs, as in mix([(a, 0.8), (b, 0.2)]).")
    for dataset, weight in pairs:
        if not isinstance(dataset, Dataset):
            raise UsageError(f"{dataset!r} is not a dataset. Give mix what `open_dataset` returned.")
        if not isinstance(weight, Real) or not 0 < float(weight) < math.inf:
            raise UsageError(f"The weight of {dataset.uri} is {weight!r}. Give a number above 0, or leave it out.")
    if stop not in ("first_exhausted", "all_exhausted"):
        raise UsageError(f'stop={stop!r} is invalid. Choose "first_exhausted" or "all_exhausted".')
    # A weight is read as the decimal that was written, so that 0.8 is exactly four times 0.2.
    weights = [Fraction(str(float(weight))) for _, weight in pairs]
    return Mixture([dataset for dataset, _ in pairs], weights, stop, own_constants)


class Mixture(Loadable):
    """Several datasets with their weights, as `mix` returns them."""

    def __init__(
        self, datasets: Sequence[Dataset], weights: Sequence[Fraction], stop: Stop, own_constants: bool
    ) -> None:
        self._datasets = datasets
        self._weights = weights
        self._stop = stop
        self._own_constants = own_constants

    def origin(self, numbers: Any) -> pa.Table:
        """Return where records come from, as `Dataset.origin` does, with the URI of each one's `dataset`.

        Args:
            numbers: What a loader gave as "__origin": an array, a tensor, a list or one number.
        """
        versions = [dataset._numbers for dataset in self._datasets]
        return origin_table(versions, numbers, [dataset.uri for dataset in self._datasets])

    def _batches(self, split: str, options: LoaderOptions) -> Batches:
        decoder = BatchDecoder(self._features(options), options, self._datasets[0].uri)
        selections = [dataset._selection(split, options) for dataset in self._datasets]
        for dataset, selection in zip(self._datasets, selections, strict=True):
            if not selection.records:
                raise UsageError(f'{dataset.uri} has no records to give to the split "{split}". Leave it out.')
        return Batches(split, selections, self._quotas([selection.records for selection in selections]), decoder)

    def _quotas(self, sizes: Sequence[int]) -> list[int]:
        """Return how many records each dataset gives to an epoch. `sizes` are the numbers of records that they have."""
        records_per_weight = [size / weight for size, weight in zip(sizes, self._weights, strict=True)]
        scale = min(records_per_weight) if self._stop == "first_exhausted" else max(records_per_weight)
        return [max(1, round(scale * weight)) for weight in self._weights]

    def _features(self, options: LoaderOptions) -> Features:
        """Return every feature that a record may have. Those that are read must mean the same in all datasets."""
        stored = [dataset._sized_features.for_batches(options) for dataset in self._datasets]
        merged = {name: feature for features in stored for name, feature in features.items()}
        first = self._datasets[0]
        for name in options.select(merged, first.uri):
            for dataset, features in zip(self._datasets, stored, strict=True):
                if name not in features:
                    raise UsageError(f'{dataset.uri} has no feature "{name}". Name the shared ones in `features`.')
                _require_same_meaning(name, first, dataset, self._own_constants)
            merged[name] = _widest([features[name] for features in stored])
        return merged


def _require_same_meaning(name: str, first: Dataset, other: Dataset, own_constants: bool) -> None:
    where = f'"{name}" differs between {first.uri} and {other.uri}'
    if first.features[name].feature_list != other.features[name].feature_list:
        raise UsageError(
            f"{where}: only one stores it as a feature list. "
            "Give both specs the same `shards.record` and `shards.feature_lists`, or leave it out of `features`."
        )
    for setting in (setting for setting in Feature.model_fields if setting not in _MAY_DIFFER):
        ours, theirs = (getattr(dataset.features[name], setting) for dataset in (first, other))
        are_both_rgb = setting == "channels" and {ours, theirs} == {None, 3}
        if ours != theirs and not are_both_rgb:
            raise UsageError(
                f"{where}: `{setting}` is {ours!r:.100} and {theirs!r:.100}. "
                "Declare it alike in both specs, or leave it out of `features`."
            )
    our_encodings = _encodings(first, name)
    their_encodings = _encodings(other, name)
    keys = sorted(our_encodings | their_encodings)
    differing = [key for key in keys if not _encode_alike(key, our_encodings[key], their_encodings[key])]
    if "vocabulary" in differing or "tokenize" in differing:
        raise UsageError(f"{where}: its vocabularies give one id to different values. Leave it out of `features`.")
    if fixed := [key for key in differing if key in _FIXED_IDS]:
        raise UsageError(f"{where}: `{fixed[0]}` gives one id to different values. Leave it out of `features`.")
    if differing and not own_constants:
        raise UsageError(
            f"{where}: each has its own constants for {', '.join(differing)}, so one number would stand for different "
            "values. Leave it out of `features`, or give mix own_constants=True if that is what you want."
        )


def _encode_alike(key: str, ours: list[Any], theirs: list[Any]) -> bool:
    if key == "vocabulary":
        return len(ours) == len(theirs) and all(map(is_same_table, ours, theirs))
    return ours == theirs


def _encodings(dataset: Dataset, name: str) -> defaultdict[str, list[Any]]:
    """All constants and buckets that went into the feature's values, by their operation or their option."""
    encodings = defaultdict(list)
    for making in makings_of(dataset._contract, dataset._stored_constants, name):
        if making.table:
            encodings[making.step.operation].append(making.table)
        for option, value in (making.lineage.ids or {}).items():
            encodings[option].append(value)
    return encodings


def _widest(features: Sequence[Feature]) -> Feature:
    sizes = {feature.pixels for feature in features}
    optional = any(feature.optional for feature in features)
    return features[0].changed(optional=optional, pixels=sizes.pop() if len(sizes) == 1 else None)
