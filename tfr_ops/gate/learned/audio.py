"""Clips that are longer, shorter, louder, quieter, more silent or more clipped than usual."""

from collections.abc import Iterator

from tfr_ops.gate.learned import followed
from tfr_ops.gate.learned.alarms import Alarm, share_alarm
from tfr_ops.gate.learned.feature import FeaturePast
from tfr_ops.gate.learned.shift import find_shift
from tfr_ops.gate.thresholds.numbers import Media


def sound(feature: FeaturePast) -> Iterator[Alarm]:
    if "duration p50" not in feature.stats:
        return
    for metric in (followed.SILENT, followed.CLIPPED):
        if change := feature.track(metric).share_change():
            is_gross = change.value >= Media.MOST_CLIPS and change.track.median < Media.RARE_CLIPS
            yield share_alarm("sound", feature.name, change, noun="clips", is_gross=is_gross)
    for metric in followed.SOUND:
        shift = find_shift(feature, metric)
        if shift and abs(shift.change.value - shift.change.track.median) >= metric.matters:
            yield shift.alarm("sound")
