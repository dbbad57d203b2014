"""Tells WebDataset shards, which are read as they are, from tars that are listed as their members."""

import zlib
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from tfr_ops.media import named_as_media
from tfr_ops.readers.archives.inflating import GZIP, ArchiveFault
from tfr_ops.readers.archives.tars import TarStream, is_plain_file
from tfr_ops.readers.listing.folders import has_class_folders
from tfr_ops.readers.listing.samples import MEMBERS_SEEN, YOLO_LINES, are_grouped, is_document, is_metadata
from tfr_ops.storage import ObjectInfo, Store

_TARS_OPENED = 3
_MAX_LABEL_FILE_SIZE = 2**16
_LINE_SEEN = 2**12
_DELIMITERS = b",;|\t\x01"
_ONLY_IN_SHARDS = (".ten", ".tb", ".mp", ".cbor", ".npz")
"""No other reader takes these, so a tar of nothing else is a shard whose samples have one member."""


def holds_samples(store: Store, tars: Sequence[ObjectInfo]) -> bool:
    """Whether these are WebDataset shards, by the first members of the first that has some."""
    for info in tars[:_TARS_OPENED]:
        paths = []
        with suppress(ArchiveFault):
            tar = TarStream(store, info)
            for member in islice(filter(is_plain_file, tar.members()), MEMBERS_SEEN):
                is_text = member.name.endswith(".txt") and member.size < _MAX_LABEL_FILE_SIZE
                if member.name.endswith(".xml") or (is_text and YOLO_LINES.match(tar.content(member))):
                    return False
                if not (is_metadata(member.name) or is_document(member.name, has_markdown=True)):
                    paths.append(member.name)
        if paths and all(path.endswith(_ONLY_IN_SHARDS) for path in paths):
            return True
        if len(paths) > 1 and all(path.endswith((".txt.gz", ".md")) for path in paths):
            return _holds_documents(store, info)
        if paths:
            labelled = any(path.endswith(".cls") for path in paths)
            media = [path.removeprefix("./") for path in paths if named_as_media(path)]
            return are_grouped(paths) and (labelled or not has_class_folders(media))
    return False


def _holds_documents(store: Store, info: ObjectInfo) -> bool:
    """Whether each member of a tar of texts is a sample. They may also be the parts of a table."""
    first_lines = []
    with suppress(ArchiveFault, zlib.error):
        tar = TarStream(store, info)
        for member in islice(filter(is_plain_file, tar.members()), MEMBERS_SEEN):
            if member.name.endswith(".txt.gz") and not is_metadata(member.name):
                tar.file.seek(member.offset_data)
                head = zlib.decompressobj(GZIP).decompress(tar.file.read(min(member.size, _LINE_SEEN)), _LINE_SEEN)
                first_lines.append(head.splitlines()[0] if head else b"")
        return not first_lines or not _begin_one_table(first_lines)
    return False


def _begin_one_table(lines: list[bytes]) -> bool:
    """Whether these first lines are one header, JSON, or rows of one width."""
    if len(set(lines)) == 1 or all(line.startswith((b"{", b"[")) for line in lines):
        return True
    counts = ({line.count(delimiter) for line in lines} for delimiter in _DELIMITERS)
    return any(len(widths) == 1 and 0 not in widths for widths in counts)
