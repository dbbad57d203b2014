"""The partitions that have to be built again because something that they look back on has changed."""

from collections.abc import Iterable, Iterator

from tfr_ops.catalog import WHOLE, Catalog
from tfr_ops.catalog.outdated import is_outdated
from tfr_ops.catalog.standing import Standings
from tfr_ops.engine.context import Context
from tfr_ops.engine.reaches import Surroundings
from tfr_ops.operations.run.tasks import RunState
from tfr_ops.timeline import natural_key, oldest_first


def in_order_of_runs(context: Context, partitions: Iterable[str | None]) -> list[str | None]:
    """The oldest first where they look back on each other, so that each is built only once."""
    if not context.plan.trail_steps:
        return list(partitions)
    return oldest_first(partitions)


def due_partitions(context: Context, catalog: Catalog) -> Iterator[str]:
    """The oldest first. Each is to be run before the next is asked for, since that may make later ones due.

    It goes by the dataset alone, and not by what this run has done. So it also finds what a drop, an acceptance or
    a killed run has left.
    """
    standings = Standings(catalog)
    if not (context.plan.looks_back and context.spec.source.partitioned and standings.latest):
        return
    if standings.latest.contract.differences(context.contract()):  # Only a rebuild can run them.
        return
    joins = context.plan.as_of_joins.values()
    sides = {join.label: context.sides[join.label].pin(WHOLE)[0][0].key for join in joins}
    unpublished = () if catalog.rebuild else catalog.judged_partitions()
    for name in sorted({*standings.latest.partitions, *unpublished}, key=natural_key):
        assert standings.latest is not None
        if _is_due(standings, Surroundings(context, standings.latest.past, sides), name):
            yield name
            standings = Standings(catalog)


def last_committed_by(catalog: Catalog, state: RunState) -> list[str]:
    """The last partition that this Airflow run has committed, if there is one besides its own."""
    latest = catalog.latest()
    if not (latest and state.job):
        return []
    versions = {name: entry.version for name, entry in latest.partitions.items() if entry.run_id == state.run_id}
    versions.pop(state.job.partition, None)
    return sorted(versions, key=versions.__getitem__)[-1:]


def _is_due(standings: Standings, surroundings: Surroundings, partition: str) -> bool:
    """A blocked partition is, if it was judged with another past. A rejected one waits for a new delivery."""
    catalog = standings.catalog
    version = standings.latest
    assert version is not None
    if partition in version.partitions and not is_outdated(catalog, version, partition, surroundings.renewed):
        return False
    standing = standings.of(partition)
    last = catalog.last_run(partition)
    if not standing.can_be_decided or standing.rebuild != catalog.rebuild or last is None:
        return partition in version.partitions
    has_other_past = bool(last.reaches) and surroundings.renewed(partition, last.reaches or {}) != last.reaches
    return has_other_past and standing.fate == "blocked"
