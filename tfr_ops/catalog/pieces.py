"""The pieces of large vocabularies, which all constants with those values share.

How a vocabulary is cut depends on its length alone, so the same constants have the same path however they have grown.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tfr_ops.catalog.holds import current_generation, key_of, name_of_file, path_by_hash, read_named_by_hash
from tfr_ops.records.arrays import whole
from tfr_ops.storage import Store, fetch_ahead
from tfr_ops.transforms.vocabulary_values import Values, ValuesPiece

_SIZES = 2**18, 2**15, 2**12, 2**8
"""As many of each size as fit, in turn. So a value is stored at most four times, and 20 million take 105 pieces."""
_FOLDER = "constants"
_SUFFIX = ".parquet"


class _StoredPiece(ValuesPiece):
    digest: str

    def __init__(self, store: Store, path: str, size: int, blanks: int) -> None:
        self.store = store
        self.path = path
        self.size = size
        self.blanks = blanks
        self.digest = key_of(name_of_file(path))
        self._array = None

    @property
    def array(self) -> pa.Array:
        if self._array is None:  # Before Python 3.12, a cached_property would let only one piece be read at a time.
            self._array = whole(pq.ParquetFile(pa.BufferReader(self.read())).read(use_threads=False)["value"])
        return self._array

    def read(self) -> bytes:
        return read_named_by_hash(self.store, self.path)


class PieceStore:
    """Those of one dataset. Each is read only once."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[str, _StoredPiece] = {}
        self._blanked: dict[tuple[str, frozenset[Any]], _StoredPiece] = {}

    def open(self, stored: dict[str, Any]) -> Values:
        """The values that `put` has returned this for."""
        pieces = [self._piece(entry["path"], entry["size"], entry["blanks"]) for entry in stored["pieces"]]
        return Values(pieces) + stored["rest"]

    def put(self, values: Values, *, trusts_pieces: bool) -> dict[str, Any]:
        """Store the pieces that the dataset lacks. Returns JSON that names them, and holds the last few values."""
        spans = list(_spans(len(values)))
        pieces = fetch_ahead(lambda span: self._put(values.piece(*span), trusts_pieces=trusts_pieces), spans)
        entries = [{"path": piece.path, "size": piece.size, "blanks": piece.blanks} for piece in pieces]
        _, end = spans[-1]
        rest = values.piece(end, len(values)).array.to_pylist() if end < len(values) else []
        return {"pieces": entries, "rest": rest}

    @staticmethod
    def paths_in(values: Values) -> list[str]:
        return [piece.path for piece in values.pieces if isinstance(piece, _StoredPiece)]

    def without(self, values: Values, erased: frozenset[Any]) -> Values:
        """With blanks for the erased ones. A stored piece is searched, and stored again, only once."""
        return Values(fetch_ahead(partial(self._without, erased), values.pieces))

    def _without(self, erased: frozenset[Any], piece: ValuesPiece) -> ValuesPiece:
        if not isinstance(piece, _StoredPiece):
            return piece.without(erased)
        if (piece.path, erased) not in self._blanked:
            self._blanked[piece.path, erased] = self._put(piece.without(erased), trusts_pieces=True)
        return self._blanked[piece.path, erased]

    def _put(self, piece: ValuesPiece, *, trusts_pieces: bool) -> _StoredPiece:
        store = self._store
        if not isinstance(piece, _StoredPiece):
            data = _encoded(piece.array)
            path = path_by_hash(store, _FOLDER, _SUFFIX, data)
            if not store.stat(path):
                store.create(path, data)
            return self._piece(path, piece.size, piece.blanks)
        is_ours = piece.store.uri() == store.uri()  # If not, it is of the dataset that is the source.
        if is_ours and trusts_pieces:
            return piece
        path = f"{_FOLDER}/{current_generation(store, piece.digest)}{_SUFFIX}"
        if not ((is_ours and path == piece.path) or store.stat(path)):
            store.create(path, piece.read())
        return self._piece(path, piece.size, piece.blanks)

    def _piece(self, path: str, size: int, blanks: int) -> _StoredPiece:
        return self._known.setdefault(path, _StoredPiece(self._store, path, size, blanks))


def _spans(length: int) -> Iterator[tuple[int, int]]:
    """Where each piece starts and stops. Fewer values than the smallest holds are left over."""
    start = 0
    for size in _SIZES:
        while start + size <= length:
            yield start, start + size
            start += size


def _encoded(array: pa.Array) -> bytes:
    """Parquet stores nothing for a null, whereas an Arrow buffer may still hold the value that was blanked."""
    sink = pa.BufferOutputStream()
    table = pa.Table.from_arrays([array], ["value"])
    pq.write_table(table, sink, compression="zstd", use_dictionary=False, write_statistics=False, store_schema=False)
    return sink.getvalue().to_pybytes()
