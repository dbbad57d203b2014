"""What monitoring asks of a dataset: how fresh it is, and which partitions are undecided or missing."""

from datetime import UTC, datetime, timedelta

from pydantic import BaseModel

from tfr_ops.catalog import Catalog, Rejection, Version
from tfr_ops.errors import UsageError
from tfr_ops.profiles.timeline import gaps_between, natural_key


class Health(BaseModel, frozen=True):
    dataset: str
    ok: bool
    stale: bool
    version: int | None
    records: int
    splits: dict[str, int]
    partitions: int
    newest_partition: str | None
    published: datetime | None
    """When the latest version last got data. A rollback or a drop brings none."""
    age_seconds: float | None
    max_age_seconds: float | None
    blocked: list[str | None]
    """Neither accepted nor rejected. None stands for a dataset without partitions."""
    rejected: list[Rejection]
    missing: list[str]
    """Dates up to the last one that ran, which are neither published, blocked nor rejected."""


def health(catalog: Catalog, max_age: timedelta | None = None) -> Health:
    latest = catalog.latest()
    runs = catalog.blocked_runs()
    if latest is None and not runs:
        catalog.require_version()
    rejections = catalog.rejections_of(runs)
    names = set(latest.partitions if latest else ())
    published = _last_published(catalog, latest) if latest and names else None
    age = max((datetime.now(UTC) - published).total_seconds(), 0) if published else None
    stale = max_age is not None and (age is None or age > max_age.total_seconds())
    blocked = [run.partition or None for run in runs if run.partition not in rejections]
    known = names | {run.partition for run in runs}
    dropped = set(latest.retired if latest else ()) - known - {""}
    return Health(
        dataset=catalog.uri,
        ok=not (stale or blocked),
        stale=stale,
        version=latest.version if latest else None,
        records=latest.records if latest else 0,
        splits=latest.splits if latest else {},
        partitions=len(names),
        newest_partition=max(names, key=natural_key, default=None) or None,
        published=published,
        age_seconds=age and round(age, 3),
        max_age_seconds=None if max_age is None else max_age.total_seconds(),
        blocked=blocked,
        rejected=list(rejections.values()),
        missing=sorted({*gaps_between(known | dropped), *dropped}, key=natural_key),
    )


def _last_published(catalog: Catalog, latest: Version) -> datetime:
    entry = max(latest.partitions.values(), key=lambda partition: partition.version)
    try:
        created = catalog.version(entry.version).created
    except UsageError:  # gc has removed that version, but not the verdict that it was published on.
        created = None
    return created or catalog.verdict(entry.verdict).created
