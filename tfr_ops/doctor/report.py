"""The result of a diagnosis. The field names are also the keys of `tfr-ops doctor --json`."""

from collections.abc import Callable, Sequence

import numpy as np
from pydantic import BaseModel, computed_field

from tfr_ops.findings import Severity, quoted

_RECORDS_SHOWN = 20
_MAX_NAME_LENGTH = 200
MAX_BAD_IMAGES = 1000


class FaultReport(BaseModel):
    """One kind of fault, for one feature in one file. The message describes the first record that has it."""

    check: str
    severity: Severity = "error"
    file: str
    record: int | None = None
    feature: str | None = None
    message: str
    count: int = 1
    records: list[int] = []
    """The numbers of the first few records that have the fault."""

    def __str__(self) -> str:
        place = [self.file]
        if self.record is not None:
            place.append(f"record {self.record}")
        if self.feature is not None:
            place.append(f"feature {quoted(self.feature, _MAX_NAME_LENGTH)}")
        text = f"{', '.join(place)}: {self.message}"
        if self.count > 1:
            text += f" ({self.count:,} records are affected.)"
        return text


class FileReport(BaseModel):
    file: str
    compression: str
    size: int
    records: int = 0
    """The number of records that match their checksums."""
    sound: int = 0
    """The number of valid records."""
    repaired: str | None = None
    """The repaired copy, which holds the valid records."""


class FeatureReport(BaseModel):
    name: str
    feature_list: bool
    kinds: dict[str, int]
    """The number of records that store the feature as each kind of list."""
    present: int
    lengths: tuple[int, int]
    """The minimum and maximum number of values in a record or, for a feature list, in a step."""
    steps: tuple[int, int] | None
    contents: dict[str, int]
    """The number of bytes values with each kind of content, such as text or JPEG."""
    sizes: tuple[int, int] | None
    """The sizes of the shortest and the longest value, in bytes."""


class Diagnosis(BaseModel):
    """What `diagnose` has found. It is `ok` unless a fault is an error."""

    message: str
    """The protobuf message type of the records: Example or SequenceExample."""
    records: int
    files: list[FileReport]
    features: list[FeatureReport]
    faults: list[FaultReport]
    code: str
    """Python code that defines `parse` and `dataset` for these files."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return all(fault.severity != "error" for fault in self.faults)

    def __str__(self) -> str:
        lines = [f"{fault.severity}: {fault}" for fault in self.faults] or [f"No fault in {self.records:,} records."]
        return "\n".join([*lines, "", self.code])


class FaultCollector:
    """Groups faults by file, feature and check, so that memory does not grow with their number."""

    def __init__(self) -> None:
        self._faults: dict[tuple[str, str | None, str], FaultReport] = {}
        self.bad_images: set[tuple[str, int]] = set()
        """The file and the number of each record that has one. It stops at one more than MAX_BAD_IMAGES."""

    def add(
        self,
        file: str,
        records: Sequence[int] | np.ndarray,
        feature: str | None,
        check: str,
        message: str | Callable[[], str],
        severity: Severity = "error",
    ) -> None:
        if not len(records):
            return
        key = (file, feature, check)
        if key not in self._faults:
            self._faults[key] = FaultReport(
                check=check,
                severity=severity,
                file=file,
                record=int(records[0]),
                feature=feature,
                message=message if isinstance(message, str) else message(),
                count=0,
            )
        fault = self._faults[key]
        fault.count += len(records)
        fault.records += map(int, records[: _RECORDS_SHOWN - len(fault.records)])

    def add_bad_images(self, file: str, records: np.ndarray) -> None:
        room = MAX_BAD_IMAGES + 1 - len(self.bad_images)
        self.bad_images.update((file, record) for record in records[:room].tolist())

    def all(self) -> list[FaultReport]:
        return list(self._faults.values())
