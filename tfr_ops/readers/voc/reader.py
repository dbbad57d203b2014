"""Pascal VOC: an XML file for each image, in Annotations/ or beside it, under the same keys as COCO."""

import codecs
import math
import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from xml.etree import ElementTree

import numpy as np

from tfr_ops.errors import UsageError
from tfr_ops.findings import Finding, quoted
from tfr_ops.media import BadMedia, StoredImage, named_as_image
from tfr_ops.readers.base import Piece
from tfr_ops.readers.encodings import UTF_8, WrongEncoding, decode_file
from tfr_ops.readers.image_column import fetch_files
from tfr_ops.readers.listing.folders import has_class_folders
from tfr_ops.readers.pictures.detection import Annotated
from tfr_ops.readers.pictures.label_files import (
    LabelFileReader,
    folder_split,
    stem_of,
    unlisted_finding,
)
from tfr_ops.readers.pictures.tables import tables_about
from tfr_ops.spill import Spilled, SpilledDict, spilled_set
from tfr_ops.storage import ObjectInfo, Store

_PASCAL = (
    "aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike person pottedplant "
    "sheep sofa train tvmonitor"
)
_KIND_FOLDER = re.compile(r"(?<![^/])((jpeg|png)?images|imgs?|annotations?|xmls?|labels|segmentationclass)/", re.I)
_MASKS = re.compile(r"(?<![^/])segmentation(\w*)/", re.I)
_LISTS = re.compile(r"(.*/)?imagesets/(\w+)/[^/]+\.txt", re.I)
_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*\sencoding\s*=\s*["']([\w.-]+)""")


class VocReader(LabelFileReader):
    priority = 58
    first_label = 1

    @classmethod
    def recognises(cls, store: Store, objects: Sequence[ObjectInfo]) -> bool:
        if not any(_is_xml(info.key) for info in objects):
            return False
        images = SpilledDict((_name(info.key), info.key) for info in objects if _is_photo(info.key))
        files = Spilled(info for info in objects if _is_xml(info.key) and _name(info.key) in images)
        if not files or has_class_folders(Spilled(images.values())) or tables_about(store, objects):
            return False
        return any(b"<annotation" in store.read(info.key, 0, 2**12) for info in files[:3])

    def plan(self, objects: Sequence[ObjectInfo]) -> Iterable[Piece]:
        labels = SpilledDict((_name(info.key), info) for info in objects if _is_xml(info.key))
        masks = [feature for feature in self.features.values() if feature.type == "mask"]
        if any(mask.shape for mask in masks):
            raise UsageError("VOC gives one mask of classes for each image. Declare the mask without a `shape`.")
        needs_mask = bool(masks) and not masks[0].optional
        drawn = SpilledDict((_name(info.key), info) for info in objects if masks and _is_class_mask(info.key))
        splits = self._splits(objects, "segmentation" if needs_mask else "main")
        photos = Spilled(info for info in objects if _is_photo(info.key))
        undrawn = Spilled[str]()
        images = Spilled[tuple[ObjectInfo, str, dict[str, ObjectInfo]]]()
        for info in photos:
            name = _name(info.key)
            files = {role: by_name[name] for role, by_name in (("labels", labels), ("mask", drawn)) if name in by_name}
            # VOC has masks for only some of its images, and lists those.
            if not needs_mask or not splits or name in splits or name in drawn:
                split = splits.get(name, "unlisted") if splits else folder_split(info.key) or "train"
                images.append((info, split, files))
            else:
                undrawn.append(info.key)
        findings = unlisted_finding(sum(split == "unlisted" for _, split, _ in images))
        findings += Finding.skipped("Images that have no mask", undrawn)
        named = spilled_set(_name(info.key) for info in photos)
        orphans = [info.key for name, info in labels.items() if name not in named]
        given = list(self.options.names or self._listed_classes(objects))
        names = given or self.class_names(Spilled(labels.values()))
        if drawn and not given and names != _PASCAL.split():
            message = (
                "The boxes' classes are numbered in sort order, which the masks need not follow. "
                "Give the masks' order as `options: {names: [...]}` in the source."
            )
            findings.append(Finding(check="classes", severity="warning", message=message))
        return self.pieces(images, orphans, findings, names=names)

    def _listed_classes(self, objects: Sequence[ObjectInfo]) -> list[str]:
        """The classes of labelme's class_names.txt, which are in the order of its masks' numbers."""
        file = next((info for info in objects if posixpath.basename(info.key) == "class_names.txt"), None)
        lines = self.text_lines(file) if file else []
        return lines[lines.index("_background_") + 1 :] if "_background_" in lines else []

    def class_names(self, files: Sequence[ObjectInfo]) -> list[str]:
        """The classes that the spec lists. Without any, Pascal's twenty if they suffice, or the files' own, sorted."""
        if self.options.names is not None:
            return list(self.options.names)
        found: set[str] = set()
        for info, data in zip(files, fetch_files(self.store, files), strict=True):
            try:
                found.update(_class_of(item) for item in _parse(data, self.source.encoding).iterfind("object"))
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

    def _splits(self, objects: Sequence[ObjectInfo], task: str) -> Mapping[str, str]:
        lists: dict[str, dict[str, list[ObjectInfo]]] = {}
        for info in objects:
            if match := _LISTS.fullmatch(info.key):
                lists.setdefault(match[1] or "", {}).setdefault(match[2].lower(), []).append(info)
        splits = SpilledDict[str]()
        for root, tasks in lists.items():
            files = tasks.get(task) or tasks.get("main") or tasks.get("segmentation") or []
            listed = self.listed_splits(files, lambda line: [line])
            splits.update((root + name, split) for name, split in listed.items())
        return splits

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
        root = _parse(files.get("labels", b"<annotation/>"), self.source.encoding)
        objects = root.findall("object")
        boxes = []
        known = details["names"]
        for number, item in enumerate(objects, 1):
            left, top, right, bottom = (_number(item, f"bndbox/{edge}") for edge in ("xmin", "ymin", "xmax", "ymax"))
            if not (left <= right and top <= bottom and math.isfinite(left + top + right + bottom)):
                raise BadMedia("bad annotation", f"object {number} has no bndbox with xmin <= xmax and ymin <= ymax.")
            if _class_of(item) not in known:
                message = f"object {number} has the class {quoted(_class_of(item))}, which is not in options.names."
                raise BadMedia("bad annotation", message)
            boxes.append([left, top, right - left, bottom - top, math.nan, 0])
        height, width = (_number(root, f"size/{side}") for side in ("height", "width"))
        size = (round(height), round(width)) if 1 <= height < 2**31 and 1 <= width < 2**31 else (0, 0)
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
            is_outlined=False,
        )


def _name(key: str) -> str:
    """What an image and its files have in common."""
    return _KIND_FOLDER.sub("", stem_of(key))


def _is_photo(key: str) -> bool:
    return named_as_image(key) and not _MASKS.search(key)


def _is_class_mask(key: str) -> bool:
    folder = _MASKS.search(key)
    return folder is not None and folder[1].lower() == "class"


def _is_xml(key: str) -> bool:
    return key.lower().endswith(".xml")


def _encoding(data: bytes, named: str | None) -> str | None:
    """The encoding that the XML declares, or else the spec's. Tools declare UTF-8 whatever they write."""
    declaration = _DECLARED_ENCODING.match(data)
    declared = codecs.lookup(declaration[1].decode()).name if declaration else UTF_8
    return named if declared == UTF_8 else declared


def _parse(data: bytes | BadMedia, named: str | None) -> ElementTree.Element:
    """`named` is the spec's encoding. Raises BadMedia or WrongEncoding."""
    if isinstance(data, BadMedia):
        raise data
    if b"<!ENTITY" in data.replace(b"\0", b""):
        raise BadMedia("bad annotation", "it declares XML entities, which are not expanded. Remove them.")
    try:
        root = ElementTree.fromstring(decode_file(data, _encoding(data, named)).lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise BadMedia("bad annotation", f"it is not valid XML ({error}).") from None
    if root.tag != "annotation":
        raise BadMedia("bad annotation", f"its root element is {quoted(root.tag)}, and VOC's is annotation.")
    return root


def _class_of(item: ElementTree.Element) -> str:
    return item.findtext("name", "").strip()


def _number(element: ElementTree.Element, path: str) -> float:
    try:
        return float(element.findtext(path, ""))
    except ValueError:
        return math.nan
