"""`python` with `cache: true`: the results are kept by the digests of the inputs, and only new inputs are computed.

An *input* is what the function reads of one record or, with `group_by`, of a whole group. Its *entries* are its rows of
the results, with a ROW that counts from its first record. One whose records were all filtered has an entry with no ROW.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.records.arrays import from_numpy, is_valid, joined, offsets_of, ranges, to_numpy, value_offsets, whole
from tfr_ops.spec import Feature, Features
from tfr_ops.transforms import cache_privacy
from tfr_ops.transforms.batches import with_column
from tfr_ops.transforms.cache_files import DIGEST, DIGEST_BYTES, CacheFiles
from tfr_ops.transforms.context import TransformContext
from tfr_ops.transforms.python_results import FEATURE, MESSAGE, REASON, ROW, with_faults

Compute = Callable[[pa.Table, Sequence[int]], pa.Table]
"""Gives the results of some records. Its second argument says where each of their inputs begins, and the last ends."""

_RECORDS_PER_FILE = 8192
"""So many are computed at once, unless a group has more. A kill loses no more work than that."""
_DIGEST_TYPE = pa.binary(DIGEST_BYTES)


class _BatchInputs:
    """The inputs of a batch. Half of each one's SHA-256 is its digest. The other half is its secret, and not stored."""

    def __init__(self, records: pa.Table, edges: Sequence[int], features: Features, seed: bytes) -> None:
        self.records = records
        self.edges = np.array(edges)
        encoded = cache_privacy.exact_bytes(records, features)
        data = joined(encoded).data
        offsets = value_offsets(encoded)
        ends = (offsets[self.edges] - offsets[0]).tolist()
        hashes = [hashlib.sha256(seed + data[start:stop]).digest() for start, stop in pairwise(ends)]
        self.secrets = {hashed[:DIGEST_BYTES]: hashed[DIGEST_BYTES:] for hashed in hashes}
        self.digests = pa.array([hashed[:DIGEST_BYTES] for hashed in hashes], _DIGEST_TYPE)

    def distinct(self, without: pa.Array) -> np.ndarray:
        """The number of the first input with each digest, but for these."""
        firsts = np.unique(to_numpy(pc.index_in(self.digests, self.digests)))
        return firsts[~to_numpy(pc.is_in(self.digests, without))[firsts]]

    def sizes(self, numbers: np.ndarray) -> np.ndarray:
        return self.edges[numbers + 1] - self.edges[numbers]

    def keys(self, file: str, digests: pa.ChunkedArray, places: Sequence[int]) -> list[bytes]:
        """A key of its own for each of these rows of the file."""
        pairs = zip(digests.to_pylist(), places, strict=True)
        return [self.secrets[digest] + f"{file.rpartition('/')[2]} {place}".encode() for digest, place in pairs]


class ResultCache:
    def __init__(
        self, files: CacheFiles, context: TransformContext, seed: bytes, given: Features, outputs: Features
    ) -> None:
        """`seed` stands for all but the input that a result depends on. `outputs` are the features of the results."""
        self._files = files
        self._context = context
        self._seed = seed
        self._given = given
        self._sealable = outputs | {MESSAGE: Feature(type="string")}
        self._returned = {name: feature for name, feature in given.items() if _is_alike(feature, outputs[name])}
        """The features that may come back as they were given."""
        self.used: set[str] = set()
        """The files that have given or taken results."""

    def results(self, records: pa.Table, edges: Sequence[int], compute: Compute, *, may_raise: bool) -> pa.Table:
        """What `compute` would give. Unless the function `may_raise`, an input on which it did is computed again."""
        inputs = _BatchInputs(records, edges, self._given, self._seed)
        entries = list(self._stored(inputs, may_raise=may_raise))
        missing = inputs.distinct(without=_digests_of(entries))
        files = offsets_of(inputs.sizes(missing))[:-1] // _RECORDS_PER_FILE
        for numbers in np.split(missing, np.flatnonzero(np.diff(files)) + 1) if len(missing) else ():
            entries.append(self._computed(inputs, numbers, compute))
            self._write(inputs, entries[-1])
        results = _for_each_input(pa.concat_tables(entries, promote_options="default"), inputs)
        given = records.select(list(self._returned)).take(results[ROW])
        return cache_privacy.with_unchanged(results, given, self._returned)

    def _computed(self, inputs: _BatchInputs, numbers: np.ndarray, compute: Compute) -> pa.Table:
        """The entries of these inputs."""
        sizes = inputs.sizes(numbers)
        edges = offsets_of(sizes)
        records = inputs.records.take(from_numpy(ranges(inputs.edges[numbers], sizes)))
        results = compute(records, edges.tolist())
        given = records.select(list(self._returned)).take(results[ROW])
        results = cache_privacy.without_unchanged(results, given, self._returned)
        rows = to_numpy(results[ROW])
        owners = np.searchsorted(edges, rows, "right") - 1
        results = with_column(results, ROW, from_numpy(rows - edges[owners]))
        if results[MESSAGE].null_count < len(results):
            messages = [message and self._context.origin.masked(message) for message in results[MESSAGE].to_pylist()]
            results = with_column(results, MESSAGE, pa.array(messages, pa.string()))
        digests = inputs.digests.take(from_numpy(numbers))
        filtered = np.setdiff1d(np.arange(len(numbers)), owners)
        entries = [
            results.append_column(DIGEST, digests.take(from_numpy(owners))),
            with_faults(pa.table({DIGEST: digests.take(from_numpy(filtered))}), []),
        ]
        return pa.concat_tables(entries, promote_options="default")

    def _stored(self, inputs: _BatchInputs, *, may_raise: bool) -> Iterator[pa.Table]:
        """The entries that the files have for these inputs. All those of one input come from one file."""
        wanted = pc.unique(inputs.digests)
        for file, table in self._files.find(inputs.secrets):
            places = np.flatnonzero(to_numpy(pc.is_in(table[DIGEST], wanted)))
            if not len(places):
                continue
            entries = table.take(from_numpy(places))
            in_clear = self._hidden_in(table)
            if absent := {name: feature for name, feature in self._sealable.items() if name not in table.column_names}:
                entries = cache_privacy.unsealed(entries, absent, inputs.keys(file, entries[DIGEST], places.tolist()))
            if MESSAGE in in_clear or not may_raise:  # Such a message was written before the spec hid what it quotes.
                entries = _without_raised(entries)
            if not len(entries):
                continue
            if in_clear:  # The spec has hidden them since. Once they are sealed in a new file, `gc` removes this one.
                self._write(inputs, entries)
            else:
                self.used.add(file)
            wanted = wanted.filter(pc.invert(pc.is_in(wanted, whole(entries[DIGEST]))))
            yield entries

    def _write(self, inputs: _BatchInputs, entries: pa.Table) -> None:
        file = self._files.new_name()
        if hidden := self._hidden_in(entries):
            entries = cache_privacy.sealed(entries, hidden, inputs.keys(file, entries[DIGEST], range(len(entries))))
        self._files.write(file, entries)
        self.used.add(file)

    def _hidden_in(self, entries: pa.Table) -> Features:
        """The columns that have values which nothing may show."""
        hidden = {*self._context.hidden, MESSAGE} if self._context.hidden else set()
        return {
            name: feature
            for name, feature in self._sealable.items()
            if name in hidden and name in entries.column_names and entries[name].null_count < len(entries)
        }


def _is_alike(first: Feature, second: Feature) -> bool:
    return (first.type, first.dtype, first.shape) == (second.type, second.dtype, second.shape)


def _digests_of(entries: list[pa.Table]) -> pa.Array:
    return whole(pa.chunked_array([chunk for table in entries for chunk in table[DIGEST].chunks], _DIGEST_TYPE))


def _without_raised(entries: pa.Table) -> pa.Table:
    has_raised = is_valid(whole(entries[REASON])) & ~is_valid(whole(entries[FEATURE]))
    return entries.filter(from_numpy(~has_raised))


def _for_each_input(entries: pa.Table, inputs: _BatchInputs) -> pa.Table:
    """The results in the order of the inputs. Equal inputs each get the entries that they share."""
    entries = entries.filter(entries[ROW].is_valid())
    owners = to_numpy(pc.index_in(entries[DIGEST], inputs.digests))
    order = np.argsort(owners, kind="stable")
    firsts = to_numpy(pc.index_in(inputs.digests, inputs.digests))
    starts = np.searchsorted(owners[order], firsts)
    counts = np.searchsorted(owners[order], firsts, "right") - starts
    results = entries.drop_columns([DIGEST]).take(from_numpy(order[ranges(starts, counts)]))
    return with_column(results, ROW, from_numpy(to_numpy(results[ROW]) + np.repeat(inputs.edges[:-1], counts)))
