"""A published dataset as the source of another: the shards that its latest version names, and nothing else."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from tfr_ops.catalog import WHOLE, Catalog, Contract, Shard
from tfr_ops.catalog.held_out import shards_as_read
from tfr_ops.catalog.notation import with_whole_notation
from tfr_ops.catalog.shards import read_shard
from tfr_ops.errors import DataError
from tfr_ops.findings import Finding, Reject
from tfr_ops.readers.base import Chunk, Piece, Reader, piece_of
from tfr_ops.readers.listing.files import ListedFiles, Listing
from tfr_ops.records.codec import decode
from tfr_ops.records.framing import payloads
from tfr_ops.spec import Feature, Features
from tfr_ops.storage import ObjectInfo, Store, fetch_ahead

_WORK_IN_PROGRESS = re.compile(r"conversions/[0-9a-f]{24}/.+")


@dataclass(frozen=True, slots=True, kw_only=True)
class PublishedShard(ObjectInfo):
    """Its ETag is its SHA-256, so the pin holds wherever the dataset is copied."""

    shard: Shard
    contract: Contract

    @property
    def features(self) -> Features:
        return self.contract.features


def is_dataset(store: Store) -> bool:
    if store.stat(Catalog(store).version_key(1)) is not None:
        return True
    return any(_WORK_IN_PROGRESS.fullmatch(info.key) for info in islice(store.list("conversions/"), 1))


class DatasetListing(Listing):
    def files(self, partition: str) -> ListedFiles:
        catalog = Catalog(self.store)
        version = catalog.version()
        contract = with_whole_notation(catalog, version.contract, version.made_by.get("spec"), version.partitions)
        names = [name for name in sorted(version.closed_partitions) if partition in (WHOLE, name)]
        # Partition by partition, the child holds out its own newest. Otherwise they would stay held out for good.
        held_out = version.held_out if partition == WHOLE else {}
        shards: list[ObjectInfo] = [
            PublishedShard(shard.path, shard.size, _etag(shard, stored), shard=shard, contract=contract)
            for manifest in fetch_ahead(lambda name: catalog.manifest_of(version, name), names)
            for shard, stored in zip(
                shards_as_read(held_out, manifest.partition, manifest.shards), manifest.shards, strict=True
            )
        ]
        waiting = [name for name in version.open_windows if partition in (WHOLE, name)]
        return ListedFiles(
            shards, Finding.skipped("Partitions of the source whose join windows are still open", waiting)
        )

    def partitions(self) -> list[str]:
        return sorted(Catalog(self.store).version().closed_partitions.keys() - {WHOLE})


def _etag(shard: Shard, stored: Shard) -> str:
    """A shard that moves to another split is another input."""
    return shard.sha256 if shard.split == stored.split else f"{shard.sha256}-{shard.split}"


class DatasetReader(Reader):
    priority = 1000

    @classmethod
    def recognises(cls, store: Store, objects: Sequence[ObjectInfo]) -> bool:
        return isinstance(objects[0], PublishedShard)

    def plan(self, objects: Sequence[ObjectInfo]) -> Iterable[Piece]:
        for info in objects:
            assert isinstance(info, PublishedShard)
            features = {name: feature.settings() for name, feature in info.features.items()}
            details = {"shard": info.shard.model_dump(), "features": features}
            yield piece_of(info, details)

    def read(self, pieces: Sequence[Piece]) -> Iterator[Chunk]:
        for piece in pieces:
            yield from self._read_shard(Shard(**piece.details["shard"]), piece.details["features"])

    def _read_shard(self, shard: Shard, settings: dict[str, Any]) -> Iterator[Chunk]:
        features = {name: Feature.model_validate(value) for name, value in settings.items()}
        first = 0
        try:
            for frames in read_shard(self.store, shard, block_size=4 * 2**20):
                positions = np.arange(first, first + len(frames))
                splits = pa.repeat(shard.split, len(frames))
                yield Chunk(decode(payloads(frames), features), shard.path, positions, splits=splits)
                first += len(frames)
        except DataError as error:
            message = f"{error} Restore the shard from a backup; `tfr-ops verify {self.store.uri()}` checks the others."
            chunk = Chunk(pa.table({}), shard.path, np.zeros(0, np.int64), sparse=True)
            chunk.findings.append(Finding(check="source", severity="error", message=message, acceptable=False))
            if first < shard.records:
                chunk.rejects.append(Reject(file=shard.path, index=first, reason="damaged shard", message=str(error)))
            yield chunk
