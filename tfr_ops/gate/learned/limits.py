"""The learned limits that TFDV has a rule for, so that the verdict's schema can carry them."""

import math
from collections.abc import Mapping

from tfr_ops.gate.inputs import Policy
from tfr_ops.gate.judgement import LearnedLimits
from tfr_ops.gate.learned.categories import is_categorical, known_categories, usual_mass
from tfr_ops.gate.learned.feature import FeaturePast
from tfr_ops.gate.learned.past import Past
from tfr_ops.gate.learned.presence import share_track
from tfr_ops.gate.learned.volume import volume_band

_MARGIN = 0.05


def learned_limits(past: Past, features: Mapping[str, FeaturePast], policy: Policy) -> LearnedLimits:
    """Those beyond which the gate warns."""
    limits, levels = LearnedLimits(), policy.validation.learned_levels
    if "warning" in levels("volume") and (learned := volume_band(past)):
        limits.records = math.floor(learned[1].low), math.ceil(min(learned[1].high, 2**62))
    for name, feature in features.items():
        if "warning" in levels("presence", name) and len(track := share_track(feature, "missing")):
            band = track.share_band()
            limits.presence[name] = round(max(0, 1 - max(band.high, band.usual[1] + _MARGIN)), 3)
        if "warning" in levels("domain", name) and is_categorical(feature):
            band = usual_mass(feature).share_band(guess=0.04)
            mass = round(max(0, min(band.low, band.usual[0] - 2 * _MARGIN)), 3)
            limits.domains[name] = sorted(known_categories(feature)), mass
    return limits
