"""The names of a YOLO source's classes, from all the lists that it has of them."""

import re
from collections.abc import Collection, Iterable, Sequence

from tfr_ops.readers.base import Reader
from tfr_ops.readers.pictures.class_lists import require_agreement
from tfr_ops.readers.pictures.texts import read_json, read_lines
from tfr_ops.readers.yolo.description import MAX_CLASSES, Description
from tfr_ops.storage import ObjectInfo

CLASS_LIST = re.compile(r"(^|/)((classes|class_names|labels)\.txt|[^/]+\.names|_darknet\.labels|notes\.json)$", re.I)
_DARKNETS_OWN = re.compile(r"(^|/)(coco|voc|9k|openimages)\.names$")
_FIX = "Correct the one that is wrong, or give the right list as `options: {names: [...]}` in the source."


def class_names(
    reader: Reader, descriptions: Sequence[Description], named: Collection[ObjectInfo], others: Iterable[ObjectInfo]
) -> list[str]:
    """The description's list, or else the longest. Raises DataError if two disagree.

    Args:
        reader: It reads the files.
        descriptions: The source's data.yaml or obj.data.
        named: The lists that those name.
        others: The files that belong to no image.
    """
    described = {description.info.key: description.names for description in descriptions if description.names}
    described |= {info.key: read_lines(reader, info) for info in named}
    files = [info for info in others if CLASS_LIST.search(info.key) and info.key not in described]
    # Darknet's folder has the lists of other datasets too.
    if named:
        files = [info for info in files if not info.key.endswith(".names")]
    elif described or not all(_DARKNETS_OWN.search(info.key) for info in files):
        files = [info for info in files if not _DARKNETS_OWN.search(info.key)]
    found = {info.key: _names_in(reader, info) for info in files}
    require_agreement(described | found, _FIX)
    return max((described or found).values(), key=len, default=[])


def _names_in(reader: Reader, info: ObjectInfo) -> list[str]:
    if not info.key.lower().endswith(".json"):
        return _without_numbers(read_lines(reader, info))
    try:  # Label Studio's.
        numbered = {int(category["id"]): str(category["name"]) for category in read_json(reader, info)["categories"]}
    except (TypeError, KeyError, ValueError, OverflowError):
        return []
    count = min(max(numbered, default=-1) + 1, MAX_CLASSES)
    return [numbered.get(number, "") for number in range(count)]


def _without_numbers(lines: list[str]) -> list[str]:
    """Some lists begin each line with its number, as in "0 cat" or "0: cat"."""
    matches = [re.fullmatch(rf"{number}[\s:,]+(.+)", line) for number, line in enumerate(lines[:MAX_CLASSES])]
    return [match[1] for match in matches if match] if all(matches) else lines
