"""Whether held-out records stay in their splits when a partition is replaced.

A sample of the published held-out records is looked for in the new shards, by their values. So it does not matter why
they moved: a retyped key, an edited file, or other fractions.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tfr_ops.catalog import Catalog, Contract, Manifest
from tfr_ops.catalog.shards import read_shard
from tfr_ops.errors import DataError
from tfr_ops.gate.inputs import MovedRecords
from tfr_ops.plan.constants import tables_in
from tfr_ops.plan.stored import CLASS_NAMES
from tfr_ops.records.codec import decode
from tfr_ops.records.framing import payloads
from tfr_ops.records.hashing import hash_rows
from tfr_ops.spec import Feature
from tfr_ops.spec.splits import training_split
from tfr_ops.storage import NotFound
from tfr_ops.validators.base import Batch, CheckInput, Observations, Observer

MEMBERSHIP = "membership"
"""The name of its observations."""
_SAMPLE_SIZE = 2000


@dataclass(frozen=True)
class HeldOutSample:
    as_text: dict[str, bool]
    """The features that identify a record, each with whether it changed between integer and string."""
    splits: list[str]
    hashes: np.ndarray

    @classmethod
    def of(cls, build: CheckInput) -> "HeldOutSample | None":
        """The first records of each held-out split, which are a fair sample unless the shuffle is off."""
        with suppress(DataError, NotFound):  # A damaged build is replaced too.
            if entry := build.replaced:
                return cls._read(build.catalog, build.catalog.manifest(entry.build), build.manifest.contract)
        return None

    @classmethod
    def _read(cls, catalog: Catalog, published: Manifest, contract: Contract) -> "HeldOutSample | None":
        as_text = _comparable_features(catalog, published.contract, contract)
        features = {name: published.contract.features[name] for name in as_text}
        first_shards = {shard.split: shard for shard in reversed(published.shards)}
        first_shards.pop(training_split(first_shards) or "", None)
        if not features:
            return None
        splits = []
        hashes = []
        for split, shard in first_shards.items():
            frames = next(read_shard(catalog.store, shard))[:_SAMPLE_SIZE]
            hashes.append(_identities(decode(payloads(frames), features), as_text))
            splits += [split] * len(frames)
        return cls(as_text, splits, np.concatenate(hashes)) if hashes else None

    def moves(self, observations: Observations) -> list[MovedRecords]:
        """The records that have left each split. One that is still there has not, though it may be elsewhere too."""
        splits_now: dict[int, set[str]] = defaultdict(set)
        for shard, rows in observations:
            for row in rows or ():
                splits_now[row].add(shard.split)
        moves = []
        for old in dict.fromkeys(self.splits):
            seen = [now for row, now in splits_now.items() if self.splits[row] == old]
            moved = [now for now in seen if old not in now]
            if moved:
                moves.append(MovedRecords(old, sorted(set().union(*moved)), len(moved), len(seen)))
        return moves


class MembershipObserver(Observer):
    """Lists the records of the sample that are in one shard."""

    def __init__(self, sample: HeldOutSample) -> None:
        self.sample = sample
        self.seen = np.zeros(len(sample.hashes), bool)

    def add(self, batch: Batch) -> None:
        self.seen |= np.isin(self.sample.hashes, _identities(batch.table, self.sample.as_text))

    def result(self) -> list[int]:
        return np.flatnonzero(self.seen).tolist()


def _comparable_features(catalog: Catalog, old: Contract, new: Contract) -> dict[str, bool]:
    """The features whose values should be the same in both builds, each with whether to compare it as text."""
    refitted = set()
    if old.constants != new.constants:
        tables = (table for contract in (old, new) for table in tables_in(catalog.constants(contract.constants)))
        refitted = {table.feature for table in tables if table.label != CLASS_NAMES}
    as_text = {}
    for name in sorted((old.features.keys() & new.features.keys()) - refitted):
        before = _kind(old.features[name])
        after = _kind(new.features[name])
        if before == after or {before, after} == {("int64", None, ()), ("string", None, ())}:
            as_text[name] = before != after
    return as_text


def _kind(feature: Feature) -> tuple[str, str | None, tuple[int | None, ...]]:
    return feature.type, feature.dtype, tuple(feature.shape)


def _identities(table: pa.Table, as_text: dict[str, bool]) -> np.ndarray:
    return hash_rows(table[name].cast(pa.string()) if retyped else table[name] for name, retyped in as_text.items())
