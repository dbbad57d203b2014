"""The second pass: checks each record against the rules, and against the majority of the other records."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from tfr_ops.doctor import content
from tfr_ops.doctor.code import description
from tfr_ops.doctor.compare import fits, fits_raw, length_mismatch, not_an_image_message
from tfr_ops.doctor.expectation import ExpectedFeature
from tfr_ops.doctor.profile import FeatureKey, ObservedFeature, ObservedFeatures
from tfr_ops.doctor.report import FaultCollector
from tfr_ops.features.tensors import raw_misfit
from tfr_ops.findings import Severity, quoted
from tfr_ops.media import image_fault
from tfr_ops.media.formats import from_base64
from tfr_ops.readers.tfrecord.columns import AS_A_LABEL, NUMBER_KINDS
from tfr_ops.records.arrays import value_offsets
from tfr_ops.records.parsing import ABSENT, MALFORMED, MIXED, Examples, Shape
from tfr_ops.records.survey import LIST_NAMES, ExampleBatch
from tfr_ops.records.writing import BYTES, INT64, NO_KIND
from tfr_ops.wording import plural

_BASE64_IMAGES = tuple(f"base64 {kind}" for kind in content.IMAGES)
_BYTES_QUOTED = 40


def needs_record_checks(profile: ObservedFeature) -> bool:
    """Return whether the feature must be checked in each record, even if the reader does not expect it."""
    has_images = profile.share(content.IMAGES + _BASE64_IMAGES) > 0
    has_non_utf8 = profile.contents[content.OTHER_TEXT] > 0 and profile.is_text
    return profile.has_malformed or len(profile.kinds) > 1 or has_images or has_non_utf8


class BatchChecker:
    """Checks the records of one batch. `valid` is a mask of those that have no error."""

    def __init__(self, file: str, indexes: np.ndarray, batch: ExampleBatch, faults: FaultCollector) -> None:
        self._file = file
        self._indexes = indexes
        self._batch = batch
        self._faults = faults
        self._readable = batch.readable
        self.valid = self._readable.copy()

    def check(self, profiles: ObservedFeatures, key: FeatureKey, expected: ExpectedFeature | None) -> None:
        profile = profiles[key]
        examples = self._batch.lists if key.in_list else self._batch.context
        known = examples.has(key.name)
        absent = Shape(np.full(len(self.valid), ABSENT), np.zeros(len(self.valid), np.int64))
        kinds, counts = examples.shape(key.name) if known else absent
        kind = expected.kinds[0] if expected else profile.kind
        if expected and expected.int_or_float:
            kinds = np.where(np.isin(kinds, NUMBER_KINDS), kind, kinds)
        self._report(key, kinds == MALFORMED, "malformed", lambda _: "its bytes are not a tf.train.Feature.")
        self._report(key, kinds == MIXED, "type", lambda _: "its steps are of different kinds. Write them as one kind.")
        of_other_kind = (kinds > NO_KIND) & (kinds != kind)
        self._report(key, of_other_kind, "type", lambda row: _other_kind(profile, kinds[row], kind))
        if expected and expected.required:
            fix = "Declare it `optional: true`." if expected.from_spec else f"Use {description(profile, profiles)}."
            missing = kinds == ABSENT
            if not expected.variable and not key.in_list:
                missing |= kinds == NO_KIND
            self._report(key, missing, "missing", lambda _: f"the record lacks it, but the reader requires it. {fix}")
        if expected and known and expected.dtype is None:
            self._check_lengths(profiles, key, expected, examples, Shape(kinds, counts))
        if known and kind == BYTES:
            values, offsets, _ = examples.column(key.name, BYTES, Shape(kinds, counts))
            row_of_value = np.repeat(np.arange(len(kinds)), np.diff(offsets))
            self._check_bytes(profile, expected, values, row_of_value)

    def _check_lengths(
        self, profiles: ObservedFeatures, key: FeatureKey, expected: ExpectedFeature, examples: Examples, shape: Shape
    ) -> None:
        counts = shape.counts
        checked = shape.kinds == expected.kinds[0]
        if key.in_list:
            steps, narrowest, widest = examples.steps(key.name)
            counts = np.where(fits(expected, narrowest), widest, narrowest)
            checked = (steps > 0) & (checked | (shape.kinds == NO_KIND))
        elif expected.from_spec and not expected.required:
            checked &= counts > 0
        elif expected.in_context and not expected.required:
            checked |= shape.kinds == NO_KIND
        wrong = checked & ~fits(expected, counts)
        if wrong.any():
            check, message = length_mismatch(expected, int(counts[wrong.argmax()]), profiles[key], profiles)
            self._report(key, wrong, check, lambda _: message)

    def _check_bytes(
        self, profile: ObservedFeature, expected: ExpectedFeature | None, values: pa.Array, rows: np.ndarray
    ) -> None:
        """Check what a bytes feature's values hold. `rows` has the record of each value."""

        def report(wrong: np.ndarray, check: str, explain: Callable[[int], str], severity: Severity = "error") -> None:
            wrong = wrong & self._readable[rows]
            flagged = np.bincount(rows[wrong], minlength=len(self.valid)) > 0
            self._report(profile.key, flagged, check, lambda _: explain(int(wrong.argmax())), severity)
            # Where most values are base64 or raw pixels, the printed code decodes those.
            if check == "damaged image" or (check == "image" and profile.content in content.IMAGES):
                self._faults.add_bad_images(self._file, self._indexes[flagged])

        if expected and (dtype := expected.dtype):
            sizes = np.diff(value_offsets(values))
            report(~fits_raw(expected, sizes), "shape", lambda at: raw_misfit(dtype, expected.shape, int(sizes[at])))
            return
        expected_content = expected.content if expected else None
        contents = content.classify(values)
        if expected_content == "text" or (profile.is_text and not (expected and expected.from_spec)):
            if expected_content:
                suspects = ~contents.among((content.TEXT, content.EMPTY))
            else:
                suspects = contents.among((content.OTHER_TEXT,))
            errors = {at: fault for at in np.flatnonzero(suspects).tolist() if (fault := _not_utf8(values[at].as_py()))}
            wrong = np.isin(np.arange(len(values)), list(errors))
            report(wrong, "text", lambda at: errors[at], "error" if expected else "warning")
        if expected_content == "image" or profile.content in content.IMAGES + _BASE64_IMAGES:
            family = _BASE64_IMAGES if profile.content in _BASE64_IMAGES and not expected_content else content.IMAGES
            report(
                ~contents.among(family), "image", lambda at: _describe_non_image(values[at].as_py(), contents.of(at))
            )
            unsupported = contents.among(content.IMAGES) & ~contents.among(content.TENSORFLOW_IMAGES)
            report(
                unsupported,
                "image format",
                lambda at: not_an_image_message(contents.of(at)),
                "error" if expected_content else "warning",
            )
        damage = {}
        for at in np.flatnonzero(contents.among(content.IMAGES + _BASE64_IMAGES)).tolist():
            data = values[at].as_py()
            if bad := image_fault(data if contents.of(at) in content.IMAGES else from_base64(data)):
                damage[at] = f"{bad.message} Write it again from the original, or leave the record out."
        is_damaged = np.isin(np.arange(len(values)), list(damage))
        report(is_damaged, "damaged image", lambda at: damage[at])

    def _report(
        self,
        key: FeatureKey,
        wrong: np.ndarray,
        check: str,
        explain: Callable[[int], str],
        severity: Severity = "error",
    ) -> None:
        """Record a fault of the `wrong` records. `explain` gives the message, from the row of the first."""
        rows = np.flatnonzero(wrong & self._readable)
        self._faults.add(self._file, self._indexes[rows], key.name, check, lambda: explain(rows[0]), severity)
        if severity == "error":
            self.valid[rows] = False


def _other_kind(profile: ObservedFeature, odd: int, usual: int) -> str:
    others = plural(profile.kinds[usual], "other record")
    fix = "Write all as one kind, or leave these records out."
    if {odd, usual} == {*NUMBER_KINDS}:
        fix += " In a spec, `format: int_or_float` reads both."
    elif {odd, usual} == {BYTES, INT64}:
        fix += f" Or use a spec. {AS_A_LABEL}"
    stored = f"it is stored as {LIST_NAMES[odd]} here, and as {LIST_NAMES[usual]} in {others}."
    return f"{stored} No feature description reads both. {fix}"


def _describe_non_image(value: bytes, label: str) -> str:
    message = not_an_image_message(label)
    if label == content.TEXT:
        message += f" It begins with {quoted(value, _BYTES_QUOTED)}."
    return message


def _not_utf8(value: bytes) -> str | None:
    try:
        value.decode()
    except UnicodeDecodeError as error:
        encoding = "UTF-16" if value.startswith(content.UTF16_MARKS) else "windows-1252"
        return (
            f"{quoted(value, _BYTES_QUOTED)} is not UTF-8, from byte {error.start} on. "
            "If it is text in another encoding, convert it with "
            f'tf.strings.unicode_transcode(..., "{encoding}", "UTF-8"). Otherwise keep it as bytes.'
        )
    return None
