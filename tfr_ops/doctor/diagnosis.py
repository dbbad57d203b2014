"""Runs the doctor's two passes over the files: one profiles the features, and one checks each record."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from tfr_ops.doctor.code import write_code
from tfr_ops.doctor.compare import compare
from tfr_ops.doctor.examine import BatchChecker, needs_record_checks
from tfr_ops.doctor.expectation import ExpectedFeature, read_expectation
from tfr_ops.doctor.files import RecordFile, RepairWriter, find_files
from tfr_ops.doctor.profile import FeatureKey, ObservedFeatures
from tfr_ops.doctor.report import Diagnosis, FaultCollector, FaultReport
from tfr_ops.findings import quoted
from tfr_ops.records.arrays import from_numpy, joined
from tfr_ops.records.framing import FOOTER, HEADER, payloads
from tfr_ops.records.salvage import FileDamage
from tfr_ops.records.survey import Survey

Location = str | os.PathLike[str]

_FIXES = {
    "checksum": "Copy the file again, or keep the other records with --repair.",
    "cut short": "Check that the file was closed and fully copied. --repair keeps the records before this one.",
    "unreadable": "Later records are numbered as if those bytes were one record. --repair keeps all that can be read.",
}
_MENDED_BY_THE_DESCRIPTION = ("missing", "length", "shape", "text", "empty")
"""The checks whose faults the printed feature description reads all the same. For any other, it skips the record."""
_BYTES_QUOTED = 24


def diagnose(
    files: Location | Iterable[Location],
    expect: Any = None,
    *,
    sequence_features: Mapping[str, Any] | None = None,
    repair: Location | None = None,
) -> Diagnosis:
    """Check TFRecord files from any writer. Bad data raises no error: the Diagnosis is just not `ok`.

    Args:
        files: One or more files, folders, globs or datasets, on disk or in a bucket.
        expect: What the reader expects: a spec, or a dict whose values are tf.io features or are written as in a spec.
        sequence_features: The same for a SequenceExample's feature lists, as a dict of tf.io features.
        repair: A folder for copies of the files that hold only the valid records.
    """
    locations = [files] if isinstance(files, str | os.PathLike) else files
    record_files = find_files([os.fspath(location) for location in locations])
    reports = [file.report for file in record_files]
    expectations = read_expectation(expect, sequence_features, [report.file for report in reports])
    copies = None if repair is None else RepairWriter(os.fspath(repair), record_files)

    profiles = ObservedFeatures()
    faults = FaultCollector()
    for file in record_files:
        profile_file(file, profiles, faults)

    mismatches: list[FaultReport] = []
    rules: dict[FeatureKey, ExpectedFeature | None] = {
        key: None for key, profile in profiles.items() if needs_record_checks(profile)
    }
    if profiles.records:
        mismatches, expected_rules = compare(expectations, profiles, reports[0].file)
        rules |= expected_rules
    for file in record_files:
        if copies:
            valid = (
                frames.filter(from_numpy(is_valid)) for frames, is_valid in examine_file(file, profiles, rules, faults)
            )
            file.report.repaired = copies.write(file, (joined(frames).data for frames in valid))  # type: ignore[misc]
        elif rules:
            for _ in examine_file(file, profiles, rules, faults):
                pass

    errors = [fault for fault in faults.all() if fault.severity == "error"]
    skip_faulty = any(error.check not in _MENDED_BY_THE_DESCRIPTION for error in errors)
    return Diagnosis(
        message="SequenceExample" if profiles.sequences else "Example",
        records=sum(report.records for report in reports),
        files=reports,
        features=[profiles[key].report() for key in sorted(profiles, key=lambda key: (key.in_list, key.name))],
        faults=sorted(mismatches + faults.all(), key=lambda fault: (fault.severity, fault.file, fault.record or 0)),
        code=write_code(profiles, reports, expectations, skip_faulty, faults.bad_images),
    )


def profile_file(file: RecordFile, profiles: ObservedFeatures, faults: FaultCollector) -> None:
    """The first pass. It reports damage, and records that are no Examples."""
    uri = file.report.file
    survey = Survey()
    damaged = False
    for item in file.read():
        if isinstance(item, FileDamage):
            faults.add(uri, [item.record], None, item.kind, _explain(file, item))
            damaged = True
            continue
        file.report.records += len(item.frames)
        for batch in survey.batches(payloads(item.frames)):
            indexes = item.indexes[batch.rows]
            profiles.add(uri, indexes, batch)
            file.report.sound += len(indexes) - len(batch.faults)
            for row, fault in sorted(batch.faults.items()):
                frame = item.frames[batch.rows.start + row].as_py()
                start = quoted(frame[HEADER:-FOOTER], _BYTES_QUOTED)
                faults.add(uri, [indexes[row]], None, "not an Example", f"{fault}. It begins with {start}.")
    if not file.report.records and not damaged:
        message = "the file holds no records. If that is unexpected, its writer may not have been closed."
        faults.add(uri, [0], None, "empty", message, "warning")


def _explain(file: RecordFile, damage: FileDamage) -> str:
    place = f"at byte {damage.offset}"
    if file.report.compression != "none":
        place += " after decompression"
    text = f"{place}, {damage.fault}."
    if damage.offset == 0 and file.head:
        return f"{text} It may not be a TFRecord file: it begins with {quoted(file.head)}."
    return f"{text} {_FIXES[damage.kind]}"


def examine_file(
    file: RecordFile,
    profiles: ObservedFeatures,
    rules: dict[FeatureKey, ExpectedFeature | None],
    faults: FaultCollector,
) -> Iterator[tuple[pa.Array, np.ndarray]]:
    """The second pass. It checks each record against the rules, and yields frames with a mask of the valid ones."""
    survey = Survey()
    file.report.sound = 0
    for item in file.read():
        if isinstance(item, FileDamage):
            continue
        is_valid = np.zeros(len(item.frames), bool)
        for batch in survey.batches(payloads(item.frames)):
            checker = BatchChecker(file.report.file, item.indexes[batch.rows], batch, faults)
            for key, expected in rules.items():
                checker.check(profiles, key, expected)
            is_valid[batch.rows] = checker.valid
        file.report.sound += int(is_valid.sum())
        yield item.frames, is_valid
