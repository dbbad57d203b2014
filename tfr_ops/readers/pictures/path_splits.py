"""The splits of a table whose records name files in train/ and test/, as Hugging Face's metadata.jsonl does."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from tfr_ops.findings import SKIPPED, Finding
from tfr_ops.readers.listing.folders import SPLIT_WORD
from tfr_ops.readers.listing.splits import split_words
from tfr_ops.readers.pictures.split_lists import MERGE, UNLISTED, unlisted_finding
from tfr_ops.spill import SpilledDict, spilled_set

_METADATA = re.compile(r"(^|/)metadata\.(csv|jsonl|parquet)$")


class PathSplits:
    """All paths are added first. A class may be called train too, so a name alone makes no split.

    Args:
        tables: The keys of the tables.
        setting: The spec's `source.splits`. With true, a single split counts too.
    """

    def __init__(self, tables: Iterable[str], setting: bool | None) -> None:
        self._is_metadata = any(map(_METADATA.search, tables))
        self._setting = setting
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
        if self._by_folder:
            return sorted(set(self._by_folder.values()))
        # Hugging Face also takes train_1.jpg and test_1.jpg for splits.
        are_all_named = None not in self._file_words and len(self._file_words) > 1
        return sorted(filter(None, self._file_words)) if are_all_named else []

    def split_of(self, path: str | None) -> str:
        if path is None:
            return "train"
        folder, name = _folder_and_name(path)
        return self._by_folder.get(folder) or _word_of(name) or "train"

    def findings(self, splits: Sequence[str]) -> list[Finding]:
        """What to tell about records that were given these splits."""
        findings = unlisted_finding(splits.count(UNLISTED))
        if not self._setting:
            message = f"The paths in the source's records give the splits {', '.join(self.names)}. {MERGE}"
            findings.append(Finding(check=SKIPPED, feature="splits", severity="warning", message=message))
        return findings

    @cached_property
    def _by_folder(self) -> SpilledDict[str]:
        shared = posixpath.commonprefix([min(self._folders, default=""), max(self._folders, default="")])
        shared = shared[: shared.rfind("/") + 1]
        words = SpilledDict((folder, _word_of(folder.removeprefix(shared))) for folder in self._folders)
        if None in words.values():  # Beside other folders, "test tube" is a class.
            words = SpilledDict((folder, _whole_word_of(folder.removeprefix(shared))) for folder in self._folders)
        named = set(filter(None, words.values()))
        if not named and self._setting:
            only = _whole_word_of(shared)
            return SpilledDict((folder, only) for folder in self._folders if only)
        is_vouched_for = self._setting or (self._is_metadata and named == {"test"})
        if len(named) < 2 and not (named and is_vouched_for):
            return SpilledDict()
        rest = UNLISTED if "train" in named and len(named) > 1 else "train"
        return SpilledDict((folder, word or rest) for folder, word in words.items())


def _folder_and_name(path: str) -> tuple[str, str]:
    """The folder ends in a slash."""
    folder, _, name = path.replace("\\", "/").removeprefix("./").rpartition("/")
    return f"{folder}/", name


def _word_of(path: str) -> str | None:
    """The outermost word of a split. One further in may be a class."""
    return next(iter(split_words(path)), None)


def _whole_word_of(folder: str) -> str | None:
    names = (name for name in folder.split("/") if SPLIT_WORD.fullmatch(name.rstrip("0123456789_-")))
    return _word_of(next(names, ""))
