"""Tells WebDataset shards, which are read as they are, from tars that are listed as their members."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from tfr_ops.media import named_as_media
from tfr_ops.readers.archives.inflating import ArchiveFault
from tfr_ops.readers.archives.tars import TarStream, is_plain_file
from tfr_ops.readers.files import is_readme
from tfr_ops.readers.listing.folders import has_class_folders
from tfr_ops.readers.listing.samples import MEMBERS_SEEN, YOLO_LINES, are_grouped, is_metadata
from tfr_ops.storage import ObjectInfo, Store

_TARS_OPENED = 3
_MAX_LABEL_FILE_SIZE = 2**16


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
                if not (is_metadata(member.name) or is_readme(member.name)):
                    paths.append(member.name)
        if paths:
            labelled = any(path.endswith(".cls") for path in paths)
            media = [path.removeprefix("./") for path in paths if named_as_media(path)]
            return are_grouped(paths) and (labelled or not has_class_folders(media))
    return False
