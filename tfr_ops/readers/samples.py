"""WebDataset's convention: files that share a name up to its first dot are one sample."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations, groupby, islice
from operator import itemgetter

from tfr_ops.media import named_as_media
from tfr_ops.readers.archives.inflating import ArchiveFault
from tfr_ops.readers.archives.tars import TarStream, is_plain_file
from tfr_ops.readers.files import is_readme
from tfr_ops.readers.image_layout import has_class_folders
from tfr_ops.readers.leftovers import is_clutter
from tfr_ops.spill import spilled_sort
from tfr_ops.storage import ObjectInfo, Store

YOLO_LINES = re.compile(rb"(\xef\xbb\xbf)?\s*\d+(\.0*)?([ \t]+[-+\d.eE]+){4,}[ \t]*(\r?\n|$)")
_MEMBERS_SEEN = 64
_EDITOR_SIDECAR = re.compile(r"(xmp|aae|pp3|dop)$")
_METADATA = re.compile(r"__[^/]*__($|/)")


def split_name(path: str) -> tuple[str, str]:
    """The sample's key, and the member's ending in lower case. The ending is empty if it belongs to no sample."""
    folder, name = posixpath.split(path)
    stem, _, ending = name.partition(".")
    return posixpath.join(folder, stem), ending.lower() if stem else ""


def is_metadata(path: str) -> bool:
    parts = [part for part in path.split("/") if part not in (".", "..")]
    return bool(_METADATA.match(path)) or parts[-1:] == [] or parts[-1].startswith(".") or is_clutter(parts[0] + "/")


def are_grouped(paths: Sequence[str]) -> bool:
    """Whether most keys have the same two kinds of file. One picture in two formats is one kind."""
    named = (name for name in map(split_name, paths) if name[1] and not _EDITOR_SIDECAR.search(name[1]))
    pairs = Counter[tuple[str, str]]()
    samples = 0
    for _, members in groupby(spilled_sort(named, itemgetter(0)), itemgetter(0)):
        pairs.update(combinations(sorted({_kind(ending) for _, ending in members})[:_MEMBERS_SEEN], 2))
        samples += 1
    return 2 * max(pairs.values(), default=0) > samples


def _kind(ending: str) -> str:
    return "media" if "." not in ending and ending != "npy" and named_as_media(f".{ending}") else ending


def holds_samples(store: Store, tars: Sequence[ObjectInfo]) -> bool:
    """Whether these are WebDataset shards, by the first members of the first that has some."""
    for info in tars[:3]:
        paths = []
        with suppress(ArchiveFault):
            tar = TarStream(store, info)
            for member in islice(filter(is_plain_file, tar.members()), _MEMBERS_SEEN):
                is_text = member.name.endswith(".txt") and member.size < 2**16
                if member.name.endswith(".xml") or (is_text and YOLO_LINES.match(tar.content(member))):
                    return False
                paths += [] if is_metadata(member.name) or is_readme(member.name) else [member.name]
        if paths:
            labelled = any(path.endswith(".cls") for path in paths)
            media = [path.removeprefix("./") for path in paths if named_as_media(path)]
            return are_grouped(paths) and (labelled or not has_class_folders(media))
    return False
