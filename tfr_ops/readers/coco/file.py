"""A COCO annotation file, streamed. Only what the features need is kept of it."""

import json
import math
import sys
from array import array
from codecs import BOM_UTF8
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import ijson

from tfr_ops.findings import quoted
from tfr_ops.limits import PastLimit
from tfr_ops.readers.coco.boxes import box_and_outline, number
from tfr_ops.readers.coco.scanning import CocoScanner
from tfr_ops.readers.encodings import WrongEncoding, as_utf8, encoding_of, misread_utf8
from tfr_ops.readers.listing.folders import split_name
from tfr_ops.readers.pictures.detection import stated_size
from tfr_ops.storage import ObjectInfo, Store

BOX_FIELDS = 7
"""x, y, width, height, area (NaN if it is not given), is_crowd, and the category's place in `used`."""


class CocoFile:
    """Raises ijson.JSONError, WrongEncoding or PastLimit. Ids are compared as text, since tools mix 7 and "7"."""

    def __init__(self, store: Store, info: ObjectInfo, encoding: str | None, fields: Collection[str] = ()) -> None:
        """`fields` are those to keep of segmentation, keypoints and caption."""
        self._fields = fields
        self.captions: dict[str, list[Any]] = {}
        self.objects: dict[str, list[tuple[str, str]]] = {}
        """For each box of an image, the annotation's id and its segmentation as JSON, which takes less memory."""
        self.keypoints: dict[tuple[str, str], Any] = {}
        """By the ids of the image and the annotation."""
        self.images: list[tuple[str, Any, int, int]] = []
        """id, file_name, height and width. A size that is not stated is 0."""
        self.splits: dict[str, str] = {}
        """The `split` of each image that states one, by its id."""
        self.categories: dict[str, str] = {}
        self.used: dict[str, int] = {}
        """The categories that annotations name, numbered as they come."""
        self.boxes: dict[str, array[float]] = {}
        """By the id of their image."""
        self.faults: dict[str, str] = {}
        """What is wrong with an image's annotations, by its id."""
        sections = {"images": self._image, "annotations": self._annotation, "categories": self._category}
        items = {name: ijson.sendable_list() for name in sections}
        parsers = [ijson.items_coro(items[name], f"{name}.item", use_float=True) for name in sections]
        scanner = CocoScanner()
        try:
            for block in scanner.scan(_utf8_blocks(store, info, encoding)):
                for parser, (name, take) in zip(parsers, sections.items(), strict=True):
                    parser.send(block)
                    for item in items[name]:
                        take(scanner.restored(item) if isinstance(item, dict) else {})
                    items[name].clear()
            parsers[0].close()
        except UnicodeError as error:  # An escape that is half of a character.
            raise ijson.JSONError(str(error)) from None

    def _image(self, item: dict[str, Any]) -> None:
        height, width = (number(item.get(key)) for key in ("height", "width"))
        size = stated_size(height, width)
        self.images.append((_id(item.get("id")), item.get("file_name"), *size))
        if isinstance(split := item.get("split"), str) and split:
            self.splits[_id(item.get("id"))] = sys.intern(split_name(split))

    def _category(self, item: dict[str, Any]) -> None:
        name = item.get("name", item.get("id"))
        if not (isinstance(name, float) and math.isnan(name)):
            self.categories[_id(item.get("id"))] = str(name)

    def _annotation(self, item: dict[str, Any]) -> None:
        image = _id(item.get("image_id"))
        if "caption" in self._fields and item.get("caption") is not None:
            self.captions.setdefault(image, []).append(item["caption"])
            if item.get("bbox") is None:
                return
        boxes = self.boxes.setdefault(image, array("d"))
        try:
            box, outline = box_and_outline(item)
        except ValueError as error:
            self.faults.setdefault(image, f"the bbox of annotation {quoted(item.get('id'))} {error}")
            return
        category = self.used.setdefault(_id(item.get("category_id")), len(self.used))
        area = number(item.get("area"))
        boxes.extend([*box, area if math.isfinite(area) else math.nan, number(item.get("iscrowd")) > 0, category])
        if self._fields:
            objects = self.objects.setdefault(image, [])
            name = _id(item["id"]) if "id" in item else f"number {len(objects)}"
            objects.append((name, json.dumps(outline if "segmentation" in self._fields else None)))
            if "keypoints" in self._fields and "keypoints" in item:
                self.keypoints[image, name] = item["keypoints"]

    def add_from(self, other: "CocoFile") -> None:
        """Take the captions and keypoints of a file about the same images."""
        self.captions |= other.captions
        self.keypoints |= other.keypoints

    def more(self, image: str) -> str | None:
        """The image's outlines, keypoints and captions as JSON, if any of those are kept."""
        if not self._fields:
            return None
        objects = self.objects.get(image, [])
        content = {
            "outlines": [json.loads(outline) for _, outline in objects],
            "keypoints": [self.keypoints.get((image, name)) for name, _ in objects],
            "captions": self.captions.get(image, []),
        }
        return json.dumps(content, separators=(",", ":"))


def _utf8_blocks(store: Store, info: ObjectInfo, named: str | None) -> Iterator[bytes]:
    """The file's text in UTF-8, without a byte order mark."""
    stored = iter(store.stream(info.key, etag=info.etag))
    head = next(stored, b"")
    encoding = encoding_of(head, named)
    if error := misread_utf8(head, encoding):
        raise error
    blocks = as_utf8(chain([head], stored), encoding)
    first = next(blocks).removeprefix(BOM_UTF8)
    return chain([first], blocks)


def first_file_names(store: Store, info: ObjectInfo, encoding: str | None, most: int) -> list[str]:
    """The file names of the first images. The file is read no further than that takes."""
    names = ijson.sendable_list()
    parser = ijson.items_coro(names, "images.item.file_name")
    scanner = CocoScanner()
    try:
        for block in scanner.scan(_utf8_blocks(store, info, encoding)):
            parser.send(block)
            if len(names) >= most:
                break
    except WrongEncoding as error:
        raise error.about(store.uri(info.key)) from None
    except (ijson.JSONError, UnicodeError, PastLimit):
        pass  # A run reports it.
    with suppress(ijson.JSONError):
        parser.close()
    return list(dict.fromkeys(name for name in scanner.restored(names[:most]) if name and isinstance(name, str)))


def _id(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
