"""Switching all partitions to a changed spec in one commit.

Each partition is an ordinary job that publishes to a draft: a log of versions that no reader sees. So a rebuild has
its own constants, schema and baseline, and goes on where it stopped. The last step commits the draft's state.
"""

import json
from collections.abc import Sequence
from typing import Any

from tfr_ops.catalog import WHOLE, Acceptance, Commit
from tfr_ops.catalog.commit import Proposal, RetiredData, commit_builds
from tfr_ops.catalog.history import author
from tfr_ops.catalog.holds import key_of
from tfr_ops.catalog.needs import judged_against_removed_data
from tfr_ops.document import Document
from tfr_ops.errors import DataError
from tfr_ops.profiles.timeline import natural_key
from tfr_ops.spec import digest
from tfr_ops.spec.model import Fit
from tfr_ops.stages.context import Context
from tfr_ops.stages.inputs import pin_inputs
from tfr_ops.stages.job import Job
from tfr_ops.transforms.number_labels import NumberLabels
from tfr_ops.transforms.vocabulary import Vocabulary
from tfr_ops.wording import listed


def draft_key(context: Context, *, refit: bool = False, added: Sequence[str] = ()) -> str:
    """It starts with the number of the version that the rebuild replaces.

    A draft keeps its constants. So where they are fitted on the newest partitions, the key covers those inputs.
    """
    contract = context.recipe.contract()
    parts: list[Any] = [] if context.spec.source.partitioned else [WHOLE]
    if refit or context.spec.fit:
        parts.append(context.spec.fit or Fit())
        if context.recipe.pipeline.has_fitted_steps:
            parts.append([pin_inputs(context, name or WHOLE).key for name in partitions_to_fit_on(context, added)])
    recipe = digest(contract.recipe, contract.model_dump(include={"declared"}), *parts)
    return f"{context.dataset.latest_number()}-{recipe}"


class FirstConstants(Document):
    """What a draft starts from."""

    path: str | None = None

    @staticmethod
    def key(draft: str) -> str:
        return f"rebuilds/{draft}/constants.json"


def first_constants(context: Context, draft: str | None) -> str | None:
    """For the first partition of a draft, or for one that replaces all the data: a refit's, or else the grown ids."""
    stored = FirstConstants.find(context.store, FirstConstants.key(draft)) if draft else None
    return (
        stored.path if stored else grown_ids(context, int(key_of(draft)) if draft else context.dataset.latest_number())
    )


def grown_ids(context: Context, number: int) -> str | None:
    """The path of constants with just the ids of this version that grow. They keep their numbers for good."""
    pipeline = context.recipe.pipeline
    if not (number and pipeline.grows):
        return None
    contract = context.dataset.version(number).contract
    old = {
        (label.rpartition(".")[2], name): own
        for label, step in context.dataset.constants(contract.constants).items()
        for name, own in step.items()
        if own
    }
    old |= {("class_names", name): {"names": own.names} for name, own in contract.features.items() if own.names}
    constants: dict[str, Any] = {}
    for at in filter(pipeline.growing, range(len(pipeline.steps))):
        step, operation = pipeline.steps[at], pipeline.label(at).rpartition(".")[2]
        names = step.growing if isinstance(step, NumberLabels) else sorted(step.changes or ())
        kept = {name: old[operation, name] for name in names if (operation, name) in old}
        for name, own in kept.items():
            if isinstance(step, Vocabulary) and not step.can_continue(name, own):
                raise step.context.error(
                    f'the ids of "{name}" have grown, and another type, `oov_id` or `oov_buckets` would change their '
                    "numbers. To number them anew, rebuild once without `grow`"
                )
        constants |= {pipeline.label(at): kept} if kept else {}
    return (
        context.dataset.put("constants", ".json", json.dumps(constants, sort_keys=True).encode()) if constants else None
    )


def partitions_to_rebuild(context: Context, added: Sequence[str] = ()) -> list[str | None]:
    """Those that are published, or else those of the source, and then the `added` ones."""
    latest = context.dataset.latest()
    if latest and latest.partitions and WHOLE not in latest.partitions and context.spec.source.partitioned:
        found: list[str | None] = list(latest.partitions)
    else:
        found = context.source.partitions()
    return list(dict.fromkeys([*found, *map(context.source.partition_name, added)]))


def partitions_to_fit_on(context: Context, added: Sequence[str]) -> list[str | None]:
    """Those of a refit: the newest."""
    names = sorted(partitions_to_rebuild(context, added), key=lambda name: natural_key(name or WHOLE))
    return names[-(context.spec.fit or Fit()).partitions :]


def standing_acceptance(context: Context, job: Job, key: str) -> Acceptance | None:
    """The one of the published partition, if the same source is blocked for the same reasons again."""
    dataset, latest = context.dataset, context.dataset.latest()
    entry = latest.partitions.get(job.partition) if latest else None
    if not (entry and entry.accepted) or dataset.manifest(entry.build).conversion != job.conversion:
        return None
    now, then = (
        {own.topic for own in dataset.verdict(name).findings if own.severity == "error"}
        for name in (key, entry.verdict)
    )
    return entry.accepted if now and now <= then else None


def finished_partitions(context: Context, key: str, added: Sequence[str]) -> set[str]:
    """Raises a DataError unless each partition has passed or was accepted. An `added` one may be left out instead.

    The draft may hold more, from an earlier try, whose source has not been read again.
    """
    draft, names = context.catalog(key), {partition or WHOLE for partition in partitions_to_rebuild(context)}
    waiting = [run for run in draft.blocked_runs() if run.rebuild == key]
    if blocked := [run for run in waiting if run.partition in names]:
        raise DataError(
            f"The rebuild is blocked by {listed(run.partition or 'the data' for run in blocked)}, so nothing is "
            f"committed. The first report is {draft.report_uri(blocked[0].verdict)}. Fix, accept or drop what is "
            "blocked, and run the rebuild again; finished work is kept."
        )
    latest = draft.latest()
    if missing := sorted(names.difference(latest.partitions if latest else ())):
        raise DataError(
            f"The rebuild is not committed, since it lacks {listed(name or 'the data' for name in missing)}. "
            "Run it again; finished work is kept."
        )
    return names | set(map(context.source.partition_name, added)).difference(run.partition for run in waiting)


def commit_rebuild(context: Context, key: str, added: Sequence[str], run_id: str | None = None) -> Commit:
    latest = context.dataset.latest()
    if latest and latest.made_by.get("rebuild") == key:  # By an earlier try, and `gc` may have removed the draft since.
        return Commit(latest, is_new=False)
    draft, since = context.catalog(key).version(), int(key_of(key))
    is_current = since == (latest.version if latest else 0)  # If not, the commit finds the conflict.
    names = finished_partitions(context, key, added) if is_current else set(draft.partitions)
    proposal = Proposal(
        action="rebuild",
        entries={name: entry for name, entry in draft.partitions.items() if name in names},
        contract=draft.contract,
        since=since,
        made_by=draft.made_by | author(run_id) | {"rebuild": key},
        run_id=run_id,
        next_schema=draft.tfdv_schema,
        renews_reports=bool(latest and judged_against_removed_data(context.dataset, latest)),
    )
    try:
        return commit_builds(context.dataset, proposal)
    except RetiredData as retired:
        raise DataError(f"The rebuild is not committed. {retired} Then run the rebuild again.") from None
