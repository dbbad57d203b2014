"""Each partition's state, from the store and from Airflow's runs. Only those that are shown are read."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal
from urllib.parse import unquote

from tfr_ops.catalog import WHOLE, Catalog, LastRun, Partition, Version
from tfr_ops.catalog.decisions import Standing
from tfr_ops.findings import Finding
from tfr_ops.profiles.timeline import natural_key
from tfr_ops.storage import fetch_ahead

State = Literal[
    "published", "warned", "accepted", "withdrawn", "running", "rejected", "missing", "failed", "blocked", "waiting"
]
LABELS: dict[State, str] = {
    "published": "published",
    "warned": "published with warnings",
    "accepted": "accepted and published",
    "withdrawn": "withdrawn",
    "running": "in progress",
    "rejected": "rejected",
    "missing": "no data",
    "failed": "failed",
    "blocked": "blocked",
    "waiting": "waiting for approval",
}
"""The most urgent comes last."""
_MAX_OPEN = 30


@dataclass(frozen=True)
class AskingTask:
    task_id: str
    map_index: int

    @property
    def path(self) -> str:
        """The path of its page in Airflow, below the run's."""
        return f"tasks/{self.task_id}" if self.map_index < 0 else f"tasks/{self.task_id}/mapped/{self.map_index}"


@dataclass(frozen=True)
class AirflowRun:
    run_id: str
    path: str
    """The path of its page in Airflow."""
    partition: str | None
    state: str
    ended: float | None = None
    started_by: str | None = None
    stopped_in: str | None = None
    """The task that failed or waits."""
    asked_by: AskingTask | None = None
    """The task that has the run's newest question."""
    is_waiting: bool = False
    answer: tuple[str, str] | None = None
    """Who chose what."""

    @property
    def is_active(self) -> bool:
        return self.state in ("queued", "running")


@dataclass(frozen=True)
class Entry:
    """A partition. Where a dataset has none, each version has an entry."""

    name: str
    state: State
    note: str = ""
    verdict: str | None = None
    findings: list[Finding] = field(default_factory=list)
    published: Partition | None = None
    """What training sees. Under a blocked verdict it is the data from before."""
    run: AirflowRun | None = None

    @property
    def label(self) -> str:
        return LABELS[self.state]

    @property
    def is_served(self) -> bool:
        return self.published is not None and self.published.verdict == self.verdict

    @property
    def needs_attention(self) -> bool:
        return self.state in ("missing", "failed", "blocked", "waiting")


class Overview:
    def __init__(self, catalog: Catalog, runs: Sequence[AirflowRun] = ()) -> None:
        self.catalog = catalog
        self.latest = catalog.latest()
        self.published = dict(self.latest.partitions.items()) if self.latest else {}
        self.runs = {run.run_id: run for run in runs}
        self._judged = {
            unquote(info.key.partition("=")[2].removesuffix(".json")): info.modified
            for info in catalog.store.list("runs/")
        }
        self.stored = self._judged.keys() | self.published.keys()
        self._last_runs = {self._stored_name(run.partition): run for run in runs if run.partition is not None}
        self._entries: dict[str, Entry] = {}

    def _stored_name(self, partition: str) -> str:
        """A monthly source names its partitions without the day."""
        month = partition[: len("YYYY-MM")]
        return month if partition not in self.stored and month in self.stored else partition

    @cached_property
    def names(self) -> list[str]:
        return sorted(self.stored | self._last_runs.keys(), key=natural_key)

    @property
    def is_partitioned(self) -> bool:
        return self.names != [WHOLE]

    def names_before(self, before: str | None) -> list[str]:
        return self.names if not before else [name for name in self.names if natural_key(name) < natural_key(before)]

    def entries(self, most: int, before: str | None = None) -> list[Entry]:
        """The oldest first."""
        if self.is_partitioned:
            return self._read(self.names_before(before)[-most:])
        partitions = filter(None, (version.partitions.get(WHOLE) for version in reversed(self.versions(most))))
        held = {partition.version: partition for partition in partitions}
        entries = list(fetch_ahead(lambda number: self._served(f"version {number}", held[number]), sorted(held)))
        [last] = self._read([WHOLE])
        if last.state not in ("published", "warned", "accepted"):
            entries.append(replace(last, name="last run"))
        return entries

    def open_entries(self) -> list[Entry]:
        """The entries that need someone, the newest first: among the unpublished, the failed and the last judged."""
        unpublished = [name for name in self.names if name not in self.published]
        stopped = [name for name, run in self._last_runs.items() if run.stopped_in]
        waiting = [name for name, run in self._last_runs.items() if run.is_waiting]
        recent = sorted(self._judged, key=lambda name: self._judged[name])
        names = {name for some in (unpublished, stopped, waiting, recent) for name in some[-_MAX_OPEN:]}
        entries = self._read(sorted(names | self._entries.keys(), key=natural_key, reverse=True))
        return sorted((entry for entry in entries if entry.needs_attention), key=lambda entry: entry.state != "waiting")

    def versions(self, most: int, before: int | None = None) -> list[Version]:
        """The newest first."""
        end = self.latest.version + 1 if self.latest else 1
        if before:
            end = min(end, before)
        return list(self.catalog.history(max(end - most, 1), end))[::-1]

    def _read(self, names: Iterable[str]) -> list[Entry]:
        names = list(names)
        unread = [name for name in names if name not in self._entries]
        self._entries.update(zip(unread, fetch_ahead(self._entry, unread, ahead=16), strict=True))
        return [self._entries[name] for name in names]

    def _entry(self, name: str) -> Entry:
        last = self.catalog.last_run(name) if name in self._judged else None
        stored = self._from_store(name, last)
        run = self._last_runs.get(name)
        if run is None:
            return stored
        is_last_judged = last is not None and last.run_id == run.run_id
        if is_last_judged and last and not last.passed and not stored.is_served:
            return self._blocked_in(stored, run, last)
        if run.is_active and not (is_last_judged and stored.is_served):
            if run.stopped_in == "wait":
                return replace(stored, state="missing", note="The run is waiting for the source's data.", run=run)
            return replace(stored, state="running", note="A run is under way.", run=run)
        is_newer = (run.ended or 0) > self._judged.get(name, 0)
        if run.state == "failed" and is_newer and not (is_last_judged and stored.is_served):
            served = f" Training sees the data of version {stored.published.version}." if stored.published else ""
            if run.stopped_in == "wait":
                return replace(stored, state="missing", note=f"The run found no data in the source.{served}", run=run)
            where = f" in {run.stopped_in}" if run.stopped_in else ""
            return replace(stored, state="failed", note=f"The run failed{where}. Its log says why.{served}", run=run)
        return replace(stored, run=stored.run or run)

    def _blocked_in(self, stored: Entry, run: AirflowRun, last: LastRun) -> Entry:
        rejection = self.catalog.rejection(last.build) if stored.state == "rejected" else None
        if not run.is_active or (rejection and rejection.verdict == last.verdict):
            return stored
        if run.is_waiting:
            return replace(stored, state="waiting")
        if run.answer is None:
            return stored
        who, answer = run.answer
        return replace(stored, state="running", note=f'{who} answered "{answer}". The run is carrying that out.')

    def _from_store(self, name: str, last: LastRun | None) -> Entry:
        published = self.published.get(name)
        if published and (last is None or last.passed or last.verdict == published.verdict):
            return self._served(name, published)
        if last is None:
            return Entry(name, "withdrawn", "No version holds it, and its run left no verdict.")
        verdict = self.catalog.find_verdict(last.verdict)
        findings = verdict.findings if verdict else []
        run = self.runs.get(last.run_id or "")
        entry = Entry(name, "blocked", "", verdict.key if verdict else None, findings, published, run)
        if last.passed:
            if self.latest is not None and name in self.latest.retired:
                return replace(entry, state="withdrawn", note=Standing("withdrawn").describe())
            return replace(
                entry, state="running" if last.rebuild else "failed", note=Standing("unpublished").describe()
            )
        if rejection := self.catalog.rejection(last.build):
            return replace(entry, state="rejected", note=Standing("rejected", published, rejection).describe())
        is_empty = verdict is not None and any(finding.check == "empty" for finding in findings)
        if is_empty and not self.catalog.manifest(last.build).counts.read:
            return replace(entry, state="missing")
        return replace(entry, note=f"Training sees the data of version {published.version}." if published else "")

    def _served(self, name: str, published: Partition) -> Entry:
        verdict = self.catalog.find_verdict(published.verdict)
        findings = verdict.findings if verdict else []
        state: State = "warned" if findings else "published"
        note = ""
        if published.accepted:
            state = "accepted"
            note = Standing("accepted", published).describe()
        return Entry(name, state, note, published.verdict, findings, published, self.runs.get(published.run_id or ""))
