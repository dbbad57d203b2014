"""The splits of a table whose records name files in train/ and test/, as Hugging Face's metadata.jsonl does."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from tfr_ops.findings import SKIPPED, Finding, some_of
from tfr_ops.readers.image_paths import ABSOLUTE_PATH
from tfr_ops.readers.listing.folders import SPLIT_WORD
from tfr_ops.readers.listing.splits import split_words
from tfr_ops.readers.pictures.split_lists import MERGE, UNLISTED, split_error, unlisted_finding
from tfr_ops.spill import SpilledDict, spilled_set

_METADATA = re.compile(r"(^|/)metadata\.(csv|jsonl|parquet)$")
_USUAL_CLASSES = {"train", "valid", "dev"}
"""One of these beside other folders is a class, as valid/ is beside invalid/."""


class _FolderSplits(NamedTuple):
    by_folder: Mapping[str, str]
    """It is empty if the folders give no splits."""
    is_certain: bool = True


class PathSplits:
    """All paths are added first. A class may be called train too, so a name alone makes no split.

    Args:
        tables: The keys of the tables.
        setting: The source's `splits`. With true, a single split counts too, and no name is in doubt.
        is_partitioned: Whether these are the paths of one partition among others.
    """

    def __init__(self, tables: Sequence[str], setting: bool | None, *, is_partitioned: bool = False) -> None:
        self._tables = tables
        self._is_metadata = any(map(_METADATA.search, tables))
        self._setting = setting
        self._is_partitioned = is_partitioned
        self._folders = spilled_set()
        self._file_words = set[str | None]()

    def add(self, paths: Iterable[str]) -> None:
        parts = [_folder_and_name(path) for path in paths]
        self._folders.update((folder, None) for folder in {folder for folder, _ in parts})
        if self._is_metadata and None not in self._file_words:
            self._file_words.update(_word_of(name) for _, name in parts)

    @cached_property
    def names(self) -> list[str]:
        """The splits that the paths give. It is empty if they give none."""
        if self._reading.by_folder:
            return sorted(set(self._reading.by_folder.values()))
        # Hugging Face also takes train_1.jpg and test_1.jpg for splits.
        are_all_named = None not in self._file_words and (len(self._file_words) > 1 or self._setting)
        return sorted(filter(None, self._file_words)) if are_all_named else []

    @cached_property
    def doubt(self) -> Finding | None:
        """An error if only the user can tell whether the folders are splits."""
        if self._reading.is_certain:
            return None
        held_out = " and ".join(name for name in self.names if name not in ("train", UNLISTED))
        return split_error(
            f"The records of {some_of(self._tables[:3])} name files in a folder that is named for {held_out}, which "
            "may be a split or a class. To keep it apart, set `splits: true` in the source."
        )

    def split_of(self, path: str | None) -> str:
        if path is None:
            return "train"
        folder, name = _folder_and_name(path)
        return self._reading.by_folder.get(folder) or _word_of(name) or "train"

    def findings(self, splits: Sequence[str]) -> list[Finding]:
        """What to tell about records that were given these splits."""
        if self.doubt:
            return [self.doubt]
        findings = unlisted_finding(splits.count(UNLISTED))
        if not self._setting:
            message = f"The paths in the source's records give the splits {', '.join(self.names)}. {MERGE}"
            findings.append(Finding(check=SKIPPED, feature="splits", severity="warning", message=message))
        return findings

    @cached_property
    def _reading(self) -> _FolderSplits:
        shared = posixpath.commonprefix([min(self._folders, default=""), max(self._folders, default="")])
        shared = shared[: shared.rfind("/") + 1]
        parts = SpilledDict((folder, folder.removeprefix(shared).split("/")[:-1]) for folder in self._folders)
        candidates = {name for names in parts.values() if (name := next(filter(_word_of, names), None))}
        has_others = not all(candidates.intersection(names) for names in parts.values())
        counted = _beside_others(candidates, parts) if has_others and not self._setting else candidates
        words = set(map(_word_of, counted))
        if words <= {"train"}:
            return self._as_one_split(shared, is_alone=not words)
        if len(words) > 1:
            are_leaves = all(counted.isdisjoint(names[:-1]) for names in parts.values())
            may_be_classes = has_others and are_leaves and len(words) == 2 and not _alike(counted)
        elif self._setting or (any(map(_is_whole_word, counted)) and not (has_others and words <= _USUAL_CLASSES)):
            may_be_classes = True
        else:
            return _FolderSplits({})
        rest = UNLISTED if "train" in words else "train"
        by_folder = SpilledDict[str]()
        for folder, names in parts.items():
            outermost = next((name for name in names if name in counted), "")
            by_folder[folder] = _word_of(outermost) or rest
        return _FolderSplits(by_folder, is_certain=bool(self._setting or self._is_metadata or not may_be_classes))

    def _as_one_split(self, shared: str, *, is_alone: bool) -> _FolderSplits:
        """All files lie in this folder. A whole source in test/ has no splits, but a partition may be held out.

        `is_alone` says that no folder inside it is named for a split.
        """
        names = shared.split("/")[:-1]
        if ABSOLUTE_PATH.match(shared) and not self._setting:  # The outer folders are those of some machine.
            names = names[-1:]
        word = _word_of(next(filter(_is_whole_word, names), ""))
        if word is None and self._setting and is_alone:
            word = _word_of(shared)
        if word is None or not (self._setting or (self._is_partitioned and word != "train")):
            return _FolderSplits({})
        by_folder = SpilledDict((folder, word) for folder in self._folders)
        return _FolderSplits(by_folder, is_certain=bool(self._setting or self._is_metadata))


def _beside_others(candidates: set[str], parts: Mapping[str, list[str]]) -> set[str]:
    """The names that may be splits though other folders lie beside them.

    A phrase such as "test tube" is a class. So is test_tube, among more folders than are named for splits.
    """
    depths = (at for names in parts.values() for at, name in enumerate(names, 1) if name in candidates)
    depth = min(depths, default=0)
    others = spilled_set("/".join(names[:depth]) for names in parts.values() if candidates.isdisjoint(names))
    plain = {name for name in candidates if " " not in name} if len(others) <= len(candidates) else set()
    return plain | _alike(candidates) | set(filter(_is_whole_word, candidates))


def _alike(names: set[str]) -> set[str]:
    """The names that differ from another only in the word for the split, as train_images and test_images do."""
    rests = {name: SPLIT_WORD.sub("", name).casefold() for name in names}
    counts = Counter(rests.values())
    return {name for name, rest in rests.items() if rest and counts[rest] > 1}


def _folder_and_name(path: str) -> tuple[str, str]:
    """The folder ends in a slash."""
    folder, _, name = path.replace("\\", "/").removeprefix("./").rpartition("/")
    return f"{folder}/", name


def _word_of(path: str) -> str | None:
    """The outermost word of a split. One further in may be a class."""
    return next(iter(split_words(path)), None)


def _is_whole_word(name: str) -> bool:
    return SPLIT_WORD.fullmatch(name.rstrip("0123456789_-")) is not None
