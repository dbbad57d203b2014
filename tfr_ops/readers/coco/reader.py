"""COCO detection, as one record an image under the keys of the TensorFlow Object Detection API."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain

import ijson
import numpy as np
import pyarrow as pa

from tfr_ops.findings import Finding, Reject, quoted, some_of
from tfr_ops.limits import PastLimit
from tfr_ops.media import BadImage, BadMedia
from tfr_ops.media.boxes import COCO_KEYPOINTS
from tfr_ops.readers.base import Chunk, Piece, Pin, Pins
from tfr_ops.readers.coco.file import BOX_FIELDS, CocoFile
from tfr_ops.readers.coco.layout import annotation_files, companion_file, folder_above, locate
from tfr_ops.readers.coco.splits import ImageSplits
from tfr_ops.readers.columns import wanted
from tfr_ops.readers.encodings import WrongEncoding
from tfr_ops.readers.frozen import FrozenChunk
from tfr_ops.readers.image_column import Cell, fetch_images, paths_by_file
from tfr_ops.readers.image_paths import image_store
from tfr_ops.readers.linked import LinkedReader
from tfr_ops.readers.pictures.detection import CAPTION, LABEL, Annotated, DetectionRecords, detection_features
from tfr_ops.readers.pictures.list_files import ListFollower, ListOptions
from tfr_ops.spec import Features, Source
from tfr_ops.spill import Spilled
from tfr_ops.storage import ObjectInfo, Store

_LISTED = pa.schema(
    {"id": pa.string(), "path": pa.string(), "height": pa.int64(), "width": pa.int64(), "boxes": pa.binary()}
    | {"labels": pa.list_(pa.int64()), "names": pa.list_(pa.string()), "more": pa.string()}
)
_IMAGES_PER_CHUNK = 5000
_COMPANION_TASKS = {"caption": "captions", "keypoints": "person_keypoints"}
_SAMPLE = 2**17


class CocoReader(LinkedReader, ListFollower):
    priority = 60
    loads_images = True
    Options = ListOptions

    def __init__(self, store: Store, source: Source, features: Features) -> None:
        self._above = None if source.images else folder_above(store)
        super().__init__(store, source.model_copy(update={"images": source.images or self._above}), features)

    @classmethod
    def recognises(cls, store: Store, objects: Sequence[ObjectInfo]) -> bool:
        for info in sorted(annotation_files(objects)[0], key=lambda info: -info.size)[:3]:
            head = store.read(info.key, 0, _SAMPLE)
            if re.search(rb'"(images|annotations|categories)"\s*:\s*\[', head):
                info = store.as_content(info)
            ends = head + store.read(info.key, max(_SAMPLE, info.size - _SAMPLE), info.size, etag=info.etag)
            lists = set(re.findall(rb'"(images|annotations|categories)"\s*:\s*\[', ends))
            one_object = re.match(rb"(\xef\xbb\xbf)?\s*\{", head) and not re.search(rb"\}\s*\n\{", head)
            if one_object and len(lists) > 1 and re.search(rb'"(file_name|image_id)"', ends):
                return True
        return False

    @classmethod
    def default_features(cls) -> Features:
        return detection_features()

    def locate(self, named: Mapping[str, Collection[str]], listed: Sequence[ObjectInfo], partition: str) -> Pins:
        """The images that each file's paths lead to."""
        return locate(self, named, listed, partition, above=self._above is not None)

    def look_up(
        self, named: Iterable[tuple[str, str]], listed: Sequence[ObjectInfo], partition: str
    ) -> Iterable[ObjectInfo]:
        self._pins = self.locate(paths_by_file(named), listed, partition)
        pins = (pin for by_path in self._pins.values() for pin in by_path.values())
        return {pin.key: pin for pin in pins if isinstance(pin, ObjectInfo)}.values()

    def pin_of(self, file: str, path: str) -> Pin:
        return self._pins[file][path]

    def cells(self, chunk: Chunk) -> list[list[Cell]]:
        return [chunk.table["path"].to_pylist()]

    def records(self, objects: Sequence[ObjectInfo]) -> Iterator[Chunk]:
        files, _ = annotation_files(objects)
        self._splits = ImageSplits(self, objects, [info.key for info in files])
        for info in files:
            parsed = info
            try:
                coco = CocoFile(self.store, info, self.source.encoding, self._fields)
                for parsed in self._companions(info, objects):
                    coco.add_from(CocoFile(self.store, parsed, self.source.encoding, self._fields - {"segmentation"}))
            except WrongEncoding as error:
                yield _error_chunk(info.key, f"{parsed.key} {error}", error.check)
                continue
            except PastLimit as error:
                yield _error_chunk(info.key, f"{parsed.key} {error}")
                continue
            except ijson.JSONError as error:
                cause = (str(error).splitlines() or [""])[0].rstrip(".")
                yield _error_chunk(
                    info.key,
                    f"{parsed.key} is not valid JSON ({cause}). Check that it was written in full.",
                )
                continue
            if coco.images and not coco.categories and coco.boxes:
                yield _error_chunk(
                    info.key, f"{info.key} has no categories. Let source.uri name only the files of detections."
                )
            elif coco.images or coco.boxes:
                self._splits.add(coco)
                yield from _listed(info.key, coco)

    def pin(self, objects: Sequence[ObjectInfo], partition: str) -> Sequence[ObjectInfo]:
        images = super().pin(objects, partition)
        self._splits.follow_lists(self._pins)
        return Spilled(chain(images, self.outer_lists(objects)))

    def with_splits(self, frozen: FrozenChunk) -> FrozenChunk:
        chunk = frozen.chunk()
        self._splits.assign(chunk, self._pins.get(str(chunk.files), {}))
        return FrozenChunk.of(chunk)

    @property
    def _fields(self) -> set[str]:
        """What the features need of an annotation, besides its box."""
        columns = wanted(self.features)
        needs = {"caption": CAPTION in columns, "keypoints": COCO_KEYPOINTS in columns}
        needs["segmentation"] = any(feature.type == "mask" for feature in self.features.values())
        return {field for field, is_needed in needs.items() if is_needed}

    def _companions(self, info: ObjectInfo, objects: Sequence[ObjectInfo]) -> list[ObjectInfo]:
        tasks = [task for field, task in _COMPANION_TASKS.items() if field in self._fields]
        return [file for task in tasks if (file := companion_file(info, task, objects))]

    def plan(self, objects: Sequence[ObjectInfo]) -> Iterable[Piece]:
        files, others = annotation_files(objects)
        used = [other for info in files for other in self._companions(info, objects)]
        for number, piece in enumerate(super().plan(objects)):
            findings = []
            if number == 0:
                findings = other_tasks_note([info for info in others if info not in used]) + _repeated(self._pins)
                findings += self._splits.list_findings
            piece.details["findings"] = [finding.model_dump() for finding in findings]
            yield piece

    def read(self, pieces: Sequence[Piece]) -> Iterator[Chunk]:
        for piece, listed in zip(pieces, super().read(pieces), strict=True):
            assert isinstance(listed, Chunk)
            listed.findings += [Finding(**fields) for fields in piece.details.get("findings", ())]
            yield self._with_images(listed)

    def _with_images(self, listed: Chunk) -> Chunk:
        entries = listed.table.to_pylist()
        pins = (listed.pins[str(listed.files)][entry["path"]] for entry in entries)
        records = DetectionRecords(self.features)
        rows = []
        for row, (entry, image) in enumerate(zip(entries, fetch_images(self, image_store(self), pins), strict=True)):
            boxes = np.frombuffer(entry.pop("boxes")).reshape(-1, BOX_FIELDS)
            more = json.loads(entry.pop("more", None) or "{}")
            try:
                if isinstance(image, BadImage):
                    raise image
                records.add(Annotated(**entry, boxes=boxes, **more), image)
                rows.append(row)
            except BadMedia as fault:
                message = f"{quoted(entry['path'], 200)}: {fault.message}"
                listed.rejects.append(listed.reject(row, reason=fault.reason, message=message))
        splits = listed.splits and listed.splits.take(pa.array(rows, pa.int64()))
        return records.chunk(
            listed.files,
            listed.positions[rows],
            listed.findings,
            splits=splits,
            rejects=listed.rejects,
            classes=listed.classes,
        )


def other_tasks_note(files: Sequence[ObjectInfo]) -> list[Finding]:
    return Finding.skipped("Annotations for other tasks than detection", [info.key for info in files])


def _repeated(pins: Pins) -> list[Finding]:
    """An error if several annotation files list one image."""
    images_by_file = {
        file: {pin.key for pin in by_path.values() if isinstance(pin, ObjectInfo)} for file, by_path in pins.items()
    }
    uses = Counter(key for images in images_by_file.values() for key in images)
    repeated = {key for key, count in uses.items() if count > 1}
    files = some_of([file for file, images in images_by_file.items() if images & repeated])
    what = (
        f"Let source.uri name only the annotations to read. Images that are repeated, as several of {files} list them"
    )
    findings = Finding.counted("images_repeated", what, len(repeated))
    # Each copy would have only its own file's boxes, and may be in another split.
    return [finding.model_copy(update={"severity": "error"}) for finding in findings]


def _error_chunk(file: str, message: str, check: str = "source") -> Chunk:
    finding = Finding(check=check, severity="error", message=message)
    return Chunk(_LISTED.empty_table(), file, np.zeros(0, np.int64), findings=[finding])


def _listed(file: str, coco: CocoFile) -> Iterator[Chunk]:
    """Each image that the file lists, with its annotations and the split that it states."""
    uses = Counter(image[0] for image in coco.images)
    categories = list(coco.used)
    known = {category for category in coco.categories if re.fullmatch(r"-?\d{1,18}", category)}
    rejects = [
        Reject(
            file=file,
            reason="image not listed",
            message=f'annotations name the image {quoted(image_id)}, not in "images".',
        )
        for image_id in coco.boxes
        if image_id not in uses
    ]
    classes = {LABEL: {int(category): coco.categories[category] for category in sorted(known)}}
    for first in range(0, max(1, len(coco.images)), _IMAGES_PER_CHUNK):
        entries = []
        positions = []
        for index, (image, path, height, width) in enumerate(coco.images[first : first + _IMAGES_PER_CHUNK], first):
            boxes = np.array(coco.boxes.get(image, ()), float).reshape(-1, BOX_FIELDS)
            labels = [categories[int(place)] for place in boxes[:, -1]]
            fault = coco.faults.get(image)
            if not isinstance(path, str) or not path:
                fault = "the image has no file_name."
            elif uses[image] > 1:
                fault = f"several images have the id {quoted(image)}."
            elif unknown := [label for label in labels if label not in known]:
                fault = f'the category_id {quoted(unknown[0])} is not an integer id with a name in "categories".'
            elif not all(isinstance(caption, str) for caption in coco.captions.get(image, ())):
                fault = "one of its captions is not text."
            if fault:
                message = f"{quoted(path, 200)}: {fault}"
                rejects.append(Reject(file=file, index=index, reason="bad annotation", message=message))
                continue
            names = [coco.categories[label] for label in labels]
            values = image, path, height, width, boxes.tobytes(), list(map(int, labels)), names, coco.more(image)
            entries.append(dict(zip(_LISTED.names, values, strict=True)))
            positions.append(index)
        table = pa.Table.from_pylist(entries, _LISTED)
        splits = pa.array([coco.splits.get(entry["id"]) for entry in entries], pa.string())
        yield Chunk(table, file, np.array(positions, np.int64), splits=splits, rejects=rejects, classes=classes)
        rejects = []
        classes = {}
