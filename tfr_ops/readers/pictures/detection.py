"""An image with its objects, as one record under the keys of the TensorFlow Object Detection API."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from tfr_ops.findings import Finding
from tfr_ops.limits import MAX_RECORD_SIZE, MAX_TEXT_RECORD_SIZE, PastLimit, check_size
from tfr_ops.media import BadImage, BadMedia, StoredImage
from tfr_ops.media.boxes import COCO_EDGES, COCO_KEYPOINTS, COCO_LABEL, upright
from tfr_ops.media.masks import MAX_ID, Colours, encode_mask, normalise_mask, stretch_mask, turned_ids
from tfr_ops.media.outlines import fill_outline, paint_outlines
from tfr_ops.readers.base import Chunk
from tfr_ops.readers.file_columns import MASKS_TURNED
from tfr_ops.readers.image_column import animations, bit_depths, looks_by_image
from tfr_ops.records.codec import arrow_schema
from tfr_ops.spec import Feature, Features

LABEL = COCO_LABEL
CAPTION = "image/caption"
DIFFICULT = "image/object/difficult"
_IMAGE = {"encoded": "image", "format": "string", "filename": "string", "source_id": "string"}
_IMAGE |= {"height": "int64", "width": "int64"}
_OBJECT = dict.fromkeys(COCO_EDGES, "float32") | {LABEL: "int64", "image/object/class/text": "string"}
_OBJECT |= {"image/object/area": "float32", "image/object/is_crowd": "int64"}
_ON_REQUEST = {CAPTION: "string", DIFFICULT: "int64", COCO_KEYPOINTS: "float32"}
_OBJECT_SIZE = 1024  # About what an object takes in memory until its record is encoded.
MAX_OBJECTS = MAX_TEXT_RECORD_SIZE // _OBJECT_SIZE
_MAX_MASKS_SIZE = (
    8 * MAX_RECORD_SIZE
)  # At a byte a pixel. They are drawn one by one, so this bounds time and not memory.
_ROUNDING = 0.5  # In pixels. Labels are written with few decimals, so a box at the edge often lies just past it.
_ASPECT_TOLERANCE = 0.02  # Resizing rounds each side to whole pixels.
_FIRST_SIDEWAYS = 5  # EXIF's orientations from this one on swap the height and the width.
_COUNTED = {
    "boxes_clipped": "Boxes that reached past their image, and were clipped",
    "boxes_empty": "Boxes with no area inside their image, which were left out",
    "boxes_scaled": "Images of another size than their annotations state, whose boxes were scaled to fit",
    "boxes_orientation": "Images that EXIF turns or mirrors, whose boxes are assumed to be on the upright picture",
    "masks_empty": "Objects without a segmentation, which are absent from the masks",
    "masks_orientation": MASKS_TURNED,
    "labels_absent": "Images without a label file, which are kept as background",
}


def detection_features() -> Features:
    declared: dict[str, Any] = {f"image/{name}": kind for name, kind in _IMAGE.items()}
    declared |= {name: {"type": kind, "shape": [None]} for name, kind in _OBJECT.items()}
    return {name: Feature.model_validate(feature) for name, feature in declared.items()}


def stated_size(height: float, width: float) -> tuple[int, int]:
    """In whole pixels, or zeros if the annotations give no size that a picture could have."""
    return (round(height), round(width)) if 1 <= height < 2**31 and 1 <= width < 2**31 else (0, 0)


@dataclass
class Annotated:
    """What the annotations say of one image. The lists have an item for each box, or are empty."""

    id: str
    path: str
    height: int
    width: int
    """The size of the picture that the objects were drawn on, or 0 if it is not stated."""
    boxes: np.ndarray
    """Rows of x, y, width and height in pixels, the area or NaN, and is_crowd."""
    labels: list[int]
    names: list[str]
    outlines: list[Any] = field(default_factory=list)
    """Each as COCO's `segmentation`."""
    keypoints: list[Any] = field(default_factory=list)
    difficult: list[int] = field(default_factory=list)
    captions: list[str] = field(default_factory=list)
    mask: bytes | None = None
    """A file of class ids, in place of outlines."""
    colours: Colours | None = None
    """The ids of that file's colours."""
    is_outlined: bool = True
    """Whether the format has outlines, so that an image without objects has a mask of background."""


class DetectionRecords:
    """Collects the records of one chunk."""

    def __init__(self, features: Features, first_label: int = 1) -> None:
        """`first_label` is the lowest label that the format has. In a mask of classes it is 1, after background."""
        self.features = features
        self.first_label = first_label
        self.counts = Counter[str]()
        self._masks = {
            feature.columns(name)[0]: feature for name, feature in features.items() if feature.type == "mask"
        }
        asked = {column: feature for name, feature in features.items() for column in feature.columns(name)}
        self._extra = {name: Feature(type=kind, shape=(None,)) for name, kind in _ON_REQUEST.items() if name in asked}  # type: ignore[arg-type]
        self._keypoint_size = asked[COCO_KEYPOINTS].size if COCO_KEYPOINTS in asked else 0
        self._records: list[dict[str, Any]] = []
        self._images: list[tuple[str, StoredImage]] = []
        self._objects = 0

    @property
    def is_full(self) -> bool:
        return self._objects >= MAX_OBJECTS

    def chunk(self, files: str | pa.Array, positions: np.ndarray, findings: list[Finding], **rest: Any) -> Chunk:
        table = pa.Table.from_pylist(self._records, arrow_schema(detection_features() | self._extra | self._masks))
        findings = findings + animations(self._images) + bit_depths(self._images)
        for check, what in _COUNTED.items():
            findings += Finding.counted(check, what, self.counts[check])
        return Chunk(table, files, positions, findings=findings, looks=looks_by_image(self._images), **rest)

    def add(self, entry: Annotated, image: StoredImage) -> None:
        """The stated size shows whether the boxes were drawn before or after EXIF was applied. Raises BadMedia."""
        height = entry.height or image.height
        width = entry.width or image.width
        boxes = entry.boxes
        as_shown = _same_aspect_ratio(height, width, image)
        swaps_sides = image.orientation >= _FIRST_SIDEWAYS
        sideways = swaps_sides and _same_aspect_ratio(width, height, image)
        if len(boxes) and not (as_shown or sideways):
            message = f"it is {image.width} by {image.height} pixels, but its boxes were drawn on {width} by {height}."
            raise BadImage("wrong size", message)
        corners = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:4]])
        clipped = corners.clip(0, [width, height] * 2)
        sides = clipped[:, 2:] - clipped[:, :2]
        kept = np.flatnonzero((sides > 0).all(axis=1))
        turn = 1 if as_shown else image.orientation
        fractions = clipped[kept] / ([width, height] * 2)
        growth = image.height * image.width / (height * width)
        areas = np.where(np.isnan(boxes[:, 4]), sides.prod(axis=1), boxes[:, 4])[kept] * growth

        of_image = image.data, image.format, entry.path, entry.id, image.height, image.width
        labels = [entry.labels[at] for at in kept]
        names = [entry.names[at] for at in kept]
        of_objects = (
            *upright(fractions, turn).T.tolist(),
            labels,
            names,
            areas.tolist(),
            boxes[kept, 5].astype(int).tolist(),
        )
        record = dict(zip([*(f"image/{name}" for name in _IMAGE), *_OBJECT], (*of_image, *of_objects), strict=True))
        record |= {CAPTION: entry.captions, DIFFICULT: [entry.difficult[at] if entry.difficult else 0 for at in kept]}
        if self._keypoint_size:
            record[COCO_KEYPOINTS] = self._keypoints(entry, kept, (width, height), turn)
        if self._masks:
            record |= self._mask_values(entry, kept, image, turn)
        self._records.append(record)
        self._objects += len(kept)
        self._images.append((entry.path, image))

        self.counts["boxes_clipped"] += int((abs(clipped - corners) > _ROUNDING)[kept].any(axis=1).sum())
        self.counts["boxes_empty"] += len(boxes) - len(kept)
        if len(kept):
            self.counts["boxes_scaled"] += growth != 1
            size_shows_nothing = not swaps_sides or sideways or not entry.height
            self.counts["boxes_orientation"] += image.orientation > 1 and as_shown and size_shows_nothing

    def _keypoints(self, entry: Annotated, kept: np.ndarray, size: tuple[int, int], turn: int) -> list[float]:
        points = np.zeros((len(kept), self._keypoint_size))
        for row, at in enumerate(kept if entry.keypoints else ()):
            given = entry.keypoints[at] or [0] * self._keypoint_size
            is_numbers = isinstance(given, list) and all(isinstance(value, int | float) for value in given)
            if not is_numbers or len(given) != self._keypoint_size or len(given) % 3:
                count = f"{len(given) // 3}" if is_numbers else "K"
                message = f"an object's keypoints do not fit the feature. Declare it with `shape: [null, {count}, 3]`."
                raise BadMedia("bad annotation", message)
            points[row] = given
        points = points.reshape(-1, 3)
        points[:, :2] = upright(np.tile(points[:, :2] / size, 2), turn)[:, :2]
        points[points[:, 2] == 0] = 0
        if not np.isfinite(points).all():
            raise BadMedia("bad annotation", "a keypoint is NaN or infinite. Write one that is unlabelled as 0, 0, 0.")
        return points.ravel().tolist()

    def _mask_values(self, entry: Annotated, kept: np.ndarray, image: StoredImage, turn: int) -> dict[str, Any]:
        """A single mask holds each pixel's class, and a list holds a mask of 0 and 1 for each object."""
        if entry.mask is not None:
            mask = normalise_mask(entry.mask, image, entry.colours)
            self.counts["masks_orientation"] += mask.turn_assumed
            return {name: mask.data for name, feature in self._masks.items() if not feature.shape}
        if not entry.is_outlined:
            return {}
        self.counts["masks_empty"] += sum(not entry.outlines[at] for at in kept)
        size = (image.height, image.width)
        drawn = (entry.height or image.height, entry.width or image.width) if len(kept) else size

        def stored(ids: np.ndarray) -> bytes:
            return encode_mask(stretch_mask(turned_ids(ids, turn), size))

        values: dict[str, Any] = {}
        if of_objects := [name for name, feature in self._masks.items() if feature.shape]:
            _check_masks(len(kept), max(size, drawn, key=math.prod))
            masks = [stored(fill_outline(entry.outlines[at], *drawn)) for at in kept]
            values |= dict.fromkeys(of_objects, masks)
        if of_classes := [name for name, feature in self._masks.items() if not feature.shape]:
            largest_first = sorted(kept.tolist(), key=lambda at: -entry.boxes[at, 2] * entry.boxes[at, 3])
            layers = ((entry.outlines[at], self._mask_id(entry.labels[at])) for at in largest_first)
            values |= dict.fromkeys(of_classes, stored(paint_outlines(layers, *drawn)))
        return values

    def _mask_id(self, label: int) -> int:
        value = label + 1 - self.first_label
        if not 0 < value <= MAX_ID:
            fix = "Number the categories from 1, or give the mask `shape: [null]` for one mask an object."
            message = f"a mask holds the classes 1 to {MAX_ID:,}, with 0 for background, and not {value}. {fix}"
            raise BadMedia("bad annotation", message)
        return value


def _check_masks(count: int, size: tuple[int, int]) -> None:
    try:
        check_size(count * math.prod(size), _MAX_MASKS_SIZE)
    except PastLimit as error:
        message = f"its list of {count:,} masks {error} Or declare one mask of classes, without a `shape`."
        raise BadMedia("bad annotation", message) from None


def _same_aspect_ratio(height: int, width: int, image: StoredImage) -> bool:
    """Whether the image has these proportions, apart from rounding."""
    return abs(height * image.width - width * image.height) <= _ASPECT_TOLERANCE * height * image.width
