"""The result of a run over one partition: as JSON, a line of `tfr-ops run --json`, and as text, an alert."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import BaseModel, Field

from tfr_ops import wording
from tfr_ops.catalog import Catalog, Commit, Rejection, Shard, Verdict, Version
from tfr_ops.errors import DataError
from tfr_ops.findings import COULD_NOT_RUN, Counts, Finding, heading

Status = Literal["published", "unchanged", "blocked", "passed"]
"""Only a dry run has `passed`."""

_MAX_FINDINGS = 5
_START_KEPT = 400
_END_KEPT = 500


class ShardInfo(BaseModel, frozen=True):
    uri: str
    split: str
    records: int


class RunResult(BaseModel, frozen=True):
    """How a run over one partition has ended. `tfr_ops.run` returns it, and `tfr-ops run --json` prints it.

    Args:
        status: "published", "unchanged" or "blocked". A dry run that is not blocked has "passed".
        dataset: The dataset's location, as `open_dataset` takes it.
        version: The version that holds the partition. If the run was blocked or dry, it is the latest version, which
            is as it was, or None if there is none.
        partition: The partition's name, or None for a source without partitions.
        records: How many records were read, and what became of them. If the run was blocked, `published` counts
            those that accepting it would publish.
        shards: The location, the split and the number of records of each TFRecord file.
        findings: The errors and warnings of the checks.
        notes: What could not be judged, such as drift with no baseline. A note neither blocks nor alerts.
        report: The location of the HTML report.
        verdict: The key of the verdict, as `tfr-ops accept --verdict` takes it.
        rejection: Who rejected the same build before, and why, if the run was blocked.
        dependents: The results of the other partitions that `tfr_ops.run` has built again, since they look back on
            changed data. `version` is then the one that holds them all.
    """

    status: Status
    dataset: str
    version: int | None
    partition: str | None
    records: Counts
    shards: list[ShardInfo]
    findings: list[Finding]
    notes: list[str]
    report: str
    verdict: str
    rejection: Rejection | None = None
    dependents: list["RunResult"] = Field(default=[], exclude=True)

    @property
    def acceptable(self) -> bool:
        """False if a finding is one that nobody can vouch for, such as a corrupt shard."""
        return all(finding.acceptable for finding in self.findings)

    def raise_for_status(self) -> Self:
        """Raise a DataError with the findings if it or a dependent was blocked, and otherwise return this result."""
        results: list[RunResult] = [self, *self.dependents]
        for result in results:
            if result.status == "blocked":
                raise DataError(".\n".join(alert_text(self.dataset.rpartition("/")[2], result)))
        return self

    @classmethod
    def of_commit(cls, catalog: Catalog, commit: Commit, partition: str) -> Self:
        return cls.of_entry("published" if commit.is_new else "unchanged", catalog, commit.version, partition)

    @classmethod
    def of_entry(cls, status: Status, catalog: Catalog, version: Version, partition: str) -> Self:
        entry = version.partitions[partition]
        verdict = catalog.verdict(entry.verdict)
        return cls._of(status, catalog, version.version, verdict, entry.counts, catalog.shards_of(entry))

    @classmethod
    def of_verdict(cls, status: Status, catalog: Catalog, version: int | None, verdict: Verdict) -> Self:
        manifest = catalog.manifest(verdict.build, verdict.manifest_sha256)
        return cls._of(status, catalog, version, verdict, manifest.counts, manifest.shards)

    @classmethod
    def _of(
        cls,
        status: Status,
        catalog: Catalog,
        version: int | None,
        verdict: Verdict,
        counts: Counts,
        shards: list[Shard],
    ) -> Self:
        return cls(
            status=status,
            dataset=catalog.uri,
            version=version,
            partition=verdict.partition or None,
            records=counts,
            shards=[
                ShardInfo(uri=catalog.store.uri(shard.path), split=shard.split, records=shard.records)
                for shard in shards
            ],
            findings=verdict.findings,
            notes=verdict.notes,
            report=catalog.report_uri(verdict.key),
            verdict=verdict.key,
            rejection=catalog.rejection(verdict.build) if status == "blocked" else None,
        )


def alert_text(
    dataset_name: str, result: RunResult, link: str | None = None, *, in_rebuild: bool = False
) -> tuple[str, str]:
    """The title and the body of the alert on this result. `link` is the report's address, if a server shows it."""
    title = " ".join(filter(None, [dataset_name, result.partition]))
    verb = "is" if result.status == "blocked" else "was"
    return f"{title} {verb} {outcome_of(result, in_rebuild=in_rebuild)}", describe(result, link, in_rebuild=in_rebuild)


def outcome_of(result: RunResult, *, in_rebuild: bool) -> str:
    if result.status == "blocked":
        return "blocked in a rebuild" if in_rebuild else "blocked"
    return "rebuilt with warnings" if in_rebuild else "published with warnings"


def describe(result: RunResult, link: str | None = None, *, in_rebuild: bool = False) -> str:
    counts = result.records
    lines = [f"Dataset: {result.dataset}"]
    if result.partition:
        lines.append(f"Partition: {result.partition}")
    if result.status == "blocked":
        lines.append("Nothing was published.")
    elif in_rebuild:
        lines.append("It is published when the whole rebuild is.")
    else:
        lines.append(f"It is in version {result.version}.")
    if result.rejection:
        lines.append(f"{result.rejection.who} has rejected this data: {result.rejection.why}")
    added = f", {counts.added:,} added" if counts.added else ""
    merged = f", {counts.merged:,} merged" if counts.merged else ""
    left_out = f"{counts.quarantined:,} quarantined, {counts.filtered:,} filtered"
    lines += [f"Records: {counts.read:,} read{added}, {left_out}{merged}", ""]
    lines += finding_lines(result.findings)
    lines += ["", f"Report: {link or result.report}"]
    if command := suggested_accept(result):
        lines.append(f"If the data is right: {command}")
    return "\n".join(lines)


def finding_lines(findings: Sequence[Finding]) -> list[str]:
    """The first few, for an alert. A long one loses its middle, since its end says what to do."""
    lines = []
    for finding in findings[:_MAX_FINDINGS]:
        topic = heading(finding.check, finding.feature)
        line = " ".join(f"- {finding.severity} ({topic}): {finding.message}".split())
        if len(line) > _START_KEPT + _END_KEPT:
            line = f"{line[:_START_KEPT]} ... {line[-_END_KEPT:]}"
        lines.append(line)
    if more := findings[_MAX_FINDINGS:]:
        lines.append(f"- and {len(more)} more")
    return lines


def suggested_accept(result: RunResult) -> str | None:
    """The command that accepts a blocked build. There is none after a rejection, or where a check has to be fixed."""
    failed = any(finding.message.startswith(COULD_NOT_RUN) for finding in result.findings)
    if result.status != "blocked" or failed or not result.acceptable or result.rejection:
        return None
    return wording.accept_command(result.dataset, result.partition, result.verdict)
