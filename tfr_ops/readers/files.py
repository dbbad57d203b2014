"""What the readers of tables share about whole files."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa

from tfr_ops.errors import DataError
from tfr_ops.findings import Finding, Reject
from tfr_ops.readers.base import Chunk
from tfr_ops.readers.columns import declared_columns
from tfr_ops.readers.notation import Notation, Votes
from tfr_ops.spec import Features
from tfr_ops.spill import Spilled
from tfr_ops.storage import ObjectInfo

SMALL_FILE = 2**20
"""Up to this size, files are fetched whole and several at a time."""
_SURVEY_SIZE = 64 * 2**20

_README = re.compile(r"(readme|licen[cs]e|notice)(\.(txt|rst))?|.*\.md", re.IGNORECASE)


class Unreadable(DataError):
    """The rest of a file cannot be read. The message is written to follow the file's name."""

    check = "source"


def is_readme(key: str) -> bool:
    return _README.fullmatch(key.rpartition("/")[2]) is not None


def without_readmes(objects: Sequence[ObjectInfo]) -> Sequence[ObjectInfo]:
    """The objects that are no README or licence, or all of them if there is nothing else."""
    return Spilled(info for info in objects if not is_readme(info.key)) or objects


def first_data_file(objects: Sequence[ObjectInfo]) -> ObjectInfo:
    return next((info for info in objects if info.size and not is_readme(info.key)), objects[0])


def unreadable(file: str, fault: str, check: str = "source") -> Chunk:
    """A chunk in place of a file. The number of lost records is unknown, so it blocks whatever bad_records allows.

    Args:
        file: The file's key.
        fault: What is wrong, to follow its name in a sentence, such as "is cut short".
        check: The check that the finding is listed under.
    """
    chunk = Chunk(pa.table({}), file, np.zeros(0, np.int64), sparse=True)
    chunk.rejects.append(Reject(file=file, reason="unreadable file", message=f"it {fault}"))
    chunk.findings.append(Finding(check=check, severity="error", message=f"{file} {fault}"))
    return chunk


def survey(chunks: Iterator[Chunk], features: Features) -> tuple[Notation, Iterator[Chunk]]:
    """The notation of a file, detected from as few chunks as needed, and all its chunks with that notation set."""
    held: list[Chunk] = []
    votes = Votes(None)
    size = 0
    for chunk in chunks:
        votes.marks = chunk.marks or votes.marks
        votes.add(declared_columns(chunk.table, features))
        held.append(chunk)
        size += chunk.table.nbytes
        if not votes.is_ambiguous or size > _SURVEY_SIZE:
            break
    notation = votes.notation()

    def with_notation(chunk: Chunk) -> Chunk:
        chunk.notation = notation
        return chunk

    return notation, map(with_notation, chain((held.pop(0) for _ in range(len(held))), chunks))
