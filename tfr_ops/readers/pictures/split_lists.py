"""Files that list the samples of a split, such as train.txt, testing_list.txt or TestImages.txt."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby
from operator import attrgetter
from typing import Any, NamedTuple

from tfr_ops.findings import SKIPPED, Finding, quoted
from tfr_ops.limits import CHUNK_SIZE, MAX_RECORD_SIZE, MAX_TEXT_RECORD_SIZE, check_size
from tfr_ops.media import named_as_media
from tfr_ops.readers.base import Reader
from tfr_ops.readers.listing.folders import folder_split
from tfr_ops.readers.pictures.pairing import Samples, folders_above
from tfr_ops.readers.pictures.texts import naming, parse_json, read_json, read_text, read_yaml
from tfr_ops.spill import Spilled, SpilledDict, spilled_set
from tfr_ops.storage import ObjectInfo

TRAINVAL = "trainval"
UNLISTED = "unlisted"
MERGE = "To read all as train, set `splits: false` in the source."
YAML_ENDINGS = (".yaml", ".yml")
DOCUMENT_ENDINGS = (".json", *YAML_ENDINGS)
_BY_FOLDERS = "To go by the folders alone, set `options: {lists: []}` in the source."
_MAX_JSON_SIZE = MAX_TEXT_RECORD_SIZE // 2  # JSON is parsed whole, which takes many times its size.
_LINE_END = re.compile(r"[\r\n]|$")
_ROLES = ("train", "val", "test")
_MAX_LINE = 4096  # No path is longer. What follows it on its line, such as boxes, is not needed.
_ENDING = re.compile(r"\.\w{2,4}(?=[\s,;\"']|$)")
_VIDEO = (".avi", ".mp4", ".mov", ".mkv", ".webm")
"""A list may name the videos that the clips or the stills were taken from."""
_BETWEEN_FIELDS = re.compile(r"[\s,;]+")


class SplitList(NamedTuple):
    split: str
    file: str
    lines: Iterable[str]
    starts: tuple[str, ...] = ()
    """Where its paths may start, besides the folders that hold it."""
    is_shared: bool = False
    """True above the partitions, where a path that only ends like a sample's is that of another partition."""


@dataclass
class SplitClaim:
    """The samples that one list or folder gives to a split."""

    split: str
    file: str
    keys: Spilled[str] = field(default_factory=Spilled)
    absent: Spilled[str] = field(default_factory=Spilled)
    """The lines that name no sample."""
    unclear: Spilled[str] = field(default_factory=Spilled)
    """What is wrong with each line that may mean several samples."""
    has_namesakes: bool = False
    """Whether a line that names no sample ends like one."""


class Division(NamedTuple):
    by_sample: Mapping[str, str]
    """The split of each sample that is claimed, by its key."""
    findings: list[Finding]
    shared: int = 0
    """How many samples are claimed for several splits."""


def role_of(split: str) -> str:
    """What a split of any name is for: train, val or test."""
    return next((role for role in ("train", "test") if role in split), "val")


def lines_of(reader: Reader, info: ObjectInfo) -> Iterable[str]:
    """The lines of a list. Those of a JSON or YAML file are the texts in it."""
    if info.key.lower().endswith(DOCUMENT_ENDINGS):
        return Spilled(dict.fromkeys(texts_in(read_document(reader, info))))
    lines = _distinct_lines(read_text(reader, info, MAX_RECORD_SIZE))
    if info.key.lower().endswith(".jsonl"):
        with naming(reader.store.uri(info.key)):
            return Spilled(map(_as_plain_line, lines))
    return Spilled(line[:_MAX_LINE].rstrip() for line in lines if not line.startswith("# "))


def read_document(reader: Reader, info: ObjectInfo) -> Any:
    """The content of a JSON or YAML file, or None if it is neither."""
    return read_yaml(reader, info) if info.key.endswith(YAML_ENDINGS) else read_json(reader, info, _MAX_JSON_SIZE)


def _distinct_lines(text: str) -> Iterator[str]:
    """The lines that are not blank. Repeats within a block are dropped, since an archive holds millions for nothing."""
    start = 0
    while start < len(text):
        line_end = _LINE_END.search(text, start + CHUNK_SIZE)
        end = line_end.end() if line_end else len(text)
        lines = dict.fromkeys(text[start:end].replace("\r", "\n").split("\n"))
        yield from filter(None, map(str.lstrip, lines))
        start = end


def _as_plain_line(record: str) -> str:
    """The texts of a JSON record, with any path first."""
    check_size(len(record), _MAX_JSON_SIZE)
    texts = sorted(dict.fromkeys(texts_in(parse_json(record))), key=is_path, reverse=True)
    return "\t".join(texts)[:_MAX_LINE]


def texts_in(content: Any) -> Iterator[str]:
    """The texts among JSON's values, at any depth. A key that is a path stands in place of its label."""
    pending = [content]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value[:_MAX_LINE]
        elif isinstance(value, list):
            pending.extend(reversed(value))
        elif isinstance(value, dict):
            pending.extend(reversed([key if is_path(key[:_MAX_LINE]) else item for key, item in value.items()]))


def is_path(line: str) -> bool:
    """Whether a line names a file beyond doubt, whether or not that exists."""
    return _end_of_path(line) is not None or re.fullmatch(r"[\w.-]+([/\\][\w.-]+)+", line) is not None


def claims_of(samples: Samples, lists: Iterable[SplitList]) -> list[SplitClaim]:
    """The samples that each list names.

    A path that only ends like a sample's counts if the list has no better ones, and no other list names that sample.
    Its folder was then renamed. Otherwise it is the path of a namesake, which is absent.
    """
    claims = []
    guesses = []
    for split_list in lists:
        claim, guessed = _claim(samples, split_list)
        claims.append(claim)
        guesses.append(guessed)
    taken = spilled_set(chain.from_iterable(claim.keys for claim in claims) if any(guesses) else ())
    for claim, guessed in zip(claims, guesses, strict=True):
        was_moved = not claim.keys
        for line, key in guessed:
            in_other_split = role_of(folder_split(key) or claim.split) != role_of(claim.split)
            if was_moved and key not in taken and not in_other_split:
                claim.keys.append(key)
            else:
                claim.absent.append(line)
    return claims


def divide(claims: Sequence[SplitClaim], fix: str = MERGE) -> Division:
    """A sample that several splits claim is held out, unless that would leave nothing to train on."""
    by_sample = SpilledDict[str]()
    in_training = 0
    shared = 0
    in_order = sorted(claims, key=lambda claim: (_ROLES.index(role_of(claim.split)), claim.split))
    for split, group in groupby((claim for claim in in_order if claim.split != TRAINVAL), attrgetter("split")):
        keys = spilled_set(chain.from_iterable(claim.keys for claim in group))
        earlier = Spilled(by_sample[key] for key in keys if key in by_sample)
        shared += len(earlier)
        from_training = earlier.count("train")
        if from_training and from_training == in_training:
            by_sample.update((key, split) for key in keys if by_sample.get(key) != "train")
        else:
            by_sample.update((key, split) for key in keys)
            in_training = len(keys) if split == "train" else in_training - from_training
    rest = chain.from_iterable(claim.keys for claim in claims if claim.split == TRAINVAL)
    by_sample.update((key, "train") for key in rest if key not in by_sample)
    findings = [split_error(f"{claim.file} {claim.unclear[0]}", fix) for claim in claims if claim.unclear]
    what = "Samples that several splits list, which are held out unless that would leave none to train on"
    notes = Finding.counted(SKIPPED, what, shared, feature="splits")
    return Division(by_sample, findings + notes, shared)


def split_error(message: str, fix: str = MERGE) -> Finding:
    return Finding(check="source_splits", severity="error", message=f"{message} {fix}")


def last_resort(folder_splits: Iterable[str | None]) -> str:
    """How to do without lists that cannot be followed. What the folders hold out is to stay apart."""
    return _BY_FOLDERS if any(split and role_of(split) != "train" for split in folder_splits) else MERGE


def unlisted_finding(count: int) -> list[Finding]:
    return Finding.counted("source_splits", f'Samples that no split lists, which are in the split "{UNLISTED}"', count)


def _claim(samples: Samples, split_list: SplitList) -> tuple[SplitClaim, Spilled[tuple[str, str]]]:
    """What the list names for certain, and its other lines with the sample that each may mean."""
    claim = SplitClaim(split_list.split, split_list.file)
    guessed = Spilled[tuple[str, str]]()
    starts = _starts(samples, split_list)
    for line in split_list.lines:
        attempts = (samples.find(path, starts) for path in _paths_in(line))
        found = next((found for found in attempts if found.keys), None)
        claim.has_namesakes |= found is not None and not found.is_certain
        if found is None or (split_list.is_shared and not found.is_certain):
            claim.absent.append(line)
        elif len(set(map(samples.name, found.keys))) == 1:
            if found.is_certain:
                claim.keys.extend(found.keys)
            else:
                guessed.extend((line, key) for key in found.keys)
        elif not found.is_certain:
            claim.absent.append(line)
        else:
            claim.unclear.append(
                f"lists {quoted(line, 200)}, which may be {found.keys[0]} or {found.keys[1]}. "
                "Give each its path inside the source."
            )
    return claim, guessed


def _starts(samples: Samples, split_list: SplitList) -> tuple[str, ...]:
    """Paths may also start in the folder that is named for the list's split, or in the one that holds all samples."""
    starts = [*split_list.starts, *folders_above(split_list.file)]
    if split_list.is_shared:
        return tuple(starts)
    outer = sorted({above for folder in samples.folders for above in folders_above(f"{folder}/")})
    for folder in outer:
        named = folder_split(f"{posixpath.basename(folder)}/")
        if named and role_of(named) == role_of(split_list.split):
            starts.append(folder)
    shared = posixpath.commonpath(list(samples.folders) or [""])
    if shared not in samples.folders:
        starts.append(shared)
    return tuple(dict.fromkeys(starts))


def _paths_in(line: str) -> list[str]:
    """What may be the path on a line. It may have spaces, and a label or a number may stand before or after it."""
    end = _end_of_path(line)
    if end is None:
        paths = [line, _BETWEEN_FIELDS.split(line)[0]]
    else:
        head = line[:end]
        paths = [head, _BETWEEN_FIELDS.split(head, maxsplit=1)[-1], _BETWEEN_FIELDS.split(head)[-1]]
    return [path.strip("\"'") for path in dict.fromkeys(paths)]


def _end_of_path(line: str) -> int | None:
    endings = _ENDING.finditer(line)
    return next((match.end() for match in endings if named_as_media(match[0]) or match[0].lower() in _VIDEO), None)
