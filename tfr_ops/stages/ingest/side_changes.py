"""A side without partitions that has changed since a partition was published.

It is one table for all days, so joining it again would put today's values into the past. That happens only with
`changes: apply`. With `keep`, a record gets what its key was first joined with; by default, a difference blocks.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from tfr_ops.catalog import Manifest
from tfr_ops.catalog.documents import Joined
from tfr_ops.document import Document
from tfr_ops.engine.context import Context
from tfr_ops.engine.job import EarlierJoin
from tfr_ops.errors import DataError
from tfr_ops.findings import Finding
from tfr_ops.plan.stored import StoredSide
from tfr_ops.readers.source import PinnedInputs
from tfr_ops.spec import digest
from tfr_ops.storage import NotFound, Store

_CHOICES = (
    "Say in the join which is meant: `changes: keep` leaves published partitions with the values that they have, as "
    "for a table of how things stand today; `changes: apply` rewrites them with the new ones, as for corrections."
)


def published_build(context: Context, partition: str) -> Manifest | None:
    """The partition's, if any join has to ask what that was made from. With `keep`, also one that has been dropped."""
    policies = {side.changes for side in context.sides.values()}
    latest = context.dataset.latest() if policies - {"apply"} else None
    if latest is None:
        return None
    entry = latest.partitions.get(partition)
    if entry is None and None not in policies and partition in latest.retired:
        held = [version.partitions.get(partition) for version in context.dataset.history()]
        entry = next(filter(None, reversed(held)), None)
    with suppress(DataError, NotFound):  # A damaged build is replaced.
        return with_recorded_rows(context.store, context.dataset.manifest(entry.build)) if entry else None
    return None


def earlier_joins(
    context: Context, published: Manifest, sides: Mapping[str, Sequence[PinnedInputs]]
) -> dict[str, EarlierJoin]:
    """For each join whose side has changed since, and must not simply be applied."""
    found = {}
    for label, (joined, names) in _same_joins(context, published).items():
        side = context.sides[label]
        if side.changes != "apply" and not _is_same_side(context, published, joined, sides[label][0]):
            is_comparable = joined.key == side.key_types and all(context.store.stat(file.path) for file in joined.rows)
            rows = joined.rows if is_comparable and joined.rows else None
            found[label] = EarlierJoin(keeps=side.changes == "keep", rows=rows, names=names)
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
    same_features = published.contract.declared == context.plan.declared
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


def _same_joins(context: Context, published: Manifest) -> dict[str, tuple[Joined, dict[str, str]]]:
    """For each join, the published one that read any of its columns, and what that called each such feature.

    The spec may have moved steps, renamed features or named another source since. One with the same source comes first.
    """
    written = context.contract().plan.sides
    earlier = published.contract.plan.sides
    candidates = []
    for label, side in context.sides.items():
        for joined in published.joins or ():
            if names := _earlier_names(written[label], earlier[joined.step]):
                has_other_source = earlier[joined.step].uri != written[label].uri
                candidates.append(((has_other_source, joined.key != side.key_types), label, joined, names))
    found: dict[str, tuple[Joined, dict[str, str]]] = {}
    for _, label, joined, names in sorted(candidates, key=lambda candidate: candidate[0]):
        if label not in found and all(joined != taken for taken, _ in found.values()):
            found[label] = joined, names
    return found


def _earlier_names(side: StoredSide, earlier: StoredSide) -> dict[str, str]:
    by_column = {column: name for name, columns in earlier.columns.items() for column in columns}
    return {
        name: by_column[column] for name, columns in side.columns.items() for column in columns if column in by_column
    }


def _is_same_side(context: Context, published: Manifest, joined: Joined, side: PinnedInputs) -> bool:
    """Whether the published values are those of these very objects, however the spec reads them now."""
    if joined.side == side.key:
        return True
    has_kept_values = bool(joined.rows) and joined.side is None
    objects = (info for info in context.dataset.inputs(published) if info.get("side") == joined.step)
    before = digest((info["size"], info["etag"]) for info in objects)
    return not has_kept_values and before == digest((info.size, info.etag) for info in side.pinned)


class _RecordedRows(Document):
    """For a build that has not recorded what it joined, the joins of another that came to the same shards."""

    joins: list[Joined]

    @staticmethod
    def key(build: str) -> str:
        return f"builds/{build}/joins.json"


def with_recorded_rows(store: Store, manifest: Manifest) -> Manifest:
    if any(joined.rows for joined in manifest.joins or ()):
        return manifest
    recorded = _RecordedRows.find(store, _RecordedRows.key(manifest.build))
    return manifest.model_copy(update={"joins": recorded.joins}) if recorded else manifest


def record_rows(store: Store, published: Manifest, twin: Manifest) -> None:
    """Give the published build the record of what its twin has joined, if it has none. `gc` removes the twin."""
    if any(joined.rows for joined in published.joins or ()) or not any(joined.rows for joined in twin.joins or ()):
        return
    joins = [
        joined.model_copy(update={"rows": [file.copied(store, store, published.build) for file in joined.rows]})
        for joined in twin.joins or ()
    ]
    store.create(_RecordedRows.key(published.build), _RecordedRows(joins=joins).to_bytes())
