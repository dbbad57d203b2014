"""A table may name a part of a recording by its times, as NeMo's manifests do with `offset` and `duration`."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

import pyarrow as pa

from tfr_ops.findings import Finding, quoted
from tfr_ops.media.spans import Span
from tfr_ops.readers.columns import folded
from tfr_ops.spec import Feature, Features
from tfr_ops.spec.features import Segment

TIME = Feature(type="float64", optional=True)
TimesOf = Callable[[str], tuple[pa.Array, pa.Array]]
"""Gives a feature's values as they are written, and cast to TIME."""

_TIME_NAME = re.compile(
    r"(?P<prefix>(json\.)?((audio|chunk|clip|seg|segment|span|utt|utterance)[._])?)"
    r"(?P<word>start|begin|onset|offset|end|stop|duration)(?P<suffix>_?time|_(s|secs?|seconds|ms|sample|frame))?"
)
_TIME_TYPES = ("int64", "float32", "float64", "string")
_CLOCK = re.compile(r"\s*(?:(\d{1,3}):)?(\d{1,2}):(\d\d(?:[.,]\d+)?)\s*")


class SpanColumns(NamedTuple):
    segment: Segment
    is_certain: bool
    """False for times that may as well be those of an event within the clip."""

    @property
    def names(self) -> list[str]:
        return list(filter(None, (self.segment.start, self.segment.end, self.segment.duration)))

    def spans(self, times_of: TimesOf) -> list[Span | None]:
        """Each record's span, or None where it means the whole file."""
        unit = self.segment.unit if self.is_certain else None
        columns = [_numbers(*times_of(name)) for name in self.names]
        spans: list[Span | None] = []
        for start, *others in zip(*columns, strict=True):
            second = others[0] if others else None
            if second is None or second <= 0:  # Writers put 0 or -1 for "to the end".
                spans.append(Span(start, None, unit) if start else None)
            else:
                length = second - (start or 0) if self.segment.end else second
                spans.append(Span(start or 0, length, unit))
        return spans

    def finding(self, name: str, fault: str) -> Finding:
        """An error for an audio feature, which ends in the two ways to settle it."""
        setting = ", ".join(f"{key}: {value}" for key, value in self.segment.settings().items())
        message = (
            f"The times in {' and '.join(map(quoted, self.names))} {fault} To store only that part, give "
            f"{quoted(name)} `segment: {{{setting}}}`, with a `unit` unless they are seconds. To store whole files, "
            "give it `segment: false`."
        )
        return Finding(check="segment", feature=name, severity="error", message=message)


def span_columns(name: str, features: Features) -> SpanColumns | None:
    """The features that give the times of an audio feature's clips, if there are any."""
    feature = features[name]
    if feature.type != "audio" or feature.segment is False:
        return None
    if feature.segment:
        return SpanColumns(feature.segment, is_certain=True)
    scalars = [other for other in features if features[other].type in _TIME_TYPES and not features[other].shape]
    return _among({features[other].columns(other)[0]: other for other in scalars})


def undeclared_spans(features: Features, columns: Iterable[str], unread: Iterable[str]) -> list[Finding]:
    """An error where the source has such times, and the spec neither reads them nor says that they do not count."""
    undecided = [name for name, feature in features.items() if feature.type == "audio" and feature.segment is None]
    times = _among({column: column for column in columns}) if undecided else None
    if times is None or set(unread).isdisjoint(times.names):
        return []
    return [times.finding(name, "may name a part of each recording. Declare them as features.") for name in undecided]


def _among(names: dict[str, str]) -> SpanColumns | None:
    """`names` has what to call each column."""
    by_prefix: dict[str, dict[str, str]] = defaultdict(dict)
    bare = set()
    for column, name in sorted(names.items()):
        if match := _TIME_NAME.fullmatch(folded(column)):
            by_prefix[match["prefix"]].setdefault(match["word"], name)
            if not match["suffix"]:
                bare.add(name)
    for _, words in sorted(by_prefix.items()):
        if {words.get("offset"), words.get("duration")} <= bare and "onset" not in words:
            return SpanColumns(Segment(start=words["offset"], duration=words["duration"]), is_certain=True)
        start = next((words[word] for word in ("start", "begin", "onset", "offset") if word in words), None)
        end = next((words[word] for word in ("end", "stop", "offset") if words.get(word, start) != start), None)
        duration = None if end else words.get("duration")
        if start and (end or duration or start == words.get("offset")):
            return SpanColumns(Segment(start=start, end=end, duration=duration), is_certain=False)
    return None


def _numbers(written: pa.Array, cast: pa.Array) -> list[float | None]:
    """The finite times. One such as 00:01:02.500 is in seconds."""
    numbers = []
    for text, number in zip(written.to_pylist(), cast.to_pylist(), strict=True):
        if number is None and (clock := _CLOCK.fullmatch(str(text))):
            hours, minutes, seconds = clock.groups("0")
            number = 3600 * int(hours) + 60 * int(minutes) + float(seconds.replace(",", "."))
        numbers.append(number if number is not None and math.isfinite(number) else None)
    return numbers
