"""What a run reports about the data: counts, findings and quarantined records."""

from collections.abc import Callable, Sequence
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, model_serializer

from tfr_ops.wording import printable

Severity = Literal["warning", "error"]

COULD_NOT_RUN = "The check could not run"
SKIPPED = "passed_over"
"""The check of a finding that the gate turns into a note, such as one about skipped files."""
UNKNOWN_VALUES = "unknown_values"
"""The check of a finding that only holds some values outside a vocabulary, for the gate to name."""
HIDDEN = "(not shown)"
"""In a message, it stands for a value that the spec does not publish."""
_FILES_NAMED = 10
_CHECKS_OF_FILES = ("source", "encoding")
_IN_ALL = " In all, "


class Counts(BaseModel, frozen=True):
    """What became of a partition's records."""

    read: int = 0
    added: int = 0
    """By transforms that expand."""
    quarantined: int = 0
    filtered: int = 0
    published: int = 0

    @model_serializer(mode="wrap")
    def _added_only_if_any(self, serialise: Callable[[Self], dict[str, int]]) -> dict[str, int]:
        """Keys are made of the counts, and those of older builds must stay as they are."""
        return {name: count for name, count in serialise(self).items() if count or name != "added"}

    @property
    def balanced(self) -> bool:
        return self.read + self.added == self.quarantined + self.filtered + self.published


class Finding(BaseModel):
    """A warning publishes and alerts; an error blocks."""

    model_config = ConfigDict(frozen=True)

    check: str
    feature: str | None = None
    severity: Severity
    message: str
    values: tuple[str, ...] = ()
    """A few of the offending values."""
    acceptable: bool = True
    """False where nobody can vouch for the data, as with a corrupt shard."""
    count: int | None = None
    """Where the message ends in a number that adds up over the units."""

    @classmethod
    def counted(cls, check: str, what: str, count: int) -> list[Self]:
        """A warning, unless there is nothing to count."""
        return [cls(check=check, severity="warning", message=f"{what}: {count:,}.", count=count)] if count else []

    @classmethod
    def skipped(cls, what: str, files: Sequence[str]) -> list[Self]:
        """A note that names the first few of these files, unless there are none."""
        return cls.counted(SKIPPED, f"{what}, which are skipped, such as {some_of(files)}", len(files))

    def add_to(self, findings: "dict[tuple[str, str | None, str], Finding]") -> None:
        """Keep the first finding on each topic, with the counts of all."""
        first = findings.setdefault(self.topic, self)
        if first is not self and first.is_about_files and self.is_about_files:
            findings[self.topic] = first._with_files_of(self)
        elif first is not self and first.count and self.count and not (first.is_about_files or self.is_about_files):
            [total] = self.counted(self.check, first.message.rpartition(":")[0], first.count + self.count)
            findings[self.topic] = total.model_copy(update={"severity": self.severity, "feature": self.feature})

    def about(self, file: str) -> Self:
        """The same, with the file's name if it is an error in the file as a whole, so that all such files are named."""
        whole = self.check in _CHECKS_OF_FILES and self.severity == "error"
        return self.model_copy(update={"values": (file,), "count": 1}) if whole and not self.values else self

    def masked(self, mask: Callable[[str], str]) -> Self:
        """The same, with this function applied to all its text."""
        return self.model_copy(update={"message": mask(self.message), "values": tuple(map(mask, self.values))})

    @property
    def is_about_files(self) -> bool:
        return self.check in _CHECKS_OF_FILES and bool(self.values and self.count)

    def _with_files_of(self, other: "Finding") -> Self:
        """Files come in order. So with the last name kept, a file that has several faults counts once."""
        files = list(dict.fromkeys([*self.values, *other.values]))
        count = (self.count or 0) + (other.count or 0) - len(set(self.values) & set(other.values))
        if count == 1:
            return self
        more = f" and {count - _FILES_NAMED:,} more" * (count > _FILES_NAMED)
        message = (
            f"{self.message.partition(_IN_ALL)[0]}{_IN_ALL}{count:,} files cannot be read: {some_of(files)}{more}."
        )
        values, acceptable = (*files[:-1][:_FILES_NAMED], files[-1]), self.acceptable and other.acceptable
        return self.model_copy(update={"message": message, "values": values, "count": count, "acceptable": acceptable})

    @property
    def topic(self) -> tuple[str, str | None, str]:
        """Many files may have the same fault. Of the findings on one topic, a build keeps the first."""
        return self.check, self.feature, self.severity


class Reject(BaseModel):
    """A quarantined record."""

    file: str
    line: int | None = None
    """In a text file, from 1."""
    index: int | None = None
    """In any other file that holds several records, from 0."""
    feature: str | None = None
    reason: str
    """The kind of fault, free of values, so that records can be counted by it."""
    message: str
    record: str | None = None
    """As JSON, those of its columns that are published as they are. In older builds, any text."""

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


def some_of(files: Sequence[str]) -> str:
    return ", ".join(quoted(file, 200) for file in files[:_FILES_NAMED])


def quoted(value: object, limit: int = 80) -> str:
    """A value from the data, short and printable, for a message."""
    text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    return f'"{printable(text[:limit])}{"..." if len(text) > limit else ""}"'
