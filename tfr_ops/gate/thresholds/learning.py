"""How much history a rule needs, how bands are drawn, what counts as routine, and how roles are recognised."""

MIN_VALUES = 10
"""Fewer values say nothing about a distribution."""
SHORT_HISTORY = 3
"""It takes this many partitions to tell a habit from a coincidence."""
LONG_HISTORY = 7
"""A week of days. With fewer partitions, only gross faults block."""
FULL_HISTORY = 14
"""Two weeks of days, so each weekday has been seen twice and the extremes are known."""


class Bands:
    FALSE_ALARMS = 0.02
    """The share of honest partitions that may leave any of their bands. Far fewer alarm, as few such changes matter."""
    METRICS_PER_FEATURE = 10
    """About this many metrics of each feature share the false alarms."""
    MIN_FEATURES = 3
    """A narrower table is counted as this wide, for the metrics of its whole records."""
    SETTLED = 10
    """With fewer partitions, a band is also as wide as its metric's guess."""
    BEYOND_WORST_ERROR = 1.25
    """Heavy tails are common, so a band reaches a little past the worst forecast so far."""
    OUTERMOST_ONE_IN = 20
    """At each end, one value in so many is left out of the range that messages call usual."""
    BETTER_FORECAST = 0.6
    """A cycle or a walk replaces the level if its error is at most this part of the level's."""
    BETTER_FORECAST_EARLY = 0.3
    """The same for a walk before the history is full, when a few values form one by chance."""
    TREND_AGREEMENT = 0.6
    """The steps in one direction outnumber the others by this share: four steps in five."""
    CYCLES_FOLLOWED = 4
    """A cycle follows this many partitions of its phase, so that it moves with the season."""


class Vetting:
    MIN_COMPARED = 3
    """A partition that was compared with fewer may itself have been faulty."""
    MIN_LATER = 5
    """It takes this many vetted partitions to overrule the first ones."""
    RANGES = 3
    """A first partition is left out if it lies this many times their range away from them."""


class Routine:
    """When what was warned of becomes usual."""

    MIN_PARTITIONS = 3
    ONE_IN = 5
    """What happens in one partition of so many is part of the feed."""
    OUTAGE_ONE_IN = 2
    """Outages come in runs, so it takes more of them."""
    DEFAULT_LIMIT_ONE_IN = 10
    """Skew and bad records at their default limits are routine sooner, as nobody has asked for those limits."""
    BAD_RECORDS_FACTOR = 3
    """Bad records stay routine up to this many times the share that one partition in ten reaches."""
    IN_A_ROW = 4
    """A change that has lasted for this many partitions is the new level."""
    RELATION_BREAKS = 2
    """A relation that has broken on this many occasions is not steady after all."""
    SHARE_OF_PHASE = 0.7
    """What happens on this share of Sundays is what Sundays are like."""
    MIN_CYCLES = 2
    MIN_OUTAGE_CYCLES = 3
    WARNINGS = 2
    """A change is warned of this many times, and is then a note."""
    COMEBACKS = 2
    """A category that has been absent, or a feature that has been at rest, in this many partitions is so at times."""
    ALIKE = 0.5
    """An earlier value was alike if it went this part of the way to the band's edge, and this one adds no more."""


class Roles:
    CONSTANT_TOP = 0.9
    """A feature is mostly constant if its commonest value typically makes up this share."""
    FILLS_PARTITION = 0.99
    FILLED_PARTITIONS = 0.25
    """Or if one value fills this share of the partitions, as 0 does for rain."""
    UNIQUE = 0.98
    """With this share of distinct values a feature names its records. A few copies are allowed for."""
    COUNTER_ADVANCES = 0.85
    """The share of partitions that lie above the one before. It allows for a restart, as at the end of a month."""
    COUNTER_LEAP = 20
    """Values that repeat and leap by this factor are in another unit, and no counter."""
    USUAL_CATEGORIES = 0.3
    """A text is categorical if its usual values make up this share. The rest may be a long tail."""
    EARLY_SINGLETONS = 0.02
    EARLY_CATEGORIES = 30
    EARLY_UNKNOWN = 0.15
    """Before values can be seen to come back, they must be few, repeat within a partition, and have an id."""
    FOLLOWS_PARTITION = 0.5
    """A time follows the partitions if its offset from them varies by less than this part of what the time does."""
    EARLY_OFFSET_DAYS = 2
    EARLY_OFFSET_SPREADS = 1.5
    LONGEST_PARTITION_DAYS = 31
    """Before that can be seen, the time must lie within two days, or little more than its spread, of the partition."""
    WANDERS = 0.25
    """A feature wanders, as the weather does, if its median varies by this part of its spread."""
    DOMINANT = 0.5
    """A value with more than this share sets the median, which then says nothing about the others."""


class NewNormal:
    REFERENCE = 5
    """The partitions on each side of an accepted change whose medians give its size."""


class Causes:
    """When several alarms are one finding."""

    STRONG_RELATION = 0.5
    """Features that usually go together this closely move together."""
    MANY_FEATURES = 4
    """If this many features move at once, the records have changed and not the columns."""
    LOST_RECORDS = 0.15
    """If categories with this share are gone and nothing took their place, that explains a fall in volume."""
    SAME_SHARE = 0.12
    """Features that are missing from shares this close are missing from the same records."""
    SAME_FACTOR = 0.35
    """In powers of ten: factors within about 2 of each other are one change of unit."""
