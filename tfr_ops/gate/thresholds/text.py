"""The thresholds on categories and on how strings are written."""


class CommonCategories:
    WATCHED = 30
    """The commonest categories, whose absence is noticed."""
    FOLLOWED = 8
    """The commonest categories, whose shares have a band. Rarer ones cannot move by a share that matters."""


class Replaced:
    """The usual categories make up less than they should."""

    RESPELT = 0.5
    """It is a respelling if this part of the new values differ from usual ones only in case or punctuation."""
    FEW_LEFT = 0.1
    """Below this share, the message asks about a respelling in any case."""
    WAS_DOMINANT = 0.5
    COLLAPSE_FACTOR = 10
    """It blocks if they always made up most of the values, and are down to a tenth of their least."""


class Respelt:
    """A value that came with a warning, and is another spelling of a known one."""

    SIMILAR = 0.85
    """The similarity of two spellings: one letter in seven may differ."""
    MAX_COMPARED = 200
    """The commonest values, with which each suspect is compared. This bounds the time."""


class Vanished:
    """A category is gone."""

    MIN_SHARE = 0.02
    MIN_EXPECTED = 3
    """A rarer category, or one of which fewer records are expected at its lowest, is absent by chance."""
    SURE_EXPECTED = 20
    """Where this many records are expected, chance leaves some even if records come in clusters."""
    COMMON = 0.15
    """A category that always had this share needs no long history."""
    LOWEST_OF_USUAL = 0.25
    MAX_VARIATION = 0.3
    """A share is steady if it never fell below a quarter of its median, and varies by less than this part of it."""
    SUCCEEDED_SHARE = 0.05
    SUCCESSOR_TOLERANCE = 0.3
    """An unsteady category counts too if it lately had this share, and a new one has nearly its last share."""
    HINT_GAINED = 0.5
    """The message asks about a respelling if new values have gained this part of what was lost."""
    GROSS_LOST = 0.2
    GROSS_GAINED = 0.7
    """It blocks if this share of the records has gone, and most of it to new values."""
    MIN_DROPPED = 3
    DROPPED_FACTOR = 3
    """Rare categories count if several go at once, and this many times as many as ever did."""


class Arrived:
    """A category is new."""

    CLOSED_RECORDS = 5
    """A list is closed if every partition has each value this often. Then there is no tail of rare ones."""
    MATTERS = 0.03
    MIN_RECORDS = 5
    FACTOR = 3
    """In an open list, new values need this share, this many records, and this many times what rare ones ever had."""
    RARE_ONE_IN = 10
    """A value is rare if it is in at most one partition of so many."""
    ROUTINE_ONE_IN = 5
    """New values are routine if one comes in every so many partitions."""


class Styles:
    TOTAL_CHANGE = 0.8
    STEADY_RANGE = 0.2
    """A change of style blocks if it takes nearly all values, after a history in which the share hardly moved."""
    HAS_PATTERN = 0.9
    """A feature has a pattern only if the usual ones cover this share. Free text has none."""
    IN_PATTERN = 0.5
    """A partition with a smaller share in the usual patterns was in another format."""


class Vocabularies:
    MIN_UNKNOWN = 0.1
    """Every vocabulary misses a tail of rare values."""
