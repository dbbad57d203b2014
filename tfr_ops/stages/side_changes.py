"""A side without partitions that has changed since a partition was published.

It is one table for all days, so joining it again would put today's values into the past. That happens only with
`changes: apply`. With `keep`, a record gets what its key was first joined with; by default, a difference blocks.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from tfr_ops.catalog import Manifest
from tfr_ops.catalog.documents import Joined
from tfr_ops.errors import DataError
from tfr_ops.findings import Finding
from tfr_ops.spec import digest
from tfr_ops.stages.context import Context
from tfr_ops.stages.job import EarlierJoin
from tfr_ops.stages.sides import Side
from tfr_ops.stages.source import PinnedInputs
from tfr_ops.storage import NotFound

_CHOICES = (
    "Say in the join which is meant: `changes: keep` leaves published partitions with the values that they have, as "
    "for a table of how things stand today; `changes: apply` rewrites them with the new ones, as for corrections."
)


def published_build(context: Context, partition: str) -> Manifest | None:
    """The partition's, if any join has to ask what that was made from."""
    if all(side.changes == "apply" for side in context.sides.values()):
        return None
    latest = context.dataset.latest()
    if latest and partition in latest.partitions:
        with suppress(DataError, NotFound):  # A damaged build is replaced.
            return context.dataset.manifest_of(latest, partition)
    return None


def earlier_joins(
    context: Context, published: Manifest, sides: Mapping[str, Sequence[PinnedInputs]]
) -> dict[str, EarlierJoin]:
    """For each join whose side has changed since, and must not simply be applied."""
    found = {}
    for label, side in context.sides.items():
        joined = None if side.changes == "apply" else _same_join(published, side)
        if joined and not _is_same_side(context, published, joined, sides[label][0]):
            is_comparable = joined.key == side.key_types and all(context.store.stat(file.path) for file in joined.rows)
            rows = joined.rows if is_comparable and joined.rows else None
            found[label] = EarlierJoin(keeps=side.changes == "keep", rows=rows)
    return found


def can_stay(
    context: Context, published: Manifest, own_inputs: str, pinned: Iterable[dict[str, Any]], sides: Mapping[str, str]
) -> bool:
    """Whether the published build has all that the partition reads now, but for sides whose changes it is kept from.

    `own_inputs` is the key of all but the sides without partitions, `pinned` its objects, and `sides` the others' keys.
    """
    joins = {joined.step: joined for joined in published.joins or ()}
    kept = {label for label in sides if context.sides[label].changes == "keep"}
    if published.own_inputs is not None:
        followed = all(label in joins and joins[label].side == sides[label] for label in sides.keys() - kept)
        return published.own_inputs == own_inputs and followed

    def without_kept(objects: Iterable[dict[str, Any]]) -> str:
        return digest(info for info in objects if info.get("side") not in kept)

    # Built again, it could not get its values back, since it has not recorded them.
    same_features = published.contract.declared == context.recipe.declared
    return bool(kept) and same_features and without_kept(context.dataset.inputs(published)) == without_kept(pinned)


def findings_on_change(label: str, earlier: EarlierJoin, changed: int, lost: int) -> Iterator[Finding]:
    """`changed` records would get other values than they were published with, and `lost` of them cannot keep theirs."""
    subject = f"The side of {label} has changed since this partition was published"
    if earlier.rows is None:
        effect = "and the published build has not recorded what it joined"
    elif earlier.keeps and lost:
        effect = f"and {lost:,} of its records cannot keep their values, which the spec drops, replaces or has retyped"
    elif changed and not earlier.keeps:
        effect = f"so {changed:,} of its records would get other values than they had"
    else:
        return
    fix = "Accepting this build gives them the side's values of today." if earlier.keeps else _CHOICES
    yield Finding(
        check="side_changed", severity="error", message=f"{subject}, {effect}. {fix}", acceptable=earlier.keeps
    )


def _same_join(published: Manifest, side: Side) -> Joined | None:
    """The published one that added any of the same features. Steps may have been inserted before it since."""
    for joined in published.joins or ():
        _, number, _ = joined.step.split(".")
        if published.contract.transforms[int(number)]["join"]["features"].keys() & side.step.options.features.keys():
            return joined
    return None


def _is_same_side(context: Context, published: Manifest, joined: Joined, side: PinnedInputs) -> bool:
    if joined.rows:
        return joined.side == side.key
    before = (
        (info["size"], info["etag"]) for info in context.dataset.inputs(published) if info.get("side") == joined.step
    )
    return digest(before) == digest((info.size, info.etag) for info in side.pinned)
