"""The number of records."""

import math
from collections.abc import Iterator
from dataclasses import replace

from tfr_ops.gate.learned import followed
from tfr_ops.gate.learned.alarms import Alarm, MetricChart, usually
from tfr_ops.gate.learned.bands import Band, sampling_error
from tfr_ops.gate.learned.past import Past, Track
from tfr_ops.gate.thresholds.learning import FULL_HISTORY, LONG_HISTORY
from tfr_ops.gate.thresholds.records import Volume


def volume_band(past: Past) -> tuple[Track, Band] | None:
    track = past.track(followed.RECORDS, None, lambda row: row.records, count=lambda row: 1)
    if not len(track):
        return None
    track = track.vetted(track.median / 2)
    band = track.band(noise=sampling_error(track.median), tests=None if past.place else Volume.TESTS)
    factor = Volume.MATTERS_IN_A_CYCLE if band.when or len(track) < LONG_HISTORY else Volume.MATTERS
    return track, replace(band, low=min(band.low, band.centre / factor), high=max(band.high, band.centre * factor))


def volume(past: Past) -> Iterator[Alarm]:
    learned = volume_band(past)
    if learned is None:
        return
    track, band = learned
    records = past.now.records
    change = track.change(records, band)
    if change is None:
        return
    # A business grows and shrinks, and has quiet days, so such a change is a warning only once.
    last_counts = track.nearest[0], *track.in_phase[:1]
    if any(abs(math.log(records / last)) < Volume.REPEATED_WITHIN for last in last_counts):
        change = replace(change, familiar=True)
    count = "is 1 record" if records == 1 else f"are {records:,} records"
    message = f"There {count}. There are usually {usually(change)}."
    is_gross = len(track) >= FULL_HISTORY and records < track.nearest.min() / Volume.GROSS
    yield Alarm("volume", None, message, MetricChart(change, track.metric.words), is_gross=is_gross)
