"""The two passes over the files."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tfr_ops.doctor.code import write_code
from tfr_ops.doctor.compare import compare
from tfr_ops.doctor.examine import Examination, needs_examining
from tfr_ops.doctor.expectation import Wanted, read_expectation
from tfr_ops.doctor.files import File, Repair, find_files
from tfr_ops.doctor.profile import Key, Profiles
from tfr_ops.doctor.report import Diagnosis, Faults
from tfr_ops.findings import quoted
from tfr_ops.records.arrays import from_numpy, joined
from tfr_ops.records.framing import payloads
from tfr_ops.records.salvage import Damage
from tfr_ops.records.survey import Survey

Location = str | os.PathLike[str]

_FIXES = {
    "checksum": "Copy the file again, or keep the other records with --repair.",
    "cut short": "Was it closed by its writer, and copied whole? --repair keeps the records before this one.",
    "unreadable": "Later records are numbered as if those bytes were one. --repair keeps all that can be read.",
}


def diagnose(
    files: Location | Iterable[Location],
    expect: Any = None,
    *,
    sequence_features: Mapping[str, Any] | None = None,
    repair: Location | None = None,
) -> Diagnosis:
    """Check TFRecord files that anything wrote. Bad data is a Diagnosis that is not `ok`, and no error.

    `expect` is a spec, or a dict whose values are tf.io features or are written as in a spec. `sequence_features`
    describes a SequenceExample's feature lists. `repair` is a folder for copies that hold only the sound records.
    """
    found = find_files([os.fspath(it) for it in ([files] if isinstance(files, str | os.PathLike) else files)])
    reports = [file.report for file in found]
    wanted = read_expectation(expect, sequence_features, [report.file for report in reports])
    copies = None if repair is None else Repair(os.fspath(repair), found)
    profiles, faults = Profiles(), Faults()
    for file in found:
        _profile(file, profiles, faults)
    mismatches, expected = compare(wanted, profiles, reports[0].file) if profiles.records else ([], {})
    rules: dict[Key, Wanted | None] = {key: None for key, it in profiles.items() if needs_examining(it)}
    rules |= expected
    for file in found if rules or copies else ():
        blocks = _examine(file, profiles, rules, faults)
        if copies:
            file.report.repaired = copies.write(file, blocks)
        else:
            deque(blocks, maxlen=0)
    # Only a mismatch is mended by another feature description.
    unmendable = any(
        it.severity == "error" and it.check not in ("missing", "length", "shape", "text", "empty")
        for it in faults.all()
    )
    return Diagnosis(
        message="SequenceExample" if profiles.sequences else "Example",
        records=sum(report.records for report in reports),
        files=reports,
        features=[profiles[key].report() for key in sorted(profiles, key=lambda key: (key.in_list, key.name))],
        faults=sorted(mismatches + faults.all(), key=lambda fault: (fault.severity, fault.file, fault.record or 0)),
        code=write_code(profiles, reports, wanted, unmendable),
    )


def _profile(file: File, profiles: Profiles, faults: Faults) -> None:
    uri, survey, damaged = file.report.file, Survey(), False
    for item in file.read():
        if isinstance(item, Damage):
            faults.add(uri, [item.record], None, item.kind, _explain(file, item))
            damaged = True
            continue
        file.report.records += len(item.frames)
        for batch in survey.batches(payloads(item.frames)):
            indexes = item.indexes[batch.rows]
            profiles.add(uri, indexes, batch)
            file.report.sound += len(indexes) - len(batch.faults)
            for row, fault in sorted(batch.faults.items()):
                start = quoted(item.frames[batch.rows.start + row].as_py()[12:-4], 24)
                faults.add(uri, [indexes[row]], None, "not an Example", f"{fault}. It begins with {start}.")
    if not file.report.records and not damaged:
        message = "the file holds no records. If it should, its writer may not have been closed."
        faults.add(uri, [0], None, "empty", message, "warning")


def _explain(file: File, damage: Damage) -> str:
    compressed = file.report.compression != "none"
    text = f"at byte {damage.offset}{' after decompression' * compressed}, {damage.fault}."
    if damage.offset == 0 and file.head:
        return f"{text} It may be no TFRecord file at all: it begins with {quoted(file.head)}."
    return f"{text} {_FIXES[damage.kind]}"


def _examine(file: File, profiles: Profiles, rules: dict[Key, Wanted | None], faults: Faults) -> Iterator[bytes]:
    """Yields the frames of the sound records."""
    survey, file.report.sound = Survey(), 0
    for item in file.read():
        if isinstance(item, Damage):
            continue
        for batch in survey.batches(payloads(item.frames)):
            examination = Examination(file.report.file, item.indexes[batch.rows], batch, faults)
            for key, want in rules.items():
                examination.check(profiles, key, want)
            frames, sound = item.frames[batch.rows], examination.sound
            file.report.sound += int(sound.sum())
            yield joined(frames if sound.all() else frames.filter(from_numpy(sound))).data  # type: ignore[misc]
