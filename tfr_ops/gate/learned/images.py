"""Images that are blank, look different, or occur more than once."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from tfr_ops.findings import quoted
from tfr_ops.gate.learned import followed
from tfr_ops.gate.learned.alarms import Alarm, share_chart
from tfr_ops.gate.learned.duplicates import find_excess
from tfr_ops.gate.learned.feature import FeaturePast
from tfr_ops.gate.learned.followed import Metric
from tfr_ops.gate.learned.past import Past
from tfr_ops.gate.learned.shift import Shift, find_shift
from tfr_ops.gate.thresholds.numbers import Media
from tfr_ops.gate.thresholds.records import Copies
from tfr_ops.profiles.pictures import ASPECTS, Groups, Pictures
from tfr_ops.wording import SHOWN, percent

_SHOWN_GROUPS = 8
_SHOWN_OF_A_GROUP = 3
_LONGEST_NAME = 200
_MEANINGS = {
    "brightness": "Black is 0, and white 100.",
    "contrast": "One shade is 0.",
    "sharpness": "Blur lowers it, and noise raises it.",
    "colour": "Grey is 0.",
    "warmth": "It is red less blue, so swapped channels turn it round.",
}


def picture_stats(past: Past, name: str, pictures: Pictures) -> tuple[dict[str, float], dict[str, Groups]]:
    """The shares that are followed over time, and the images behind each."""
    groups = {"blank": pictures.blank(), **pictures.copies()}
    stats = {f"{fault} of {name}": images.share for fault, images in groups.items()}
    for partition, row in past.rows.items():
        if partition == past.partition or name not in row.pictures:
            continue
        seen = pictures.seen_in(row.pictures[name], row.features[name].stats["present"], partition)
        if seen.share >= groups.get("repeat", seen).share:
            groups["repeat"] = seen
        stats[f"repeat of {name}"] = min(1, stats.get(f"repeat of {name}", 0) + seen.share)
    return stats, groups


def counted(past: Past, name: str, pictures: Pictures, groups: Mapping[str, Groups]) -> Iterator[Alarm]:
    """The shares of images that are blank, or copies of some kind."""
    for metric in followed.IMAGES:
        fault = metric.stat
        if fault not in groups or (fault == "copies" and _are_explained(groups)):
            continue
        images = groups[fault]
        matters = metric.matters if pictures.are_exact(images) else Media.NEAR_COPIES
        excess = find_excess(past, replace(metric, stat=f"{fault} of {name}", matters=matters), name, matters)
        if excess is None:
            continue
        shown = tuple(tuple(group[:_SHOWN_OF_A_GROUP]) for group in images.groups[:_SHOWN_GROUPS])
        names = _names(pictures, shown)
        message = f"{percent(excess.share)} of the images {metric.words}.{excess.usual_text}"
        if names:
            message += f" For example: {names[0]}{images.remark}."
        gross_share = Copies.GROSS_REPEAT if fault == "repeat" else Media.MOST_IMAGES
        is_gross = excess.share >= gross_share and excess.was_under(Copies.RARE_LEAK)
        chart = share_chart(excess.change, "of such images")
        yield Alarm(fault, name, message, chart, is_gross=is_gross, values=names, pictures=shown)


def looks(feature: FeaturePast, pictures: Pictures) -> Iterator[Alarm]:
    """The first aspect that has moved is reported, with the images that are furthest that way."""
    for aspect, metric in zip(ASPECTS, followed.LOOKS, strict=True):
        shift = find_shift(feature, metric)
        if shift is None and aspect not in ("colour", "warmth"):  # Grey and cold images are no worse than others.
            shift = _low_tail(feature, metric)
        if shift:
            order = np.argsort(pictures.looks[aspect] * (-1 if shift.change.rose else 1), kind="stable")
            shown = tuple((place,) for place in order[:_SHOWN_GROUPS].tolist())
            yield replace(
                shift.alarm("looks", _MEANINGS.get(aspect, "")), values=_names(pictures, shown), pictures=shown
            )
            return


def _low_tail(feature: FeaturePast, metric: Metric) -> Shift | None:
    """Some images that are far darker, flatter, blurrier or smaller than usual hardly move the other quantiles."""
    stat = f"{metric.stat}p5"
    track = feature.track(replace(followed.LOW_TAIL, stat=stat))
    if stat not in feature.stats or not len(track) or track.values.min() <= 0:
        return None
    band = track.band()
    low = max(band.low, track.values.min() / Media.TAIL_BELOW_LOWEST)
    band = replace(band, low=min(low, band.centre / Media.TAIL_BELOW_USUAL))
    _, highest_by_chance = feature.now.intervals[stat]
    change = track.change(feature.stats[stat], band) if highest_by_chance < band.low else None
    return Shift(feature.name, metric, "p5", change) if change else None


def _names(pictures: Pictures, groups: tuple[tuple[int, ...], ...]) -> tuple[str, ...]:
    """For each of the first groups, the names of its images."""
    texts = []
    for group in groups[:SHOWN]:
        if names := dict.fromkeys(pictures.names[place] for place in group if pictures.names[place]):
            texts.append(" and ".join(quoted(name, _LONGEST_NAME) for name in names))
    return tuple(dict.fromkeys(texts))


def _are_explained(groups: Mapping[str, Groups]) -> bool:
    """Whether the copies are only those in two splits or under two labels, which have their own findings."""
    reported: set[int] = set()
    for fault in groups.keys() & {"leakage", "labels"}:
        reported.update(*groups[fault].groups)
    return all(len(group) == 2 and reported.issuperset(group) for group in groups["copies"].groups)
