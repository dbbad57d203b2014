"""What VOC and YOLO share: images that each have a file of labels with the same stem."""

import posixpath
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from tfr_ops.findings import Finding, Reject
from tfr_ops.media import BadMedia, StoredImage
from tfr_ops.readers.base import Chunk, Piece, Reader
from tfr_ops.readers.encodings import WRONG_ENCODING, WrongEncoding, decode_file
from tfr_ops.readers.image_column import fetch_files, fetch_images
from tfr_ops.readers.listing.folders import SPLIT_WORD
from tfr_ops.readers.pictures.detection import LABEL, Annotated, DetectionRecords, detection_features
from tfr_ops.spec import Features, Section
from tfr_ops.spill import SpilledDict
from tfr_ops.storage import ObjectInfo

_IMAGES_PER_PIECE = 200
_IMAGES_PER_UNIT = 1000  # However small they are, since a unit's plan lists them all.
_SPLIT_LISTS = ("test", "val", "valid", "validation", "train", "trainval")


class ClassOptions(Section):
    names: tuple[str, ...] | None = None
    """The classes, in the order of their numbers."""


class LabelFileReader(Reader):
    loads_images = True
    Options = ClassOptions
    first_label: int

    @classmethod
    def default_features(cls) -> Features:
        return detection_features()

    @abstractmethod
    def annotate(
        self, path: str, image: StoredImage, files: Mapping[str, bytes], details: Mapping[str, Any]
    ) -> Annotated:
        """`files` has the image's other files by their role, and `details` is the piece's.

        Raises BadMedia or WrongEncoding.
        """

    def pieces(
        self,
        images: Iterable[tuple[ObjectInfo, str, Mapping[str, ObjectInfo]]],
        orphans: Sequence[str],
        findings: list[Finding],
        **details: Any,
    ) -> Iterator[Piece]:
        """Each image comes with its split and its other files. `orphans` are the label files without an image."""
        first = {"orphans": list(orphans), "findings": [finding.model_dump() for finding in findings]}
        group: list[Any] = []
        size = 0
        for info, split, files in images:
            weight = max(info.size, self.source.unit_size // _IMAGES_PER_UNIT)
            if group and (size + weight > self.source.unit_size or len(group) == _IMAGES_PER_PIECE):
                yield _piece(group, size, details | first)
                group = []
                size = 0
                first = {}
            group.append([astuple(info)[:3], split, {role: astuple(file)[:3] for role, file in files.items()}])
            size += weight
        yield _piece(group, size, details | first)

    def read(self, pieces: Sequence[Piece]) -> Iterator[Chunk]:
        return map(self._chunk, pieces)

    def _chunk(self, piece: Piece) -> Chunk:
        entries = piece.details["images"]
        records = DetectionRecords(self.features, self.first_label)
        images = fetch_images(self, self.store, (ObjectInfo(*info) for info, _, _ in entries))
        contents = fetch_files(self.store, (ObjectInfo(*info) for _, _, files in entries for info in files.values()))
        absent = "no image has its stem. Add the image, or remove the file."
        rejects = [
            Reject(file=key, reason="image not found", message=absent) for key in piece.details.get("orphans", ())
        ]
        findings = [Finding(**fields) for fields in piece.details.get("findings", ())]
        paths = []
        splits = []
        for ((path, *_), split, roles), image in zip(entries, images, strict=True):
            files = {role: next(contents) for role in roles}
            try:
                valid = {role: _checked(data) for role, data in files.items()}
                records.add(self.annotate(path, _checked(image), valid, piece.details), _checked(image))
            except WrongEncoding as error:
                file = roles["labels"][0]
                rejects.append(Reject(file=file, reason=WRONG_ENCODING, message=f"it {error}"))
                findings.append(error.finding(file))
                continue
            except BadMedia as fault:
                file = roles["labels"][0] if fault.reason == "bad annotation" and "labels" in roles else path
                rejects.append(Reject(file=file, reason=fault.reason, message=fault.message))
                continue
            records.counts["labels_absent"] += "labels" not in roles
            paths.append(path)
            splits.append(split)
        return records.chunk(
            pa.array(paths, pa.string()),
            np.zeros(len(paths), np.int64),
            findings,
            splits=pa.array(splits, pa.string()),
            rejects=rejects,
            classes={LABEL: dict(enumerate(piece.details["names"], self.first_label))},
        )

    def listed_splits(self, lists: Sequence[ObjectInfo], names_of: Callable[[str], list[str]]) -> Mapping[str, str]:
        """The split of each image that train.txt, val.txt or test.txt lists. One in several lists is held out."""
        splits = SpilledDict[str]()
        for split in _SPLIT_LISTS:
            for info in lists:
                if posixpath.basename(info.key).lower().removeprefix("autosplit_") != f"{split}.txt":
                    continue
                for name in chain.from_iterable(map(names_of, self.text_lines(info))):
                    if name not in splits:
                        splits[name] = "train" if split == "trainval" else split
        return splits

    def text_lines(self, info: ObjectInfo) -> list[str]:
        """The lines of a file that are not blank."""
        text = self.text(info.key, self.store.read(info.key, etag=info.etag))
        return [line.strip() for line in text.splitlines() if line.strip()]

    def text(self, key: str, data: bytes) -> str:
        """The text of a file that concerns all images. If it cannot be decoded, the run stops."""
        try:
            return decode_file(data, self.source.encoding)
        except WrongEncoding as error:
            raise error.about(self.store.uri(key)) from None


def stem_of(key: str) -> str:
    return posixpath.splitext(key)[0]


def folder_split(key: str) -> str | None:
    """The split that the innermost of its folders is named for, as train/, valid/ or val2017/."""
    for folder in reversed(key.split("/")[:-1]):
        if match := SPLIT_WORD.search(folder):
            return "train" if match[1].lower() == "training" else match[1].lower()
    return None


def unlisted_finding(count: int) -> list[Finding]:
    return Finding.counted("source_splits", 'Images that no split lists, which are in the split "unlisted"', count)


def _checked(value: Any) -> Any:
    if isinstance(value, BadMedia):
        raise value
    return value


def _piece(images: list[Any], size: int, details: dict[str, Any]) -> Piece:
    key = ""
    if images:
        (key, _, _), _, _ = images[0]
    return Piece(key=key, size=max(1, size), etag="", details=details | {"images": images})
