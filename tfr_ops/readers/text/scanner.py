"""The interface of a text format's tokenizer."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfr_ops.findings import Finding

VALID, TOO_LONG = range(2)
"""The states of a record that all formats have."""
START, END, LINE, STATE, DETAIL = range(5)
"""The columns of a scanner's `records`."""
QUOTED = b"quoted"
"""In a field's metadata: some of its values are JSON strings, so that they are text even if they look like numbers."""
BARE_NANS = b"bare_nans"
"""In a field's metadata: how many of its values are NaN without quotes."""


class Layout(NamedTuple):
    """What is detected from the head of a file."""

    dialect: Hashable
    """Files with the same dialect can share a chunk."""
    body: int
    """Where the records begin."""
    lines: int
    """How many lines lie before that."""
    line_by_line: bool = True
    """Whether reading can start, or go on after a fault, at the beginning of some line."""
    findings: tuple[Finding, ...] = ()
    lines_under_header: int = 0
    """How many of `lines` were skipped after the header."""


class Scanned(NamedTuple):
    end: int
    lines: int
    full: bool
    """Whether it stopped because its buffers are full."""
    failure: str | None = None
    """Why the rest of the file cannot be read, if so."""


class Scanner(ABC):
    """Locates records, perhaps of several files in one buffer, and then makes columns of them all at once."""

    def __init__(self, capacity: int) -> None:
        self.records = np.empty((capacity, 5), np.int64)
        self.used = np.zeros(2, np.int64)
        """How many records and values were found. Lowering it discards the later ones."""

    @property
    def count(self) -> int:
        return int(self.used[0])

    def begin_file(self) -> None: ...

    def doubtful(self, rows: np.ndarray) -> np.ndarray:
        """The rows among these valid records that may not be what they seem. Their DETAIL says why."""
        return rows[:0]

    @abstractmethod
    def scan(self, data: np.ndarray, at: int, stop: int, final: bool) -> Scanned:
        """Finds the records that begin in data[at:stop]. Unless the data is `final`, an incomplete last one is left.

        A record's LINE is the number of lines between `at` and it.
        """

    @abstractmethod
    def table(self, data: np.ndarray, rows: np.ndarray) -> pa.Table:
        """These valid records, with each value as bytes."""

    @abstractmethod
    def fault(self, state: int, detail: int) -> tuple[str, str]:
        """The reject reason and message for a format-specific state."""
