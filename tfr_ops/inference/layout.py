"""Detects a source's files, their format, and whether their folders are dates."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from tfr_ops.errors import UsageError
from tfr_ops.media import named_as_media
from tfr_ops.readers import detect_format, reader_class, some_objects
from tfr_ops.readers.archives.store import is_member
from tfr_ops.readers.drafting.draft import SourceLayout
from tfr_ops.readers.endings import TABLE_ENDING
from tfr_ops.readers.files import is_readme
from tfr_ops.readers.listing.companions import table_files
from tfr_ops.readers.listing.files import ENDINGS
from tfr_ops.readers.opening import open_listing
from tfr_ops.readers.tables.listing import table_format
from tfr_ops.storage import ObjectInfo, StoreAccess

_KEY = r"[A-Za-z_]\w*="
_YEAR = r"(?:19|20)\d\d"
_DATED = re.compile(
    rf"(?P<before>(?:[^/]+/)*?(?:{_KEY})?)(?P<Y>{_YEAR})(?P<a>[-_]?|/(?:{_KEY})?)(?P<m>\d\d|(?<=[/=])\d)"
    rf"(?:(?P<b>[-_]?|/(?:{_KEY})?)(?P<d>\d\d|(?<=[/=])\d)(?:(?P<c>[-_T]?|/(?:hour=|hr=|h=)?)(?P<H>\d\d|(?<==)\d))?)?/"
)


def find_layout(uri: str, encoding: str | None = None) -> SourceLayout:
    access = StoreAccess.from_environment("source")
    listing = open_listing(uri, None, access, encoding=encoding)
    if listing.names_a_folder and "{partition" not in uri and (table := table_format(listing.store)):
        listing = open_listing(uri, table, access)
        live = some_objects(listing)
        if not live:
            raise UsageError(f"The table {uri} has no rows.")
        column = getattr(live[0], "folders", "").partition("=")[0]
        comment = f"To keep its partitions, add {column}={{partition}}/." if column else ""
        return SourceLayout(uri, table, listing, live, comment)
    objects = some_objects(listing)
    if not objects:
        raise UsageError(f"{uri} does not exist, or holds no file. Give a file, a folder or a glob.")
    if all(info.key.lower().endswith((".yaml", ".yml")) for info in objects):
        raise UsageError(f"{uri} holds settings, not records. For YOLO's data.yaml, give the folder that it is in.")
    listing.check_surroundings(objects)
    name = detect_format(listing.store, objects)
    comment = ""
    if not listing.names_a_folder or "{partition" in uri or name == "dataset" or any(map(is_member, objects)):
        return SourceLayout(uri, name, listing, objects)
    glob = ""
    left_out = []
    if name in ("csv", "jsonl", "parquet"):
        files = table_files(listing.store, objects)
        ending, chosen = _main_kind(files)
        if ending:
            glob = f"**/*{ending}"
            comment = "The folder holds other kinds of file too."
            left_out = sorted({info.key for info in _tables(files)}.difference(info.key for info in chosen))
            left_out += [info.key for info in objects if named_as_media(info.key)]
            objects = chosen
            name = detect_format(listing.store, chosen)
    # Above an image folder's files there must be a class, and COCO's images need not lie with their annotations.
    depth = 1 if reader_class(name).default_features() else 0
    tables = objects if depth else _tables(table_files(listing.store, objects))
    dates = date_pattern([info.key for info in tables], depth) if name != "coco" else ""
    comment = f"Each date is a partition. {comment}" if dates else comment
    return SourceLayout(f"{uri.rstrip('/')}/{dates}{glob}", name, listing, objects, comment.strip(), left_out)


def _tables(objects: Sequence[ObjectInfo]) -> list[ObjectInfo]:
    return [info for info in objects if not named_as_media(info.key) and not is_readme(info.key)]


def _main_kind(objects: Sequence[ObjectInfo]) -> tuple[str, list[ObjectInfo]]:
    """If a folder holds several kinds of file: the extension of the tables with the most bytes, and those tables."""
    tables = _tables(objects)
    endings = {info.key: TABLE_ENDING.search(info.key) for info in tables}
    sizes = Counter[str]()
    for info in tables:
        if ending := endings[info.key]:
            sizes[ending[1].lower()] += info.size
    if not sizes:
        return "", []
    kind = sizes.most_common(1)[0][0]
    chosen = [info for info in tables if (ending := endings[info.key]) and ending[1].lower() == kind]
    if len(chosen) == len(tables):
        return "", []
    spellings = {ending[0] for info in chosen if (ending := endings[info.key])}
    if len(spellings) == 1:
        return spellings.pop(), chosen
    is_lower = all(spelling.startswith(f".{kind}") for spelling in spellings)
    in_any_case = "".join(f"[{letter}{letter.upper()}]" for letter in kind)
    return f".{kind if is_lower else in_any_case}*", chosen


def date_pattern(keys: Sequence[str], depth: int = 0) -> str:
    """The URI pattern for the keys' folders, up to and including the date. Empty unless it fits every key."""
    matches = [_DATED.match(key) for key in keys]
    dated = [match for match in matches if match and match.string[match.end() :].count("/") >= depth]
    shapes = {(*match.group("before", "a", "b", "c"), bool(match["d"]), bool(match["H"])) for match in dated}
    if not dated or len(dated) < len(keys) or len(shapes) > 1:
        return ""
    first = dated[0]
    pattern = "%Y"
    for gap, field in (("a", "m"), ("b", "d"), ("c", "H")):
        if first[field]:
            is_unpadded = any(len(match[field]) == 1 for match in dated)
            pattern += first[gap] + ("%-" if is_unpadded else "%") + field
    for match in {match[0]: match for match in dated}.values():
        try:
            moment = datetime(int(match["Y"]), int(match["m"]), int(match["d"] or 1), int(match["H"] or 0))
        except ValueError:
            return ""
        if f"{match['before']}{moment.strftime(pattern)}/" != match[0]:
            return ""
    if "=" in pattern:  # One placeholder for each of Hive's folders reads better.
        return first["before"] + re.sub(r"%[^/]*", lambda field: f"{{partition:{field[0]}}}", pattern) + "/"
    return f"{first['before']}{{partition:{pattern}}}/"


def default_name(uri: str) -> str:
    fixed = re.split(r"[*?{]", uri)[0]
    last = os.path.basename((fixed if fixed == uri else os.path.dirname(fixed)).rstrip("/"))
    stem = ENDINGS.sub("", last)
    return re.sub(r"[^A-Za-z0-9_.-]+", "_", stem).strip("_.-")[:128] or "dataset"
