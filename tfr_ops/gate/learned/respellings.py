"""Which values of a feature are known. A respelling that was published with a warning is not one of them."""

import unicodedata
from collections import Counter
from difflib import SequenceMatcher

from tfr_ops.gate.learned.feature import FeaturePast
from tfr_ops.gate.thresholds.learning import Routine
from tfr_ops.gate.thresholds.text import Categories, Respelt, Vanished
from tfr_ops.profiles.metrics import FeatureMetrics


def published_values(feature: FeaturePast) -> set[str]:
    """All values in the history, and in the season a year earlier."""
    season = [row.features[feature.name] for row in feature.past.season.values() if feature.name in row.features]
    return {value for figures in [*feature.published, *season] for value in figures.counts}


def warned_respellings(feature: FeaturePast) -> dict[str, str]:
    """The values that only came in partitions with a warning and stand for a known value, each with that value.

    One that has lasted is the new spelling, and is left out.
    """
    marked = feature.past.marked("values", feature.name)
    if not marked.any():
        return {}
    rows = [row.features.get(feature.name) for row in feature.past.rows.values()]
    established = Counter[str]()
    came_in: dict[str, list[FeatureMetrics]] = {}
    for figures, is_marked in zip(rows, marked, strict=True):
        if figures and not is_marked:
            established.update(figures.counts)
    for figures, is_marked in zip(rows, marked, strict=True):
        if figures and is_marked:
            for value in figures.counts.keys() - established.keys():
                came_in.setdefault(value, []).append(figures)
    latest = [rows[place] for place in feature.past.by_distance[: Routine.WARNINGS]]
    commonest = [value for value, _ in established.most_common(Respelt.MAX_COMPARED)]
    respellings = {}
    for value in sorted(came_in, key=feature.now.share, reverse=True)[: Categories.WATCHED]:
        has_lasted = all(figures and value in figures.counts for figures in latest)
        if not has_lasted and (original := _alike(value, commonest) or _replaced(feature, value, came_in[value])):
            respellings[value] = original
    return respellings


def letters(value: str) -> str:
    """The value without its case, accents, spaces and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", value.casefold())))


def _alike(value: str, known: list[str]) -> str | None:
    """A known value that is written nearly the same. Other digits make another value, as in "Line 1" and "Line 2"."""
    matcher = SequenceMatcher(b=letters(value))
    for other in known:
        if _digits(other) == _digits(value):
            matcher.set_seq1(letters(other))
            if matcher.quick_ratio() >= Respelt.SIMILAR and matcher.ratio() >= Respelt.SIMILAR:
                return other
    return None


def _replaced(feature: FeaturePast, value: str, partitions: list[FeatureMetrics]) -> str | None:
    """A usual category that was absent whenever this value came, and whose share it took."""
    share = max(figures.share(value) for figures in partitions)
    for other in feature.usual_categories[: Categories.WATCHED]:
        if other != value and not any(other in figures.counts for figures in partitions):
            usual_share = feature.category_track(other).median
            if usual_share >= Vanished.MIN_SHARE and share >= Vanished.HINT_GAINED * usual_share:
                return other
    return None


def _digits(value: str) -> str:
    return "".join(filter(str.isdigit, value))
