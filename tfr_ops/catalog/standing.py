"""Where a partition stands: the one answer that commands, pages, alerts, tasks and `gc` all go by."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cache, partial
from typing import Literal

from tfr_ops.catalog.catalog import Catalog
from tfr_ops.catalog.documents import AcceptanceRecord, LastRun, Partition, Rejection, Verdict
from tfr_ops.catalog.retired import has_retired_shards
from tfr_ops.catalog.shown import shown_key
from tfr_ops.catalog.version import Version
from tfr_ops.storage import fetch_ahead

Fate = Literal["published", "accepted", "blocked", "rejected", "withdrawn", "replaced", "unpublished", "missing"]

_HEADLINES: dict[Fate, str] = {
    "published": "Published",
    "accepted": "Accepted and published",
    "blocked": "Blocked",
    "rejected": "Rejected",
    "withdrawn": "Withdrawn",
    "replaced": "Replaced",
    "unpublished": "Passed, and not published",
    "missing": "Missing",
}


@dataclass(frozen=True)
class Standing:
    """What has become of a partition, or of one verdict on it."""

    partition: str
    fate: Fate
    verdict: str | None = None
    """The key of the verdict that the fate is about."""
    published: Partition | None = None
    """What the latest version holds of the partition, which may be other data than the verdict's."""
    rebuild: str | None = None
    """The draft that the verdict was given in."""
    rejection: Rejection | None = None
    accepted: AcceptanceRecord | None = None
    """An acceptance of the verdict that the latest version does not hold."""
    awaits_window: bool = False
    find_withdrawal: Callable[[], Version | None] = field(default=lambda: None, compare=False, repr=False)
    """Gives the rollback or the drop that withdrew the data. It reads several versions, so it is called on demand."""

    @property
    def is_published(self) -> bool:
        return self.fate in ("published", "accepted")

    @property
    def can_be_decided(self) -> bool:
        """Whether the gate has blocked it. A rejection can be overruled."""
        return self.fate in ("blocked", "rejected")

    @property
    def headline(self) -> str:
        if self.accepted and self.fate in ("blocked", "unpublished"):
            return "Accepted, and not published"
        return _HEADLINES[self.fate]

    def describe(self) -> str:
        """Who decided what, what happened next, and what training sees."""
        entry = self.published
        if entry and self.is_published:
            return self._describe_published(entry)
        served = f"Training sees the data of version {entry.version}." if entry else "Training does not see it."
        if rejection := self.rejection:
            return f"{served} Rejected by {rejection.who} on {_in_words(rejection.created)}: {rejection.why}"
        sentences = [self._what_happened(), served]
        if record := self.accepted:
            acceptance = record.acceptance
            decision = f"Accepted {acceptance.how} by {acceptance.who} on {_in_words(record.created)}"
            sentences.insert(0, _sentence(f"{decision}: {acceptance.why}"))
        return " ".join(sentences)

    def _describe_published(self, entry: Partition) -> str:
        if accepted := entry.accepted:
            decision = f"Accepted {accepted.how} by {accepted.who}"
            return f"{decision}, and published in version {entry.version}: {accepted.why}"
        if self.awaits_window:
            return f"Published in version {entry.version}. Training sees it once the window of its join has closed."
        return f"Published in version {entry.version}."

    def _what_happened(self) -> str:
        match self.fate:
            case "blocked" if self.accepted:
                return "Publishing it has not succeeded."
            case "blocked":
                return "Nobody has accepted or rejected it."
            case "withdrawn":
                return _describe_withdrawal(self.find_withdrawal())
            case "replaced":
                return "A later run has replaced this build."
            case "missing":
                return "No run has read any data for it."
        return "Its rebuild has not been committed." if self.rebuild else "Its run has not committed it."


class Standings:
    """The standings in one dataset, or in one rebuild's draft, as of its latest version."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.latest = catalog.latest()
        self._version = cache(catalog.find_version)

    def of(self, partition: str) -> Standing:
        return self._of_partition(partition, self.catalog.last_run(partition))

    def of_runs(self) -> list[Standing]:
        """The standing of each partition that a run has judged, in the order of their names."""
        return list(fetch_ahead(lambda run: self._of_partition(run.partition, run), self.catalog.last_runs()))

    def blocked(self) -> list[Standing]:
        """The partitions that the gate has blocked, and that wait for someone."""
        return [standing for standing in self.of_runs() if standing.fate == "blocked"]

    def to_judge_again(self) -> list[str]:
        """The blocked partitions that a new normal may let through. Those of a rebuild are judged in its draft."""
        return [standing.partition for standing in self.blocked() if standing.rebuild == self.catalog.rebuild]

    def of_verdict(self, verdict: Verdict) -> Standing:
        """A verdict stands and falls with a later one that says the same of the same build."""
        last = self.catalog.last_run(verdict.partition)
        entry = self._entry(verdict.partition)
        if entry and entry.verdict == verdict.key:
            return self._published(verdict.partition, entry)
        if last and self._says_the_same(last, verdict):
            return self._of_run(last)
        standing = self._of_run(LastRun.of(verdict))
        is_same_build = entry is not None and entry.build == verdict.build
        if standing.fate == "withdrawn" or (standing.fate == "rejected" and not is_same_build):
            return standing
        return replace(standing, fate="replaced" if last else "unpublished", rejection=None)

    def _of_partition(self, partition: str, last: LastRun | None) -> Standing:
        entry = self._entry(partition)
        standing = self._of_run(last) if last else None
        if standing and standing.can_be_decided:
            return standing
        if entry:
            return self._published(partition, entry)
        was_withdrawn = self.latest is not None and partition in self.latest.retired
        return standing or Standing(partition, "withdrawn" if was_withdrawn else "missing")

    def _of_run(self, run: LastRun) -> Standing:
        entry = self._entry(run.partition)
        if entry and entry.verdict == run.verdict:
            return self._published(run.partition, entry)
        rejection, accepted = (None, None) if run.passed else self._decision_on(run)
        standing = Standing(run.partition, "blocked", run.verdict, entry, run.rebuild, rejection, accepted)
        if rejection:
            return replace(standing, fate="rejected")
        if self._was_withdrawn(run, accepted):
            return replace(standing, fate="withdrawn", find_withdrawal=partial(self._withdrawal, run))
        is_in_a_draft = accepted is not None and run.rebuild not in (None, self.catalog.rebuild)
        return replace(standing, fate="unpublished") if run.passed or is_in_a_draft else standing

    def _entry(self, partition: str) -> Partition | None:
        return self.latest.partitions.get(partition) if self.latest else None

    def _published(self, partition: str, entry: Partition) -> Standing:
        assert self.latest is not None
        fate: Fate = "accepted" if entry.accepted else "published"
        return Standing(partition, fate, entry.verdict, entry, awaits_window=partition in self.latest.open_windows)

    def _says_the_same(self, last: LastRun, verdict: Verdict) -> bool:
        if last.verdict == verdict.key:
            return True
        later = self.catalog.find_verdict(last.verdict) if last.build == verdict.build else None
        return later is not None and shown_key(later.key, later.findings) == shown_key(verdict.key, verdict.findings)

    def _decision_on(self, run: LastRun) -> tuple[Rejection | None, AcceptanceRecord | None]:
        """The later of the two. A rejection holds for the build, and an acceptance for one verdict on it."""
        rejection = self.catalog.rejection(run.build)
        accepted = self.catalog.acceptance(run.build)
        if accepted and rejection and accepted.created < rejection.created:
            return rejection, None
        if accepted:
            return None, accepted if accepted.verdict == run.verdict else None
        return rejection, None

    def _was_withdrawn(self, run: LastRun, accepted: AcceptanceRecord | None) -> bool:
        """Whether the run's data was published and then undone. One that only arrives at such data is blocked."""
        if self.latest is None or run.partition not in self.latest.retired:
            return False
        content = self._content(run)
        if content and not has_retired_shards(self.latest, run.partition, content):
            return False
        if run.passed or (accepted and accepted.is_committed):
            return True
        verdict = self.catalog.find_verdict(run.verdict)
        return verdict is None or all(finding.check != "retired" for finding in verdict.findings)

    def _content(self, run: LastRun) -> str | None:
        """None once `gc` has removed the build."""
        manifest = self.catalog.find_manifest(run.build)
        return manifest.content if manifest else None

    def _withdrawal(self, run: LastRun) -> Version | None:
        """The version that retired the run's data, unless `gc` has removed that."""
        assert self.latest is not None
        if (content := self._content(run)) is None:
            return None

        def has_retired_it(number: int) -> bool:
            version = self._version(number)
            return version is not None and has_retired_shards(version, run.partition, content)

        numbers = range((run.since or 0) + 1, self.latest.version + 1)
        place = bisect_left(numbers, True, key=has_retired_it)
        version = self._version(numbers[place]) if place < len(numbers) else None
        return version if version and version.action in ("rollback", "drop") else None


def _describe_withdrawal(version: Version | None) -> str:
    if version is None:
        return "This data was rolled back or dropped."
    text = "This data was rolled back" if version.action == "rollback" else "This data was dropped"
    if who := version.made_by.get("who"):
        text += f" by {who}"
    text += f" in version {version.version}"
    if why := version.made_by.get("why"):
        text += f": {why}"
    return _sentence(text)


def _sentence(text: str) -> str:
    """With a full stop, which someone's reason may have brought already."""
    return text if text.endswith((".", "!", "?")) else f"{text}."


def _in_words(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC"
