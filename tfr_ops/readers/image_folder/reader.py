"""Images in folders: `class/file`, or `split/class/file`."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple
from heapq import nsmallest
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from tfr_ops.findings import Finding, Reject, some_of
from tfr_ops.limits import CHUNK_SIZE
from tfr_ops.media import BadImage, BadMedia, StoredImage, named_as_image
from tfr_ops.media.masks import StoredMask, normalise_mask
from tfr_ops.readers.archives.index import ARCHIVE_NAME
from tfr_ops.readers.base import Chunk, Piece, object_of, piece_of
from tfr_ops.readers.endings import named_as_table
from tfr_ops.readers.file_columns import MASKS_TURNED
from tfr_ops.readers.image_column import animations, bit_depths, fetch_files, fetch_images, looks_by_image
from tfr_ops.readers.listing.folders import KIND_FOLDERS, label_file_test, places, split_by_place
from tfr_ops.readers.pictures.colour_tables import ColourTable, colour_table
from tfr_ops.readers.pictures.found_lists import FoundLists
from tfr_ops.readers.pictures.list_files import ListFollower, ListOptions
from tfr_ops.readers.pictures.pairing import Samples
from tfr_ops.readers.pictures.tables import tables_about
from tfr_ops.readers.pictures.unread_archives import unread_images
from tfr_ops.spec import Feature, Features
from tfr_ops.spill import Spilled, SpilledDict, spilled_set, spilled_sort
from tfr_ops.storage import ObjectInfo, Store

_DOCUMENT = re.compile(
    r"(\.(txt|md|rst|pdf|json|xml|ya?ml|toml|ini|log|py|ipynb|sh|zip|tar|t?gz|db|cache|xmp|aae|pp3|dop"
    r"|caption|cls|mat|npy|pts|names|data|lst|list)|(^|/)(readme|licen[cs]e))$",
    re.I,
)
_MASK_SUFFIX = re.compile(r"[_.-](mask|label|gt|seg|segmentation|L)$")
_NOT_OF_CLASSES = re.compile(r"(?<![^/])segmentation(object|\w*visualization)\w*/", re.I)
"""Beside SegmentationClass/, these hold masks of single objects, and previews."""


class ImageFolderReader(ListFollower):
    priority = 50
    loads_images = True
    Options = ListOptions

    @classmethod
    def recognises(cls, store: Store, objects: Sequence[ObjectInfo]) -> bool:
        """False if a table among the images may name them: the source is then that table."""
        images = sum(named_as_image(info.key) for info in objects)
        return 2 * images > sum(not _DOCUMENT.search(info.key) for info in objects) and not tables_about(store, objects)

    @classmethod
    def default_features(cls) -> Features:
        return {
            "image": Feature(type="image"),
            "label": Feature(type="class_label"),
            "filename": Feature(type="string"),
        }

    def plan(self, objects: Sequence[ObjectInfo]) -> Iterable[Piece]:
        """Any file may be an image, whatever its name, unless it is named as some other kind."""
        others = Spilled(info for info in objects if _is_other_kind(info.key))
        images = Spilled(info for info in objects if not _is_other_kind(info.key))
        place_of = places((info.key for info in images), self.source)
        placed = Spilled(info.key for info in images if place_of(info.key))
        samples = Samples(placed, KIND_FOLDERS)
        drawn = Spilled(info for info in images if not place_of(info.key))
        mask_of = _masks_by_image(samples, drawn) if self._masks else {}
        table = colour_table(self, others) if mask_of else None
        about_masks = [info.key for info in table.sources] if table else []
        lists = FoundLists(self, samples, Spilled(chain(others, self.outer_lists(objects))), split_by_place(place_of))
        used = spilled_set(chain((info.key for info in mask_of.values()), lists.files, about_masks))
        unused = Spilled(info.key for info in others if info.key not in used)
        masks = Spilled(info.key for info in drawn if info.key not in used)
        archives = [info for info in objects if ARCHIVE_NAME.search(info.key)]
        left_out = _left_out(unused, masks, placed) + unread_images(self.store, archives, images)
        findings = [finding.model_dump() for finding in lists.all_findings() + left_out]
        for info in images:
            if place := place_of(info.key):
                split = lists.split_of(info.key)
                details: dict[str, Any] = {"split": split}
                if place.label:
                    details["label"] = place.label
                if findings:
                    details["findings"] = findings
                if info.key in mask_of:
                    details["mask"] = astuple(mask_of[info.key])[:3]
                    if table:
                        details["colours"] = [astuple(file)[:3] for file in table.sources]
                yield piece_of(info, details)
                findings = []

    @property
    def _masks(self) -> Features:
        return {feature.columns(name)[0]: feature for name, feature in self.features.items() if feature.type == "mask"}

    def _colour_table(self, pieces: Sequence[Piece]) -> ColourTable | None:
        files = next((piece.details["colours"] for piece in pieces if "colours" in piece.details), ())
        return colour_table(self, [ObjectInfo(*file) for file in files])

    def read(self, pieces: Sequence[Piece]) -> Iterator[Chunk]:
        images = fetch_images(self, self.store, map(object_of, pieces))
        needs_label = any(
            "label" in feature.columns(name) and not feature.optional for name, feature in self.features.items()
        )
        mask_files = (ObjectInfo(*piece.details["mask"]) for piece in pieces if "mask" in piece.details)
        masks = fetch_files(self.store, mask_files)
        table = self._colour_table(pieces)
        stored_masks: list[bytes | None] = []
        valid: list[tuple[Piece, StoredImage]] = []
        rejects = []
        size = 0
        findings = [Finding(**fields) for fields in pieces[0].details.get("findings", ())] if pieces else []
        for piece, image in zip(pieces, images, strict=True):
            mask = _fitted(next(masks), image, table) if "mask" in piece.details else None
            if isinstance(image, BadImage):
                rejects.append(Reject(file=piece.key, reason=image.reason, message=image.message))
            elif isinstance(mask, BadMedia):
                rejects.append(Reject(file=piece.details["mask"][0], reason=mask.reason, message=mask.message))
            elif needs_label and "label" not in piece.details:
                message = "it is not in a class folder. Move it to one, or declare `label` optional, or leave it out."
                rejects.append(Reject(file=piece.key, reason="no class", message=message))
            else:
                valid.append((piece, image))
                stored_masks.append(mask.data if mask else None)
                findings += Finding.counted("masks_orientation", MASKS_TURNED, int(bool(mask and mask.turn_assumed)))
                size += len(image.data)
            if size >= CHUNK_SIZE or piece is pieces[-1]:
                chunk = _chunk(valid, rejects, findings)
                for column in self._masks:
                    if column in chunk.table.column_names:
                        chunk.table = chunk.table.drop([column])
                    chunk.table = chunk.table.append_column(column, pa.array(stored_masks, pa.binary()))
                    if table:
                        chunk.classes[column] = dict(enumerate(table.names))
                yield chunk
                valid = []
                stored_masks = []
                rejects = []
                findings = []
                size = 0


def _masks_by_image(images: Samples, files: Iterable[ObjectInfo]) -> Mapping[str, ObjectInfo]:
    """For each image, the one file in masks/ or the like that has its stem, perhaps with _mask after it."""
    pairs = images.pair((info for info in files if not _NOT_OF_CLASSES.search(info.key)), _MASK_SUFFIX)
    return SpilledDict((key, masks[0]) for key, masks in pairs.by_sample.items() if len(masks) == 1)


def _fitted(
    mask: bytes | BadMedia, image: StoredImage | BadImage, table: ColourTable | None
) -> StoredMask | BadMedia | None:
    """The mask as it lies over its image, or its fault. None if the image is bad."""
    if isinstance(mask, BadMedia):
        return mask
    if isinstance(image, BadImage):
        return None
    try:
        return normalise_mask(mask, image, table.colours if table else None)
    except BadMedia as fault:
        return fault


def _is_other_kind(key: str) -> bool:
    return bool(_DOCUMENT.search(key)) or named_as_table(key)


def _left_out(others: Sequence[str], masks: Sequence[str], images: Collection[str]) -> list[Finding]:
    is_label = label_file_test(others, images)
    labels = Spilled(masks)
    documents = Spilled[str]()
    for key in others:
        (labels if is_label(key) else documents).append(key)
    what = (
        "Only folders give labels here. To keep boxes, use the format voc, yolo or coco; for captions, "
        "webdataset; for masks, declare a feature of the type mask. "
        f"Files of labels that are left out, such as {some_of(nsmallest(3, labels))}"
    )
    return Finding.counted("labels_left_out", what, len(labels)) + Finding.skipped(
        "Documents, tables and archives", spilled_sort(documents, str)
    )


def _chunk(valid: list[tuple[Piece, StoredImage]], rejects: list[Reject], findings: list[Finding]) -> Chunk:
    files = pa.array([piece.key for piece, _ in valid], pa.string())
    columns = {
        "image": pa.array([image.data for _, image in valid], pa.binary()),
        "label": pa.array([piece.details.get("label") for piece, _ in valid], pa.string()),
        "filename": files,
    }
    splits = pa.array([piece.details.get("split", "train") for piece, _ in valid], pa.string())
    positions = np.zeros(len(valid), np.int64)
    images = [(piece.key, image) for piece, image in valid]
    findings = [*findings, *animations(images), *bit_depths(images)]
    looks = looks_by_image(images)
    return Chunk(pa.table(columns), files, positions, splits=splits, rejects=rejects, findings=findings, looks=looks)
