"""All that one partition reads, as it is now: its own objects, and those of the sides of its joins."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from tfr_ops.catalog import Catalog, Manifest
from tfr_ops.catalog.caches import clear_cache
from tfr_ops.engine.context import Context
from tfr_ops.engine.job import EarlierJoin
from tfr_ops.readers.source import PinnedInputs
from tfr_ops.spec import digest
from tfr_ops.spill import Spilled
from tfr_ops.stages.ingest.side_changes import can_stay, earlier_joins, published_build
from tfr_ops.storage import ObjectInfo


@dataclass(frozen=True)
class Inputs:
    key: str
    """The key of their conversion."""
    main: PinnedInputs
    sides: dict[str, list[PinnedInputs]]
    incomplete: list[str]
    """The joins whose windows have not closed yet."""
    unforced: str | None = None
    """The key of the objects alone, if `force`, the rules on the source, erasures or `earlier` have changed it."""
    earlier: dict[str, EarlierJoin] = field(default_factory=dict)
    published_as: str | None = None
    """The conversion of the published build, if that stands for these inputs although its key may be another."""
    erasures: int = 0

    @property
    def sources(self) -> list[tuple[str | None, PinnedInputs]]:
        """The dataset's own inputs with None, and then those of each side with the label of its join."""
        return [(None, self.main), *((label, side) for label, window in self.sides.items() for side in window)]

    @property
    def whole_sides(self) -> dict[str, str]:
        """The key of each side that has no partitions."""
        return {label: side.key for label, side in self.sources if label and not side.source.options.partitioned}

    @property
    def own_key(self) -> str:
        """The key of all but the sides that have no partitions."""
        whole_sides = self.whole_sides
        return digest([source.key for label, source in self.sources if label not in whole_sides], self.incomplete)

    def objects(self) -> Iterator[dict[str, Any]]:
        for label, source in self.sources:
            side = {"side": label} if label else {}
            yield from ({"key": info.key, "size": info.size, "etag": info.etag} | side for info in source.pinned)


class RecordedInputs(PinnedInputs):
    """The objects that a build has read, which have left the source since. They give a key, and nothing to read."""

    def __init__(self, context: Context, build: Manifest) -> None:
        super().__init__(context.source, build.partition, objects=(), notes=[])
        own = (info for info in context.dataset.inputs(build) if "side" not in info)
        self.pinned = Spilled(ObjectInfo(info["key"], info["size"], info["etag"]) for info in own)
        self.key = context.source.conversion_key(build.partition, self.pinned)


def pin_inputs(context: Context, partition: str, *, force: bool = False, if_gone: Manifest | None = None) -> Inputs:
    """`force` gives the same objects a new key, for good: a later run must not go back to the work that it replaced.

    The objects that the build `if_gone` has read stand in, if the source has none.
    """
    main = context.source.pin(partition)
    if if_gone and not main.objects:
        main = RecordedInputs(context, if_gone)
    sides = {}
    incomplete = []
    for label, side in context.sides.items():
        sides[label], is_complete = side.pin(partition)
        if not is_complete:
            incomplete.append(label)
    side_keys = {label: [pinned.key for pinned in window] for label, window in sides.items()}
    key = digest(main.key, side_keys, incomplete) if sides else main.key
    inputs = Inputs(key, main, sides, incomplete)
    if force:
        clear_cache(context.store, partition)
        context.store.write(Catalog.forced_key(key), uuid.uuid4().hex.encode())
    if salt := context.dataset.forced_salt(key):
        inputs = replace(inputs, key=digest(key, salt.hex()), unforced=key)
    if rules := context.source_rules.key:
        inputs = replace(inputs, key=digest(inputs.key, rules), unforced=key)
    if erasures := context.erasures:
        inputs = _after_erasures(context, partition, inputs, erasures, may_stay=not force)
    published = published_build(context, partition)
    if published is None:
        return inputs
    if earlier := earlier_joins(context, published, sides):
        inputs = replace(inputs, key=digest(inputs.key, earlier), unforced=key, earlier=earlier)
    may_stay = bool(earlier or published.own_inputs) and not force
    if may_stay and can_stay(context, published, inputs.own_key, inputs.objects(), inputs.whole_sides):
        inputs = replace(inputs, published_as=published.conversion)
    return inputs


def _after_erasures(context: Context, partition: str, inputs: Inputs, erasures: int, *, may_stay: bool) -> Inputs:
    """No earlier conversion may be used. A published build of the same objects has been through them, and stands."""
    entry = context.dataset.version().partitions.get(partition) if may_stay else None
    published = context.dataset.find_manifest(entry.build) if entry else None
    unforced = inputs.unforced or inputs.key
    stands = published is not None and (published.unforced or published.conversion) == unforced
    published_as = published.conversion if published and stands else None
    return replace(
        inputs, key=digest(inputs.key, erasures), unforced=unforced, erasures=erasures, published_as=published_as
    )
