"""What a run reports about the data: counts, findings and quarantined records."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, model_serializer

from tfr_ops.wording import printable

Severity = Literal["warning", "error"]

COULD_NOT_RUN = "The check could not run"
SKIPPED = "passed_over"
"""The check of a finding that the gate turns into a note, such as one about skipped files."""
UNKNOWN_VALUES = "unknown_values"
"""The check of a finding that only holds some values outside a vocabulary, and any advice, for the gate to give."""
LOW_VALUES = "bit_depth"
FULL_VALUES = "full_bit_depth"
"""The checks of the findings that count the images of 16 bits with only low values, and the others, for the gate."""
KEY_SPLIT = "key_split"
"""The check of a finding with a split that WebDataset keys name as its feature and a shard as its text."""
FEATURE_LIST = "feature_list"
"""The check of a finding that only says that the source holds its feature as a feature list, for the gate."""
IN_SOURCE = "In the source, "
"""The start of a finding by a rule under `validation.source`."""
HIDDEN = "(not shown)"
"""In a message, it stands for a value that the spec does not publish."""
_FILES_NAMED = 10
_MAX_FILE_NAME = 200
_CHECKS_OF_FILES = ("source", "encoding")
_IN_ALL = " In all, "

UNMISTAKABLE_LENGTH = 6
"""A value of this many characters is taken to be that value wherever it stands."""


class Counts(BaseModel, frozen=True):
    """What became of a partition's records."""

    read: int = 0
    added: int = 0
    """The records that transforms have made beyond those that they were given."""
    quarantined: int = 0
    filtered: int = 0
    merged: int = 0
    """How many fewer records there are because transforms have put several into one."""
    published: int = 0

    @model_serializer(mode="wrap")
    def _added_and_merged_only_if_any(self, serialise: Callable[[Self], dict[str, int]]) -> dict[str, int]:
        """Keys are made of the counts, and stored ones were made without these two."""
        return {name: count for name, count in serialise(self).items() if count or name not in ("added", "merged")}

    @property
    def balanced(self) -> bool:
        """Whether every record is accounted for."""
        return self.read + self.added == self.quarantined + self.filtered + self.merged + self.published


class MovedMetric(NamedTuple):
    feature: str | None
    """None for a metric of whole records, such as their number."""
    stat: str
    """Its name in the gate's table of metrics, as `missing`, `p50`, `length p50` or `is VALUE`."""


class Finding(BaseModel):
    """Something that a check has found in a build.

    Args:
        check: The name of the check, such as "drift". A plug-in's check gives its `name`.
        feature: The feature that it is about. None if it is about the partition as a whole.
        severity: "warning" publishes the build and alerts. "error" blocks it.
        message: Full sentences that say what was found and, where that is known, what to do.
        values: A few of the offending values.
        acceptable: False where nobody can vouch for the data, as with a corrupt shard. `accept` then refuses it.
        count: The number that the message ends in, if that adds up over the units.
        metrics: The metrics that have moved, each as its feature and its name. The charts mark these and no others.
    """

    model_config = ConfigDict(frozen=True)

    check: str
    feature: str | None = None
    severity: Severity
    message: str
    values: tuple[str, ...] = ()
    acceptable: bool = True
    count: int | None = None
    metrics: tuple[MovedMetric, ...] = ()

    @model_serializer(mode="wrap")
    def _metrics_only_if_any(self, serialise: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        """Leave out empty `metrics`. Keys are made of findings, and stored ones were made without it."""
        return {name: value for name, value in serialise(self).items() if value or name != "metrics"}

    @classmethod
    def counted(cls, check: str, what: str, count: int, feature: str | None = None) -> list[Self]:
        """A warning that reads "<what>: <count>.", in a list that is empty if the count is 0."""
        if not count:
            return []
        return [cls(check=check, feature=feature, severity="warning", message=f"{what}: {count:,}.", count=count)]

    @classmethod
    def skipped(cls, what: str, files: Sequence[str]) -> list[Self]:
        """A note that names the first few of these files, in a list that is empty if there are none."""
        return cls.counted(SKIPPED, f"{what}, which are skipped, such as {some_of(files)}", len(files))

    def add_to(self, findings: "FindingsByTopic") -> None:
        """Add this to findings by topic. The first on each topic is kept, with the files or the counts of all."""
        first = findings.setdefault(self.topic, self)
        if first is self or first.is_about_files != self.is_about_files:
            return
        if self.is_about_files:
            findings[self.topic] = first._with_files_of(self)
        elif first.count and self.count:
            what, _, _ = first.message.rpartition(":")
            [total] = self.counted(self.check, what, first.count + self.count, self.feature)
            findings[self.topic] = total.model_copy(update={"severity": self.severity})

    def about(self, file: str) -> Self:
        """This finding with the file's name, if it is an error in the file as a whole, so that all such are named."""
        is_about_whole_file = self.check in _CHECKS_OF_FILES and self.severity == "error"
        if is_about_whole_file and not self.values:
            return self.model_copy(update={"values": (file,), "count": 1})
        return self

    def masked(self, mask: Callable[[str], str]) -> Self:
        """This finding with `mask` applied to all its text."""
        values = tuple(map(mask, self.values))
        metrics = tuple(metric for metric in self.metrics if mask(metric.stat) == metric.stat)
        return self.model_copy(update={"message": mask(self.message), "values": values, "metrics": metrics})

    @property
    def is_about_files(self) -> bool:
        """Whether `values` names files that cannot be read, and `count` is their number."""
        return self.check in _CHECKS_OF_FILES and bool(self.values and self.count)

    def _with_files_of(self, other: "Finding") -> Self:
        """This finding with the files of another as well."""
        files = list(dict.fromkeys([*self.values, *other.values]))
        in_both = set(self.values) & set(other.values)
        count = (self.count or 0) + (other.count or 0) - len(in_both)
        if count == 1:
            return self
        names = some_of(files)
        if count > _FILES_NAMED:
            names += f" and {count - _FILES_NAMED:,} more"
        first_fault, _, _ = self.message.partition(_IN_ALL)
        # Files come in order. So with the last name kept, a file that has several faults counts once.
        *earlier_files, last_file = files
        changes = {
            "message": f"{first_fault}{_IN_ALL}{count:,} files cannot be read: {names}.",
            "values": (*earlier_files[:_FILES_NAMED], last_file),
            "count": count,
            "acceptable": self.acceptable and other.acceptable,
        }
        return self.model_copy(update=changes)

    @property
    def topic(self) -> tuple[str, str | None, str]:
        """What findings on the same fault have in common. A build keeps one finding on each topic."""
        return self.check, self.feature, self.severity


FindingsByTopic = dict[tuple[str, str | None, str], Finding]


class Reject(BaseModel):
    """A quarantined record."""

    file: str
    """Its file, by the path in the source."""
    line: int | None = None
    """Its line in a text file, from 1."""
    index: int | None = None
    """Its place in any other file that holds several records, from 0."""
    feature: str | None = None
    """The feature whose value is bad, if it is one."""
    reason: str
    """The kind of fault, free of values, so that records can be counted by it."""
    message: str
    """What is wrong with this record."""
    record: str | None = None
    """The columns of it that are published unchanged, as JSON. In older builds, any text."""

    def describe(self) -> str:
        place = [self.file]
        if self.line is not None:
            place.append(f"line {self.line}")
        if self.index is not None:
            place.append(f"record {self.index}")
        if self.feature is not None:
            place.append(f'column "{self.feature}"')
        return f"{', '.join(place)}: {self.message}"

    @property
    def kind(self) -> str:
        return f"{self.feature}: {self.reason}" if self.feature else self.reason


def errors_among(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]


def heading(check: str, feature: str | None) -> str:
    """What a finding is about, as a message names it before its text."""
    return f"{check}, {feature}" if feature else check


def some_of(files: Sequence[str]) -> str:
    return ", ".join(quoted(file, _MAX_FILE_NAME) for file in files[:_FILES_NAMED])


def quoted(value: object, limit: int = 80) -> str:
    """A value from the data, short and printable, for a message."""
    text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    shown = printable(text[:limit])
    if len(text) > limit:
        shown += "..."
    return f'"{shown}"'
