"""Compares the expected features with the observed ones.

An expectation that no record meets is reported as the reader's mistake. The others become rules for each record.
"""

import json
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tfr_ops.doctor import content
from tfr_ops.doctor.code import DTYPES, description
from tfr_ops.doctor.expectation import ExpectedFeature
from tfr_ops.doctor.profile import FeatureKey, ObservedFeature, ObservedFeatures
from tfr_ops.doctor.report import FaultReport
from tfr_ops.errors import nearest
from tfr_ops.features.tensors import raw_misfit
from tfr_ops.findings import Severity, quoted
from tfr_ops.readers.columns import folded
from tfr_ops.records.survey import LIST_NAMES
from tfr_ops.records.writing import BYTES, NO_KIND
from tfr_ops.wording import plural

_RUN_HINT = "`tfr-ops run` reads it as it is."
_NOT_AN_IMAGE_FIXES = {
    content.PIXELS: "Read it with tf.io.decode_raw and tf.reshape, or write it with tf.io.encode_jpeg.",
    content.BINARY: "If the writer called tobytes() on pixels, read it with tf.io.decode_raw.",
    content.TEXT: "If it is a path or an address, write the bytes of the file instead.",
    content.PRINTED: "The writer called str() on the bytes. Write them as they are.",
    content.MANGLED: 'The writer opened the file as text. Write it again, opened with "rb".',
    content.EMPTY: "Leave such records out.",
}


def compare(
    expectations: list[ExpectedFeature], profiles: ObservedFeatures, first_file: str
) -> tuple[list[FaultReport], dict[FeatureKey, ExpectedFeature]]:
    """Return the reader's mistakes, and the rule that each record is to be checked against for the other features."""
    if not expectations:
        return list(_spelling_variants(profiles)), {}
    faults = []
    rules = {}
    used = set()
    not_asked_for = {key.name for key in profiles} - {expected.name for expected in expectations}
    for expected in expectations:
        in_its_place = profiles.get(FeatureKey(expected.name, bool(expected.in_list)))
        profile = in_its_place or profiles.get(FeatureKey(expected.name, not expected.in_list))
        if profile is None:
            close = nearest(expected.name, not_asked_for)
            profile = next((candidate for key, candidate in profiles.items() if key.name == close), None)
            faults.append(_absent(expected, profile, profiles.records, first_file))
        elif mismatch := next(_mismatches(expected, profile, profiles), None):
            faults.append(_fault(profile, *mismatch))
        else:
            rules[profile.key] = _resolve_kind(expected, profile)
        if profile:
            used.add(profile.key)
    for key in sorted(profiles.keys() - used):
        message = "the reader does not ask for it, so it is skipped. "
        message += f"To read it, add {description(profiles[key], profiles)}."
        faults.append(_fault(profiles[key], "extra", message, "warning"))
    return faults, rules


def _spelling_variants(profiles: ObservedFeatures) -> Iterator[FaultReport]:
    """Warn about two spellings of a name that each occur in some of the records."""
    most_frequent: dict[tuple[str, bool], ObservedFeature] = {}
    for profile in sorted(profiles.values(), key=lambda candidate: -candidate.present):
        usual = most_frequent.setdefault((folded(profile.key.name), profile.key.in_list), profile)
        if usual is not profile and usual.present + profile.present <= profiles.records:
            names = json.dumps([usual.key.name, profile.key.name], ensure_ascii=False)
            message = f"{usual.present:,} other records have {quoted(usual.key.name)} in its place. "
            yield _fault(profile, "name", f"{message}In a spec, `column: {names}` reads both as one.", "warning")


def _fault(profile: ObservedFeature, check: str, message: str, severity: Severity = "error") -> FaultReport:
    return FaultReport(
        check=check,
        severity=severity,
        file=profile.file,
        record=profile.record,
        feature=profile.key.name,
        message=message,
        count=profile.present,
        records=[profile.record],
    )


def _absent(expected: ExpectedFeature, close: ObservedFeature | None, records: int, file: str) -> FaultReport:
    effect = "" if expected.required else " The reader would silently get its default, or nothing."
    if close is None:
        message = f"no record has it.{effect} Remove it from the features that the reader expects"
        message += ", or give it a default." if expected.required else "."
        severity: Severity = "error" if expected.required else "warning"
        return FaultReport(
            check="missing",
            severity=severity,
            file=file,
            record=0,
            feature=expected.name,
            message=message,
            count=records,
        )
    expected_name = expected.name
    found_name = close.key.name
    if expected_name.casefold() == found_name.casefold():
        difference = "differs in case"
    elif expected_name.split() == found_name.split():
        difference = "differs by a space"
    else:
        difference = "is similar"
    message = f"no record has it, but they have {quoted(found_name)}, which {difference}.{effect} Use that name."
    return _fault(close, "name", message).model_copy(update={"feature": expected_name})


def _resolve_kind(expected: ExpectedFeature, profile: ObservedFeature) -> ExpectedFeature:
    """Return the expectation narrowed to the one kind that the records are checked against."""
    kind = max(expected.kinds, key=lambda candidate: profile.kinds[candidate])
    # A spec's shape covers all the steps of a feature list, and a tf.io description's only one.
    shape = expected.shape
    if profile.key.in_list and expected.from_spec and not expected.dtype:
        shape = expected.shape[1:] or (None,)
    return replace(expected, kinds=(kind,), shape=shape, dtype=expected.dtype if kind == BYTES else None)


def _mismatches(
    expected: ExpectedFeature, profile: ObservedFeature, profiles: ObservedFeatures
) -> Iterator[tuple[str, str]]:
    """Yield the check and the message of each way in which no record meets the expectation. Only the first is used."""
    read_hint = f"Read it as {description(profile, profiles)}."
    if expected.in_list is not None and expected.in_list != profile.key.in_list:
        if expected.in_list:
            yield (
                "sequence",
                f"it is a plain feature, as in an Example, and not a SequenceExample's feature list. {read_hint}",
            )
        if expected.from_spec:
            how = "Give it `shape: [null]`."
        else:
            how = f"Use tf.io.parse_single_sequence_example, and name it among the sequence_features. {read_hint}"
        yield "sequence", f"it is a feature list of a SequenceExample, which a reader of Examples does not see. {how}"
    if not expected.kinds:
        yield (
            "type",
            f"an Example holds only tf.int64, tf.float32 and tf.string, never {expected.type}. {read_hint} Then cast.",
        )
    if profile.kind == NO_KIND:
        return
    if not any(profile.kinds[kind] for kind in expected.kinds):
        stored = LIST_NAMES[profile.kind]
        if profile.kind == BYTES:
            stored += f" ({profile.content})"
        fix = f"Declare it as {DTYPES[profile.kind]}." if expected.from_spec else read_hint
        yield "type", f"it is stored as {stored}, but the reader expects {expected.type}. {fix}"
    expected = _resolve_kind(expected, profile)
    if expected.dtype is not None:
        if dtype := content.tensor_dtype(profile.content):
            fix = f"Use tf.io.parse_tensor(..., tf.{dtype}). {_RUN_HINT}"
            yield "content", f"it is a serialised tensor, not raw values. {fix}"
        if profile.content in content.IMAGES:
            yield "content", f"it is a {profile.content}, not raw values. Decode it as an image."
        if profile.sizes and not fits_raw(expected, np.array(list(profile.sizes))).any():
            yield "shape", raw_misfit(expected.dtype, expected.shape, profile.sizes.most_common(1)[0][0])
    elif profile.lengths and not fits(expected, np.array(list(profile.lengths))).any():
        yield length_mismatch(expected, profile.lengths.most_common(1)[0][0], profile, profiles)
    if expected.content == "image" and not profile.share(content.TENSORFLOW_IMAGES):
        yield "image", not_an_image_message(profile.content)
    if expected.content == "text" and profile.content in (*content.IMAGES, content.PIXELS):
        yield "text", f"it is not UTF-8 text but {profile.content}. Declare it as an image or as bytes."


def fits(expected: ExpectedFeature, counts: np.ndarray) -> np.ndarray:
    """Return for each count whether that many values fill the expected shape."""
    if expected.variable:
        return counts % max(expected.size, 1) == 0
    return counts == expected.size


def fits_raw(expected: ExpectedFeature, sizes: np.ndarray) -> np.ndarray:
    """Return for each size whether that many bytes fill the expected shape with the expected dtype."""
    item_size = np.dtype(expected.dtype).itemsize
    return (sizes % item_size == 0) & fits(expected, sizes // item_size)


def length_mismatch(
    expected: ExpectedFeature, count: int, profile: ObservedFeature, profiles: ObservedFeatures
) -> tuple[str, str]:
    shortest, longest = profile.lengths.span
    needs = f"a multiple of {expected.size}" if expected.variable else f"{expected.size}"
    subject = "a step" if profile.key.in_list else "it"
    text = f"{subject} has {plural(count, 'value')}, but the shape {json.dumps(expected.shape)} needs {needs}."
    declared = f"Give it `shape: [{longest if shortest == longest else 'null'}]`."
    fix = declared if expected.from_spec else f"Read it as {description(profile, profiles)}."
    if shortest != longest:
        return "length", f"{text} Its length varies from {shortest:,} to {longest:,}, so no fixed length fits. {fix}"
    if profile.kind == BYTES and longest == 1 and profile.content not in content.TEXTS:
        text += f" That one value holds the whole array as {profile.content}, to be decoded after parsing."
    return "shape", f"{text} {fix}"


def not_an_image_message(label: str) -> str:
    if label in content.IMAGES:
        fix = "TensorFlow cannot be relied on to decode that. Convert it to JPEG or PNG."
    elif dtype := content.tensor_dtype(label):
        fix = f"Read it with tf.io.parse_tensor(..., tf.{dtype})."
    elif label.startswith(content.BASE64):
        fix = "Undo that first with tf.io.decode_base64, which takes - and _ for + and /. " + _RUN_HINT
    else:
        fix = _NOT_AN_IMAGE_FIXES.get(label, _NOT_AN_IMAGE_FIXES[content.BINARY])
    return f"its bytes are not a JPEG or PNG but {label}. {fix}"
