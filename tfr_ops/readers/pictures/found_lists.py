"""The splits of a source whose lists no description names, so that they are known by their names and their lines."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from tfr_ops.errors import UsageError
from tfr_ops.findings import Finding, quoted, some_of
from tfr_ops.readers.base import Reader
from tfr_ops.readers.endings import TABLE_ENDING
from tfr_ops.readers.listing.folders import SPLIT_WORD, ImagePlace
from tfr_ops.readers.listing.samples import YOLO_LINES
from tfr_ops.readers.listing.splits import split_words
from tfr_ops.readers.pictures.pairing import Samples, stem_of
from tfr_ops.readers.pictures.split_lists import (
    MAX_JSON_LIST_SIZE,
    TRAINVAL,
    UNLISTED,
    SplitClaim,
    SplitList,
    claims_of,
    divide,
    is_path,
    lines_of,
    role_of,
    split_error,
    texts_in,
    unlisted_finding,
)
from tfr_ops.readers.pictures.texts import read_json
from tfr_ops.spec import Section
from tfr_ops.spec.base import Names
from tfr_ops.storage import ObjectInfo

_LIST_ENDINGS = (".txt", ".lst", ".list", ".csv", ".tsv", ".json")
_JOINED_WORD = re.compile(r"(?i)(list|images?|imgs?|files?|data|split|ids|names)")
_TRAINVAL = re.compile(r"(?i)train[_-]?val")
_ASSIGNS = re.compile(r"(?i)split|partition|(?<![a-z])folds?(?![a-z])")
_IN_IMAGE_SETS = re.compile(r"(?i)(^|/)imagesets/\w+/[^/]*_[^/]*$")
"""VOC has a list for each class too, such as dog_train.txt, which names all images of the split."""
_JSON_LIST = re.compile(r'\s*(?:\{\s*"(\w+)"\s*:\s*)?\[\s*"')
_CHOOSE = "Name the lists to follow in the source, as `options: {lists: [train.txt, test.txt]}`."


def is_json_list(key: str, head: bytes) -> bool:
    """Whether JSON that begins so is a split's array of paths, or has one for each split. That is no table."""
    match = _JSON_LIST.match(head.decode(errors="replace"))
    return match is not None and bool(SPLIT_WORD.fullmatch(match[1]) if match[1] else _words(key))


def is_text_list(key: str) -> bool:
    """Whether it is named as a list of a split, and is no table."""
    return not TABLE_ENDING.search(key) and _is_named_as_list(key)


class ListOptions(Section):
    lists: Names | None = None
    """The lists of splits to follow, as paths or globs, where the source has several sets of them."""


class FoundLists:
    """`others` are the source's files that are not samples. The reader's options are ListOptions."""

    def __init__(self, reader: Reader, samples: Samples, others: Sequence[ObjectInfo]) -> None:
        self._is_merged = reader.source.splits is False
        candidates = _candidates(reader, samples, others)
        self.files = {info.key for info in candidates}
        """The files that are lists of splits."""
        self.findings: list[Finding] = []
        self._by_sample: Mapping[str, str] = {}
        self._lists_training = False
        if candidates and not self._is_merged:
            self._follow(reader, samples, candidates)

    def split_of(self, key: str, by_folder: str | None) -> str:
        """Where no list names the samples to train on, those are the ones that are not held out."""
        if self._is_merged:
            return "train"
        listed = self._by_sample.get(key)
        if by_folder and (listed is None or role_of(listed) == role_of(by_folder)):
            return by_folder
        return listed or (UNLISTED if self._lists_training else "train")

    def all_findings(self, keys: Iterable[str], place_of: Callable[[str], ImagePlace | None]) -> list[Finding]:
        """Its findings, with the count of the samples that neither a list nor a folder gives a split."""
        unlisted = (key for key in keys if key not in self._by_sample) if self._lists_training else ()
        places = filter(None, map(place_of, unlisted))
        return self.findings + unlisted_finding(sum(place.split is None for place in places))

    def _follow(self, reader: Reader, samples: Samples, candidates: Sequence[ObjectInfo]) -> None:
        lists = [split_list for info in candidates for split_list in _lists_in(reader, info)]
        claims = list(filter(_is_a_list, claims_of(samples, lists)))
        unread = [claim.file for claim in claims if not claim.split]
        self.files = {claim.file for claim in claims}
        claims = [claim for claim in claims if claim.split]
        division = divide(claims)
        self._by_sample = division.by_sample
        self._lists_training = any(role_of(claim.split) == "train" and claim.keys for claim in claims)
        self.findings = division.findings + _absent(claims)
        if doubt := _doubt(claims, division.shared) or _unread(unread, claims):
            self.findings.insert(0, split_error(doubt))


def _candidates(reader: Reader, samples: Samples, others: Sequence[ObjectInfo]) -> list[ObjectInfo]:
    if reader.options.lists is not None:
        return [info for pattern in reader.options.lists for info in _matching(pattern, others)]
    named = [info for info in others if _is_named_as_list(info.key) and not samples.has_stem(info.key)]
    in_text = {stem_of(info.key) for info in named if info.key.lower().endswith(".txt")}
    return [info for info in named if info.key.lower().endswith(".txt") or stem_of(info.key) not in in_text]


def _matching(pattern: str, others: Sequence[ObjectInfo]) -> list[ObjectInfo]:
    matches = [info for info in others if fnmatchcase(f"/{info.key}", f"*/{pattern}")]
    if not matches:
        raise UsageError(f"options.lists names {quoted(pattern, 200)}, which is not among the source's files.")
    return matches


def _is_named_as_list(key: str) -> bool:
    if not key.lower().endswith(_LIST_ENDINGS) or _IN_IMAGE_SETS.search(key):
        return False
    return bool(_words(key) or _ASSIGNS.search(posixpath.basename(key)))


def _words(key: str) -> set[str]:
    """The splits that a file is named for."""
    stem = posixpath.basename(stem_of(key))
    if _TRAINVAL.search(stem) and "test" not in stem.lower():
        return {TRAINVAL}
    return set(map(_plain, split_words(_JOINED_WORD.sub("_", stem))))


def _plain(word: str) -> str:
    return word.lower().removesuffix("ing")


def _lists_in(reader: Reader, info: ObjectInfo) -> Iterator[SplitList]:
    """One list if the file is named for a split. Else one for each split that it names, or one with no split."""
    words = _words(info.key)
    is_partition = "partition" in posixpath.basename(info.key).lower()  # As CelebA's list_eval_partition.txt.
    if len(words) == 1 and not is_partition:
        yield SplitList(words.pop(), info.key, _lines(reader, info))
        return
    by_split: dict[str, list[str]] = {}
    if info.key.lower().endswith(".json"):
        content = read_json(reader, info, MAX_JSON_LIST_SIZE)
        for name, value in content.items() if isinstance(content, dict) else [("", content)]:
            by_split.setdefault(_split_among([name]), []).extend(texts_in(value))
    else:
        for line in lines_of(reader, info):
            by_split.setdefault(_split_among(re.split(r"[\s,;\"]+", line)), []).append(line)
    yield from (SplitList(split, info.key, lines) for split, lines in by_split.items())


def _lines(reader: Reader, info: ObjectInfo) -> Iterator[str]:
    """A label file that has lost its image may be named like a list. Its classes are no stems."""
    return (line for line in lines_of(reader, info) if not YOLO_LINES.match(line.encode(errors="replace")))


def _split_among(fields: Sequence[str]) -> str:
    """The last field that is the name of a split, or nothing."""
    matches = map(SPLIT_WORD.fullmatch, reversed(fields))
    return next((_plain(match[1]) for match in matches if match), "")


def _is_a_list(claim: SplitClaim) -> bool:
    """False for a log or a note, of which a line may begin with a sample's stem by chance."""
    if not claim.split and len(_words(claim.file)) > 1:  # CUB's train_test_split.txt has only numbers.
        return bool(_ASSIGNS.search(claim.file) or claim.keys)
    named = len(claim.keys) + len(claim.unclear)
    paths = named + sum(map(is_path, claim.absent))
    is_mostly_paths = 2 * paths >= named + len(claim.absent)
    has_samples = bool(claim.keys) and claim.file.lower().endswith(".json")  # JSON holds labels and the like too.
    return has_samples or (paths > 0 and is_mostly_paths)


def _absent(claims: Sequence[SplitClaim]) -> list[Finding]:
    counts = Counter[str]()
    for claim in claims:
        counts[claim.file] += sum(map(is_path, claim.absent))
    files = [file for file, count in counts.items() if count]
    return Finding.counted("listed_absent", f"Files that {some_of(files)} list and the source lacks", counts.total())


def _doubt(claims: Sequence[SplitClaim], shared: int) -> str | None:
    """Why the lists cannot be followed, if they cannot."""
    if claims and not any(claim.keys or claim.unclear for claim in claims):
        example = quoted(claims[0].absent[0], 200)
        return f"{claims[0].file} lists a split, but none of its files, such as {example}, is there. Correct its paths."
    distinct = [claim for claim in claims if claim.keys and claim.split != TRAINVAL]
    roles = Counter(role_of(claim.split) for claim in distinct)
    numbered = Counter((claim.split, re.sub(r"\d+(?=[^/]*$)", "", claim.file)) for claim in distinct)
    are_folds = "train" not in roles and max(numbered.values(), default=0) > 1
    if are_folds or (shared and max(roles.values()) > 1):
        files = some_of([claim.file for claim in distinct])
        return f"The source has several sets of splits, in {files}. {_CHOOSE}"
    return None


def _unread(files: Sequence[str], claims: Sequence[SplitClaim]) -> str | None:
    """Why a file that assigns splits in a way of its own stops the build. Lists beside it take its place."""
    if claims or not files:
        return None
    return (
        f"{files[0]} seems to divide the samples, but does not name a split such as train or test for each. "
        "Write the paths of each split to train.txt and test.txt beside it."
    )
