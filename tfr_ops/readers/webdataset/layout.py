"""Which files and members of a source make up its samples."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from tarfile import TarInfo

from tfr_ops.readers.archives.tars import TAR_NAME, TarStream, is_plain_file
from tfr_ops.readers.base import Piece, piece_of
from tfr_ops.readers.files import is_readme
from tfr_ops.readers.listing.samples import is_document, is_metadata, split_name
from tfr_ops.storage import ObjectInfo

_MAX_ENDINGS = 32


def shard_pieces(shards: Sequence[ObjectInfo], has_markdown: bool) -> list[Piece]:
    """Each piece names the next shard, in which its last sample may go on."""
    pieces = []
    for info, following in zip_longest(shards, shards[1:]):
        details = {"has_markdown": has_markdown, "next": following and [following.key, following.size, following.etag]}
        pieces.append(piece_of(info, details))
    return pieces


def sample_members(tar: TarStream, has_markdown: bool, skipped: list[TarInfo]) -> Iterator[TarInfo]:
    """The members that belong to samples. The others, but for hidden files, are added to `skipped`."""
    for member in tar.members():
        _, ending = split_name(member.name)
        if is_metadata(member.name):
            continue
        if ending and is_plain_file(member) and not is_document(member.name, has_markdown):
            yield member
        else:
            skipped.append(member)


def loose_samples(files: Sequence[ObjectInfo]) -> tuple[list[Piece], list[str]]:
    """Where names have dots of their own, as photo.v2.jpg has, only the last starts the ending."""
    names = [split_name(info.key) for info in files]
    if len({ending for _, ending in names}) > min(_MAX_ENDINGS, max(4, len(files) // 2)):
        parts = (info.key.rpartition(".") for info in files)
        names = [(stem, ending and last.lower()) for (stem, _, last), (_, ending) in zip(parts, names, strict=True)]
    samples: dict[str, list[tuple[str, str, int, str]]] = {}
    for info, (key, ending) in zip(files, names, strict=True):
        if ending and not TAR_NAME.search(info.key):
            samples.setdefault(key, []).append((ending, info.key, info.size, info.etag))
    pieces = []
    used: set[str] = set()
    for key, members in samples.items():
        _, keys, sizes, _ = zip(*members, strict=True)
        file = min(keys, key=is_readme)  # The source gives no split to a .md.
        pieces.append(Piece(key=file, size=sum(sizes), etag="", details={"sample": key, "members": members}))
        used.update(keys)
    return pieces, [info.key for info in files if info.key not in used]
