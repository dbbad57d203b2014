"""The splits that the keys of samples give, as train/0 and test/0 do.

Only all keys together say whether a folder is a split or a class, and listing them reads every shard once more. So that
is done where the spec has `splits: true`. Without it, the units tell the gate which splits their keys name.
"""

from collections.abc import Iterator, Sequence

from tfr_ops.findings import KEY_SPLIT, Finding
from tfr_ops.readers.base import Piece
from tfr_ops.readers.listing.splits import source_splits, split_words
from tfr_ops.readers.pictures.path_splits import PathSplits
from tfr_ops.readers.webdataset.halves import member_names, runs_of
from tfr_ops.spill import Spilled
from tfr_ops.storage import ObjectInfo, Store, fetch_ahead


def with_key_splits(store: Store, pieces: Sequence[Piece], setting: bool | None) -> Iterator[Piece]:
    """The shards' pieces. Each has `splits`, the split of each of its folders, or `reports_keys`, or neither."""
    shards = [piece.key for piece in pieces]
    if setting is False or source_splits(shards, None).by_file:
        return iter(pieces)
    if setting is None:
        return (_with_details(piece, reports_keys=True) for piece in pieces)
    # In a lone test.tar, a single word is a class or says the same as the shard's name.
    is_named = bool(source_splits(shards, True).by_file)
    return _with_folders(store, pieces, PathSplits((), None if is_named else True))


def _with_folders(store: Store, pieces: Sequence[Piece], splits: PathSplits) -> Iterator[Piece]:
    def keys_of(piece: Piece) -> list[str]:
        shard = ObjectInfo(piece.key, piece.size, piece.etag)
        runs = runs_of(shard, member_names(store, shard), piece.details["has_markdown"])
        return list({folder_of(run.key): run.key for run in runs}.values())

    keys_by_shard = Spilled(fetch_ahead(keys_of, pieces, ahead=4))
    for keys in keys_by_shard:
        splits.add(keys)
    for piece, keys in zip(pieces, keys_by_shard, strict=True):
        by_folder = {folder_of(key): splits.split_of(key) for key in keys} if splits.names else {}
        yield _with_details(piece, splits=by_folder)


def _with_details(piece: Piece, **details: object) -> Piece:
    return piece.model_copy(update={"details": piece.details | details})


def folder_of(key: str) -> str:
    return key.rpartition("/")[0]


def key_findings(shard: str, keys: Sequence[str]) -> list[Finding]:
    """A finding on each split that a shard's keys name. A lone one counts too, since other shards may have others."""
    if not any(map(split_words, keys)):
        return []
    names = _names(keys, None)
    if not names and len(lone := _names(keys, True)) == 1:
        names = lone
    return [Finding(check=KEY_SPLIT, feature=name, severity="warning", message=shard) for name in names]


def _names(keys: Sequence[str], setting: bool | None) -> list[str]:
    splits = PathSplits((), setting)
    splits.add(keys)
    return splits.names
