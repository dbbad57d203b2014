"""What a unit that transforms, sorts or writes records leaves on the store."""

from typing import Any

from tfr_ops.catalog import Shard
from tfr_ops.catalog.documents import JoinedRows
from tfr_ops.document import Document
from tfr_ops.findings import Finding
from tfr_ops.stages.exchange import SortedRun
from tfr_ops.transforms.base import BadRecord
from tfr_ops.transforms.join import JoinCounts


class Observed(Document):
    """What a step that fits constants has seen."""

    summary: Any
    records: int


class UnitResult(Document):
    observed: list[Observed] = []
    """For each of the unit's steps to fit."""
    runs: dict[str, SortedRun] = {}
    shards: list[Shard] = []
    filtered: int = 0
    added: int = 0
    joins: dict[str, JoinCounts] = {}
    joined_rows: dict[str, JoinedRows] = {}
    """Both by the label of the join."""
    bad: list[BadRecord] = []
    findings: list[Finding] = []
