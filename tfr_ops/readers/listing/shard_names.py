"""A name such as train-00001-of-00004.parquet says how many files its set has."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from tfr_ops.media import named_as_media
from tfr_ops.readers.endings import ARCHIVE_ENDING, named_as_table

_NAME = re.compile(
    r"(?P<before>.*?)(?<!\d)(?P<number>\d{1,6})(?P<of>[-_]?of[-_]?)(?P<count>\d{1,6})(?P<after>\D[^/]*|)"
)
_OWN_SUFFIX = re.compile(r"(?<=[-_])[0-9a-f][0-9a-f-]{5,}(?![^.])")
"""A hash or a time that each shard has for itself, as Hugging Face's do."""
_WORD_FOR_A_SHARD = re.compile(r"(part|shard|chunk)[-_]?$", re.I)
_USUAL_WIDTH = 5
"""That of Beam, TensorFlow and Hugging Face, which count from 0. People write fewer digits, and count from 1."""


class ShardSet(NamedTuple):
    """The files in one folder that have one name, apart from their numbers."""

    shards: list[re.Match[str]]

    @property
    def example(self) -> str:
        return self.shards[0].string

    def rivals(self) -> list[str]:
        """Files that cannot belong to one export, if there are any."""
        by_count = {int(shard["count"]): shard.string for shard in reversed(self.shards)}
        if len(by_count) > 1:
            return sorted(by_count.values())
        has_repeats = len(self._numbers()) < len(self.shards)
        return sorted(shard.string for shard in self.shards) if has_repeats else []

    def absent(self) -> Iterator[str]:
        """The names of the shards that it lacks."""
        first = self.shards[0]
        count = int(first["count"])
        numbers = self._numbers()
        if len(numbers) >= count:
            return
        width = min(len(shard["number"]) for shard in self.shards)
        counts_from_0 = 0 in numbers or (count not in numbers and width >= _USUAL_WIDTH)
        after = _OWN_SUFFIX.sub("*", first["after"])
        for number in range(count) if counts_from_0 else range(1, count + 1):
            if number not in numbers:
                yield f"{first['before']}{number:0{width}}{first['of']}{first['count']}{after}"

    def _numbers(self) -> set[int]:
        return {int(shard["number"]) for shard in self.shards}


def sets_of_shards(keys: Iterable[str]) -> Iterator[ShardSet]:
    namesakes: dict[tuple[str, str], list[re.Match[str]]] = defaultdict(list)
    for shard in filter(None, map(_NAME.fullmatch, keys)):
        if _is_a_shard(shard):
            namesakes[posixpath.basename(shard["before"]), _OWN_SUFFIX.sub("", shard["after"])].append(shard)
    for shards in namesakes.values():
        together = ShardSet(shards)
        if together.rivals() or any(
            together.absent()
        ):  # Otherwise it is one set, though it may lie in several folders.
            by_folder = groupby(sorted(shards, key=itemgetter("before")), itemgetter("before"))
            yield from (ShardSet(list(in_folder)) for _, in_folder in by_folder)


def _is_a_shard(name: re.Match[str]) -> bool:
    """False for page-001-of-120.png, which is one record, and for week_01_of_2024.csv or day_10_of_30.csv."""
    has_one_width = len(name["number"]) == len(name["count"])
    if has_one_width and len(name["count"]) >= _USUAL_WIDTH:
        return not named_as_media(name.string)
    holds_records = named_as_table(name.string) or ARCHIVE_ENDING.search(name.string) is not None
    is_padded = has_one_width and name["count"].startswith("0")
    return holds_records and (is_padded or _WORD_FOR_A_SHARD.search(name["before"]) is not None)
