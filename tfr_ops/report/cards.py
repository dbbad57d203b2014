"""One card for each feature: a few figures, and its distribution over the baseline's."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tfr_ops.findings import Finding
from tfr_ops.gate import BuildProfile, History
from tfr_ops.profiles.profile import FeatureProfile
from tfr_ops.profiles.sketches import Categories, Numbers, Sketch
from tfr_ops.report.charts import Histogram, Ranking, histogram, ranking
from tfr_ops.spec import Feature
from tfr_ops.wording import moment, number, percent

_FEW_VALUES = 4
_MAX_CARDS = 200
_CLASSES_SHOWN = 20
_VALUES_SHOWN = 6
_CAPTIONS = {
    "values": "",
    "length": "list length",
    "width": "width",
    "height": "height",
    "channels": "channels",
    "format": "format",
    "duration": "seconds",
    "loudness": "loudness in dBFS",
    "silence": "silence",
    "clipping": "clipping",
}


@dataclass(frozen=True)
class Card:
    name: str
    type: str
    severity: str | None
    drift: float | None
    facts: list[tuple[str, str, str]]
    """What it is, its value, and the baseline's if there is one."""
    charts: list[tuple[str, Histogram | Ranking]]
    is_label: bool


def feature_cards(
    build: BuildProfile, history: History, findings: list[Finding], scores: dict[str, float]
) -> list[Card]:
    """The cards with findings come first. Among very many, the labels and the most drifted are kept too."""
    worst = {finding.feature: finding.severity for finding in reversed(findings)}
    cards = []
    ranked = sorted(
        build.statistics.features,
        key=lambda name: (name not in worst, build.features[name].type != "class_label", -scores.get(name, 0)),
    )
    shown = set(ranked[:_MAX_CARDS])
    for name, profile in build.statistics.features.items():
        if name not in shown:
            continue
        feature = build.features[name]
        records = sum(past.records for past in history.with_feature(name))
        before = history.statistics.features[name] if records else None
        usual = dict(_facts(feature, before, records)) if before else {}
        facts = [(what, text, usual.get(what, "")) for what, text in _facts(feature, profile, build.statistics.records)]
        kind = feature.describe_type()
        charts = list(_charts(feature, profile, before))
        cards.append(Card(name, kind, worst.get(name), scores.get(name), facts, charts, feature.type == "class_label"))
    return sorted(cards, key=lambda card: ["error", "warning", None].index(card.severity))


def _facts(feature: Feature, profile: FeatureProfile, records: int) -> Iterator[tuple[str, str]]:
    yield "missing", percent(1 - profile.present / records)
    numbers = profile.numbers()
    categories = profile.categories()
    sizes = profile.numbers("bytes")
    if numbers and numbers.count and feature.type != "bool":
        text = _text_of(feature)
        yield from [("minimum", text(numbers.min)), ("median", text(numbers.median)), ("maximum", text(numbers.max))]
        if feature.type != "timestamp":
            yield "mean", number(numbers.mean)
    if numbers and numbers.not_finite:
        yield "NaN or infinite", percent(numbers.not_finite / numbers.total)
    if categories and categories.total:
        distinct = f"{len(categories.counts):,}"
        yield "distinct", f"over {distinct}" if categories.other else distinct
    if sizes and sizes.count and feature.type != "class_label":
        yield "median bytes", number(sizes.median)


def _charts(
    feature: Feature, profile: FeatureProfile, before: FeatureProfile | None
) -> Iterator[tuple[str, Histogram | Ranking]]:
    for aspect, caption in ({"bytes": "bytes"} if feature.type == "bytes" else _CAPTIONS).items():
        sketch = profile.aspects.get(aspect)
        other = before.aspects.get(aspect) if before else None
        if sketch and sketch.total and (aspect != "length" or feature.variable):
            text = _text_of(feature) if aspect == "values" else number
            most = _CLASSES_SHOWN if feature.type == "class_label" else _VALUES_SHOWN
            if chart := _chart(sketch, other, text, most):
                yield caption, chart


def _chart(sketch: Sketch, other: Sketch | None, text: Callable[[float], str], most: int) -> Histogram | Ranking | None:
    if isinstance(sketch, Categories):
        return ranking(sketch, other if isinstance(other, Categories) and other.total else None, most)
    if not sketch.count:
        return None
    before = other if isinstance(other, Numbers) and other.count else None
    if len({*sketch.points, *(before.points if before else ())}) > _FEW_VALUES:
        return histogram(sketch, before, text)
    return ranking(_as_categories(sketch, text), _as_categories(before, text) if before else None, most)


def _as_categories(numbers: Numbers, text: Callable[[float], str]) -> Categories:
    counts: dict[str, int] = {}
    for point, weight in zip(numbers.points, numbers.weights, strict=True):
        counts[text(point)] = counts.get(text(point), 0) + round(weight)
    return Categories(counts=counts)


def _text_of(feature: Feature) -> Callable[[float], str]:
    if "bool" in (feature.type, feature.dtype):
        return lambda value: "true" if value else "false"
    return moment if feature.type == "timestamp" else number
