"""The splits that a source keeps in its own files, as train.csv and test.csv do, or Split-train/ and Split-eval/."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from operator import and_
from typing import NamedTuple

from tfr_ops.findings import SKIPPED, Finding, Severity, quoted
from tfr_ops.readers.listing.files import ENDINGS
from tfr_ops.readers.listing.folders import SPLIT_WORD
from tfr_ops.spill import Spilled, SpilledDict
from tfr_ops.wording import listed

_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])")
_HELD_OUT_ALONE = re.compile(r"(?:^|/)(test|val|valid|validation|eval|holdout)(?:[/.]|-\d+-of-\d+)", re.I)
_MERGE = "To read them all as train, set `splits: false` in the source."


class SourceSplits(NamedTuple):
    by_file: Mapping[str, str]
    """The split of each file. It is empty if the source has no splits."""
    findings: list[Finding]

    @property
    def names(self) -> list[str]:
        return sorted(set(self.by_file.values()))


def source_splits(files: Sequence[str], setting: bool | None, *, redivided: bool = False) -> SourceSplits:
    """With no `setting`, names count only if they give several splits, so that a lone test.csv is no split.

    `redivided` says that the spec's fractions will assign every record anew.
    """
    if setting is False or not any(map(split_words, files)):
        return SourceSplits({}, [])
    words = Spilled((file, split_words(file)) for file in files)
    # A word that every path has, as in ab_test/train.csv and ab_test/val.csv, names the data and not a split.
    common = reduce(and_, (Counter(named) for _, named in words))
    innermost_first = ((file, list(Counter(named[::-1]) - common)) for file, named in words)
    by_file = SpilledDict((file, named[0]) for file, named in innermost_first if named)
    if len(set(by_file.values())) < 2:
        if not setting:
            return SourceSplits({}, [] if redivided else _unsplit_held_out_file(by_file))
        by_file = SpilledDict((file, named[-1]) for file, named in words if named)
    by_file.update(_named_alike(Spilled(file for file in files if file not in by_file), by_file))
    unnamed = Spilled(file for file in files if file not in by_file)
    has_train = "train" in by_file.values()
    by_file.update((file, "train") for file in unnamed)
    result = SourceSplits(by_file, [])
    if unnamed and has_train and not redivided:
        message = (
            f"The source's files are named for splits, but {listed(map(quoted, unnamed))} is not, and was read as "
            "train. If that is wrong, rename it or choose the files with a glob."
        )
        if not setting:
            message += " If it is right, set `splits: true` in the source."
        severity: Severity = "warning" if setting else "error"
        result.findings.append(Finding(check="source_splits", severity=severity, message=message))
    if redivided or not setting:
        outcome = "The spec's splits.fractions merges them, and divides them anew." if redivided else _MERGE
        message = f"The names of the source's files give the splits {', '.join(result.names)}. {outcome}"
        result.findings.append(Finding(check=SKIPPED, feature="splits", severity="warning", message=message))
    return result


def split_words(file: str) -> list[str]:
    """The words for splits in a path, from the outermost to the innermost."""
    words = (match[1].lower() for match in SPLIT_WORD.finditer(_CAMEL_HUMP.sub("_", file)))
    return ["train" if word == "training" else word for word in words]


def _named_alike(files: Sequence[str], by_file: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Splits of other names, such as unsupervised-00000-of-00001.parquet beside train-00000-of-00001.parquet."""
    patterns = set()
    for file in by_file if files else ():
        for word in SPLIT_WORD.finditer(file):
            before = file[: word.start()]
            after = file[word.end() :]
            if before.rpartition("/")[2] or ENDINGS.sub("", after):  # In train.csv, any name would fit.
                before, after = (re.sub(r"[0-9a-f]{8,}|\d+", "[0-9a-f]+", re.escape(part)) for part in (before, after))
                patterns.add(rf"{before}([A-Za-z][A-Za-z0-9_]{{0,63}}){after}")
    matches = (re.fullmatch(pattern, file) for file in files for pattern in sorted(patterns))
    return ((match.string, match[1].lower()) for match in matches if match)


def _unsplit_held_out_file(by_file: Mapping[str, str]) -> list[Finding]:
    """An error for test.csv beside data.csv. Nothing says that the other is train, so the user has to."""
    for file in filter(_HELD_OUT_ALONE.search, by_file):
        message = (
            f"{quoted(file)} is named like a split, but no other file is, so it was read as train. "
            f"To keep it apart, set `splits: true` in the source. {_MERGE}"
        )
        return [Finding(check="source_splits", severity="error", message=message)]
    return []
