"""The profile, metrics and summary that each verdict keeps. A damaged one counts as missing, and is made again."""

from contextlib import suppress

from tfr_ops.catalog import Catalog
from tfr_ops.document import Document
from tfr_ops.errors import DataError
from tfr_ops.profiles.metrics import Metrics, UsedBands
from tfr_ops.profiles.profile import Profile

PROFILE_FILE = "profile.json"
METRICS_FILE = "metrics.json"
SUMMARY_FILE = "summary.json"


class Summary(Document):
    """For pages that show many verdicts."""

    records: int
    drift: dict[str, float] = {}
    bands: UsedBands | None = None
    """Verdicts of earlier releases have none."""


def load_profile(catalog: Catalog, verdict: str) -> Profile | None:
    with suppress(DataError):
        profile = Profile.find(catalog.store, Catalog.verdict_key(verdict, PROFILE_FILE))
        return profile if profile and profile.records and profile.features else None
    return None


def load_metrics(catalog: Catalog, verdict: str) -> Metrics | None:
    with suppress(DataError):
        return Metrics.find(catalog.store, Catalog.verdict_key(verdict, METRICS_FILE))
    return None


def load_summary(catalog: Catalog, verdict: str) -> Summary | None:
    with suppress(DataError):
        return Summary.find(catalog.store, Catalog.verdict_key(verdict, SUMMARY_FILE))
    return None
