"""Detects columns of images or of image paths, and validates a sample of the images."""

import posixpath

import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.features.base import is_text
from tfr_ops.findings import Reject
from tfr_ops.media import named_as_image
from tfr_ops.readers.base import Chunk, Reader
from tfr_ops.readers.drafting.guess import Guess, SampledColumn
from tfr_ops.readers.drafting.sample import SourceSample, spread_rows
from tfr_ops.readers.file_columns import FileColumns
from tfr_ops.readers.image_column import cells_of, paths_by_file
from tfr_ops.readers.image_paths import find_images
from tfr_ops.readers.listing.files import is_below_root
from tfr_ops.records.arrays import from_numpy
from tfr_ops.spec import Feature
from tfr_ops.storage import ObjectInfo

_VALUES_SAMPLED = 20
_USUAL_FOLDERS = ("images", "imgs", "img", "photos")


def find_image_column(
    column: SampledColumn, guess: Guess, sample: SourceSample, reader: Reader
) -> tuple[Guess, str | None]:
    """The guess, changed to an image if the column is one, and the `source.images` that it needs."""
    rows = spread_rows(column.values, _VALUES_SAMPLED)
    if not is_text(column.values.type) or not len(rows):
        return guess, None
    cells = cells_of(column.values.take(from_numpy(rows)), Chunk(pa.table({}), "", rows))
    image = Guess(guess.settings | {"type": "image"})
    if 2 * sum(isinstance(cell, bytes) for cell in cells) > len(cells):
        return image, None
    paths = [cell for cell in cells if isinstance(cell, str) and named_as_image(cell)]
    if 2 * len(paths) <= len(cells) or paths[0].lower().startswith(("http://", "https://")):
        return guess, None
    files = sample.files.take(from_numpy(rows)).to_pylist()
    named = paths_by_file(zip(files, cells, strict=True))
    source = reader.source
    for folder in [None] if source.images else [None, *_folders(reader, files[0], column)]:
        reader.source = source.model_copy(update={"images": folder}) if folder else source
        pins = [pin for by_path in find_images(reader, named).values() for pin in by_path.values()]
        if 2 * sum(isinstance(pin, ObjectInfo) for pin in pins) > len(pins):
            return image, folder
    comment = "It names images that were not found. To store them, make it an image and set source.images."
    return Guess(guess.settings, comment, needs_review=True), None


def try_files(
    column: SampledColumn, feature: Feature, sample: SourceSample, reader: Reader, most: int
) -> tuple[list[Reject], int]:
    """The rejects among an even sample of the column's files, and the size of that sample."""
    rows = spread_rows(column.values, most)
    files = sample.files.take(from_numpy(rows))
    chunk = Chunk(pa.table({"file": files}), files, rows)
    _, faults = FileColumns(chunk, reader).load(
        column.name, column.values.take(from_numpy(rows)), feature.changed(optional=True)
    )
    rejects = [
        Reject(file=files[row].as_py(), feature=column.name, reason=reason, message=message)
        for row, reason, message in faults
    ]
    return rejects, len(rows)


def _folders(reader: Reader, file: str, column: SampledColumn) -> list[str]:
    """The folders at which the column's paths may start."""
    ends = [end.as_py() for end in pc.min_max(column.values).values()]
    if all(path.startswith(("/", "s3://", "gs://", "az://")) for path in ends):
        shared = posixpath.commonprefix(ends).rpartition("/")[0]
        return [shared] if is_below_root(shared) else []
    here, stem = posixpath.split(reader.store.uri(file))
    above = here.rpartition("/")[0]
    places = [f"{here}/{name}" for name in (*_USUAL_FOLDERS, stem.partition(".")[0])]
    return places + ([above, f"{above}/images"] if is_below_root(above) else [])
