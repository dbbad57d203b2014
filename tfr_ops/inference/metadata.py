"""Corrects the guesses by what a source says about itself. Metadata can be stale, so the sample has to agree."""

import numpy as np
import pyarrow as pa
from pydantic import ValidationError

from tfr_ops.features.base import filled, is_list, plain
from tfr_ops.features.cast import cast_column
from tfr_ops.readers.drafting.draft import IMAGES_SAMPLED, Draft, open_reader
from tfr_ops.readers.drafting.guess import Guess, Settings
from tfr_ops.readers.drafting.hints import Hint
from tfr_ops.readers.drafting.sample import SourceSample, spread
from tfr_ops.readers.image_column import checked_images
from tfr_ops.readers.listing.companions import without_images
from tfr_ops.readers.parquet.inference import parquet_hints
from tfr_ops.readers.parquet.reader import ParquetReader
from tfr_ops.readers.tfrecord.inference import tfds_hints
from tfr_ops.records.arrays import is_valid
from tfr_ops.spec import Feature
from tfr_ops.spec.features import INDEX, MEDIA

_UNLABELLED = (
    "Some records have no label (-1 or null), so it is optional. Training stops at those: leave them out with a filter."
)


class HintDoesNotFit(Exception):
    """The sample contradicts the metadata. The message says how."""


def apply_metadata(draft: Draft, sample: SourceSample) -> None:
    reader = open_reader(draft)
    objects = without_images(draft.layout.objects)
    hints: dict[str, Hint] = {}
    if isinstance(reader, ParquetReader):
        hints = _kept_as_text(draft, sample) | parquet_hints(reader, objects)
    elif draft.layout.format == "tfrecord":
        hints = tfds_hints(reader.store, objects, draft.notes)
    features = {_column(name, guess): name for name, guess in draft.features.items()}
    for column, hint in hints.items():
        if column in features and column in sample.columns:
            _apply(draft, features[column], sample.columns[column], hint)
        elif hint.settings.get("type") == "image":
            _join_image(draft, column, sample)
        elif hint.note:
            parts = [guess for name, guess in draft.features.items() if name.startswith((f"{column}.", f"{column}/"))]
            if parts and not any(guess.settings["type"] in MEDIA for guess in parts):
                draft.note_on(column, hint.note)


def _column(name: str, guess: Guess) -> str:
    column = guess.settings.get("column", name)
    return column if isinstance(column, str) else name


def _kept_as_text(draft: Draft, sample: SourceSample) -> dict[str, Hint]:
    """Typed columns that fit no feature but a string."""
    hints = {}
    for name, values in sample.columns.items():
        kind = _elements(values).type
        guess = draft.features.get(name)
        if not guess or guess.settings["type"] != "string" or guess.comment or values.null_count == len(values):
            continue
        if pa.types.is_timestamp(kind) and kind.unit == "ns":
            fix = "To declare it as a timestamp, round it to microseconds before you export it."
            hints[name] = Hint({}, f"It has nanoseconds, which a timestamp cannot hold, so it is kept as text. {fix}")
        elif pa.types.is_temporal(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind):
            hints[name] = Hint({}, f"No other feature type holds its {kind} values, so they are kept as text.")
    return hints


def _elements(values: pa.Array) -> pa.Array:
    while is_list(values.type):
        values = plain(values.flatten())
    return values


def _apply(draft: Draft, name: str, values: pa.Array, hint: Hint) -> None:
    guess = draft.features[name]
    note = hint.note
    if any(hint.settings.values()):
        try:
            settings, more = _fitted(hint.settings, guess.settings, values, draft.layout.format)
        except HintDoesNotFit as cause:
            what = "a list of classes" if "names" in hint.settings else "its type and shape"
            note = f"The metadata gives {what}, which is not used: {cause}"
        else:
            note = f"{note} {more}".strip()
            if "type" in hint.settings or guess.settings.get("format") == "json":
                draft.forget_notes_on(name)
                guess = Guess(settings)
            guess = guess._replace(settings=settings)
    if note:
        draft.note_on(name, note)
        guess = Guess(guess.settings, f"{note} {guess.comment}".strip(), needs_review=True)
    draft.features[name] = guess


def _fitted(hinted: Settings, guessed: Settings, values: pa.Array, source_format: str) -> tuple[Settings, str]:
    """The feature's settings, and a note."""
    kept = {key: value for key, value in guessed.items() if key == "column" or "type" not in hinted}
    settings = {key: value for key, value in (kept | hinted).items() if value and key != "optional"}
    shape = list(settings.pop("shape", ()))
    if None in shape[1:]:
        if len(guessed.get("shape", ())) != len(shape):
            raise HintDoesNotFit("it has lists within lists, whose lengths vary.")
        shape[1:] = guessed["shape"][1:]
    if shape:
        settings["shape"] = shape
    if settings["type"] == "class_label" and "names" in hinted:
        return _as_label(settings, values, source_format)
    if settings["type"] == "image":
        return _as_image(settings, guessed, values), ""
    if _cast(values, settings).null_count or guessed.get("optional"):
        settings["optional"] = True
    return settings, ""


def _cast(values: pa.Array, settings: Settings) -> pa.Array:
    try:
        array, faults = cast_column(values, Feature(**settings, optional=True))
    except ValidationError:
        raise HintDoesNotFit("no feature can be declared so.") from None
    if faults:
        raise HintDoesNotFit(faults[0].message)
    return array


def _as_label(settings: Settings, values: pa.Array, source_format: str) -> tuple[Settings, str]:
    names = settings.get("names", [])
    shape = settings.get("shape", ())
    if not names or len(set(names)) < len(names):
        raise HintDoesNotFit("it has a name twice." if names else "it has no names.")
    array = _cast(values, {"type": "int64", "shape": shape})
    numbers = filled(_elements(array).drop_null())
    lowest = 0 if shape else -1  # That stands for no label, but a list cannot have a missing element.
    unknown = numbers[(numbers < lowest) | (numbers >= len(names))]
    if len(unknown):
        raise HintDoesNotFit(f"{unknown[0]} is none of its {len(names):,} classes, so the numbers are kept.")
    misleading = any(name.lstrip("-").isdigit() for name in names) and names != list(map(str, range(len(names))))
    if misleading and source_format == "tfrecord":  # A Parquet file has the names in it.
        settings = settings | {"format": INDEX}
    if array.null_count or (numbers == -1).any():
        return settings | {"optional": True}, _UNLABELLED
    return settings, ""


def _as_image(settings: Settings, guessed: Settings, values: pa.Array) -> Settings:
    """TFDS stores a file as it came, so a grey one may lie among those that it says have three channels."""
    if guessed["type"] == "mask":
        return guessed
    if guessed["type"] != "image":
        raise HintDoesNotFit("most of its values are not images.")
    cells = _elements(values).drop_null()
    cells = cells.take(pa.array(spread(range(len(cells)), IMAGES_SAMPLED), pa.int64()))
    for keys in (("pixels", "channels"), ("pixels",)):
        sized = {key: settings[key] for key in keys if key in settings}
        if sized.get("channels", 3) in (1, 3, 4) and sized:
            _, faults = checked_images(cells, Feature(type="image", **sized), ())
            if not any(fault.reason == "wrong size" for fault in faults):
                return guessed | sized
    return guessed


def _join_image(draft: Draft, column: str, sample: SourceSample) -> None:
    """Hugging Face stores an image as its `bytes`, or else its `path`. One feature reads whichever a record has."""
    parts = [name for name in (f"{column}.bytes", f"{column}.path") if name in draft.features]
    kinds = [kind for part in parts if (kind := draft.features[part].settings["type"]) in ("image", "mask")]
    if not kinds:
        return
    present = np.any([is_valid(sample.columns[part]) for part in parts], axis=0)
    image = Guess({"type": kinds[0]} | ({} if present.all() else {"optional": True}))
    draft.merge_features(parts, column, image)
    for part in parts:
        draft.forget_notes_on(part)
