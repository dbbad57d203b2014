"""A table may name a part of a recording by its times, as NeMo's manifests do with `offset` and `duration`."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import pyarrow as pa

from tfr_ops.findings import Finding, quoted
from tfr_ops.media.spans import Span
from tfr_ops.readers.columns import folded
from tfr_ops.spec import Feature, Features
from tfr_ops.spec.features import Segment

TIME = Feature(type="float64", optional=True)
_SUFFIXES = ("", "_time", "time", "_s", "_sec", "_secs", "_seconds", "_ms", "_sample", "_frame")
_STARTS = [word + suffix for word in ("start", "begin", "onset", "offset") for suffix in _SUFFIXES]
_ENDS = [word + suffix for word in ("end", "stop", "offset") for suffix in _SUFFIXES]
_DURATIONS = ["duration" + suffix for suffix in _SUFFIXES]


class SpanColumns(NamedTuple):
    segment: Segment
    is_certain: bool
    """False for times that may as well be those of an event within the clip."""

    @property
    def names(self) -> tuple[str, str]:
        return self.segment.start, self.segment.end or self.segment.duration or ""

    def spans(self, times_of: Callable[[str], pa.Array]) -> list[Span | None]:
        """Each record's span. `times_of` gives a feature's values as TIME."""
        unit = self.segment.unit if self.is_certain else None
        starts, seconds = (_finite(times_of(name)) for name in self.names)
        spans: list[Span | None] = []
        for start, second in zip(starts, seconds, strict=True):
            if second is None or second <= 0:  # Writers put 0 or -1 for "to the end".
                spans.append(Span(start, None, unit) if start else None)
            else:
                length = second - (start or 0) if self.segment.end else second
                spans.append(Span(start or 0, length, unit))
        return spans

    def doubt(self, name: str) -> Finding:
        start, second = map(quoted, self.names)
        return _finding(name, f"{start} and {second} cover only a part of some recordings.", self.segment)


def span_columns(name: str, features: Features) -> SpanColumns | None:
    """The features that give the times of an audio feature's clips, if there are any."""
    feature = features[name]
    if feature.type != "audio" or feature.segment is False:
        return None
    if feature.segment:
        return SpanColumns(feature.segment, is_certain=True)
    numbers = [other for other in features if features[other].is_numeric and not features[other].shape]
    return _among({folded(features[other].columns(other)[0]): other for other in numbers})


def undeclared_spans(features: Features, columns: Iterable[str], unread: Iterable[str]) -> list[Finding]:
    """An error where the source has such times, and the spec neither reads them nor says that they do not count."""
    left_out = set(unread)
    times = _among({folded(column): column for column in columns})
    if times is None or left_out.isdisjoint(times.names):
        return []
    start, second = map(quoted, times.names)
    fault = f"The columns {start} and {second} may name a part of each recording. Declare both as features."
    undecided = [name for name, feature in features.items() if feature.type == "audio" and feature.segment is None]
    return [_finding(name, fault, times.segment) for name in undecided]


def _among(names: dict[str, str]) -> SpanColumns | None:
    """`names` are by their folded spellings."""
    if "offset" in names and "duration" in names:
        return SpanColumns(Segment(start=names["offset"], duration=names["duration"]), is_certain=True)
    start = next((names[word] for word in _STARTS if word in names), None)
    end = next((names[word] for word in _ENDS if word in names and names[word] != start), None)
    duration = next((names[word] for word in _DURATIONS if word in names), None)
    if start is None or not (end or duration):
        return None
    return SpanColumns(Segment(start=start, end=end, duration=None if end else duration), is_certain=False)


def _finding(name: str, fault: str, segment: Segment) -> Finding:
    setting = ", ".join(f"{key}: {value}" for key, value in segment.settings().items())
    message = (
        f"{fault} To store only that part, give {quoted(name)} `segment: {{{setting}}}`, with a `unit` unless they "
        "are seconds. To store whole files, give it `segment: false`."
    )
    return Finding(check="segment", feature=name, severity="error", message=message)


def _finite(times: pa.Array) -> list[float | None]:
    return [time if time is not None and math.isfinite(time) else None for time in times.to_pylist()]
