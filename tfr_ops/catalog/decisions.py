"""What became of a verdict after the gate gave it, and `reject`."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from tfr_ops.catalog.catalog import Catalog
from tfr_ops.catalog.documents import Manifest, Partition, Rejection, Verdict
from tfr_ops.catalog.retired import has_retired_shards
from tfr_ops.catalog.version import Version
from tfr_ops.errors import UsageError

Fate = Literal["published", "accepted", "blocked", "rejected", "withdrawn", "replaced", "unpublished"]


def reject(catalog: Catalog, verdict: Verdict, who: str, why: str) -> Rejection:
    """Record that a blocked build is not wanted. It holds for any later run that arrives at the same build."""
    latest = catalog.latest()
    subject = verdict.partition or "The build"
    entry = latest.partitions.get(verdict.partition) if latest else None
    if entry and entry.verdict == verdict.key:
        raise UsageError(
            f"{subject} is published, in version {entry.version} of {catalog.uri}. Withdraw it with "
            "`tfr-ops drop` or `tfr-ops rollback`."
        )
    if verdict.passed:
        raise UsageError(f"{subject} is not blocked in {catalog.uri}, so there is nothing to reject.")
    rejection = Rejection(partition=verdict.partition, verdict=verdict.key, who=who, why=why, created=datetime.now(UTC))
    catalog.store.write(catalog.rejection_key(verdict.build), rejection.to_bytes())
    return rejection


@dataclass(frozen=True)
class Standing:
    """What has become of a verdict, as a report tells it."""

    fate: Fate
    published: Partition | None = None
    """What the latest version holds of the partition, which may be other data than the verdict's."""
    rejection: Rejection | None = None
    awaits_window: bool = False

    @property
    def headline(self) -> str:
        return {
            "published": "Published",
            "accepted": "Accepted and published",
            "blocked": "Blocked",
            "rejected": "Rejected",
            "withdrawn": "Withdrawn",
            "replaced": "Replaced",
            "unpublished": "Passed, and not published",
        }[self.fate]

    def describe(self) -> str:
        entry = self.published
        if entry and self.fate in ("published", "accepted"):
            if accepted := entry.accepted:
                decision = f"Accepted {accepted.how} by {accepted.who}"
                return f"{decision}, and published in version {entry.version}: {accepted.why}"
            if self.awaits_window:
                return f"Published in version {entry.version}. Training sees it once the window of its join has closed."
            return f"Published in version {entry.version}."
        served = f"Training sees the data of version {entry.version}." if entry else "Training does not see it."
        if self.rejection:
            when = f"{self.rejection.created:%Y-%m-%d %H:%M} UTC"
            return f"{served} Rejected by {self.rejection.who} on {when}: {self.rejection.why}"
        cause = {
            "blocked": "Nobody has accepted or rejected it.",
            "withdrawn": "This data was rolled back or dropped.",
            "replaced": "A later run has replaced this build.",
        }
        return f"{cause.get(self.fate, 'Its run has not committed it.')} {served}"


def standing(catalog: Catalog, latest: Version | None, verdict: Verdict) -> Standing:
    name = verdict.partition
    entry = latest.partitions.get(name) if latest else None
    if latest and entry and entry.verdict == verdict.key:
        return Standing("accepted" if entry.accepted else "published", entry, awaits_window=name in latest.open_windows)
    last = catalog.last_run(name)
    is_last = last is not None and last.verdict == verdict.key
    is_published = entry is not None and entry.build == verdict.build
    may_be_rejected = not verdict.passed and (is_last or not is_published)
    if may_be_rejected and (rejection := catalog.rejection(verdict.build)):
        return Standing("rejected", entry, rejection)
    if is_last and not verdict.passed:
        return Standing("blocked", entry)
    if latest and name in latest.retired:
        manifest = Manifest.find(catalog.store, Manifest.key(verdict.build))
        if manifest is None or has_retired_shards(latest, name, manifest.content):
            return Standing("withdrawn", entry)
    return Standing("unpublished" if is_last or last is None else "replaced", entry)
