"""Finds and reads the file in which a YOLO dataset describes itself: Ultralytics' data.yaml or Darknet's obj.data."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby
from typing import Any

import yaml

from tfr_ops.errors import DataError, UsageError
from tfr_ops.findings import some_of
from tfr_ops.media import named_as_image
from tfr_ops.readers.base import Reader
from tfr_ops.readers.endings import TABLE_ENDING
from tfr_ops.readers.files import is_readme
from tfr_ops.readers.listing.folders import SPLIT_WORD
from tfr_ops.readers.listing.leftovers import is_clutter
from tfr_ops.readers.pictures.pairing import folders_above
from tfr_ops.readers.pictures.texts import MAX_LABELS_SIZE, naming, read_text
from tfr_ops.readers.yaml_documents import parse_yaml
from tfr_ops.storage import ObjectInfo

MAX_CLASSES = 100_000
_MAX_SIZE = MAX_LABELS_SIZE // 8  # Parsed YAML takes hundreds of times its size.
_USUAL_NAMES = ("data.yaml", "dataset.yaml", "data.yml", "dataset.yml", "obj.data")
_KEY_WORDS = re.compile(rb"\b(names|train|val|valid|validation|test)\b", re.I)
_CLASS_KEYS = re.compile(rb"""^(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?["']?(names|nc)["']?\s*:""", re.M)
"""A file that cannot be parsed was meant as a description if it has these, or a usual name."""
_SETTING = re.compile(r"true|false|yes|no|on|off|[\d.]*\d%?", re.I)
_DARKNET_KEYS = re.compile(rb"^(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[ \t]*(classes|names)\s*=", re.M)
_DARKNET_LINE = re.compile(r"^[ \t]*(\w+)[ \t]*=([^#\r\n]*)", re.M)
_NULL = ("", "~", "null", "Null", "NULL", "None")


@dataclass
class Description:
    info: ObjectInfo = field(compare=False)
    splits: dict[str, list[str]]
    """The folders and lists of each split, as they are written."""
    root: str = ""
    """Where those start, as it is written."""
    names: list[str] = field(default_factory=list)
    """The classes, with "" for a number that none has."""
    names_file: str = ""
    """The path of Darknet's list of classes."""
    points: list[int] = field(default_factory=list)
    """The shape of an object's keypoints."""

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.info.key)

    @property
    def is_darknets(self) -> bool:
        return self.info.key.endswith(".data")


Resolve = Callable[[Description], object]


def find_descriptions(
    reader: Reader, objects: Sequence[ObjectInfo], labelled: Collection[str], resolve: Resolve
) -> list[Description]:
    """The description in the innermost folder that holds all labelled images. Without one, those of other folders.

    Args:
        reader: Its `options.data` may name the file.
        objects: The source's objects. A listing leaves YAML files out, so those are looked for in the store.
        labelled: The folders of the images that have label files.
        resolve: Gives what a description's splits lead to, by which two are compared.
    """
    shared = _shared_folder({posixpath.dirname(info.key) for info in objects if not is_readme(info.key)})
    if reader.options.data:
        return [_chosen(reader, shared)]
    inside = [info for info in reader.store.list(posixpath.join(shared, "")) if _may_describe(info.key)]
    holders = folders_above(posixpath.join(_shared_folder(labelled) if labelled else shared, ""))
    for folder in holders:
        if len(folder) >= len(shared):
            files = [info for info in inside if posixpath.dirname(info.key) == folder]
        else:
            files = list(filter(None, (reader.store.stat(posixpath.join(folder, name)) for name in _USUAL_NAMES)))
        if found := _only_description(reader, files, resolve):
            return [found]
    nearby = [info for info in inside if _folder_of(info) not in holders and _is_near(info.key, shared)]
    by_folder = groupby(sorted(nearby, key=_folder_of), _folder_of)
    return list(filter(None, (_only_description(reader, list(files), resolve) for _, files in by_folder)))


def _chosen(reader: Reader, shared: str) -> Description:
    keys = (posixpath.join(folder, reader.options.data) for folder in folders_above(posixpath.join(shared, "")))
    info = next(filter(None, map(reader.store.stat, keys)), None)
    description = _read(reader, info) if info else None
    if description is None:
        raise UsageError(
            f"options.data names {reader.options.data}, but {reader.store.uri(shared)} has no such description of a "
            "dataset. Give the path of a data.yaml or an obj.data inside the source."
        )
    return description


def _only_description(reader: Reader, files: Sequence[ObjectInfo], resolve: Resolve) -> Description | None:
    """Among the files of one folder, the usual names come before others, and YAML comes before Darknet's files."""
    for _, equals in groupby(sorted(files, key=lambda info: (_rank(info), info.key)), _rank):
        found = list(filter(None, (_read(reader, info) for info in equals)))
        if not found:
            continue
        fullest = max(found, key=lambda description: len(description.names))
        if not all(other == fullest or _agrees(other, fullest, resolve) for other in found):
            raise DataError(
                f"{some_of([other.info.key for other in found])} describe {reader.store.uri()} differently. "
                f"Choose one in the source, as `options: {{data: {found[0].info.key}}}`."
            )
        return fullest
    return None


def _agrees(other: Description, fullest: Description, resolve: Resolve) -> bool:
    """Whether it says nothing else, though its paths may be spelt for another machine."""
    has_same_classes = other.names in ([], fullest.names) and other.names_file == fullest.names_file
    return has_same_classes and other.points == fullest.points and resolve(other) == resolve(fullest)


def _rank(info: ObjectInfo) -> tuple[bool, bool]:
    return info.key.endswith(".data"), posixpath.basename(info.key) not in _USUAL_NAMES


def _read(reader: Reader, info: ObjectInfo) -> Description | None:
    """None if the file is about something else, such as a model or a training run."""
    head = reader.store.read(info.key, 0, _MAX_SIZE, etag=info.etag).replace(b"\0", b"")  # UTF-16 has many NULs.
    if info.key.endswith(".data"):
        return _from_darknet(info, read_text(reader, info, _MAX_SIZE)) if _DARKNET_KEYS.search(head) else None
    if not _KEY_WORDS.search(head):
        return None
    try:
        text = read_text(reader, info, _MAX_SIZE)
        with naming(reader.store.uri(info.key)):
            content = parse_yaml(text)
    except (yaml.YAMLError, DataError) as error:
        if posixpath.basename(info.key) not in _USUAL_NAMES and not _CLASS_KEYS.search(head):
            return None
        raise error if isinstance(error, DataError) else _unreadable(reader, info, error) from None
    try:
        return _from_yaml(info, content) if isinstance(content, dict) and _describes(content) else None
    except (ValueError, TypeError, AttributeError) as error:
        raise _unreadable(reader, info, error) from None


def _unreadable(reader: Reader, info: ObjectInfo, error: Exception) -> DataError:
    cause = " ".join(str(error).split())
    return DataError(f"{reader.store.uri(info.key)} cannot be read ({cause}). Correct it.")


def _describes(content: dict[str, Any]) -> bool:
    """Whether it has the classes, or else gives folders or lists to several splits."""
    if "names" in content or {"nc", "train"} <= content.keys():
        return True
    splits = [value if isinstance(value, list) else [value] for key, value in content.items() if _is_split(key)]
    return len(splits) > 1 and all(map(_is_folder_or_list, chain.from_iterable(splits)))


def _is_folder_or_list(value: Any) -> bool:
    """False for the settings of a training run, such as `val: true` or `train: 0.8`, and for a single image."""
    if not isinstance(value, str) or _SETTING.fullmatch(value) or TABLE_ENDING.search(value):
        return False
    return "*" in value or not named_as_image(value)


def _from_yaml(info: ObjectInfo, content: dict[str, Any]) -> Description:
    names = content.get("names") or []
    numbered = {int(at): name for at, name in (names.items() if isinstance(names, dict) else enumerate(names))}
    points = [int(side) for side in content.get("kpt_shape", ())]
    if isinstance(names, str) or not all(isinstance(name, str) for name in numbered.values()):
        raise ValueError("`names` is not a list")
    has_valid_points = not points or points[1:] in ([2], [3])
    if not has_valid_points or not all(0 <= at < MAX_CLASSES for at in numbered):
        raise ValueError("a class's number or `kpt_shape` is out of range")
    listed = [numbered.get(at, "") for at in range(max(numbered, default=-1) + 1)]
    count = content.get("nc", "")
    if listed and count not in _NULL and float(count) not in (len(listed), len(numbered)):
        raise ValueError(f"`nc` is {count}, but `names` has {len(numbered):,} classes")
    splits = {key.lower(): _paths(key, value) for key, value in content.items() if _is_split(key)}
    root = "".join(_paths("path", content.get("path", ""))[:1])
    return Description(info, {key: paths for key, paths in splits.items() if paths}, root, listed, points=points)


def _from_darknet(info: ObjectInfo, text: str) -> Description:
    content = {key.lower(): _with_slashes(value) for key, value in _DARKNET_LINE.findall(text)}
    content.pop("eval", None)  # It names a metric.
    splits = {key: [path] for key, path in content.items() if path and _is_split(key)}
    return Description(info, splits, names_file=content.get("names", ""))


def _is_split(key: str) -> bool:
    return key == "minival" or SPLIT_WORD.fullmatch(key) is not None


def _paths(key: str, value: Any) -> list[str]:
    paths = value if isinstance(value, list) else [value]
    if not all(isinstance(path, str) for path in paths):
        raise ValueError(f"`{key}` is neither a path nor a list of paths")
    return [_with_slashes(path) for path in dict.fromkeys(paths) if path not in _NULL]


def _with_slashes(path: str) -> str:
    return path.strip().replace("\\", "/")


def _may_describe(key: str) -> bool:
    *folders, name = key.split("/")
    is_hidden = name.startswith(".") or any(map(is_clutter, folders))
    return name.endswith((".yaml", ".yml", ".data")) and not is_hidden


def _is_near(key: str, shared: str) -> bool:
    """Whether it has a usual name, or lies in a folder such as config/ just below the source's."""
    return posixpath.basename(key) in _USUAL_NAMES or key.removeprefix(shared).strip("/").count("/") == 1


def _shared_folder(folders: Iterable[str]) -> str:
    return posixpath.commonpath(list(folders) or [""])


def _folder_of(info: ObjectInfo) -> str:
    return posixpath.dirname(info.key)
