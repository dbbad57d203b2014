"""A table's column of image paths or image bytes, as stored images."""

from collections.abc import Container, Iterable, Iterator
from typing import Any

import pyarrow as pa

from tfr_ops.features.cast import Fault
from tfr_ops.features.files import as_declared
from tfr_ops.findings import FULL_VALUES, LOW_VALUES, Finding, quoted
from tfr_ops.media import BadImage, StoredImage, named_as_image, normalise
from tfr_ops.media.formats import base64_image, check_bytes
from tfr_ops.media.keys import ImageKey
from tfr_ops.media.resizing import EarlyResizer
from tfr_ops.readers.archives.store import DamagedMember
from tfr_ops.readers.base import Chunk, Pin, Reader
from tfr_ops.spec import Feature
from tfr_ops.storage import ObjectInfo, Store, fetch_ahead
from tfr_ops.storage.base import CONCURRENCY
from tfr_ops.storage.content_encoding import StoredBytes, Undecodable

Cell = str | bytes | None
"""A path, an encoded image, or a missing value."""

LONGEST_PATH = 4096


def checked_images(values: pa.Array, feature: Feature, already_valid: Container[bytes]) -> tuple[pa.Array, list[Fault]]:
    """Encoded images as they are to be stored. Those in `already_valid` are not checked again."""
    stored = values.to_pylist()
    faults = []
    for row, data in enumerate(stored):
        if data is not None and data not in already_valid:
            image = as_declared(_normalised(data), feature)
            if isinstance(image, BadImage):
                stored[row] = None
                faults.append(Fault(row, image.reason, image.message))
            else:
                stored[row] = image.data
    return pa.array(stored, values.type), faults


def fetch_images(reader: Reader, store: Store, sources: Iterable[Pin | bytes]) -> Iterator[StoredImage | BadImage]:
    """The images in order. Objects are fetched in parallel, while earlier ones are decoded."""
    resizer = next(iter(reader.resizers.values()), None)  # Such a reader gives one image for each record.
    for data in fetch_files(store, sources):
        yield data if isinstance(data, BadImage) else _normalised(data, measured=True, resizer=resizer)


def fetch_files(store: Store, sources: Iterable[Pin | bytes], ahead: int = CONCURRENCY) -> Iterator[bytes | BadImage]:
    def fetch(source: Pin | bytes) -> StoredBytes | BadImage:
        if isinstance(source, tuple):
            return BadImage(*source)
        if not isinstance(source, ObjectInfo):
            return StoredBytes(source)
        try:
            check_bytes(source.size)
            return store.read_stored(source.key, etag=source.etag)
        except BadImage as fault:
            return fault
        except DamagedMember as fault:
            return BadImage("damaged archive", str(fault))

    return map(_content, fetch_ahead(fetch, sources, ahead))


def _content(stored: StoredBytes | BadImage) -> bytes | BadImage:
    """Files are decoded one at a time, since those that were fetched ahead could fill the memory."""
    if isinstance(stored, BadImage):
        return stored
    try:
        return stored.content()
    except Undecodable as fault:
        cause = str(fault).removeprefix(stored.uri)
        return BadImage("undecodable file", f"it{cause}")


def _normalised(data: bytes, *, measured: bool = False, resizer: EarlyResizer | None = None) -> StoredImage | BadImage:
    try:
        return normalise(data, measured=measured, resizer=resizer)
    except BadImage as fault:
        return BadImage(fault.reason, fault.message)  # Without its traceback, which holds the pixels.


def animations(images: Iterable[tuple[str, StoredImage]]) -> list[Finding]:
    """A warning on the images that have several frames. Each comes with its path, or that of the file that holds it."""
    names = [quoted(name, 200) for name, image in images if image.animated]
    what = f"Images with several frames or pages, of which the first is kept, such as {''.join(names[:1])}"
    return Finding.counted("image_frames", what, len(names))


def bit_depths(images: Iterable[tuple[str, StoredImage]], feature: str | None = None) -> list[Finding]:
    """Counts of the images of 16 bits that use that range and that do not. The gate judges them for the whole build."""
    deep = [(name, image) for name, image in images if image.fills_16_bits is not None]
    low = [quoted(name, 200) for name, image in deep if not image.fills_16_bits]
    what = f"Images of 16 bits whose values, stray pixels aside, fit in 14 bits or fewer, such as {''.join(low[:1])}"
    findings = Finding.counted(LOW_VALUES, what, len(low))
    findings += Finding.counted(FULL_VALUES, "Images that use their 16 bits", len(deep) - len(low))
    return [finding.model_copy(update={"feature": feature}) for finding in findings]


def looks_by_image(images: Iterable[tuple[str, StoredImage]]) -> dict[ImageKey, list[bytes]]:
    looks: dict[ImageKey, list[bytes]] = {}
    for name, image in images:
        looks.setdefault(ImageKey(image.data), []).append(image.looks + name.encode(errors="replace"))
    return looks


def files_of(chunk: Chunk) -> list[str]:
    return [chunk.files] * len(chunk.table) if isinstance(chunk.files, str) else chunk.files.to_pylist()


def paths_by_file(cells: Iterable[tuple[str, Cell]]) -> dict[str, set[str]]:
    """Each cell comes with the file that it is in."""
    paths: dict[str, set[str]] = {}
    for file, cell in cells:
        if isinstance(cell, str):
            paths.setdefault(file, set()).add(cell)
    return paths


def cells_of(values: pa.Array | pa.ChunkedArray, chunk: Chunk) -> list[Cell]:
    return [image_cell(value, is_text=chunk.lines is not None) for value in values.to_pylist()]


def image_cell(value: Any, *, is_text: bool) -> Cell:
    if isinstance(value, list) and len(value) <= 1:  # An Example has only lists.
        value = value[0] if value else None
    if isinstance(value, dict):  # As Hugging Face's datasets write an image.
        value = value.get("bytes") or value.get("path")
    if isinstance(value, bytes):
        text = value.decode(errors="replace") if is_text or len(value) <= LONGEST_PATH else ""
        if not is_text and not (text.isprintable() and named_as_image(text)):
            return base64_image(value) or value
        value = text
    text = "" if value is None else str(value).strip()
    if named_as_image(text[-8:]):
        return text
    return base64_image(text.encode(errors="replace")) or text or None
