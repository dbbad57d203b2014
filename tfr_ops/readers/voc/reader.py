"""Pascal VOC: an XML file for each image, in Annotations/ or beside it, under the same keys as COCO."""

import math
import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from tfr_ops.errors import UsageError
from tfr_ops.findings import Finding, quoted
from tfr_ops.media import BadMedia, StoredImage, named_as_image
from tfr_ops.media.boxes import IN_FRACTIONS, enclosing_box, is_in_fractions, rotated_corners
from tfr_ops.media.masks import Colours
from tfr_ops.readers.base import Piece
from tfr_ops.readers.encodings import WrongEncoding
from tfr_ops.readers.listing.folders import folder_split, has_class_folders
from tfr_ops.readers.pictures.class_lists import require_agreement
from tfr_ops.readers.pictures.colour_tables import ColourTable, colour_table
from tfr_ops.readers.pictures.detection import Annotated, stated_size
from tfr_ops.readers.pictures.found_lists import FoundLists
from tfr_ops.readers.pictures.label_files import LabelFileReader, fetch_labels, only_file, orphan_rejects
from tfr_ops.readers.pictures.pairing import Pairs, Samples, stem_of
from tfr_ops.readers.pictures.split_lists import (
    UNLISTED,
    Division,
    SplitList,
    claims_of,
    divide,
    lines_of,
    unlisted_finding,
)
from tfr_ops.readers.pictures.tables import tables_about
from tfr_ops.readers.pictures.texts import read_lines
from tfr_ops.readers.voc.parsing import parse
from tfr_ops.spill import Spilled
from tfr_ops.storage import ObjectInfo, Store

_PASCAL = (
    "aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike person pottedplant "
    "sheep sofa train tvmonitor"
)
_KINDS = re.compile(r"(?<![^/])((jpeg|png)?images|imgs?|annotations?|xmls?|labels|segmentationclass)/", re.I)
_NOT_PHOTOS = re.compile(r"(?<![^/])(segmentation\w*|annotationsvisualization)/", re.I)
_CLASS_MASKS = re.compile(r"(?<![^/])segmentationclass/", re.I)
_LISTS = re.compile(r"(?:(.*)/)?imagesets/(\w+)/(train|trainval|val|valid|validation|test)\.txt", re.I)
_FILES_PROBED = 3
_SAME_ORDER = "The masks follow the file, so correct or remove the other list."


class VocReader(LabelFileReader):
    priority = 58
    first_label = 1

    @classmethod
    def recognises(cls, store: Store, objects: Sequence[ObjectInfo]) -> bool:
        if not any(_is_xml(info.key) for info in objects):
            return False
        images, labels = _paired(objects)
        if not labels.by_sample or has_class_folders(images.keys) or tables_about(store, objects):
            return False
        probed = islice(labels.by_sample.values(), _FILES_PROBED)
        return any(b"<annotation" in store.read(files[0].key, 0, 2**12) for files in probed)

    def plan(self, objects: Sequence[ObjectInfo]) -> Iterable[Piece]:
        samples, labels = _paired(objects)
        masks = [feature for feature in self.features.values() if feature.type == "mask"]
        if any(mask.shape for mask in masks):
            raise UsageError("VOC gives one mask of classes for each image. Declare the mask without a `shape`.")
        needs_mask = bool(masks) and not masks[0].optional
        drawn = samples.pair(info for info in objects if masks and _CLASS_MASKS.search(info.key))
        listed, findings, _ = self._listed(samples, objects, "segmentation" if needs_mask else "main")
        others = (info for info in objects if not (named_as_image(info.key) or _is_xml(info.key)))
        lists = (
            None
            if listed
            else FoundLists(self, samples, Spilled(chain(others, self.outer_lists(objects))), folder_split)
        )
        findings += lists.findings if lists else []
        undrawn = Spilled[str]()
        images = Spilled[tuple[ObjectInfo, str, dict[str, ObjectInfo]]]()
        for info in (info for info in objects if _is_photo(info.key)):
            found = {"labels": only_file(info.key, labels), "mask": only_file(info.key, drawn)}
            files = {role: file for role, file in found.items() if file}
            # VOC has masks for only some of its images, and lists those.
            if needs_mask and listed and info.key not in listed and "mask" not in files:
                undrawn.append(info.key)
            else:
                images.append((info, lists.split_of(info.key) if lists else self._split_of(info.key, listed), files))
        findings += unlisted_finding(sum(split == UNLISTED for _, split, _ in images))
        findings += Finding.skipped("Images that have no mask", undrawn)
        table = colour_table(self, objects, background_first=True) if drawn.by_sample else None
        given = self._given_classes(objects, table)
        names = given or self.class_names(Spilled(info for info in objects if _is_xml(info.key)))
        if drawn.by_sample and not given and names != _PASCAL.split():
            message = (
                "The boxes' classes are numbered in sort order, which the masks need not follow. "
                "Give the masks' order as `options: {names: [...]}` in the source."
            )
            findings.append(Finding(check="classes", severity="warning", message=message))
        usual_colours = _pascals_colours() if drawn.by_sample and names == _PASCAL.split() else {}
        colours = list((table.colours if table else usual_colours).items())
        return self.pieces(images, orphan_rejects(labels.orphans), findings, names=names, colours=colours)

    def _split_of(self, key: str, listed: Mapping[str, str]) -> str:
        return "train" if self.source.splits is False else listed.get(key, UNLISTED)

    def _given_classes(self, objects: Sequence[ObjectInfo], table: ColourTable | None) -> list[str]:
        """The classes of the spec, of labelme's class_names.txt or of the masks' colours, in the masks' order."""
        lists = {"options.names": list(self.options.names or ())}
        file = next((info for info in objects if posixpath.basename(info.key) == "class_names.txt"), None)
        if file and "_background_" in (lines := read_lines(self, file)):
            lists[file.key] = lines[lines.index("_background_") + 1 :]
        if table:
            lists = {table.file: table.names[self.first_label :]} | lists
            require_agreement(lists, _SAME_ORDER, self.first_label)
        return lists["options.names"] or max(lists.values(), key=len)

    def class_names(self, files: Sequence[ObjectInfo]) -> list[str]:
        """The classes that the spec lists. Without any, Pascal's twenty if they suffice, or the files' own, sorted."""
        if self.options.names is not None:
            return list(self.options.names)
        found: set[str] = set()
        for info, data in zip(files, fetch_labels(self.store, files), strict=True):
            try:
                found.update(_class_of(item) for item in parse(data, self.source.encoding).iterfind("object"))
            except WrongEncoding as error:
                raise error.about(self.store.uri(info.key)) from None
            except BadMedia:
                continue  # Converting reports it.
        if found <= set(_PASCAL.split()):
            return _PASCAL.split()
        if self.source.partitioned:
            raise UsageError(
                "VOC's files name their classes but do not number them, so each partition would number its own. "
                f"List them all in the source, as `options: {{names: [{', '.join(sorted(found)[:20])}]}}`."
            )
        return sorted(found - {""})

    def _listed(self, samples: Samples, objects: Sequence[ObjectInfo], task: str) -> Division:
        """The splits that each ImageSets/ gives for this task, or else for another, unless the spec names lists."""
        by_root: dict[str, dict[str, list[tuple[str, ObjectInfo]]]] = {}
        for info in objects if self.options.lists is None else ():
            if match := _LISTS.fullmatch(info.key):
                tasks = by_root.setdefault(match[1] or "", {})
                tasks.setdefault(match[2].lower(), []).append((match[3].lower(), info))
        lists = (
            SplitList(split, info.key, lines_of(self, info), (root,))
            for root, tasks in by_root.items()
            for split, info in tasks.get(task) or tasks.get("main") or tasks.get("segmentation") or []
        )
        return divide(claims_of(samples, lists))

    def annotate(
        self, path: str, image: StoredImage, files: Mapping[str, bytes], details: Mapping[str, Any]
    ) -> Annotated:
        if not files:
            raise BadMedia(
                "no annotation", "no XML file has its stem. For an image without objects, write an empty one."
            )
        needs_mask = any(feature.type == "mask" and not feature.optional for feature in self.features.values())
        if needs_mask and "mask" not in files:
            raise BadMedia(
                "no mask", "SegmentationClass/ has no file with its stem. Declare the mask `optional: true`."
            )
        root = parse(files.get("labels", b"<annotation/>"), self.source.encoding)
        objects = root.findall("object")
        boxes = []
        known = details["names"]
        for number, item in enumerate(objects, 1):
            try:
                boxes.append([*_box(item), math.nan, 0])
            except ValueError as error:
                raise BadMedia("bad annotation", f"object {number} {error}") from None
            if _class_of(item) not in known:
                message = f"object {number} has the class {quoted(_class_of(item))}, which is not in options.names."
                raise BadMedia("bad annotation", message)
        height, width = (_number(root, f"size/{side}") for side in ("height", "width"))
        size = stated_size(height, width)
        names = [_class_of(item) for item in objects]
        return Annotated(
            posixpath.basename(stem_of(path)),
            path,
            *size,
            np.array(boxes, float).reshape(-1, 6),
            [known.index(name) + self.first_label for name in names],
            names,
            difficult=[int(_number(item, "difficult") > 0) for item in objects],
            mask=files.get("mask"),
            colours=dict(details["colours"]),
            is_outlined=False,
        )


def _paired(objects: Sequence[ObjectInfo]) -> tuple[Samples, Pairs]:
    """The images, and their XML files."""
    images = Samples(Spilled(info.key for info in objects if _is_photo(info.key)), _KINDS)
    return images, images.pair(info for info in objects if _is_xml(info.key))


def _pascals_colours() -> Colours:
    """The bits of a class's number go to red, green and blue in turn, from the highest bit of each."""
    colours = {}
    for number in range(len(_PASCAL.split()) + 1):
        channels = [0, 0, 0]
        for bit in range(number.bit_length()):
            step, channel = divmod(bit, 3)
            if number & (1 << bit):
                channels[channel] += 128 >> step
        colours[int.from_bytes(bytes(channels))] = number
    return colours


def _is_photo(key: str) -> bool:
    return named_as_image(key) and not _NOT_PHOTOS.search(key)


def _is_xml(key: str) -> bool:
    return key.lower().endswith(".xml")


def _box(item: Element) -> list[float]:
    """The upright box around an object, as x, y, width and height. Raises a ValueError that says what it has."""
    if item.find("bndbox") is None and item.find("robndbox") is not None:  # As roLabelImg writes it.
        x, y, width, height, angle = (_number(item, f"robndbox/{name}") for name in ("cx", "cy", "w", "h", "angle"))
        box = [x - width / 2, y - height / 2, width, height]
        degrees = math.degrees(angle)
    else:
        left, top, right, bottom = (_number(item, f"bndbox/{edge}") for edge in ("xmin", "ymin", "xmax", "ymax"))
        box = [left, top, right - left, bottom - top]
        degrees = _rotation(item)
    if not (math.isfinite(sum(box) + degrees) and min(box[2:]) >= 0):
        raise ValueError("has no bndbox with xmin <= xmax and ymin <= ymax.")
    if is_in_fractions(box):
        raise ValueError(f"has a bndbox {IN_FRACTIONS}")
    return enclosing_box(rotated_corners(box, degrees)) if degrees % 180 else box


def _rotation(item: Element) -> float:
    """The degrees by which CVAT has turned the box about its centre."""
    if any(_number(item, path) % 360 > 0 for path in ("rotation", "bndbox/rotation", "bndbox/angle")):
        raise ValueError("has a rotation whose pivot is unknown. Write the upright box around the object instead.")
    for attribute in item.iterfind("attributes/attribute"):
        if _class_of(attribute) == "rotation" and not math.isnan(degrees := _number(attribute, "value")):
            return degrees
    return 0


def _class_of(item: Element) -> str:
    return item.findtext("name", "").strip()


def _number(element: Element, path: str) -> float:
    try:
        return float(element.findtext(path, ""))
    except ValueError:
        return math.nan
