"""Stage 1: list the source once, pin every object, and plan units of work by bytes."""

import json
import os
import socket
from collections.abc import Callable

from tfr_ops.alerts.delivery import check_alerts
from tfr_ops.catalog import WHOLE, LastRun, Version
from tfr_ops.catalog.commit import incompatibilities
from tfr_ops.catalog.documents import FirstConstants
from tfr_ops.catalog.erasures import erased_by_feature, load_erasures
from tfr_ops.catalog.holds import Lease, current_generation, take_lease
from tfr_ops.catalog.trails import Trails
from tfr_ops.engine.builds import earlier_build
from tfr_ops.engine.context import Context
from tfr_ops.engine.conversion import Workspace, conversion_pass
from tfr_ops.engine.job import Appended, Job
from tfr_ops.engine.reaches import Surroundings
from tfr_ops.errors import UsageError
from tfr_ops.plan.constants import PARENT
from tfr_ops.plan.parent import Parent
from tfr_ops.stages.ingest.appended import published_and_new_sides
from tfr_ops.stages.ingest.constants import changed_by_parent, first_constants, parent_of, with_parent
from tfr_ops.stages.ingest.inputs import Inputs, pin_inputs
from tfr_ops.stages.ingest.published import is_published
from tfr_ops.stages.ingest.units import ToRead, is_small, source_units
from tfr_ops.wording import listed, plural


def ingest(
    context: Context,
    partition: str | None,
    *,
    rebuild: str | None = None,
    run_id: str | None = None,
    force: bool = False,
    constants: FirstConstants | None = None,
    appended: Appended | None = None,
    on_new_data: Callable[[Job], None] = lambda job: None,
) -> Job:
    """`on_new_data` is called as soon as it is known that there is work to do."""
    name = context.source.partition_name(partition)
    catalog = context.catalog(rebuild)
    since = catalog.latest_number()
    last_run = catalog.last_run(name)
    earlier = earlier_build(context, appended, name) if appended else None
    inputs = pin_inputs(context, name, force=force, if_gone=earlier)
    to_read = published_and_new_sides(context, appended, name, inputs) if appended else ToRead(inputs.sources)
    asked = {
        "first_constants": constants or FirstConstants(),
        "rebuild": rebuild,
        "appended": appended,
        "run_id": run_id,
    }
    job = _job_on(context, name, inputs, since, last_run).model_copy(update=asked)
    job = _on_latest_version(context, job, parent_of(inputs.main))
    if job.unchanged:
        return job
    for _, source in to_read.sources:
        source.require_restored()
    update = {
        "notes": [] if appended else inputs.main.notes(),
        "incomplete": inputs.incomplete,
        "is_small": is_small(to_read, context.spec.source.unit_size),
        "names_nothing": _names_nothing(context, name, inputs),
    }
    job = job.model_copy(update=update)
    erased_by_feature(load_erasures(context.store, job.erasures), context.plan.declared)  # It checks the features.
    on_new_data(job)
    have_run = _checks_have_run(context, job)
    for join in context.plan.as_of_joins.values():  # While the side is as it was pinned.
        Surroundings.of(context, job).side_times(join.label)
    context.checks.prepare(context.stored_features(), have_run=have_run)
    if not have_run:
        context.source_rules.prepare()
    check_alerts(context.spec)
    catalog.require_create_only_writes()
    return _with_work_planned(context, job, inputs, to_read)


def is_unchanged(context: Context, partition: str, last_run: LastRun | None) -> bool:
    """Whether `ingest` would find that the latest version holds the partition as it is. It plans no work."""
    latest = context.dataset.version()
    inputs = pin_inputs(context, partition)
    job = _job_on(context, partition, inputs, latest.version, last_run)
    parent = parent_of(inputs.main)
    return _can_inherit(context, latest, partition, parent) and _is_held(context, job, latest, parent)


def _job_on(context: Context, partition: str, inputs: Inputs, since: int, last_run: LastRun | None) -> Job:
    return Job(
        partition=partition,
        conversion=inputs.key,
        since=since,
        unforced=inputs.unforced,
        erasures=inputs.erasures,
        source_rules=context.source_rules.key,
        whole_sides=inputs.whole_sides,
        own_inputs=inputs.own_key if inputs.whole_sides else None,
        earlier=inputs.earlier,
        published_as=inputs.published_as,
        last_run=last_run,
    )


def _is_held(context: Context, job: Job, latest: Version, parent: Parent | None) -> bool:
    # A version of format 1 or 2 has not recorded its parent, and cannot be served rightly until a build does.
    lacks_parent = parent is not None and PARENT not in context.dataset.constants(latest.contract.constants)
    return not lacks_parent and is_published(context, job, latest)


def _names_nothing(context: Context, partition: str, inputs: Inputs) -> bool:
    if partition == WHOLE or inputs.main.pinned:
        return False
    latest = context.dataset.latest()
    return latest is None or partition not in latest.partitions


def _with_work_planned(context: Context, job: Job, inputs: Inputs, to_read: ToRead) -> Job:
    """Take the lease that keeps `gc` away, and store the list of the objects and the units that convert them."""
    store = context.store
    holder = Lease(
        conversion=job.conversion,
        base=job.dataset_base,
        run_id=job.run_id,
        host=socket.gethostname(),
        process=os.getpid(),
    )
    lease = take_lease(store, holder)
    folder = f"conversions/{current_generation(store, job.conversion)}"
    if job.appended:  # Its units are others than those that convert the same objects.
        folder += f"/after-{earlier_build(context, job.appended, job.partition).build}"
    lines = (json.dumps(info) + "\n" for info in inputs.objects())
    store.create_from_blocks(f"{folder}/inputs.jsonl", map(str.encode, lines))
    has_parts = any(store.list(f"{folder}/done/"))
    job = job.model_copy(update={"lease": lease, "folder": folder, "keeps_parts": has_parts})
    conversion_pass(context, job, Workspace.shared(context)).plan(lambda: source_units(to_read))
    return job


def rebase(context: Context, job: Job) -> Job:
    """The same job on top of the latest version."""
    return _on_latest_version(context, job, Parent.among(context.fitted(job.constants).constants))


def _on_latest_version(context: Context, job: Job, parent: Parent | None) -> Job:
    latest = context.catalog(job.rebuild).latest()
    if latest and _can_inherit(context, latest, job.partition, parent):
        inherits = True
        first = FirstConstants(path=latest.contract.constants, fitted_on=latest.contract.fitted_on)
        unchanged = _is_held(context, job, latest, parent)
    else:
        inherits = False
        unchanged = False
        first = first_constants(context, job)
    update = {
        "base": latest.version if latest else 0,
        "inherits": inherits,
        "unchanged": unchanged,
        "constants": first.path if unchanged else with_parent(context, first.path, parent),
        "fitted_on": first.fitted_on,
        "past": Surroundings(context, latest.past if latest and inherits else Trails({}), {}).key(job.partition),
    }
    return job.model_copy(update=update)


def confirm_inputs(context: Context, job: Job, build: str) -> Job | None:
    """The job as of the latest version, or None if a newer run of its partition has seen newer inputs.

    No clock can show which of two runs is the newer, but the source can: it no longer gives the older one's inputs.
    """
    catalog = context.catalog(job.rebuild)
    latest = catalog.latest()
    last = catalog.last_run(job.partition)
    entry = latest.partitions.get(job.partition) if latest else None
    judged_meanwhile = last is not None and last != job.last_run and last.build != build
    if entry is None and not judged_meanwhile:
        return job
    for side in context.sides.values():  # The other run may have seen partitions that came since they were listed.
        if judged_meanwhile:
            side.forget_names()
        elif entry and not job.rebuild:
            side.forget_names(listed_before=entry.version)
    earlier = earlier_build(context, job.appended, job.partition) if job.appended else None
    current = pin_inputs(context, job.partition, if_gone=earlier)
    if current.key == job.conversion:
        return job.model_copy(update={"since": latest.version if latest else 0})
    if judged_meanwhile or (entry is not None and entry.version > job.since):
        return None
    # A run that finds its data published leaves no trace, as when a bad export was replaced by the one before it.
    update = {"conversion": current.key, "published_as": current.published_as, "whole_sides": current.whole_sides}
    newer = job.model_copy(update=update)
    return None if latest and is_published(context, newer, latest) else job


def _checks_have_run(context: Context, job: Job) -> bool:
    """Whether the checks of this spec have judged a neighbouring partition with the same features."""
    base = context.base(job)
    if base is None or base.contract.features != context.stored_features(job.constants):
        return False
    return any(entry.checks == context.checks.key for entry in base.partitions.around(job.partition, 1).values())


def _can_inherit(context: Context, version: Version, partition: str, parent: Parent | None) -> bool:
    """Whether the spec still fits the version. If not, it may only replace all of that version's data."""
    differences = incompatibilities(version, context.contract(), partition)
    if changed := parent and changed_by_parent(context, version, partition, parent):
        names = listed(f'"{name}"' for name in changed)
        differences.append(f"the dataset that is its source now has other transforms or constants for {names}")
    others = len(version.partitions) - (partition in version.partitions)
    if differences and others:
        partitions = plural(others, "other partition")
        raise UsageError(
            f"The spec no longer fits {context.spec.dataset}, which has {partitions}: {'; '.join(differences)}. "
            "Undo the change, or switch all partitions at once with `tfr-ops run --rebuild`."
        )
    return not differences
