"""Writing a build again without some records, under another name. Shards and trails that do not change are borrowed."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pyarrow as pa

from tfr_ops.catalog import Catalog, Manifest, Quarantine, Shard
from tfr_ops.catalog.documents import Joined, JoinedRows, PlaceFile
from tfr_ops.catalog.holds import key_of
from tfr_ops.catalog.origins import encode_fingerprints, encode_orders, read_fingerprints, read_orders
from tfr_ops.catalog.shards import read_shard, write_shard
from tfr_ops.catalog.trails import ORDERS, Trail, TrailFile, TrailIndex, trail_name
from tfr_ops.document import sha256
from tfr_ops.findings import Reject
from tfr_ops.operations.erase.histories import HistoryChanges
from tfr_ops.operations.erase.scrubbing import Scrubber
from tfr_ops.operations.erase.search import Found, Search, rows_of_orders
from tfr_ops.operations.erase.target import Target
from tfr_ops.plan.forms import same_values
from tfr_ops.records.arrays import from_numpy, offsets_of, to_numpy, whole
from tfr_ops.records.codec import decode, encode
from tfr_ops.records.framing import frame, payloads
from tfr_ops.records.hashing import hash_rows
from tfr_ops.records.ipc import from_ipc, to_ipc
from tfr_ops.spec import digest
from tfr_ops.stages.convert.erased import texts_of
from tfr_ops.transforms.batches import ORDER
from tfr_ops.transforms.joined_rows import KEY_HASH


@dataclass
class BuildRewriter:
    catalog: Catalog
    target: Target
    scrubber: Scrubber
    search: Search
    manifest: Manifest
    found: Found
    histories: HistoryChanges
    erasure: int
    """Its number."""
    _files: dict[str, bytes] = field(default_factory=dict)
    """The build's small files as they are to be, by their old paths, as far as they change."""
    quarantined: int = field(default=0, init=False)
    """How many of their records are in the quarantine."""

    def __post_init__(self) -> None:
        self._store = self.catalog.store
        self._quarantine = [self._without_their_rejects(file) for file in self.manifest.quarantine]
        self._files = {path: new for path, new in self._small_files() if new is not None}
        self._told = Manifest.model_validate(self.scrubber.json(self.manifest.model_dump(mode="json")))

    @property
    def name(self) -> str:
        """It keeps the key, so that a rerun finds it unchanged, unless a run has to finish the work."""
        old = self.manifest.build
        key = digest(old, "erased") if self.histories.needs_source else key_of(old)
        return f"{key}-e{digest(old, self.erasure)[:8]}"

    @property
    def has_their_records(self) -> bool:
        return bool(self.found.rows or len(self.found.orders) or self.found.in_trails or self.quarantined)

    @property
    def is_needed(self) -> bool:
        has_other_text = bool(self._files) or any(self._quarantine) or self._told.findings != self.manifest.findings
        has_other_text |= self._told.joins != self.manifest.joins
        return self.has_their_records or has_other_text or bool(self.histories.revisions or self.histories.needs_source)

    def write(self) -> Manifest:
        """All of the new build but its manifest, which is returned."""
        manifest = self.manifest
        shards = [new for shard in manifest.shards if (new := self._shard(shard)).records]
        quarantine = list(self._written_quarantine())
        published = sum(shard.records for shard in shards)
        quarantined = sum(file.records for file in quarantine)
        counts = manifest.counts
        erased = counts.published - published + counts.quarantined - quarantined
        update = {"published": published, "quarantined": quarantined, "filtered": counts.filtered + erased}
        trails = {label: self._trail(label, trail) for label, trail in (manifest.trails or {}).items()}
        return manifest.model_copy(
            update={
                "build": self.name,
                "counts": counts.model_copy(update=update),
                "shards": shards,
                "quarantine": quarantine,
                "findings": self._told.findings,
                "inputs": self._copied(manifest.inputs),
                "joins": self._told.joins and list(map(self._joined, self._told.joins)),
                "source_audit": manifest.source_audit and self._copied(manifest.source_audit),
                "places": manifest.places and [self._moved(file) for file in manifest.places],
                "fingerprints": manifest.fingerprints and list(map(self._copied, manifest.fingerprints)),
                "trails": trails or None,
            }
        )

    # The shards and the trails.

    def _shard(self, shard: Shard) -> Shard:
        removed = self.found.rows.get(shard.path, np.zeros(0, np.int64))
        revised = np.zeros(0, np.int64)
        if len(self.histories.to_remove):
            removed = np.union1d(removed, rows_of_orders(self._store, shard, self.histories.to_remove))
        if self.histories.revisions:
            revised = rows_of_orders(self._store, shard, self.histories.orders)
        if not (len(removed) or len(revised)):
            return shard
        keep = np.ones(shard.records, bool)
        keep[removed] = False
        if not keep.any():
            return shard.model_copy(update={"records": 0})
        orders = read_orders(self._store, shard) if shard.orders else None
        stem = f"builds/{self.name}/{shard.path.rpartition('/')[2].rpartition('-')[0]}"
        kept_orders = None if orders is None else orders.filter(from_numpy(keep))
        frames = self._frames(shard, keep, revised, orders)
        return write_shard(self._store, stem, shard.split, frames, shard.compression, kept_orders)

    def _frames(self, shard: Shard, keep: np.ndarray, revised: np.ndarray, orders: pa.Array) -> Iterator[pa.Array]:
        first = 0
        for stored in read_shard(self._store, shard):
            stop = first + len(stored)
            rows = revised[(revised >= first) & (revised < stop)]
            frames = stored
            if len(rows):
                frames = self._revised(stored, rows - first, to_numpy(orders.take(from_numpy(rows)).flatten()))
            yield frames.filter(from_numpy(keep[first:stop]))
            first = stop

    def _revised(self, frames: pa.Array, rows: np.ndarray, orders: np.ndarray) -> pa.Array:
        features = self.manifest.contract.features
        table = decode(payloads(frames.take(from_numpy(rows))), features)
        for revision in self.histories.revisions:
            table = revision.applied_to(table, orders)
        places = np.arange(len(frames))
        places[rows] = len(frames) + np.arange(len(rows))
        return pa.concat_arrays([frames, frame(encode(table, features))]).take(from_numpy(places))

    def _trail(self, label: str, trail: Trail) -> Trail:
        """Its blocks keep their bounds, so no key has to be hashed."""
        if label not in self.found.in_trails:
            return trail
        folder = f"builds/{self.name}"
        index = TrailIndex.load(self._store, trail.path)
        tables = self.search.in_trail(self.manifest, label, trail, self.found)
        files = []
        for file, path, (table, is_erased) in zip(index.files, trail.open(self._store).paths, tables, strict=True):
            stored = self._store.read(path)
            blocks = [from_ipc(stored[start:stop]) for start, stop in pairwise(file.offsets)]
            keeps = np.split(~is_erased, np.cumsum([len(block) for block in blocks])[:-1])
            encoded = [to_ipc(block.filter(from_numpy(keep))) for block, keep in zip(blocks, keeps, strict=True)]
            data = b"".join(encoded)
            offsets = offsets_of(np.array(list(map(len, encoded)))).tolist()
            files.append(TrailFile(name=trail_name(data), keys=file.keys, offsets=offsets))
            self._store.create(f"{folder}/{files[-1].name}", data)
            orders = whole(table[ORDER]).filter(from_numpy(~is_erased))
            self._store.create(f"{folder}/{files[-1].name}{ORDERS}", encode_orders(orders))
        return Trail.write(self._store, folder, files, trail.size, trail.period)

    # The small files.

    def _without_their_rejects(self, file: Quarantine) -> list[list[Reject]]:
        """Nothing if the file stays as it is, and otherwise a list with what is left of it."""
        rejects = list(file.read(self._store))
        columns = {self.target.feature, *self.target.columns}
        texts = set(self.target.texts)
        others = [reject for reject in rejects if texts.isdisjoint(texts_of(reject, columns))]
        self.quarantined += len(rejects) - len(others)
        left = [Reject.model_validate(self.scrubber.json(reject.model_dump())) for reject in others]
        return [] if left == rejects else [left]

    def _written_quarantine(self) -> Iterator[Quarantine]:
        for file, changed in zip(self.manifest.quarantine, self._quarantine, strict=True):
            if rejects := changed[0] if changed else list(file.read(self._store)):
                yield Quarantine.write(self._store, f"builds/{self.name}", rejects)

    def _small_files(self) -> Iterator[tuple[str, bytes | None]]:
        manifest = self.manifest
        for path in filter(None, [manifest.inputs, manifest.source_audit]):
            data = self._store.read(path)
            new = self.scrubber.file(path, data)
            yield path, None if new is data else new
        for place in manifest.places or ():
            yield place.path, self._places_without_names(place)
        paths = manifest.fingerprints if len(self.found.orders) else None
        for path, (orders, columns) in zip(paths or (), read_fingerprints(self._store, paths or ()), strict=True):
            keep = ~np.isin(orders, self.found.orders)
            yield path, encode_fingerprints(orders[keep], {name: values[keep] for name, values in columns.items()})
        for joined in manifest.joins or ():
            yield from ((file.path, self._rows_without_keys(joined, file)) for file in joined.rows)

    def _places_without_names(self, file: PlaceFile) -> bytes | None:
        """A file of the source may be named after its person."""
        table = from_ipc(self._store.read(file.path))
        files = whole(table["file"])
        names = "\0".join(files.dictionary.to_pylist())
        if (scrubbed := self.scrubber.names(names)) == names:
            return None
        return to_ipc(table.set_column(0, "file", pa.DictionaryArray.from_arrays(files.indices, scrubbed.split("\0"))))

    def _rows_without_keys(self, joined: Joined, file: JoinedRows) -> bytes | None:
        """What their key was joined with says more about them."""
        contract = self.manifest.contract
        name = self.target.name_in(contract)
        step = contract.plan.step(joined.step)
        key = next(iter(step.lineage.values())).inputs if step else ()
        if not (name and len(key) == 1 and key[0] in same_values(contract, name, before=joined.step)):
            return None
        table = from_ipc(self._store.read(file.path))
        is_theirs = np.isin(to_numpy(table[KEY_HASH]), hash_rows([self.target.values_of(contract.declared[name])]))
        return to_ipc(table.filter(from_numpy(~is_theirs))) if is_theirs.any() else None

    def _copied(self, path: str) -> str:
        """The path of the file in the new build. One that is named by its hash stays so."""
        data = self._files.get(path) or self._store.read(path)
        name = path.rpartition("/")[2]
        stem, dash, ending = name.partition("-")
        if dash and path in self._files:
            name = f"{stem}-{sha256(data)[:24]}{''.join(ending.partition('.')[1:])}"
        self._store.create(f"builds/{self.name}/{name}", data)
        return f"builds/{self.name}/{name}"

    def _moved(self, file: PlaceFile | JoinedRows) -> PlaceFile | JoinedRows:
        return file.model_copy(update={"path": self._copied(file.path)})

    def _joined(self, joined: Joined) -> Joined:
        return joined.model_copy(update={"rows": list(map(self._moved, joined.rows))})
