"""Which run `show` and `report` speak of."""

from typing import TYPE_CHECKING, NamedTuple

from tfr_ops.errors import require_known

if TYPE_CHECKING:
    from tfr_ops.catalog import Catalog, Version


class Subject(NamedTuple):
    version: "Version | None"
    """None where all runs so far were blocked."""
    blocked: dict[str, str]
    """The verdict of each partition whose last run was blocked."""
    partition: str | None
    verdict: str | None
    """None where the version has no partition."""


def choose_subject(catalog: "Catalog", version: str | None, partition: str | None) -> Subject:
    """By default the last partition that is blocked, or else the last that was published."""
    blocked = {run.partition: run.verdict for run in catalog.blocked_runs()} if version is None else {}
    chosen = catalog.latest() if blocked else catalog.version(version)
    verdicts = {name: entry.verdict for name, entry in (chosen.partitions if chosen else {}).items()} | blocked
    require_known(catalog.uri, "partition", partition, verdicts)
    if partition is None:
        latest = chosen.partition if chosen and chosen.partition in verdicts else max(verdicts, default=None)
        partition = max(blocked, default=latest)
    return Subject(chosen, blocked, partition, None if partition is None else verdicts[partition])
