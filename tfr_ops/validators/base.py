"""The interface of a check. It observes each shard, wherever that unit runs, and then judges all observations."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import pyarrow as pa
from pydantic import BaseModel

from tfr_ops.catalog import Catalog, Manifest, Partition, Shard, Version
from tfr_ops.findings import Finding
from tfr_ops.gate import BuildProfile, History
from tfr_ops.gate.judgement import LearnedLimits
from tfr_ops.profiles.measuring import SAMPLE_RECORDS
from tfr_ops.profiles.source_view import SourceView
from tfr_ops.records.codec import decode
from tfr_ops.records.framing import payloads
from tfr_ops.spec import Features, Section, Spec
from tfr_ops.transforms.source_units import SourceUnits

Observations = Iterable[tuple[Shard, Any]]
"""Each shard with what the check's observer returned for it."""


@dataclass(frozen=True)
class CheckInput:
    """The build to be judged."""

    spec: Spec
    catalog: Catalog
    manifest: Manifest
    version: Version | None
    """The version that the build would join. None for a first run."""
    replaced: Partition | None = None
    """The published entry that the build would replace, if that has splits besides train."""
    units: Mapping[str, SourceUnits] = field(default_factory=dict)
    """How to undo the fitted transforms."""
    is_retired: bool = False
    """Whether this data was rolled back or dropped."""

    @property
    def features(self) -> Features:
        return self.manifest.contract.features

    @property
    def view(self) -> SourceView:
        return SourceView(self.features, self.units)

    @cached_property
    def sampled_shard(self) -> Shard:
        """The one that the slow metrics are measured on. Of those that would do, it is the last to be written."""
        last_first = reversed(self.manifest.shards)
        return max(last_first, key=lambda shard: (min(shard.records, SAMPLE_RECORDS), shard.split == "train"))


@dataclass
class Batch:
    """Some records of a stored shard."""

    frames: pa.LargeBinaryArray
    first: int
    """The index of the first one in the shard."""
    features: Features

    @cached_property
    def table(self) -> pa.Table:
        """Decoded once for all checks."""
        return decode(payloads(self.frames), self.features)


@dataclass
class Attachments:
    """What a check adds to the verdict besides findings."""

    files: dict[str, bytes] = field(default_factory=dict)
    next_schema: bytes | None = None
    """The TFDV schema that would also admit this build."""
    expectations: list[tuple[str, str]] = field(default_factory=list)
    """For the report: each expectation with its outcome."""


class Observer(ABC):
    """Sees all records of one shard. Those of different shards run on different threads or machines."""

    @abstractmethod
    def add(self, batch: Batch) -> None: ...

    @abstractmethod
    def result(self) -> Any:
        """JSON, of a size that does not grow with the shard."""


class Check(ABC):
    """An exception from any instance method becomes an error finding: a check that fails to run blocks."""

    Options: ClassVar[type[BaseModel]] = Section
    """What the spec may give a plug-in under `validation.checks`."""

    def __init__(self, name: str, build: CheckInput, options: Any) -> None:
        self.name, self.build, self.options = name, build, options
        self.limits = LearnedLimits()
        """What the gate has learned. It is set before `judge` is called."""

    @classmethod
    def settings(cls, spec: Spec) -> Any:
        """Whatever else in the spec, or in files that it names, decides the result. It must import nothing slow."""
        return None

    @classmethod
    def turned_off(cls, spec: Spec) -> bool:
        return False

    @classmethod
    def prepare(cls, spec: Spec, features: Features) -> None:
        """Raise a UsageError if the spec is wrong for these features. Called before any work on new data."""

    @classmethod
    def start_early(cls, spec: Spec) -> None:
        """Called before a small partition is converted, for slow preparations that another process can make."""

    @classmethod
    def imports(cls, spec: Spec) -> list[str]:
        """Slow modules that it will need, to be imported while other work goes on."""
        return []

    def observer(self, shard: Shard) -> Observer | None:
        return None

    @abstractmethod
    def judge(self, observations: Observations, profile: BuildProfile, history: History) -> Iterable[Finding | str]:
        """Yield findings, and notes as strings. No check sees what another has found."""

    def attachments(self, findings: Sequence[Finding]) -> Attachments:
        """Called after the gate and all checks have judged, with all their findings."""
        return Attachments()
