"""The first pass: collects statistics on each feature, over all records."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tfr_ops.doctor import content
from tfr_ops.doctor.report import FeatureReport
from tfr_ops.errors import DataError
from tfr_ops.media.stored import PNG_BIT_DEPTH
from tfr_ops.records.arrays import to_numpy, value_offsets
from tfr_ops.records.parsing import MALFORMED, MAX_FEATURES, MIXED, Examples, Shape
from tfr_ops.records.survey import LIST_NAMES, ExampleBatch, is_text
from tfr_ops.records.writing import BYTES, INT64, NO_KIND

_MAX_DISTINCT = 1000
_SAMPLE_SIZE = 2**13
_WIDEST_ITEM = 8
"""A sample starts at a multiple of this, so that it can be read as any dtype."""
_MAX_PIXEL_SIZE = 32
"""Four channels of float64."""
_SIZES_OF_NUMBERS = (2, 4, 8)
_HALF = 0.5
_NEARLY_ALL = 0.99
_HEIGHT = re.compile(r"(height|rows)$", re.I)


class FeatureKey(NamedTuple):
    name: str
    in_list: bool


class ValueCounts(Counter[int]):
    """Counts how often each number occurs. Beyond _MAX_DISTINCT numbers, only a new minimum or maximum is added."""

    def add(self, numbers: np.ndarray) -> None:
        values, counts = (array.tolist() for array in np.unique(numbers, return_counts=True))
        smallest, largest = self.span
        for value, count in zip(values, counts, strict=True):
            extreme = (value == values[0] and value < smallest) or (value == values[-1] and value > largest)
            if value in self or len(self) < _MAX_DISTINCT or extreme:
                self[value] += count

    @property
    def span(self) -> tuple[int, int]:
        return min(self, default=0), max(self, default=0)

    @property
    def only(self) -> int | None:
        """The number, if exactly one distinct number has been seen."""
        return next(iter(self)) if len(self) == 1 else None


@dataclass
class ObservedFeature:
    key: FeatureKey
    file: str
    record: int
    """The first record that has the feature, in `file`."""
    present: int = 0
    has_malformed: bool = False
    kinds: Counter[int] = field(default_factory=Counter)
    lengths: ValueCounts = field(default_factory=ValueCounts)
    """The number of values in each record where it has a kind. For a feature list, its narrowest and widest step."""
    steps: ValueCounts = field(default_factory=ValueCounts)
    sizes: ValueCounts = field(default_factory=ValueCounts)
    contents: Counter[str] = field(default_factory=Counter)
    pixels: Counter[tuple[str, str, int]] = field(default_factory=Counter)
    """Counts the values whose size matches an image, by (height feature, width feature, bytes per pixel)."""
    has_16_bit_png: bool = False
    sample: bytes = b""
    """Some bytes from the middle of a binary value, where a picture is least likely to be blank."""

    @property
    def kind(self) -> int:
        """The kind of list that most records use."""
        return self.kinds.most_common(1)[0][0] if self.kinds else NO_KIND

    @property
    def content(self) -> str:
        """The most frequent content label. Images of all formats count together."""
        if self.share(content.IMAGES) >= _HALF:
            return max(content.IMAGES, key=lambda label: self.contents[label])
        is_binary = self.share((content.BINARY,)) > _HALF
        if self.pixel_layout or (is_binary and content.square_shape(self.sizes.only or 0)):
            return content.PIXELS
        return next((label for label, _ in self.contents.most_common() if label != content.EMPTY), content.EMPTY)

    @property
    def pixel_layout(self) -> tuple[str, str, int] | None:
        """The key of `pixels` that fits every value, if most values are raw bytes."""
        if self.share((content.BINARY, content.OTHER_TEXT)) <= _HALF:
            return None
        return next((layout for layout, count in self.pixels.items() if count == self.contents.total()), None)

    @property
    def is_text(self) -> bool:
        """Whether the values are text.

        Short raw values can look like text by chance, but then they all have one size.
        """
        if self.sizes.only in _SIZES_OF_NUMBERS and not self.contents[content.TEXT]:
            return False
        needed = _HALF if self.sizes.only is None else _NEARLY_ALL
        return self.share(content.TEXTS) > needed

    def share(self, labels: tuple[str, ...]) -> float:
        """Return the fraction of the non-empty values that have one of these labels."""
        not_empty = self.contents.total() - self.contents[content.EMPTY]
        return sum(self.contents[label] for label in labels) / max(1, not_empty)

    def report(self) -> FeatureReport:
        kinds = {LIST_NAMES[kind]: count for kind, count in self.kinds.most_common()}
        if untyped := self.present - self.kinds.total():
            kinds["no kind"] = untyped
        raw = self.content == content.PIXELS
        return FeatureReport(
            name=self.key.name,
            feature_list=self.key.in_list,
            kinds=kinds,
            present=self.present,
            lengths=self.lengths.span,
            steps=self.steps.span if self.key.in_list else None,
            contents={content.PIXELS: self.contents.total()} if raw else dict(self.contents.most_common()),
            sizes=self.sizes.span if self.sizes else None,
        )


class ObservedFeatures(dict[FeatureKey, ObservedFeature]):
    records = 0

    @property
    def sequences(self) -> bool:
        return any(key.in_list for key in self)

    def add(self, file: str, indexes: np.ndarray, batch: ExampleBatch) -> None:
        readable = batch.readable
        self.records += int(readable.sum())
        for examples in (batch.context, batch.lists):
            for name in filter(is_text, examples.names):
                rows = examples.occurs(name) & readable
                if rows.any():
                    key = FeatureKey(name, examples is batch.lists)
                    if key not in self:
                        self[key] = ObservedFeature(key, file, int(indexes[rows.argmax()]))
                    _observe(self[key], examples, rows)
        if len(self) > MAX_FEATURES:
            raise DataError(f"{file}: the records have more than {MAX_FEATURES:,} different feature names, the limit.")


def _observe(profile: ObservedFeature, examples: Examples, rows: np.ndarray) -> None:
    name = profile.key.name
    kinds, counts = examples.shape(name)
    kinds = np.where(rows, kinds, NO_KIND)
    profile.present += int(rows.sum())
    profile.has_malformed |= bool(np.isin(kinds, (MALFORMED, MIXED)).any())
    profile.kinds += Counter({kind: int((kinds == kind).sum()) for kind in LIST_NAMES})
    if profile.key.in_list:
        steps = examples.steps(name)
        stepped = rows & (steps.counts > 0)
        profile.steps.add(steps.counts[rows])
        profile.lengths.add(np.concatenate([steps.narrowest[stepped], steps.widest[stepped]]))
    else:
        profile.lengths.add(counts[kinds > NO_KIND])
    if (kinds == BYTES).any():
        _observe_bytes(profile, examples, Shape(kinds, counts))


def _observe_bytes(profile: ObservedFeature, examples: Examples, shape: Shape) -> None:
    values, offsets, _ = examples.column(profile.key.name, BYTES, shape)
    sizes = np.diff(value_offsets(values))
    profile.sizes.add(sizes)
    labels, indexes = content.classify(values)
    counts = np.bincount(indexes, minlength=len(labels)).tolist()
    profile.contents.update(dict(zip(labels, counts, strict=True)))
    if "PNG" in labels and not profile.has_16_bit_png:
        pngs = (values[at].as_buffer() for at in np.flatnonzero(indexes == labels.index("PNG")).tolist())
        profile.has_16_bit_png = any(png[PNG_BIT_DEPTH:][:1].to_pybytes() == bytes([16]) for png in pngs)
    if content.BINARY in labels and not profile.sample.strip(b"\0"):
        first_binary = int((indexes == labels.index(content.BINARY)).argmax())
        value = values[first_binary].as_py()
        start = max(0, len(value) - _SAMPLE_SIZE) // 2
        start -= start % _WIDEST_ITEM
        profile.sample = value[start : start + _SAMPLE_SIZE]
    has_one_value = np.diff(offsets) == 1
    if not profile.key.in_list and has_one_value.any():
        first_values = offsets[:-1][has_one_value]
        _observe_pixels(profile, examples, has_one_value, sizes[first_values])


def _observe_pixels(profile: ObservedFeature, examples: Examples, rows: np.ndarray, sizes: np.ndarray) -> None:
    """Count the values whose size is a whole multiple of the area that two other features give."""
    for height in filter(_HEIGHT.search, examples.names):
        stem = _HEIGHT.sub("", height).lower()
        widths = [name for name in examples.names if name.lower() in (f"{stem}width", f"{stem}cols")]
        for width in widths:
            areas = (_scalars(examples, height) * _scalars(examples, width))[rows]
            pixel_sizes, rests = np.divmod(sizes, np.maximum(areas, 1))
            fits = (areas > 0) & (rests == 0) & (pixel_sizes > 0) & (pixel_sizes <= _MAX_PIXEL_SIZE)
            profile.pixels.update((height, width, pixel_size) for pixel_size in pixel_sizes[fits].tolist())


def _scalars(examples: Examples, name: str) -> np.ndarray:
    """Return each record's one integer, or 0 where it has none or several."""
    values, offsets, _ = examples.column(name, INT64)
    padded = np.append(to_numpy(values), 0)  # The offset of a last record without values lies past the end.
    return np.where(np.diff(offsets) == 1, padded[offsets[:-1]], 0)
