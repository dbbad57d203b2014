"""A loader's position in its epochs, and the JSON form in which `state_dict` saves it."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, NonNegativeInt, PositiveInt, ValidationError

from tfr_ops.errors import UsageError
from tfr_ops.loaders.shares import LayoutProgress, RankLayout

FORMAT = 2
"""Raise this whenever the order of an epoch changes. Format 1 differs only under `shuffle`."""


class LoaderPosition(NamedTuple):
    epoch: int
    progress: tuple[LayoutProgress, ...] = ()
    """What the epoch has consumed, with one entry for each change of layout."""
    first_batch: int = 0
    """Further batches, under a layout that may not be known yet."""

    def under(self, layout: RankLayout) -> "LoaderPosition":
        """Return the same position, with `first_batch` counting all that was consumed since this layout began."""
        if self.progress and self.progress[-1].layout == layout:
            return LoaderPosition(self.epoch, self.progress[:-1], self.progress[-1].batches + self.first_batch)
        return self

    def after(self, batches: int, layout: RankLayout) -> "LoaderPosition":
        """Return the position after that many more batches. Its `first_batch` is 0."""
        epoch, earlier, first_batch = self.under(layout)
        batches += first_batch
        if not batches:
            return LoaderPosition(epoch, earlier)
        return LoaderPosition(epoch, (*earlier, LayoutProgress(layout, batches)))


class LoaderIdentity(BaseModel):
    """What decides an epoch's records and their order."""

    version: int | list[int]
    split: str
    seed: int
    shuffle: bool
    records: str


class _SavedProgress(BaseModel):
    world_size: PositiveInt
    batch_size: PositiveInt
    drop_remainder: bool
    batches: PositiveInt


class _SavedState(LoaderIdentity):
    format: Literal[1, 2]
    epoch: NonNegativeInt
    progress: list[_SavedProgress]


def to_state(identity: LoaderIdentity, position: LoaderPosition) -> dict[str, Any]:
    progress = [{**layout._asdict(), "batches": batches} for layout, batches in position.progress]
    return {"format": FORMAT, **identity.model_dump(), "epoch": position.epoch, "progress": progress}


def from_state(identity: LoaderIdentity, state: Mapping[str, Any]) -> LoaderPosition:
    try:
        saved = _SavedState.model_validate(state)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "state"
        raise UsageError(
            f"This is not a loader's state ({place}: {first['msg'].lower()}). "
            "Pass what `state_dict` of this loader returned."
        ) from None
    if saved.format < FORMAT and saved.shuffle and saved.progress:
        raise UsageError(
            f"The state was saved within epoch {saved.epoch} by an earlier release of tfr-ops, which shuffled in "
            "another order. Resuming would repeat some records and skip others. Finish the epoch with that release, "
            f"or leave out the state and pass epoch={saved.epoch} to start the epoch again."
        )
    for name in ("version", "split", "seed", "shuffle"):
        then = getattr(saved, name)
        now = getattr(identity, name)
        if then != now:
            fix = "Open that version" if name == "version" else f"Pass {name}={then!r}"
            raise UsageError(
                f"The state was saved with {name} {then!r}, and this loader has {name} {now!r}. "
                f"{fix}, or start a new epoch without the state."
            )
    if saved.records != identity.records:
        raise UsageError(
            "The state was saved for other records. Use the dataset, `partitions`, `where` and mix that it was saved "
            "with, or start a new epoch without the state."
        )
    progress = (
        LayoutProgress(RankLayout(entry.world_size, entry.batch_size, entry.drop_remainder), entry.batches)
        for entry in saved.progress
    )
    return LoaderPosition(saved.epoch, tuple(progress))
