"""YOLO, as Ultralytics, Roboflow and Darknet lay it out: a text file for each image, under the same keys as COCO."""

import math
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from tfr_ops.errors import DataError
from tfr_ops.findings import Finding, Reject, errors_among, quoted
from tfr_ops.media import BadMedia, StoredImage, named_as_image
from tfr_ops.readers.base import Piece
from tfr_ops.readers.columns import wanted
from tfr_ops.readers.encodings import WrongEncoding, decode_file
from tfr_ops.readers.files import is_readme
from tfr_ops.readers.listing.folders import folder_split, has_class_folders
from tfr_ops.readers.listing.samples import YOLO_LINES
from tfr_ops.readers.pictures.detection import MAX_OBJECTS, Annotated
from tfr_ops.readers.pictures.found_lists import FoundLists
from tfr_ops.readers.pictures.label_files import ClassOptions, LabelFileReader, fetch_labels, only_file, orphan_rejects
from tfr_ops.readers.pictures.pairing import Samples, stem_of
from tfr_ops.readers.pictures.split_lists import UNLISTED
from tfr_ops.readers.pictures.tables import tables_about
from tfr_ops.readers.yolo.classes import CLASS_LIST, class_names
from tfr_ops.readers.yolo.description import Description, find_descriptions
from tfr_ops.readers.yolo.lines import are_boxes_with_more, parse_line
from tfr_ops.readers.yolo.splits import DescribedSplits, ListedPlace, Locator
from tfr_ops.spec import Source
from tfr_ops.spill import Spilled
from tfr_ops.storage import ObjectInfo, Store

_KINDS = re.compile(r"(?<![^/])((jpeg)?images|labels)/", re.I)
_OTHER_TEXT = re.compile(r"(^|/)((autosplit_)?(train|val|valid|validation|test|trainval)|readme[^/]*)\.txt$", re.I)
_FILES_SAMPLED = 50
_FILES_PROBED = 3
_LINES_SAMPLED = 1000
_NO_LABELS = (
    "No image has a label file, so all would be taught as background. The labels of images/1.jpg are labels/1.txt or "
    "images/1.txt: let the source's uri include them. For an image without objects, write an empty file."
)
_BOXES_WITH_MORE = (
    "The labels look like boxes with further numbers, and were read as polygons. If those are keypoints, give "
    "data.yaml a kpt_shape; otherwise remove them. If they are polygons, accept the build."
)


class YoloOptions(ClassOptions):
    data: str | None = None
    """The path of the data.yaml or obj.data to follow, where the source has several."""


class _Divided(NamedTuple):
    splits: Sequence[str | None]
    """The split of each image, or None for one that is left out."""
    rejects: list[Reject]
    findings: list[Finding]


class _Folder:
    """A source's images, their label files, and the files that describe them."""

    def __init__(self, reader: LabelFileReader, objects: Sequence[ObjectInfo]) -> None:
        self._reader = reader
        self._objects = objects
        self.photos = Spilled(info for info in objects if named_as_image(info.key))
        self.images = Samples(Spilled(info.key for info in self.photos), _KINDS)
        self.labels = self.images.pair(info for info in objects if _is_labels(info.key))

    def label_files(self) -> Iterator[ObjectInfo]:
        """The label files that have an image, and are not empty."""
        return (info for files in self.labels.by_sample.values() for info in files if info.size)

    @cached_property
    def others(self) -> Sequence[ObjectInfo]:
        """The files that are neither images nor their labels."""
        rest = (info for info in self._objects if not (named_as_image(info.key) or _is_labels(info.key)))
        return Spilled(chain(self.labels.orphans, rest))

    @cached_property
    def descriptions(self) -> list[Description]:
        labelled = set(map(posixpath.dirname, self.labels.by_sample))
        return find_descriptions(self._reader, self._objects, labelled, lambda found: self._locator.resolve(found))

    @cached_property
    def places(self) -> list[ListedPlace]:
        """What the descriptions give to splits, unless the spec says otherwise."""
        if self._reader.source.splits is False or self._reader.options.lists is not None:
            return []
        return [place for description in self.descriptions for place in self._locator.places(description)]

    @cached_property
    def class_lists(self) -> list[ObjectInfo]:
        """The lists of classes that the descriptions name."""
        naming = (description for description in self.descriptions if description.names_file)
        return list(filter(None, (self._locator.file(description, description.names_file) for description in naming)))

    @cached_property
    def found_lists(self) -> FoundLists:
        others = Spilled(chain(self.others, self._reader.outer_lists(self._objects)))
        return FoundLists(self._reader, self.images, others, folder_split)

    @cached_property
    def _locator(self) -> Locator:
        return Locator(self._reader, self._objects, self.images)


class YoloReader(LabelFileReader):
    priority = 57
    first_label = 0
    Options = YoloOptions
    _pinned: tuple[Sequence[ObjectInfo], _Folder] | None = None

    @classmethod
    def recognises(cls, store: Store, objects: Sequence[ObjectInfo]) -> bool:
        """Without a description, class folders or a table among the images say that the source is something else."""
        if not any(info.size and _is_labels(info.key) for info in objects):
            return False
        folder = _Folder(cls(store, Source(uri="/"), {}), objects)
        probed = islice(folder.label_files(), _FILES_PROBED)
        if not any(YOLO_LINES.match(store.read(info.key, 0, 2**12)) for info in probed):
            return False
        if not (has_class_folders(folder.images.keys) or tables_about(store, objects)):
            return True
        try:
            return bool(folder.descriptions)
        except DataError:  # It has one. Planning reports the fault, if the spec's options do not settle it.
            return True

    def pin(self, objects: Sequence[ObjectInfo], partition: str) -> list[ObjectInfo]:
        """A listing leaves YAML files out, and may not match the lists that those name, so they are pinned here."""
        folder = _Folder(self, objects)
        self._pinned = objects, folder
        lists = [place.file for place in folder.places if place.file]
        files = [*(description.info for description in folder.descriptions), *lists, *folder.class_lists]
        files += self.outer_lists(objects)
        return list({info.key: info for info in files}.values())

    def plan(self, objects: Sequence[ObjectInfo]) -> Iterable[Piece]:
        folder = self._pinned[1] if self._pinned and self._pinned[0] is objects else _Folder(self, objects)
        names = self.options.names or class_names(self, folder.descriptions, folder.class_lists, folder.others)
        points = next((description.points for description in folder.descriptions if description.points), [])
        splits, rejects, findings = self._described(folder) if folder.places else self._undescribed(folder)
        needs_labels = any(column.startswith("image/object/") for column in wanted(self.features))
        if needs_labels and folder.photos and not folder.labels.by_sample:
            findings.append(Finding(check="labels_none", severity="error", message=_NO_LABELS))
        if not points and are_boxes_with_more(self._sampled_lines(folder)):
            findings.append(Finding(check="labels_unclear", severity="error", message=_BOXES_WITH_MORE))
        images = (
            (info, split, {"labels": file} if (file := only_file(info.key, folder.labels)) else {})
            for info, split in zip(folder.photos, splits, strict=True)
            if split
        )
        return self.pieces(images, rejects, findings, names=list(names), points=points)

    def _described(self, folder: _Folder) -> _Divided:
        """A label file without an image is a fault only in a folder that a split takes whole."""
        described = DescribedSplits(self, folder.images, folder.labels.by_sample, folder.places)
        splits = Spilled(map(described.split_of, folder.images.keys))
        pairs = folder.labels.by_sample.items() if described.has_folders else ()
        used = {posixpath.dirname(files[0].key) for key, files in pairs if described.split_of(key)}
        lists = {place.key for place in folder.places}
        findings = described.findings
        if not described.holds_out:
            splits = self._held_out_otherwise(folder, splits)
            lists |= folder.found_lists.files
            findings += errors_among(folder.found_lists.findings)
        orphans = (info for info in _orphans(folder, lists) if posixpath.dirname(info.key) in used)
        return _Divided(splits, described.rejects + orphan_rejects(orphans), findings)

    def _held_out_otherwise(self, folder: _Folder, described: Spilled[str | None]) -> Spilled[str | None]:
        """Trainers demand a `val`, so it often repeats `train`. What the folders or lists hold out then stays apart."""
        splits = Spilled[str | None]()
        for key, split in zip(folder.images.keys, described, strict=True):
            found = split and folder.found_lists.split_of(key)
            splits.append(split if found in ("train", UNLISTED) else found)
        return splits if "train" in splits or self.source.partitioned else described

    def _undescribed(self, folder: _Folder) -> _Divided:
        lists = folder.found_lists
        splits = Spilled(map(lists.split_of, folder.images.keys))
        named = {posixpath.basename(path) for found in folder.descriptions for path in chain(*found.splits.values())}
        orphans = (info for info in _orphans(folder, lists.files) if posixpath.basename(info.key) not in named)
        return _Divided(splits, orphan_rejects(orphans), lists.all_findings())

    def _sampled_lines(self, folder: _Folder) -> Iterator[str]:
        for data in fetch_labels(self.store, islice(folder.label_files(), _FILES_SAMPLED)):
            with suppress(WrongEncoding):  # Converting reports it.
                text = decode_file(data, self.source.encoding) if isinstance(data, bytes) else ""
                yield from islice(filter(str.strip, text.splitlines()), _LINES_SAMPLED)

    def annotate(
        self, path: str, image: StoredImage, files: Mapping[str, bytes], details: Mapping[str, Any]
    ) -> Annotated:
        """YOLO's trainers apply EXIF, so the fractions are those of the upright picture."""
        entry = Annotated(posixpath.basename(stem_of(path)), path, image.height, image.width, np.zeros(0), [], [])
        names = details["names"]
        boxes = []
        lines = decode_file(files.get("labels", b""), self.source.encoding).splitlines()
        if len(lines) > MAX_OBJECTS:
            message = f"it has {len(lines):,} lines, and the limit is {MAX_OBJECTS:,}. Cut the image into tiles."
            raise BadMedia("bad annotation", message)
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                label, box, outline, keypoints = parse_line(line, (image.width, image.height), details["points"])
                if names and not (label < len(names) and names[label]):
                    raise ValueError(f"has the class {label}, which is not among the {len(names):,} names")
            except ValueError as error:
                raise BadMedia("bad annotation", f"line {number}, {quoted(line, 60)}, {error}.") from None
            boxes.append([*box, math.nan, 0])
            entry.labels.append(label)
            entry.names.append(names[label] if names else str(label))
            entry.outlines.append(outline)
            entry.keypoints.append(keypoints)
        entry.boxes = np.array(boxes, float).reshape(-1, 6)
        return entry


def _orphans(folder: _Folder, lists: Collection[str | None]) -> Iterator[ObjectInfo]:
    """The text files that have no image, and are no list of images or of classes."""
    for info in folder.labels.orphans:
        if not (info.key in lists or _OTHER_TEXT.search(info.key) or CLASS_LIST.search(info.key)):
            yield info


def _is_labels(key: str) -> bool:
    return key.lower().endswith(".txt") and not is_readme(key)
