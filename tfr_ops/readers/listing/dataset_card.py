"""The splits that a Hugging Face README.md gives to the files of a table, under `configs` and `data_files`."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

import yaml

from tfr_ops.findings import Finding, quoted
from tfr_ops.limits import MAX_TEXT_RECORD_SIZE, PastLimit
from tfr_ops.readers.listing.folders import split_name
from tfr_ops.readers.listing.splits import SourceSplits
from tfr_ops.readers.yaml_documents import parse_yaml
from tfr_ops.spill import SpilledDict
from tfr_ops.storage import ObjectInfo, Store

CARD = "README.md"
_MAX_SIZE = MAX_TEXT_RECORD_SIZE // 8
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\r?\n(.*?)\n---", re.S)
_FIX = "Choose the files of one config with a glob, or put each split's files in a folder such as train/ or test/."


def with_card(store: Store, card: ObjectInfo, files: Sequence[str], named: SourceSplits) -> SourceSplits:
    """The card's splits, if it holds out a file that its name would put in train. Otherwise those of the names."""
    text = store.read(card.key, 0, _MAX_SIZE, etag=card.etag).decode("utf-8-sig", errors="replace")
    front = _FRONT_MATTER.match(text)
    if front is None or "data_files" not in front[1]:
        return named
    try:
        patterns = set(_patterns(parse_yaml(front[1]), posixpath.dirname(card.key)))
    except (yaml.YAMLError, PastLimit, TypeError, KeyError, AttributeError):
        fault = f"The `data_files` in {card.key} cannot be read. Correct or remove them."
        return named if named.by_file else _blocked(named, fault)
    given = SpilledDict((file, _splits_of(file, patterns)) for file in files)
    if len({split for splits in given.values() for split in splits or ["train"]}) < 2:
        return named
    held_out = (file for file, splits in given.items() if any("train" not in split for split in splits))
    if all(named.by_file.get(file, "train") != "train" for file in held_out):
        return named
    for file, splits in given.items():
        if len(splits) != 1:
            which = " and ".join(splits) or "none of them"
            return _blocked(
                named, f"{card.key} divides the files into splits, and gives {quoted(file)} to {which}. {_FIX}"
            )
    return SourceSplits(SpilledDict((file, split) for file, (split,) in given.items()), [])


def _patterns(content: Any, folder: str) -> Iterator[tuple[str, str]]:
    """Each split with each of its globs. Files that are given without a split are train."""
    for config in content.get("configs") or ():
        entries = config.get("data_files") or []
        if isinstance(entries, dict):
            entries = [{"split": split, "path": paths} for split, paths in entries.items()]
        for entry in _as_list(entries):
            split = "train" if isinstance(entry, str) else split_name(entry["split"])
            for path in _as_list(entry if isinstance(entry, str) else entry["path"]):
                yield split, posixpath.normpath(posixpath.join(folder, config.get("data_dir", ""), path))


def _splits_of(file: str, patterns: set[tuple[str, str]]) -> list[str]:
    return sorted({split for split, glob in patterns if _matches(file, glob)})


def _matches(file: str, glob: str) -> bool:
    is_as_deep = "**" in glob or glob.count("/") == file.count("/")
    return is_as_deep and fnmatchcase(file, glob.replace("**/", "*"))


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _blocked(named: SourceSplits, message: str) -> SourceSplits:
    return named._replace(findings=[Finding(check="source_splits", severity="error", message=message)])
