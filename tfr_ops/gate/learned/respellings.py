"""Which values of a feature are known. A respelling that was published with a warning is not one of them."""

import re
import unicodedata
from collections import Counter
from difflib import SequenceMatcher

from tfr_ops.gate.learned.feature import FeaturePast
from tfr_ops.gate.thresholds.learning import LONG_HISTORY, SHORT_HISTORY
from tfr_ops.gate.thresholds.text import CommonCategories, Respelt, Vanished
from tfr_ops.profiles.metrics import FeatureMetrics


def published_values(feature: FeaturePast) -> set[str]:
    """All values in the history, and in the season a year earlier."""
    season = [row.features[feature.name] for row in feature.past.season.values() if feature.name in row.features]
    return {value for figures in [*feature.published, *season] for value in figures.counts}


def warned_respellings(feature: FeaturePast) -> dict[str, str]:
    """The values that only came in partitions with a warning and stand for a known value, each with that value.

    One that most partitions have is how the feed is written, and is left out.
    """
    marked = feature.past.marked("values", feature.name)
    if not marked.any():
        return {}
    established = Counter[str]()
    came_in: dict[str, list[FeatureMetrics]] = {}
    for row, is_marked in zip(feature.past.rows.values(), marked, strict=True):
        figures = row.features.get(feature.name)
        if figures and is_marked:
            for value in figures.counts:
                came_in.setdefault(value, []).append(figures)
        elif figures:
            established.update(figures.counts)
    most = max(len(marked) / 2, LONG_HISTORY)
    suspects = [value for value in came_in if value not in established and len(came_in[value]) <= most]
    suspects.sort(key=lambda value: -feature.now.counts.get(value, 0))
    commonest = [value for value, _ in established.most_common(Respelt.MAX_COMPARED)]
    respellings = {}
    for value in suspects[: CommonCategories.WATCHED]:
        original = _alike(value, commonest) or _replaced(feature, value, came_in[value])
        if original and not has_taken_over(feature, value, original, LONG_HISTORY):
            respellings[value] = original
    return respellings


def has_taken_over(feature: FeaturePast, value: str, original: str, partitions: int) -> bool:
    """Whether each of the nearest partitions has the value.

    The same letters in two spellings side by side are a fault however long that lasts.
    """
    if letters(value) == letters(original) and original in feature.now.counts:
        return False
    rows = list(feature.past.rows.values())
    nearest = [rows[place].features.get(feature.name) for place in feature.past.by_distance[:partitions]]
    return len(nearest) == partitions and all(figures and value in figures.counts for figures in nearest)


def letters(value: str) -> str:
    """The value without its case, accents, spaces and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", value.casefold())))


def _alike(value: str, known: list[str]) -> str | None:
    """A known value that is written nearly the same. "Line 1" and "Line 2", or "Gate A" and "Gate B", differ."""
    plain = letters(value)
    if same := next((other for other in known if letters(other) == plain), None):
        return same
    matcher = SequenceMatcher(b=plain)
    for other in known:
        if _tags(other) == _tags(value):
            matcher.set_seq1(letters(other))
            if matcher.quick_ratio() >= Respelt.SIMILAR and matcher.ratio() >= Respelt.SIMILAR:
                return other
    return None


def _replaced(feature: FeaturePast, value: str, partitions: list[FeatureMetrics]) -> str | None:
    """A usual category that was absent whenever this value came, and whose share it took."""
    if len(feature.earlier) < SHORT_HISTORY:  # What seems usual may be one of a row of passing values.
        return None
    share = max(figures.share(value) for figures in partitions)
    for other in feature.usual_categories[: CommonCategories.WATCHED]:
        if other != value and not any(other in figures.counts for figures in partitions):
            usual_share = feature.category_track(other).median
            if usual_share >= Vanished.MIN_SHARE and share >= Vanished.HINT_GAINED * usual_share:
                return other
    return None


def _tags(value: str) -> list[str]:
    """The numbers and the words of one or two letters in a value."""
    return re.findall(r"\d+|\b\w{1,2}\b", value.casefold().replace("_", " "))
