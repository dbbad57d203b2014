"""What VOC and YOLO share: images that each have a file of labels with the same stem."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple
from itertools import chain
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from tfr_ops.errors import DataError
from tfr_ops.findings import Finding, Reject
from tfr_ops.limits import PastLimit, check_size
from tfr_ops.media import BadMedia, StoredImage
from tfr_ops.readers.base import Chunk, Piece, Pin
from tfr_ops.readers.encodings import WRONG_ENCODING, WrongEncoding
from tfr_ops.readers.image_column import fetch_files, fetch_images
from tfr_ops.readers.pictures.detection import LABEL, Annotated, DetectionRecords, detection_features
from tfr_ops.readers.pictures.list_files import ListFollower, ListOptions
from tfr_ops.readers.pictures.pairing import Pairs
from tfr_ops.readers.pictures.texts import MAX_LABELS_SIZE
from tfr_ops.spec import Features
from tfr_ops.storage import ObjectInfo, Store

_IMAGES_PER_PIECE = 200
_IMAGES_PER_UNIT = 1000  # However small they are, since a unit's plan lists them all.


class ClassOptions(ListOptions):
    names: tuple[str, ...] | None = None
    """The classes, in the order of their numbers."""


class LabelFileReader(ListFollower):
    loads_images = True
    Options: ClassVar[type[BaseModel]] = ClassOptions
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
        rejects: Sequence[Reject],
        findings: list[Finding],
        **details: Any,
    ) -> Iterator[Piece]:
        """Each image comes with its split and its other files. `rejects` are about images that are absent."""
        first = {
            "rejects": [reject.model_dump(exclude_none=True) for reject in rejects],
            "findings": [finding.model_dump() for finding in findings],
        }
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
        return chain.from_iterable(map(self._chunks, pieces))

    def _chunks(self, piece: Piece) -> Iterator[Chunk]:
        entries = piece.details["images"]
        records = DetectionRecords(self.features, self.first_label)
        images = fetch_images(self, self.store, (ObjectInfo(*info) for info, _, _ in entries))
        labels = (ObjectInfo(*files["labels"]) for _, _, files in entries if "labels" in files)
        masks = (ObjectInfo(*files["mask"]) for _, _, files in entries if "mask" in files)
        contents = {"labels": fetch_labels(self.store, labels), "mask": fetch_files(self.store, masks)}
        rejects = [Reject(**fields) for fields in piece.details.get("rejects", ())]
        findings = [Finding(**fields) for fields in piece.details.get("findings", ())]
        splits: dict[str, str] = {}
        for ((path, *_), split, roles), image in zip(entries, images, strict=True):
            if records.is_full:
                yield self._chunk(piece, records, splits, rejects, findings)
                records = DetectionRecords(self.features, self.first_label)
                splits = {}
                rejects = []
                findings = []
            files = {role: next(contents[role]) for role in roles}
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
            splits[path] = split
        yield self._chunk(piece, records, splits, rejects, findings)

    def _chunk(
        self,
        piece: Piece,
        records: DetectionRecords,
        splits: dict[str, str],
        rejects: list[Reject],
        findings: list[Finding],
    ) -> Chunk:
        """`splits` has the split of each record, by its image."""
        return records.chunk(
            pa.array(list(splits), pa.string()),
            np.zeros(len(splits), np.int64),
            findings,
            splits=pa.array(list(splits.values()), pa.string()),
            rejects=rejects,
            classes={LABEL: dict(enumerate(piece.details["names"], self.first_label))},
        )


def fetch_labels(store: Store, files: Iterable[ObjectInfo]) -> Iterator[bytes | BadMedia]:
    """The content of each label file, or its fault."""
    return fetch_files(store, map(_unless_too_large, files))


def only_file(key: str, pairs: Pairs) -> ObjectInfo | None:
    """An image's file of one kind. Raises DataError if several fit it, since they may differ."""
    files = pairs.by_sample.get(key, [])
    if len(files) > 1:
        raise DataError(f"{files[0].key} and {files[1].key} both belong to {key}. Remove one of them.")
    return files[0] if files else None


def orphan_rejects(orphans: Iterable[ObjectInfo]) -> list[Reject]:
    message = "no image has its stem. Add the image, or remove the file."
    return [Reject(file=info.key, reason="image not found", message=message) for info in orphans]


def _unless_too_large(info: ObjectInfo) -> Pin:
    try:
        check_size(info.size, MAX_LABELS_SIZE)
    except PastLimit as error:
        return "bad annotation", f"it {error}"
    return info


def _checked(value: Any) -> Any:
    if isinstance(value, BadMedia):
        raise value
    return value


def _piece(images: list[Any], size: int, details: dict[str, Any]) -> Piece:
    key = ""
    if images:
        (key, _, _), _, _ = images[0]
    return Piece(key=key, size=max(1, size), etag="", details=details | {"images": images})
