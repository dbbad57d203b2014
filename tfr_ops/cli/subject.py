"""Which run a command speaks of."""

from typing import TYPE_CHECKING, NamedTuple

from tfr_ops.errors import UsageError, require_known
from tfr_ops.profiles.timeline import natural_key
from tfr_ops.wording import listed

if TYPE_CHECKING:
    from tfr_ops.catalog import Catalog, LastRun, Rejection, Version


class Subject(NamedTuple):
    """A version and one of its partitions, with the runs that are not in it."""

    version: "Version | None"
    """None where all runs so far were blocked."""
    blocked: dict[str, str]
    """The verdict of each partition whose last run was blocked, and is undecided."""
    rejected: "dict[str, Rejection]"
    partition: str | None
    verdict: str | None
    """None where the version has no partition."""


def choose_subject(catalog: "Catalog", version: str | None, partition: str | None) -> Subject:
    """What the options name. By default, the last partition that is blocked, or else the last that was published."""
    blocked_runs = catalog.blocked_runs() if version is None else []
    rejected = catalog.rejections_of(blocked_runs)
    undecided = {run.partition: run.verdict for run in blocked_runs if run.partition not in rejected}
    chosen = catalog.latest() if blocked_runs else catalog.version(version)
    published = chosen.partitions if chosen else {}
    verdicts = {name: entry.verdict for name, entry in published.items()} | undecided
    for run in blocked_runs:
        # A rejected build is shown only if it is named, or if nothing is published.
        if run.partition in rejected and (run.partition == partition or chosen is None):
            if catalog.store.stat(catalog.verdict_key(run.verdict)):
                verdicts[run.partition] = run.verdict
            elif run.partition == partition and partition not in verdicts:
                rejection = rejected[partition]
                raise UsageError(
                    f"{partition} was rejected by {rejection.who}, and gc has removed its build: {rejection.why}"
                )
    require_known(catalog.uri, "partition", partition, verdicts)
    if partition is None:
        if undecided:
            partition = max(undecided, key=natural_key)
        elif chosen and chosen.partition in verdicts:
            partition = chosen.partition
        else:
            partition = max(verdicts, key=natural_key, default=None)
    verdict = None if partition is None else verdicts[partition]
    return Subject(chosen, undecided, rejected, partition, verdict)


def choose_run(catalog: "Catalog", partition: str | None) -> "LastRun":
    """The last run of this partition, or of the only one that is undecided."""
    from tfr_ops.catalog import WHOLE

    runs = {run.partition: run for run in catalog.last_runs()}
    if not runs:
        catalog.require_version()
    if partition is None:
        blocked = [WHOLE] if WHOLE in runs else [run.partition for run in catalog.undecided_runs()]
        if len(blocked) != 1:
            state = f"These are blocked: {', '.join(blocked)}" if blocked else "Nothing is blocked"
            rejected = listed(catalog.rejections_of(catalog.blocked_runs()))
            decided = f" Rejected already: {rejected}." if rejected else ""
            raise UsageError(f"{state} in {catalog.uri}.{decided} Name one with --partition.")
        [partition] = blocked
    require_known(catalog.uri, "run of", partition, runs)
    return runs[partition]
