"""WebDataset's convention: files that share a name up to its first dot are one sample."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations, groupby
from operator import itemgetter

from tfr_ops.media import named_as_media
from tfr_ops.readers.files import is_readme
from tfr_ops.readers.listing.leftovers import is_clutter
from tfr_ops.spill import spilled_sort

YOLO_LINES = re.compile(rb"(\xef\xbb\xbf)?\s*\d+(\.0*)?([ \t]+[-+\d.eE]+){4,}[ \t]*(\r?\n|$)")
MEMBERS_SEEN = 64
_EDITOR_SIDECAR = re.compile(r"(xmp|aae|pp3|dop)$")
_ABOUT_THE_DATA = re.compile(r"(readme|licen[cs]e|notice|changelog|contributing)\.md", re.I)
_METADATA = re.compile(r"__[^/]*__($|/)")


def split_name(path: str) -> tuple[str, str]:
    """The sample's key, and the member's ending in lower case. The ending is empty if it belongs to no sample."""
    folder, name = posixpath.split(path)
    stem, _, ending = name.partition(".")
    return posixpath.join(folder, stem), ending.lower() if stem else ""


def is_metadata(path: str) -> bool:
    """Whether a member is WebDataset's own metadata, a hidden file or clutter, and so belongs to no sample."""
    parts = [part for part in path.split("/") if part not in (".", "..")]
    return bool(_METADATA.match(path)) or not parts or parts[-1].startswith(".") or is_clutter(parts[0] + "/")


def is_document(path: str, has_markdown: bool) -> bool:
    """Whether a file is about the data, as a README is. Where samples have Markdown, only its name can tell."""
    name = posixpath.basename(path)
    if has_markdown and name.lower().endswith(".md"):
        return _ABOUT_THE_DATA.fullmatch(name) is not None
    return is_readme(path)


def have_markdown(paths: Iterable[str]) -> bool:
    """Whether a .md among these files belongs to a sample: it shares its key with another file, or all are .md."""
    markdown = set[str]()
    others = set[str]()
    for path in paths:
        if not is_document(path, has_markdown=True):
            key, _ = split_name(path)
            (markdown if path.lower().endswith(".md") else others).add(key)
    return bool(markdown) and (not others or not markdown.isdisjoint(others))


def are_grouped(paths: Sequence[str]) -> bool:
    """Whether most keys have the same two kinds of file. One picture in two formats is one kind."""
    named = ((key, ending) for key, ending in map(split_name, paths) if ending and not _EDITOR_SIDECAR.search(ending))
    pairs = Counter[tuple[str, str]]()
    samples = 0
    for _, members in groupby(spilled_sort(named, itemgetter(0)), itemgetter(0)):
        pairs.update(combinations(sorted({member_kind(ending) for _, ending in members})[:MEMBERS_SEEN], 2))
        samples += 1
    return 2 * max(pairs.values(), default=0) > samples


def member_kind(ending: str) -> str:
    """The ending, but one word for all formats of a picture or a clip."""
    return "media" if "." not in ending and ending != "npy" and named_as_media(f".{ending}") else ending
