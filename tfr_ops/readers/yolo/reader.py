"""YOLO, as Ultralytics, Roboflow and Darknet lay it out: a text file for each image, under the same keys as COCO."""

import math
import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import yaml

from tfr_ops.errors import DataError
from tfr_ops.findings import Finding, quoted
from tfr_ops.media import BadMedia, StoredImage, named_as_image
from tfr_ops.readers.base import Piece
from tfr_ops.readers.columns import wanted
from tfr_ops.readers.encodings import WrongEncoding, decode_file
from tfr_ops.readers.files import is_readme
from tfr_ops.readers.listing.folders import has_class_folders
from tfr_ops.readers.listing.samples import YOLO_LINES
from tfr_ops.readers.pictures.detection import Annotated
from tfr_ops.readers.pictures.label_files import (
    LabelFileReader,
    folder_split,
    stem_of,
    unlisted_finding,
)
from tfr_ops.readers.pictures.tables import tables_about
from tfr_ops.spill import Spilled, SpilledDict, spilled_set
from tfr_ops.storage import ObjectInfo, Store, fetch_ahead

_KIND_FOLDER = re.compile(r"(?<![^/])(images|labels)/", re.I)
_CLASS_LIST = re.compile(r"(^|/)(classes\.txt|[^/]+\.names|_darknet\.labels)$", re.I)
_OTHER_TEXT = re.compile(
    r"(^|/)(classes|(autosplit_)?(train|val|valid|validation|test|trainval)|readme[^/]*)\.txt$", re.I
)
_NAMES_KEY = re.compile(rb"^(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?names\s*:", re.M)
_MAX_CLASSES = 100_000
_MAX_YAML_SIZE = 2**22
_FILES_SAMPLED = 50
_MIN_LINES = 10
_MIN_SHARE_OF_BOXES = 0.8
_MIN_SHARE_TANGLED = 0.25
_SLACK = 0.02  # Of the image's side. Labellers draw a little past an edge.
_NO_LABELS = (
    "No image has a label file, so all would be taught as background. The labels of images/1.jpg are labels/1.txt or "
    "images/1.txt: let the source's uri include them. For an image without objects, write an empty file."
)
_BOXES_WITH_MORE = (
    "The labels look like boxes with further numbers, and were read as polygons. If those are keypoints, give "
    "data.yaml a kpt_shape; otherwise remove them. If they are polygons, accept the build."
)


class YoloReader(LabelFileReader):
    priority = 57
    first_label = 0

    @classmethod
    def recognises(cls, store: Store, objects: Sequence[ObjectInfo]) -> bool:
        if not any(info.size and _is_labels(info.key) for info in objects):
            return False
        images = SpilledDict((_name(info.key), info.key) for info in objects if named_as_image(info.key))
        files = Spilled(info for info in objects if info.size and _is_labels(info.key) and _name(info.key) in images)
        if not files or has_class_folders(Spilled(images.values())) or tables_about(store, objects):
            return False
        return any(YOLO_LINES.match(store.read(info.key, 0, 2**12)) for info in files[:3])

    def pin(self, objects: Sequence[ObjectInfo], partition: str) -> list[ObjectInfo]:
        """A listing leaves YAML files out, so data.yaml is pinned here."""
        return [info for info, _ in self._settings(objects)]

    def _settings(self, objects: Sequence[ObjectInfo]) -> list[tuple[ObjectInfo, dict[str, Any]]]:
        """The YAML file with `names` in the innermost folder, from the one that holds all the files upwards."""
        shared = posixpath.commonpath(
            list({posixpath.dirname(info.key) for info in objects if not is_readme(info.key)}) or [""]
        )
        folders = [shared.rsplit("/", up)[0] + "/" for up in range(shared.count("/") + 1) if shared]
        for folder in [*folders, ""]:
            if folder == posixpath.join(shared, ""):
                infos = [
                    info for info in self.store.list(folder) if re.fullmatch(r"[^/]+\.ya?ml", info.key[len(folder) :])
                ]
            else:
                infos = list(filter(None, (self.store.stat(f"{folder}{name}.yaml") for name in ("data", "dataset"))))
            for info in sorted(infos, key=lambda info: (info.key != f"{folder}data.yaml", info.key)):
                if content := self._parse_settings(info):
                    return [(info, content)]
        return []

    def _parse_settings(self, info: ObjectInfo) -> dict[str, Any] | None:
        data = self.store.read(info.key, 0, _MAX_YAML_SIZE, etag=info.etag)
        if not _NAMES_KEY.search(data.replace(b"\0", b"")):  # UTF-16 has a NUL beside each ASCII letter.
            return None
        text = self.text(info.key, data)
        try:
            content = yaml.load(text, yaml.BaseLoader)  # All is text, so a class may be called no or 007.
            names = content["names"]
            numbered = {int(at): name for at, name in (names.items() if isinstance(names, dict) else enumerate(names))}
            points = [int(side) for side in content.get("kpt_shape", ())]
            if isinstance(names, str) or not all(isinstance(name, str) for name in numbered.values()):
                raise ValueError("`names` is not a list")
            has_valid_points = not points or points[1:] in ([2], [3])
            if not has_valid_points or not all(0 <= at < _MAX_CLASSES for at in numbered):
                raise ValueError("a class's number or `kpt_shape` is out of range")
        except (yaml.YAMLError, ValueError, TypeError, KeyError) as error:
            cause = " ".join(str(error).split())
            raise DataError(f"{self.store.uri(info.key)} cannot be read ({cause}). Correct it.") from None
        return content | {
            "names": [numbered.get(at, "") for at in range(max(numbered, default=-1) + 1)],
            "points": points,
        }

    def plan(self, objects: Sequence[ObjectInfo]) -> Iterable[Piece]:
        settings = next((content for _, content in self._settings(objects)), {})
        names = self.options.names or settings.get("names") or self._listed_classes(objects)
        photos = Spilled(info for info in objects if named_as_image(info.key))
        named = spilled_set(_name(info.key) for info in photos)
        labels = SpilledDict((_name(info.key), info) for info in objects if _is_labels(info.key))
        others = Spilled(info for name, info in labels.items() if name not in named)
        listed = self.listed_splits([info for info in others if _OTHER_TEXT.search(info.key)], _ends)
        splits = Spilled(_split(info.key, listed, settings) for info in photos)
        images = (
            (info, split, {"labels": file} if (file := labels.get(_name(info.key))) else {})
            for info, split in zip(photos, splits, strict=True)
        )
        orphans = [info.key for info in others if not _OTHER_TEXT.search(info.key)]
        findings = unlisted_finding(splits.count("unlisted"))
        matched = (info for name, info in labels.items() if name in named)
        needs_labels = any(column.startswith("image/object/") for column in wanted(self.features))
        if needs_labels and photos and not any(name in named for name in labels):
            findings.append(Finding(check="labels_none", severity="error", message=_NO_LABELS))
        if not settings.get("points") and self._has_boxes_with_more(matched):
            findings.append(Finding(check="labels_unclear", severity="error", message=_BOXES_WITH_MORE))
        return self.pieces(images, orphans, findings, names=list(names), points=settings.get("points", []))

    def _has_boxes_with_more(self, files: Iterable[ObjectInfo]) -> bool:
        """Whether the labels are boxes with further numbers.

        One such line cannot be told from a polygon. But polygons vary in length, and seldom cross themselves.
        """
        sample = islice((info for info in files if info.size), _FILES_SAMPLED)
        texts = fetch_ahead(self._label_lines, sample)
        rows = [line.split()[1:] for lines in texts for line in lines]
        lengths = {len(row) for row in rows}
        if len(rows) < _MIN_LINES or len(lengths) > 1 or min(lengths) <= 4:
            return False
        try:
            outlines = np.array(rows, float).reshape(len(rows), -1, 2)
        except ValueError:  # Such lines are bad records.
            return False
        are_boxes = np.mean([_begins_like_a_box(outline) for outline in outlines]) >= _MIN_SHARE_OF_BOXES
        are_triangles = outlines.shape[1] == 3
        are_tangled = np.mean([_is_tangled(outline) for outline in outlines]) >= _MIN_SHARE_TANGLED
        return bool(are_boxes and (are_triangles or are_tangled))

    def _label_lines(self, info: ObjectInfo) -> list[str]:
        try:
            return self.text_lines(info)
        except WrongEncoding:  # Converting reports it.
            return []

    def _listed_classes(self, objects: Sequence[ObjectInfo]) -> list[str]:
        """Each folder may have a list of its own, to which classes were added over time."""
        files = [info for info in objects if _CLASS_LIST.search(info.key)]
        # Darknet's folder has the lists of other datasets too, such as voc.names.
        alike = (info for info in files if posixpath.basename(info.key) == posixpath.basename(files[0].key))
        lists = {info.key: self.text_lines(info) for info in alike}
        longest = max(lists, key=lambda key: len(lists[key]), default="")
        for key, names in lists.items():
            if any(name.casefold() != other.casefold() for name, other in zip(names, lists[longest], strict=False)):
                raise DataError(
                    f"{self.store.uri(longest)} and {key} number the classes differently. Export all labels with one "
                    "list. If they were, give that list as `options: {names: [...]}` in the source."
                )
        return lists.get(longest, [])

    def annotate(
        self, path: str, image: StoredImage, files: Mapping[str, bytes], details: Mapping[str, Any]
    ) -> Annotated:
        """YOLO's trainers apply EXIF, so the fractions are those of the upright picture."""
        entry = Annotated(posixpath.basename(stem_of(path)), path, image.height, image.width, np.zeros(0), [], [])
        names = details["names"]
        boxes = []
        text = decode_file(files.get("labels", b""), self.source.encoding)
        for number, line in enumerate(text.splitlines(), 1):
            if not line.strip():
                continue
            try:
                label, box, outline, keypoints = _parse_line(line, (image.width, image.height), details["points"])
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


def _parse_line(line: str, size: tuple[int, int], points: list[int]) -> tuple[int, list[float], Any, list[float]]:
    """The class, and in pixels the box as x, y, width and height, the polygons and the keypoints."""
    try:
        label, *numbers = map(float, line.split())
    except ValueError:
        raise ValueError("is not a row of numbers") from None
    if not (label.is_integer() and 0 <= label < _MAX_CLASSES and math.isfinite(sum(numbers))):
        raise ValueError("does not have a class from 0 and finite coordinates")
    values = np.array(numbers)
    outline = []
    keypoints = []
    if points and len(values) == 4 + math.prod(points):
        given = values[4:].reshape(points)
        visible = given[:, 2:] if points[1] == 3 else 2 * (given > 0).any(axis=1, keepdims=True)
        values = values[:4]
        keypoints = np.hstack([given[:, :2] * size, visible]).ravel().tolist()
    elif len(values) != 4 and (points or len(values) < 6 or len(values) % 2):
        raise ValueError("is neither a box, nor a polygon, nor the keypoints of data.yaml's kpt_shape")
    if values[:4].max() <= 1 and values[4:].max(initial=0) >= 2:  # A tracker's id, or a keypoint's visibility.
        raise ValueError("looks like a box with further numbers. Remove them, or give data.yaml a kpt_shape")
    if np.abs(values).max() > 2:
        raise ValueError("is in pixels. Divide by the image's width and height")
    pairs = values.reshape(-1, 2) * size
    if len(pairs) > 2:
        corner = pairs.min(axis=0)
        sides = np.ptp(pairs, axis=0)
        outline = [pairs.ravel().tolist()]
    elif pairs[1].min() < 0:
        raise ValueError("has a negative width or height")
    else:
        corner = pairs[0] - pairs[1] / 2
        sides = pairs[1]
    return int(label), [*corner, *sides], outline, keypoints


def _is_tangled(outline: np.ndarray) -> bool:
    """A polygon that does not cross itself turns exactly once around."""
    edges = np.roll(outline, -1, axis=0) - outline
    headings = np.arctan2(edges[:, 1], edges[:, 0])
    turns = (np.roll(headings, -1) - headings + math.pi) % math.tau - math.pi
    return not math.isclose(abs(turns.sum()), math.tau)


def _begins_like_a_box(outline: np.ndarray) -> bool:
    """Whether it is a box inside the image, with two further numbers or with points that lie in it."""
    centre, sides, *points = outline
    reach = sides / 2 + _SLACK
    is_in_image = (sides / 2 <= np.minimum(centre, 1 - centre) + _SLACK).all()
    labelled = [point for point in points if point.any()]
    return bool(is_in_image and (len(points) == 1 or all((abs(point - centre) <= reach).all() for point in labelled)))


def _split(key: str, listed: Mapping[str, str], settings: Mapping[str, Any]) -> str:
    """An image's split: by the lists, by its folder's name, or by the folders that data.yaml gives."""
    by_folder = folder_split(key)
    # Under train/ and val/ a name may occur twice, so there a list has to name the folder too.
    if split := _listed_split(key, listed, min_parts=2 if by_folder else 1) or by_folder:
        return split
    for split in ("train", "val", "test"):
        given = settings.get(split, [])
        for folder in [given] if isinstance(given, str) else given:
            if (tail := str(folder).strip("./")) and f"/{tail}/" in f"/{key}":
                return split
    return "unlisted" if listed else "train"


def _listed_split(key: str, listed: Mapping[str, str], min_parts: int) -> str | None:
    """A list's paths may start on another machine, so the longest end that it shares with the key counts."""
    return next((listed[end] for end in _ends(key) if end in listed and end.count("/") + 1 >= min_parts), None)


def _ends(path: str) -> list[str]:
    parts = _name(path.replace("\\", "/")).split("/")
    return ["/".join(parts[at:]) for at in range(len(parts))]


def _name(key: str) -> str:
    """What an image and its label file have in common."""
    return _KIND_FOLDER.sub("", stem_of(key))


def _is_labels(key: str) -> bool:
    return key.lower().endswith(".txt") and not is_readme(key)
