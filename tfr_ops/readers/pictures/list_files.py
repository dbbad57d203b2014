"""Which files are lists of splits by their names, where they are looked for, and the lists that each holds."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import chain

from tfr_ops.errors import UsageError
from tfr_ops.findings import quoted
from tfr_ops.media import named_as_media
from tfr_ops.readers.base import Reader
from tfr_ops.readers.endings import TABLE_ENDING
from tfr_ops.readers.listing.folders import SPLIT_WORD, partition_folder
from tfr_ops.readers.listing.samples import YOLO_LINES
from tfr_ops.readers.listing.splits import split_words
from tfr_ops.readers.pictures.pairing import Samples, folders_above, stem_of
from tfr_ops.readers.pictures.split_lists import (
    DOCUMENT_ENDINGS,
    TRAINVAL,
    YAML_ENDINGS,
    SplitList,
    is_path,
    lines_of,
    read_document,
    texts_in,
)
from tfr_ops.spec import Section
from tfr_ops.spec.base import Names
from tfr_ops.spill import Spilled, spilled_set
from tfr_ops.storage import ObjectInfo, fetch_ahead

ASSIGNS = re.compile(r"(?i)split|partition|(?<![a-z])folds?(?![a-z])")
_LIST_ENDINGS = (".txt", ".lst", ".list", ".csv", ".tsv", ".jsonl", *DOCUMENT_ENDINGS)
_JOINED_WORD = re.compile(r"(?i)(list|images?|imgs?|files?|data|split|ids|names)")
_TRAINVAL = re.compile(r"(?i)train[_-]?val")
_OUTCOME = re.compile(r"(?i)result|predict|submission|(?<![a-z])(preds?|scores?|metrics|outputs?|errors)(?![a-z])")
"""What a model made of the samples, as in eval_results.csv, assigns none of them."""
_IN_IMAGE_SETS = re.compile(r"(?i)(^|/)imagesets/\w+/[^/]*_[^/]*$")
"""VOC has a list for each class too, such as dog_train.txt, which names all images of the split."""
_JSON_LIST = re.compile(r'\s*(?:\{\s*"(\w+)"\s*:\s*)?\[\s*"')
_FIRST_KEY = re.compile(r'\s*\{\s*"([^"]+)"\s*:')
_ABOVE_PARTITIONS = ("train", "test", "val", "dev", "eval", "holdout", "Train", "Test", "Val")
_FOLDERS_OF_LISTS = ("split", "autosplit", "meta", "list", "ImageSets")
"""How the paths of lists above the partitions may begin. To find any others, all partitions would have to be listed."""


class ListOptions(Section):
    lists: Names | None = None
    """The lists of splits to follow, as paths or globs, where the source has several sets of them."""


class ListFollower(Reader):
    """A reader of samples that lists may divide. Its options are ListOptions."""

    _outer_lists: tuple[Sequence[ObjectInfo], list[ObjectInfo]] | None = None

    def pin(self, objects: Sequence[ObjectInfo], partition: str) -> Sequence[ObjectInfo]:
        return self.outer_lists(objects)

    def outer_lists(self, objects: Sequence[ObjectInfo]) -> list[ObjectInfo]:
        """The lists that a listing leaves out: a splits.yaml, and those above the partitions."""
        if self._outer_lists is None or self._outer_lists[0] is not objects:
            is_needed = objects and self.source.splits is not False
            self._outer_lists = objects, self._look_for_lists(objects) if is_needed else []
        return self._outer_lists[1]

    def _look_for_lists(self, objects: Sequence[ObjectInfo]) -> list[ObjectInfo]:
        shared = posixpath.commonpath(list({posixpath.dirname(info.key) for info in objects}))
        prefixes = {posixpath.join(folder, "split") for folder in folders_above(posixpath.join(shared, ""))}
        if self.source.partitioned:
            prefixes.update(_ABOVE_PARTITIONS, _FOLDERS_OF_LISTS)
        listings = fetch_ahead(lambda prefix: Spilled(self.store.list(prefix)), sorted(prefixes))
        found = Spilled(chain.from_iterable(listings))
        partitions = {partition_folder(info.key, self.source) for info in objects}
        media = (info.key for info in found if named_as_media(info.key))
        of_others = {partition_folder(key, self.source) for key in media} - partitions
        lists = {}
        for info in found:
            partition = partition_folder(info.key, self.source)
            is_left_out = partition not in partitions or info.key.endswith(YAML_ENDINGS)
            if is_left_out and partition not in of_others and is_named_as_list(info.key) and "/." not in info.key:
                lists[info.key] = info
        listed = spilled_set(info.key for info in objects if info.key in lists)
        return [lists[key] for key in sorted(lists) if key not in listed]


def is_json_list(key: str, head: bytes) -> bool:
    """Whether JSON that begins so has a split's paths, or an array of them for each split. That is no table."""
    text = head.decode(errors="replace")
    if match := _JSON_LIST.match(text):
        return bool(_split_of_key(match[1]) if match[1] else words_of(key))
    first = _FIRST_KEY.match(text)
    return first is not None and is_path(first[1]) and is_named_as_list(key)


def is_text_list(key: str) -> bool:
    """Whether it is named as a list of a split, and is no table."""
    return not TABLE_ENDING.search(key) and is_named_as_list(key)


def is_named_as_list(key: str) -> bool:
    name = posixpath.basename(key)
    if not name.lower().endswith(_LIST_ENDINGS) or _IN_IMAGE_SETS.search(key) or _OUTCOME.search(name):
        return False
    may_be_settings = name.endswith(YAML_ENDINGS)  # As train.yaml is.
    return bool(ASSIGNS.search(name) or (words_of(key) and not may_be_settings))


def list_files(reader: Reader, samples: Samples, others: Sequence[ObjectInfo]) -> list[ObjectInfo]:
    """The files that the spec chooses, or else those that are named as lists."""
    if reader.options.lists is not None:
        return [info for pattern in reader.options.lists for info in _matching(pattern, others)]
    named = [info for info in others if is_named_as_list(info.key) and not samples.has_stem(info.key)]
    in_text = {stem_of(info.key) for info in named if info.key.lower().endswith(".txt")}
    return [info for info in named if info.key.lower().endswith(".txt") or stem_of(info.key) not in in_text]


def words_of(key: str) -> set[str]:
    """The splits that a file is named for. One that is only called a list, as test/list.txt is, goes by its folder."""
    folder, stem = posixpath.split(stem_of(key))
    if not _JOINED_WORD.sub("", stem).strip("_-") and SPLIT_WORD.fullmatch(posixpath.basename(folder)):
        stem = posixpath.basename(folder)
    if _TRAINVAL.search(stem) and "test" not in stem.lower():
        return {TRAINVAL}
    return set(map(_plain, split_words(_JOINED_WORD.sub("_", stem))))


def lists_in(reader: Reader, info: ObjectInfo) -> Iterator[SplitList]:
    """One list if the file is named for a split. Else one for each split that it names, or one with no split."""
    words = words_of(info.key)
    is_partition = "partition" in posixpath.basename(info.key).lower()  # As CelebA's list_eval_partition.txt.
    if len(words) == 1 and not is_partition:
        yield SplitList(words.pop(), info.key, _lines(reader, info))
        return
    by_split: dict[str, list[str]] = {}
    if info.key.lower().endswith(DOCUMENT_ENDINGS):
        content = read_document(reader, info)
        for name, value in content.items() if isinstance(content, dict) else [("", content)]:
            if is_path(name):
                by_split.setdefault(_split_among(list(texts_in(value))), []).append(name)
            elif isinstance(value, list) or not info.key.endswith(YAML_ENDINGS):  # `test: 20` names no 20.jpg.
                by_split.setdefault(_split_of_key(name), []).extend(texts_in(value))
    else:
        for line in lines_of(reader, info):
            by_split.setdefault(_split_among(re.split(r"[\s,;\"]+", line)), []).append(line)
    yield from (SplitList(split, info.key, lines) for split, lines in by_split.items())


def _matching(pattern: str, others: Sequence[ObjectInfo]) -> list[ObjectInfo]:
    matches = [info for info in others if fnmatchcase(f"/{info.key}", f"*/{pattern}")]
    if not matches:
        raise UsageError(f"options.lists names {quoted(pattern, 200)}, which is not among the source's files.")
    return matches


def _plain(word: str) -> str:
    return word.lower().removesuffix("ing")


def _lines(reader: Reader, info: ObjectInfo) -> Iterator[str]:
    """A label file that has lost its image may be named like a list. Its classes are no stems."""
    return (line for line in lines_of(reader, info) if not YOLO_LINES.match(line.encode(errors="replace")))


def _split_of_key(name: str) -> str:
    """The split that a document's key such as test or test_files names, or nothing."""
    return _split_among([_JOINED_WORD.sub("", name).strip("_-")])


def _split_among(fields: Sequence[str]) -> str:
    """The last field that is the name of a split, or nothing."""
    matches = map(SPLIT_WORD.fullmatch, reversed(fields))
    return next((_plain(match[1]) for match in matches if match), "")
