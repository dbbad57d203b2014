"""The splits of a source whose lists no description names, so that they are known by their names and their lines."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import chain

from tfr_ops.findings import Finding, quoted, some_of
from tfr_ops.readers.listing.folders import SPLIT_WORD, partition_folder
from tfr_ops.readers.pictures.list_files import ASSIGNS, ListFollower, list_files, lists_in, words_of
from tfr_ops.readers.pictures.pairing import Samples, stem_of
from tfr_ops.readers.pictures.split_lists import (
    DOCUMENT_ENDINGS,
    TRAINVAL,
    UNLISTED,
    YAML_ENDINGS,
    SplitClaim,
    claims_of,
    divide,
    is_path,
    last_resort,
    role_of,
    split_error,
    unlisted_finding,
)
from tfr_ops.spill import Spilled
from tfr_ops.storage import ObjectInfo

_CHOOSE = "Name the lists to follow in the source, as `options: {lists: [train.txt, test.txt]}`."


class FoundLists:
    """The split of each sample, by the source's lists and its folders.

    Args:
        reader: It reads the lists.
        samples: The images or clips.
        others: The files that are not samples, with the reader's `outer_lists`.
        by_folder: The split that a sample's folder gives it, if any.
    """

    def __init__(
        self,
        reader: ListFollower,
        samples: Samples,
        others: Sequence[ObjectInfo],
        by_folder: Callable[[str], str | None],
    ) -> None:
        self._reader = reader
        self._source = reader.source
        self._samples = samples
        self._others = others
        self._by_folder = by_folder
        candidates = list_files(reader, samples, others)
        self.files = {info.key for info in candidates}
        """The files that are lists of splits."""
        self.findings: list[Finding] = []
        self._by_sample: Mapping[str, str] = {}
        self._lists_training = False
        if candidates and self._source.splits is not False:
            self._follow(candidates)

    def split_of(self, key: str) -> str:
        """Where no list names the samples to train on, those are the ones that are not held out."""
        if self._source.splits is False:
            return "train"
        listed = self._by_sample.get(key)
        by_folder = self._by_folder(key)
        if by_folder and (listed is None or role_of(listed) == role_of(by_folder)):
            return by_folder
        return listed or (UNLISTED if self._lists_training else "train")

    def all_findings(self) -> list[Finding]:
        """Its findings, with the count of the samples that neither a list nor a folder gives a split."""
        keys = self._samples.keys if self._lists_training else ()
        return self.findings + unlisted_finding(sum(self.split_of(key) == UNLISTED for key in keys))

    @cached_property
    def _folder_splits(self) -> set[str | None]:
        """It has None if a sample's folder gives no split."""
        return set(map(self._by_folder, self._samples.keys))

    def _follow(self, candidates: Sequence[ObjectInfo]) -> None:
        partitions = {partition_folder(f"{folder}/", self._source) for folder in self._samples.folders}
        above = {key for key in self.files if partition_folder(key, self._source) not in partitions}
        lists = chain.from_iterable(lists_in(self._reader, info) for info in candidates)
        lists_with_scope = (split_list._replace(is_shared=split_list.file in above) for split_list in lists)
        claims = list(filter(_is_a_list, claims_of(self._samples, lists_with_scope)))
        self.files = {claim.file for claim in claims}
        unread = [claim.file for claim in claims if not claim.split]
        claims = [claim for claim in claims if claim.split]
        for claim in claims:
            if claim.file in above:  # Its other lines are those of other partitions.
                claim.absent = Spilled()
            if self._repeats_folders(claim):
                claim.unclear = Spilled()
        if self._divide_nothing(claims):
            return
        fix = last_resort(self._folder_splits)
        division = divide(claims, fix)
        self._by_sample = division.by_sample
        self._lists_training = any(role_of(claim.split) == "train" and claim.keys for claim in claims)
        self.findings = division.findings + _absent(claims)
        doubts = (
            self._lost(claims),
            _folds(claims, division.shared),
            self._classes(claims),
            self._unread(unread, claims),
        )
        if doubt := next(filter(None, doubts), None):
            self.findings.insert(0, split_error(doubt, fix))

    def _repeats_folders(self, claim: SplitClaim) -> bool:
        """Whether the folders give each sample a split, and this list's is one of those."""
        roles = {split and role_of(split) for split in self._folder_splits}
        return None not in roles and role_of(claim.split) in roles

    def _divide_nothing(self, claims: Sequence[SplitClaim]) -> bool:
        """True for a lone list that names all of a source, or only the class that is called train."""
        if len(claims) != 1 or not claims[0].keys or self._source.splits or self._reader.options.lists:
            return False
        claim = claims[0]
        if role_of(claim.split) == "train":
            return self._names_a_class(claim)
        return not self._source.partitioned and len(claim.keys) >= len(self._samples.keys)

    def _names_a_class(self, claim: SplitClaim) -> bool:
        """Whether all its samples lie in a folder of its own name, which is no split."""
        folder = f"/{posixpath.basename(stem_of(claim.file))}/"
        return bool(claim.keys) and all(folder in f"/{key}" and not self._by_folder(key) for key in claim.keys)

    def _classes(self, claims: Sequence[SplitClaim]) -> str | None:
        """The doubt about a test.txt that lists test/, where a car.txt beside it is named for car/."""
        if self._source.splits or self._reader.options.lists:
            return None
        classes = {name for name in map(posixpath.basename, self._samples.folders) if not SPLIT_WORD.search(name)}
        other = next((info.key for info in self._others if posixpath.basename(stem_of(info.key)) in classes), None)
        held_out = (claim for claim in claims if other and role_of(claim.split) != "train")
        if claim := next(filter(self._names_a_class, held_out), None):
            return (
                f"{claim.file} may list a split, or a class as {other} does. "
                "To keep its samples apart, set `splits: true` in the source."
            )
        return None

    def _lost(self, claims: Sequence[SplitClaim]) -> str | None:
        """The doubt about lists that name no sample. Beside folders of splits, they are those of another download."""
        if any(claim.keys or claim.unclear for claim in claims):
            return None
        for claim in claims:
            may_hold_out = claim.has_namesakes and not self._repeats_folders(claim)
            if claim.absent and (None in self._folder_splits or may_hold_out):
                return (
                    f"{claim.file} lists a split, but none of its files, such as {quoted(claim.absent[0], 200)}, "
                    "is there. Correct its paths."
                )
        return None

    def _unread(self, files: Sequence[str], claims: Sequence[SplitClaim]) -> str | None:
        """The doubt about a file that assigns splits in a way of its own. Lists or folders take its place."""
        folders_divide = None not in self._folder_splits and len(self._folder_splits) > 1
        if claims or folders_divide or not files:
            return None
        return (
            f"{files[0]} seems to divide the samples, but does not name a split such as train or test for each. "
            "Write the paths of each split to train.txt and test.txt beside it."
        )


def _is_a_list(claim: SplitClaim) -> bool:
    """False for a log or a note, of which a line may begin with a sample's stem by chance."""
    named = len(claim.keys) + len(claim.unclear)
    if claim.file.endswith(YAML_ENDINGS):  # Most YAML files hold settings, with numbers and the paths of folders.
        return bool(claim.split and named)
    if not claim.split and len(words_of(claim.file)) > 1:  # CUB's train_test_split.txt has only numbers.
        return bool(ASSIGNS.search(claim.file) or claim.keys)
    paths = named + sum(map(is_path, claim.absent))
    is_mostly_paths = 2 * paths >= named + len(claim.absent)
    has_samples = bool(claim.keys) and claim.file.lower().endswith(DOCUMENT_ENDINGS)  # JSON holds labels too.
    return has_samples or (paths > 0 and is_mostly_paths)


def _absent(claims: Sequence[SplitClaim]) -> list[Finding]:
    counts = Counter[str]()
    for claim in claims:
        counts[claim.file] += sum(map(is_path, claim.absent))
    files = [file for file, count in counts.items() if count]
    return Finding.counted("listed_absent", f"Files that {some_of(files)} list and the source lacks", counts.total())


def _folds(claims: Sequence[SplitClaim], shared: int) -> str | None:
    """The doubt about lists that divide the samples in several ways."""
    distinct = [claim for claim in claims if claim.keys and claim.split != TRAINVAL]
    roles = Counter(role_of(claim.split) for claim in distinct)
    numbered = Counter((claim.split, re.sub(r"\d+(?=[^/]*$)", "", claim.file)) for claim in distinct)
    are_folds = "train" not in roles and max(numbered.values(), default=0) > 1
    if are_folds or (shared and max(roles.values()) > 1):
        files = some_of([claim.file for claim in distinct])
        return f"The source has several sets of splits, in {files}. {_CHOOSE}"
    return None
