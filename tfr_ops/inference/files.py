"""Detects features that are read from files: masks, audio, arrays, texts and lists of images."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from tfr_ops.features.base import is_binary, is_list, is_text
from tfr_ops.media import BadMedia, image_format, named_as_image
from tfr_ops.media.audio import audio_format, named_as_audio
from tfr_ops.media.masks import normalise_mask
from tfr_ops.media.npy import is_npy, read_npy
from tfr_ops.media.pixels import open_image
from tfr_ops.media.stored import normalise
from tfr_ops.readers.audio_folder.inference import audio_settings
from tfr_ops.readers.base import Chunk, Reader
from tfr_ops.readers.drafting.draft import FILES_SAMPLED
from tfr_ops.readers.drafting.guess import Guess, SampledColumn, Settings
from tfr_ops.readers.drafting.sample import SourceSample, spread_rows
from tfr_ops.readers.file_cells import file_cells
from tfr_ops.readers.image_column import fetch_files
from tfr_ops.readers.image_paths import find_images, image_store
from tfr_ops.records.arrays import from_numpy
from tfr_ops.spec import Feature

_LOW_VALUES = "Its images have low values in 16 bits, which an `image` would lose."
_MASK_NAME = re.compile(r"mask|(?<![a-z])(seg|gt|labels?|annotations?|trimap)(?![a-z])|segment", re.I)


def find_file_column(column: SampledColumn, guess: Guess, sample: SourceSample, reader: Reader) -> Guess:
    """The guess, changed if most of a sample of the column's values are such files, or lead to them."""
    kind = guess.settings.get("type")
    is_listed = "shape" in guess.settings
    elements = column.values.type.value_type if is_list(column.values.type) else column.values.type
    if kind not in ("string", "bytes", "image", "class_label") or not (is_text(elements) or is_binary(elements)):
        return guess
    if len(guess.settings.get("shape", ())) > 1:
        return guess
    contents, are_paths = _contents(column, sample, reader, is_listed)
    optional = {"optional": True} if guess.settings.get("optional") else {}
    if not contents:
        return guess
    if is_listed:
        return Guess({"type": "image", "shape": [None]} | optional) if _most(map(image_format, contents)) else guess
    if kind == "image":
        return _for_images(column.name, contents, are_paths, optional) or guess
    if _most(map(audio_format, contents)):
        return Guess(audio_settings(contents) | optional)
    if (are_paths or reader.holds_files) and (array := _array_settings(contents)):
        return Guess(array | {"file": True} | optional)
    if are_paths and kind == "string" and not _most(map(image_format, contents)):
        comment = "It names text files. To store them, add `file: true`."
        return Guess(guess.settings, comment, needs_review=True)
    return guess


def _for_images(name: str, contents: Sequence[bytes], are_paths: bool, optional: Settings) -> Guess | None:
    """Another type than `image`, if that would lose their values. A mask must fit its image, and bytes need not."""
    depths = [fills for fills in map(_fills_16_bits, contents) if fills is not None]
    has_low_values = _most(not fills for fills in depths)
    if _MASK_NAME.search(name) and _most(map(_is_mask, contents)):
        comment = _LOW_VALUES if has_low_values else "If it holds no class ids, make it an image."
        return Guess({"type": "mask"} | optional, comment)
    if not has_low_values:
        return None
    settings = {"type": "bytes"} | ({"file": True} if are_paths else {}) | optional
    comment = f"{_LOW_VALUES} If they are grey, as a depth map is, a `mask` loads them as numbers."
    return Guess(settings, comment, needs_review=True)


def _fills_16_bits(data: bytes) -> bool | None:
    if image_format(data) != "jpeg":
        with suppress(BadMedia):
            return normalise(data).fills_16_bits
    return None


def link_masks(features: dict[str, Guess]) -> None:
    """A mask lies over the first image. Without any, it was an image after all, unless its values rule that out."""
    images = [name for name, guess in features.items() if guess.settings["type"] == "image"]
    for name, guess in features.items():
        if guess.settings["type"] != "mask":
            continue
        if images:
            features[name] = guess._replace(settings=guess.settings | {"of": images[0]})
        elif guess.comment != _LOW_VALUES:
            features[name] = Guess(guess.settings | {"type": "image"})


def _contents(column: SampledColumn, sample: SourceSample, reader: Reader, is_listed: bool) -> tuple[list[bytes], bool]:
    """Some of the files, unless most are not found, and whether the column names them."""
    rows = from_numpy(spread_rows(column.values, FILES_SAMPLED))
    feature = Feature(type="image", shape=(None,) if is_listed else ())
    cells = file_cells(column.values.take(rows), Chunk(pa.table({}), "", np.zeros(0)), feature)
    files = sample.files.take(rows).to_pylist()
    firsts = [(file, row[0]) for file, row in zip(files, cells, strict=True) if row]
    paths = [(file, cell) for file, cell in firsts if isinstance(cell, str) and _is_file_name(cell)]
    if reader.holds_files or 2 * len(paths) <= len(firsts):
        return [cell for _, cell in firsts if isinstance(cell, bytes)], False
    named: dict[str, list[str]] = {}
    for file, path in paths:
        named.setdefault(file, []).append(path)
    pins = find_images(reader, named)
    fetched = fetch_files(image_store(reader), (pins[file][path] for file, path in paths))
    contents = [data for data in fetched if isinstance(data, bytes)]
    return contents if 2 * len(contents) > len(paths) else [], True


def _is_file_name(text: str) -> bool:
    return named_as_image(text) or named_as_audio(text) or text.lower().endswith((".npy", ".txt"))


def _most(flags: Iterable[object]) -> bool:
    truths = list(map(bool, flags))
    return 2 * sum(truths) > len(truths)


def _is_mask(data: bytes) -> bool:
    with suppress(BadMedia):
        return len(open_image(data).getbands()) == 1 and bool(normalise_mask(data))
    return False


def _array_settings(contents: Sequence[bytes]) -> Settings | None:
    arrays = []
    for data in filter(is_npy, contents):
        with suppress(BadMedia):
            arrays.append(read_npy(data))
    if 2 * len(arrays) <= len(contents):
        return None
    inner, dtype = Counter((array.shape[1:], array.dtype.name) for array in arrays).most_common(1)[0][0]
    lengths = {array.shape[:1] for array in arrays}
    if lengths == {()}:
        if dtype == "bool":
            return {"type": "bool"}
        return {"type": "float64" if dtype.startswith("float") else "int64"}
    first = lengths.pop() if len(lengths) == 1 else (None,)
    return {"type": "tensor", "dtype": dtype, "shape": [*first, *inner]}
