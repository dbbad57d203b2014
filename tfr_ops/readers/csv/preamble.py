"""Finds the rows that stand above the records of a file without a header: titles, or a header after all."""

from collections.abc import Iterator, Sequence
from itertools import islice, takewhile
from typing import NamedTuple

from tfr_ops.findings import SKIPPED, Finding
from tfr_ops.readers.columns import folded
from tfr_ops.readers.csv.first_row import FirstRow, is_usual_name, judge_cell, judge_first_row

_ROWS_COMPARED = 100


class Preamble(NamedTuple):
    rows: int = 0
    """How many of the first rows are no records."""
    findings: tuple[Finding, ...] = ()


def find_preamble(key: str, names: Sequence[str], rows: Iterator[list[str]]) -> Preamble:
    """`names` is source.header. Under a first row that is plainly a record, no other is parsed."""
    first = next(rows, None)
    if first is None:
        return Preamble()
    may_be_names = all(map(is_usual_name, first))
    if not (may_be_names or _are_the_names(first, names) or _is_short(first, names)):
        return Preamble()
    head = [first, *islice(rows, _ROWS_COMPARED)]
    short = list(takewhile(lambda row: _is_short(row, names), head))
    under = head[len(short) :]
    if not under:
        return Preamble()
    if _are_the_names(under[0], names):
        return _skipped(key, len(short) + 1, "the names that source.header gives")
    if short:
        return _judge_titles(key, short, under, names)
    if len(head) > 1 and judge_first_row([head]) is FirstRow.NAMES:
        return _doubtful(key, 1, "a header")
    return Preamble()


def _judge_titles(key: str, short: list[list[str]], under: list[list[str]], names: Sequence[str]) -> Preamble:
    column = [row[0].strip() for row in under]
    verdicts = [judge_cell(row[0].strip(), column) for row in short]
    unlike_records = list(takewhile(lambda verdict: verdict is not FirstRow.RECORD, verdicts))
    if not unlike_records:
        return Preamble()
    records_may_be_short = any(_is_short(row, names) for row in under)
    if FirstRow.NAMES in unlike_records and not records_may_be_short:
        return _skipped(key, len(unlike_records), "a title")
    return _doubtful(key, len(unlike_records), "a title")


def _is_short(row: Sequence[str], names: Sequence[str]) -> bool:
    """Whether only the first of several cells is filled. A spreadsheet pads a title with delimiters."""
    return len(names) > 1 and not "".join(row[1:]).strip()


def _are_the_names(row: Sequence[str], names: Sequence[str]) -> bool:
    return list(map(folded, row)) == list(map(folded, names))


def _skipped(key: str, count: int, what: str) -> Preamble:
    note = f"{key} begins with {what}. Rows skipped above the first record"
    return Preamble(count, tuple(Finding.counted(SKIPPED, note, count, feature="title")))


def _doubtful(key: str, count: int, what: str) -> Preamble:
    message = (
        f"{key} begins with what may be {what}, and that is read as a record. If it is none, delete it, or write "
        f"`skip_after_header: {count}` in the source if every file begins so."
    )
    return Preamble(0, (Finding(check="header", severity="warning", message=message),))
