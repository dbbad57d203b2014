"""`resize: {feature: photo, size: [224, 224]}` sets an image's size and encoding, and moves its boxes and masks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import pyarrow as pa
from pydantic import Field, model_validator

from tfr_ops.errors import NotInGraph
from tfr_ops.features.cast import Fault
from tfr_ops.findings import Finding
from tfr_ops.media import BadImage
from tfr_ops.media.boxes import COCO_IMAGE, COCO_KEYPOINTS
from tfr_ops.media.formats import MAX_PIXELS, MAX_SIDE
from tfr_ops.media.masks import check_mask_size, decode_mask, encode_mask, holds_ids, place_mask
from tfr_ops.media.resizing import EarlyResizer, Interpolation, Mode, Resized, Resizer
from tfr_ops.records.codec import arrow_type
from tfr_ops.spec.base import Section
from tfr_ops.transforms.base import Transform
from tfr_ops.transforms.batches import BadRecord, quarantine_rows, with_column
from tfr_ops.transforms.context import TransformContext
from tfr_ops.transforms.follow_boxes import (
    Boxes,
    Placement,
    coco_keys,
    follow_boxes,
    follow_coco,
    follow_keypoints,
    has_keypoints,
)
from tfr_ops.transforms.lineage import Lineage

if TYPE_CHECKING:
    from tfr_ops.tf_ops.columns import Column, Columns

Side = Annotated[int, Field(gt=0, le=MAX_SIDE)]

_COCO_METADATA = {"image/height": "int64", "image/width": "int64", "image/channels": "int64", "image/format": "string"}


class ResizeOptions(Section):
    feature: str | None = None
    """The image feature. It can be omitted if there is only one."""
    size: tuple[Side, Side] | None = None
    """The new height and width. By default they stay."""
    mode: Mode = "stretch"
    """`stretch` fills `size`. `fit` keeps the proportions within it, and `pad` then centres the image on black. `crop`
    fills it and cuts off both ends."""
    channels: Literal[1, 3, 4] = 3
    """Each has 8 bits. With 1 or 3, what was transparent turns white."""
    format: Literal["jpeg", "png"] | None = None
    """By default as it is stored, and png with 4 channels."""
    quality: Annotated[int, Field(ge=1, le=100)] | None = None
    """Of a JPEG, and by default 95. One that needs no change is encoded again only if this is given."""
    interpolation: Interpolation = "bilinear"
    """All but `nearest` are antialiased. For class ids, use a mask."""
    boxes: Boxes | None = None
    """The features that hold boxes, which follow the image."""

    @classmethod
    def expand(cls, value: object) -> object:
        size = value.get("size") if isinstance(value, dict) else None
        if size is not None and not (isinstance(size, list | tuple) and len(size) == 2):
            raise ValueError("write `size` as [height, width], such as [224, 224]")
        return value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.model_fields_set & {"size", "channels", "format", "quality"}:
            raise ValueError("give `size: [height, width]`, or at least one of `channels`, `format` and `quality`")
        if self.size and self.size[0] * self.size[1] > MAX_PIXELS:
            raise ValueError(f"an image may have {MAX_PIXELS:,} pixels at most")
        if self.channels == 4 and self.format == "jpeg":
            raise ValueError("a JPEG has no alpha channel. Use `format: png`")
        if self.quality and (self.format == "png" or self.channels == 4):
            raise ValueError("only a JPEG has a `quality`")
        return self


class Resize(Transform):
    Options = ResizeOptions
    filters = False

    def __init__(self, context: TransformContext) -> None:
        super().__init__(context)
        options = context.parse(ResizeOptions)
        self.name = self._image(options.feature)
        self.boxes = options.boxes
        self.crop = options.mode == "crop"
        self.resizer = Resizer(**options.model_dump(exclude={"feature", "boxes"}))
        self.early = EarlyResizer(self.resizer)
        self.metadata = []
        self.objects = []
        if self.name == COCO_IMAGE:
            scalars = {name: feature.type for name, feature in self.features.items() if not feature.shape}
            self.metadata = [name for name, kind in _COCO_METADATA.items() if scalars.get(name) == kind]
            self.objects = coco_keys(self.features, crop=self.crop)
        if self.boxes:
            self.boxes.check(context)
            if set(self.boxes.features) & set(self.objects):
                raise context.error("COCO's boxes are resized with their image automatically. Leave `boxes` out")
        named = self.boxes.features if self.boxes else ()
        self.masks = [name for name, feature in self.features.items() if feature.of == self.name]
        self.keypoints = [COCO_KEYPOINTS] if self.name == COCO_IMAGE and has_keypoints(self.features) else []
        followers = *self.metadata, *self.objects, *named, *self.masks, *self.keypoints
        self.reads = frozenset([self.name, *followers])
        self.lineage = {name: self._lineage_of(name, followers) for name in (self.name, *followers)}
        image = self.features[self.name]
        pixels = options.size or image.pixels
        if options.size and options.mode == "fit":
            pixels = None
        self.features[self.name] = image.changed(pixels=pixels, channels=options.channels)
        self.features |= {name: self.features[name].changed(pixels=pixels) for name in self.masks}

    def _lineage_of(self, name: str, followers: Sequence[str]) -> Lineage:
        """A request for an image or its mask has none of its boxes."""
        others = [] if name in (self.name, *self.masks) else followers
        return Lineage(effect="adjusted", inputs=tuple(dict.fromkeys([name, self.name, *others])))

    def canonical_options(self) -> Any:
        return super().canonical_options() | {"channels": self.resizer.channels}  # It may be the only option.

    def _image(self, name: str | None) -> str:
        images = [name for name, feature in self.features.items() if feature.type == "image"]
        if name is None:
            if len(images) != 1:
                fix = f"Name one as `feature`: {', '.join(images)}" if images else "Declare one with `type: image`"
                raise self.context.error(f"there are {len(images)} image features at this point. {fix}")
            return images[0]
        self.context.require([name])
        if self.features[name].type == "mask":
            raise self.context.error(f'"{name}" is a mask, which follows its image. Resize the image that `of` names')
        if name not in images:
            raise self.context.error(f'"{name}" is of type {self.features[name].type}. Declare it with `type: image`')
        return name

    def apply(self, table: pa.Table, bad: list[BadRecord]) -> pa.Table:
        results: list[Resized | None] = []
        faults = []
        columns: dict[str, list[Any]] = {name: [None] * len(table) for name in (self.name, *self.masks)}
        for row, value in enumerate(table[self.name]):
            results.append(None)
            try:
                frames = [self.early(data) for data in _files(value)]
                results[row] = frames[0] if frames else None
                columns[self.name][row] = _like(value, [frame.data for frame in frames])
                for name in self.masks:
                    masks = table[name][row]
                    columns[name][row] = _like(masks, [self._mask(data, results[row]) for data in _files(masks)])
            except BadImage as fault:
                faults.append(Fault(row, fault.reason, fault.message))
        for name, values in columns.items():
            table = with_column(table, name, pa.array(values, arrow_type(self.features[name])))
        for name in self.metadata:
            old = table[name].to_pylist()
            new = [
                self._metadata_value(name, result) if result else value
                for result, value in zip(results, old, strict=True)
            ]
            table = with_column(table, name, pa.array(new, arrow_type(self.features[name])))
        placement = Placement([(result.y, result.x) if result else None for result in results])
        if self.keypoints:
            table = follow_keypoints(table, self.features, placement)
        if self.objects:
            table, incomplete = follow_coco(table, self.features, placement, crop=self.crop)
            faults += incomplete
        if self.boxes:
            table, incomplete = follow_boxes(table, self.features, self.boxes, placement)
            faults += incomplete
        return quarantine_rows(table, self.name, faults, bad)

    def column_in_graph(self, name: str, columns: "Columns") -> "Column":
        if name != self.name:
            raise NotInGraph(f"moving {name} along with its image")
        return replace(columns[name], resizers=(*columns[name].resizers, self.resizer))

    def review(self, before: pa.Table, after: pa.Table) -> list[Finding]:
        if self.resizer.interpolation != "nearest":
            return []
        what = (
            f'If "{self.name}" holds class ids, declare it with `type: mask`, which keeps them. Palette or 16-bit '
            "images that were resized with `nearest`, and whose values became 8-bit colours"
        )
        count = sum(any(map(holds_ids, _files(value))) for value in before[self.name])
        return Finding.counted("mask", what, count, feature=self.name)

    def _mask(self, data: bytes, image: Resized | None) -> bytes:
        """Resize a mask with its image. If that is optional and missing, the mask is resized as it would have been."""
        ids = decode_mask(data)
        y, x = (image.y, image.x) if image else self.resizer.axes(*ids.shape)
        check_mask_size(ids, y.before, x.before)
        return encode_mask(place_mask(ids, y, x))

    def _metadata_value(self, name: str, result: Resized) -> int | str:
        values: list[int | str] = [result.y.after, result.x.after, self.resizer.channels, result.format]
        return dict(zip(_COCO_METADATA, values, strict=True))[name]


def _files(value: pa.Scalar) -> list[bytes]:
    """The frames of a list, or the one image."""
    files = value.as_py()
    if files is None:
        return []
    return files if isinstance(files, list) else [files]


def _like(value: pa.Scalar, files: list[bytes]) -> list[bytes] | bytes | None:
    """The files in the form that the value had."""
    if not value.is_valid:
        return None
    return files if pa.types.is_list(value.type) else files[0]
