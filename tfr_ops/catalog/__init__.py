"""A dataset on its store: builds, verdicts, versions and the commit."""

from tfr_ops.catalog.catalog import Catalog, Commit
from tfr_ops.catalog.documents import (
    WHOLE,
    Acceptance,
    LastRun,
    Manifest,
    Partition,
    Quarantine,
    Rejection,
    Shard,
    Verdict,
)
from tfr_ops.catalog.version import Version
from tfr_ops.plan.contract import Contract

__all__ = [
    "WHOLE",
    "Acceptance",
    "Catalog",
    "Commit",
    "Contract",
    "LastRun",
    "Manifest",
    "Partition",
    "Quarantine",
    "Rejection",
    "Shard",
    "Verdict",
    "Version",
]
