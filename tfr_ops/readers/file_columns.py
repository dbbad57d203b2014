"""Columns whose values are files: images and lists of them, masks, audio, and features with `file: true`."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tfr_ops.features.base import is_binary
from tfr_ops.features.cast import Fault, cast_column
from tfr_ops.features.files import as_declared
from tfr_ops.findings import SKIPPED, Finding, quoted
from tfr_ops.limits import MAX_RATIO, MAX_RECORD_SIZE, Expansion, PastLimit
from tfr_ops.media import BadMedia, StoredImage, normalise
from tfr_ops.media.audio import normalise_audio
from tfr_ops.media.masks import normalise_mask
from tfr_ops.media.npy import is_npy, read_npy
from tfr_ops.media.spans import Span
from tfr_ops.readers.base import Chunk, Pin, Pins, Reader
from tfr_ops.readers.encodings import WRONG_ENCODING, WrongEncoding, decode_file
from tfr_ops.readers.file_cells import file_cells
from tfr_ops.readers.image_column import (
    Cell,
    animations,
    bit_depths,
    fetch_files,
    files_of,
    looks_by_image,
    paths_by_file,
)
from tfr_ops.readers.image_paths import find_images, image_store
from tfr_ops.records.arrays import from_numpy, list_array
from tfr_ops.records.codec import arrow_type
from tfr_ops.spec import Feature
from tfr_ops.storage import ObjectInfo
from tfr_ops.storage.base import CONCURRENCY

MASKS_TURNED = "Masks that were turned or mirrored with the EXIF orientation of their image, as they have none"
_COUNTED = {
    "masks_orientation": MASKS_TURNED,
    "audio_upsampled": "Clips with a lower rate than sample_rate, which lack the high frequencies of the others",
}
_MIXED_DOWN = "Clips whose channels were averaged to mono"
_RECORD_TOO_LARGE = (
    "record too large",
    f"the record's files pass the limit of {MAX_RECORD_SIZE >> 20} MiB. Shorten its list.",
)
_PATH_IN_A_SAMPLE = "path in a sample", "a sample's paths are not followed. Make the file a member of the sample."
_PATH_AMONG_BYTES = (
    "path among embedded files",
    "the first records hold no paths, so none was looked up. To read both, set source.images to where paths start.",
)

Spans = Sequence[Span | None] | None
"""For each row, the part of its recording to keep."""


class FileColumns:
    """Loads the files of one chunk. An image must be loaded before its masks."""

    def __init__(self, chunk: Chunk, reader: Reader | None) -> None:
        """Without a reader, as for a request, the values are the files' content and no path is followed."""
        self.chunk = chunk
        self.reader = reader
        self._has_content = reader is None or reader.holds_files
        self._images: dict[tuple[str | None, int], StoredImage] = {}
        """The loaded images by feature and row, without their bytes. A mask is checked against its image."""
        self._loaded = defaultdict[str, list[tuple[str, StoredImage]]](list)
        """By feature, the images since the last report, with their paths."""
        self._counts = Counter[str]()
        self._spans: dict[str, Spans] = {}
        self._readers_looks = chunk.looks
        self._clips = Expansion()

    def takes(self, values: pa.Array, feature: Feature) -> bool:
        """Whether these values are files. A .npy member of a sample is one, whether or not its feature says so."""
        if feature.is_media or feature.file:
            return True
        if not (self._has_content and feature.is_numeric and is_binary(values.type)):
            return False
        return any(is_npy(value.as_py()) for value in values if value.is_valid)

    def is_ready(self, values: pa.Array, feature: Feature) -> bool:
        """Whether the reader has loaded and checked these files itself."""
        is_checked = bool(self.reader and self.reader.loads_images) and feature.type in ("image", "mask")
        return is_checked and values.type == arrow_type(feature) and not (feature.pixels or feature.channels)

    def load(self, name: str, values: pa.Array, feature: Feature, spans: Spans = None) -> tuple[pa.Array, list[Fault]]:
        """The values to store, with null where one is missing or invalid."""
        loaded = list(self.each_row(name, values, feature, spans))
        self.report()
        return as_column(loaded, feature)

    def each_row(self, name: str, values: pa.Array, feature: Feature, spans: Spans = None) -> Iterator[Any]:
        """The value to store for each row: None where it is missing, and a Fault where it is invalid."""
        if self._has_content and is_binary(values.type):
            rows = [None if value is None else [value] for value in values.to_pylist()]
        else:
            rows = file_cells(values, self.chunk, feature)
        self._spans[name] = spans
        files = files_of(self.chunk)
        contents = self._fetch(files, rows)
        for row, cells in enumerate(rows):
            fetched = _within_a_record(cells or (), contents)
            try:
                if cells is None and not feature.optional:
                    what = feature.type if feature.is_media else "path"
                    fix = "If that may happen, declare the feature `optional: true`."
                    raise BadMedia("missing", f"the {what} is missing. {fix}")
                value = None if cells is None else self._value(name, feature, row, files[row], fetched)
            except BadMedia as fault:
                value = Fault(row, fault.reason, fault.message)
            yield value

    def _fetch(self, files: list[str], rows: list[list[Cell] | None]) -> Iterator[bytes | BadMedia]:
        cells = [(file, cell) for file, row in zip(files, rows, strict=True) for cell in row or ()]
        paths = paths_by_file(cells)
        if self.reader is None:
            fault = BadMedia("path in a request", "a request's text is never opened as a file. Give the file's bytes.")
            return (cell if isinstance(cell, bytes) else fault for _, cell in cells)
        if self.reader.holds_files or not self.chunk.follows_paths:  # What such a path leads to has not been pinned.
            refusal = _PATH_IN_A_SAMPLE if self.reader.holds_files else _PATH_AMONG_BYTES
            pins: Pins = {file: dict.fromkeys(named, refusal) for file, named in paths.items()}
        else:
            pins = self.chunk.pins or find_images(self.reader, paths)

        def source_of(file: str, cell: Cell) -> Pin | bytes:
            if cell is None:
                return "missing", "an item of the list is missing."
            return pins[file][cell] if isinstance(cell, str) else cell

        sources = [source_of(file, cell) for file, cell in cells]
        largest = max((source.size for source in sources if isinstance(source, ObjectInfo)), default=0)
        ahead = min(CONCURRENCY, max(1, MAX_RECORD_SIZE // max(1, largest)))
        return fetch_files(image_store(self.reader), sources, ahead)

    def _value(
        self, name: str, feature: Feature, row: int, file: str, fetched: list[tuple[Cell, bytes | BadMedia]]
    ) -> Any:
        values = []
        sizes = set()
        frames = Expansion()
        is_shown = self.reader is None or name not in self.reader.hidden
        for cell, data in fetched:
            try:
                if isinstance(data, BadMedia):
                    raise data if feature.type == "image" else _about_a_file(data)
                path = cell if isinstance(cell, str) and is_shown else file
                value, size = self._convert(name, feature, row, path, data)
                if size and feature.type == "image" and feature.shape:
                    _count_frame(frames, size, data)
            except BadMedia as fault:
                place = f"{quoted(cell, 200)}: " if isinstance(cell, str) else ""
                raise BadMedia(fault.reason, place + fault.message) from None
            values.append(value)
            sizes.add(size)
        if not (feature.is_media and feature.shape):
            return values[0]
        if len(sizes) > 1:
            raise BadMedia("frames of several sizes", "the images of its list differ in size. Give them one size.")
        if not feature.variable and len(values) != feature.size:
            raise BadMedia("wrong number of frames", f"its list has {len(values):,} images, not {feature.size:,}.")
        return values

    def _convert(
        self, name: str, feature: Feature, row: int, path: str, data: bytes
    ) -> tuple[Any, tuple[int, int] | None]:
        """One file's value, and its height and width if it has them."""
        if feature.type == "image":
            resizer = self.reader.resizers.get(name) if self.reader else None
            image = as_declared(normalise(data, measured=not feature.shape, resizer=resizer), feature)
            if isinstance(image, BadMedia):
                raise image
            self._images[name, row] = image._replace(data=b"")
            self._loaded[name].append((path, image))
            return image.data, (image.height, image.width)
        if feature.type == "mask":
            mask = normalise_mask(data, self._images.get((feature.of, row)))
            size = mask.height, mask.width
            if feature.pixels not in (None, size):
                raise BadMedia(
                    "wrong size", f"the mask has `pixels: {list(size)}`, which its feature does not declare."
                )
            self._counts["masks_orientation"] += mask.turn_assumed
            return mask.data, size
        if feature.type == "audio":
            spans = self._spans[name]
            clip = normalise_audio(data, feature.sample_rate, spans[row] if spans else None, self._clips)
            self._counts["audio_upsampled"] += clip.source_rate < (feature.sample_rate or 0)
            self._counts[_MIXED_DOWN] += clip.source_channels > 1
            return clip.data, None
        if feature.is_numeric:
            return _array(data, feature), None
        if feature.type == "string":
            return self._text(path, data), None
        return data, None

    def _text(self, path: str, data: bytes) -> str:
        if self.reader is None:
            try:
                return decode_file(data, None)
            except WrongEncoding:
                raise BadMedia("not UTF-8", "it is not UTF-8. Give it as text, or in UTF-8.") from None
        try:
            return decode_file(data, self.reader.source.encoding)
        except WrongEncoding as error:
            self.chunk.findings.append(error.finding(path))
            raise BadMedia(WRONG_ENCODING, f"it {error} If it is not text, declare the feature as `bytes`.") from None

    def report(self) -> None:
        """Tell the chunk of what was loaded since the last report. It forgets the images before those."""
        findings = self.chunk.findings
        images = []
        for name, loaded in self._loaded.items():
            findings += bit_depths(loaded, name)
            images += loaded
        findings += animations(images)
        looks = looks_by_image((path, image) for path, image in images if image.looks)
        self.chunk.looks = self._readers_looks | looks
        for check, what in _COUNTED.items():
            findings += Finding.counted(check, what, self._counts[check])
        notes = Finding.counted(SKIPPED, _MIXED_DOWN, self._counts[_MIXED_DOWN])
        findings += [note.model_copy(update={"feature": "audio channels"}) for note in notes]
        self._loaded.clear()
        self._counts = Counter()


def _within_a_record(
    cells: Sequence[Cell], contents: Iterator[bytes | BadMedia]
) -> list[tuple[Cell, bytes | BadMedia]]:
    """Takes a record's files. Those that bring it past the limit are not held, and are faults."""
    fetched = []
    size = 0
    for cell in cells:
        data = next(contents)
        size += len(data) if isinstance(data, bytes) else 0
        fetched.append((cell, data if size <= MAX_RECORD_SIZE else BadMedia(*_RECORD_TOO_LARGE)))
    return fetched


def _count_frame(frames: Expansion, size: tuple[int, int], data: bytes) -> None:
    try:
        frames.add(math.prod(size), len(data))
    except PastLimit:
        message = (
            f"the list's images have over {MAX_RATIO} pixels for each byte, which is the limit. They may be blank."
        )
        raise BadMedia("record too large", message) from None


def as_column(loaded: Sequence[Any], feature: Feature) -> tuple[pa.Array, list[Fault]]:
    """What `each_row` has given for some rows as an array, and the faults among it."""
    faults = [value for value in loaded if isinstance(value, Fault)]
    stored = [None if isinstance(value, Fault) else value for value in loaded]
    if not feature.is_numeric:
        return pa.array(stored, arrow_type(feature)), faults
    empty = pa.nulls(1, arrow_type(feature))
    return pa.concat_arrays([empty[:0], *(empty if value is None else value for value in stored)]), faults


def loaded_size(value: Any) -> int:
    if isinstance(value, list):
        return sum(map(len, value))
    if isinstance(value, pa.Array):
        return value.nbytes
    return len(value) if isinstance(value, bytes | str) else 0


def _about_a_file(fault: BadMedia) -> BadMedia:
    """Files are looked up as images are, whose messages say "image"."""
    message = fault.message.replace("such image", "such file").replace("the image has", "the file has")
    return BadMedia(fault.reason.replace("image", "file"), message.replace("images are not", "files are not"))


def _array(data: bytes, feature: Feature) -> pa.Array:
    """The array as one row of the feature. Its numbers are cast by the same rules as those of a table."""
    values = read_npy(data)
    sides = zip(feature.shape, values.shape, strict=False)
    if values.ndim != len(feature.shape) or any(declared not in (None, actual) for declared, actual in sides):
        declared = feature.describe_shape()
        raise BadMedia("wrong shape", f"the array has the shape {list(values.shape)}, and {declared} is declared.")
    stored_size = np.dtype(feature.dtype).itemsize if feature.dtype else 8
    if values.size * stored_size > MAX_RECORD_SIZE:
        message = (
            f"as this feature it takes over {MAX_RECORD_SIZE >> 20} MiB, which is the limit. Write smaller arrays."
        )
        raise BadMedia("array too large", message)
    flat = from_numpy(values.ravel().astype(np.float32) if values.dtype == np.float16 else values.ravel())
    array, faults = cast_column(list_array(flat, np.array([0, len(flat)])) if feature.shape else flat, feature)
    if faults:
        raise BadMedia(faults[0].reason, faults[0].message)
    return array
