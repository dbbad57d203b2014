"""Which of a COCO source's files are read, and where their images are."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from tfr_ops.media import named_as_image
from tfr_ops.readers.base import Pins, Reader
from tfr_ops.readers.image_paths import find_images, image_store, images_start
from tfr_ops.readers.pictures.pairing import anchored
from tfr_ops.storage import ObjectInfo, Store

_TASKS = ("instances", "person_keypoints", "stuff", "panoptic", "labels", "image_info", "captions")
"""COCO and CVAT write a file for each, about the same images. The first has the most boxes."""
_TASK_FILE = re.compile(rf"(.*/)?({'|'.join(_TASKS)})(?:_([^/]+))?\.json", re.I)
_FOREIGN = re.compile(r"[/\\]|[a-zA-Z][\w+.-]*:[/\\]")
_OUTSIDE = "path outside the source", "it leads outside the annotations' images. Set source.images to their folder."


def annotation_files(objects: Sequence[ObjectInfo]) -> tuple[list[ObjectInfo], list[ObjectInfo]]:
    """The JSON files to read, and those of other tasks, which would repeat the images."""
    files = [info for info in objects if info.key.lower().endswith(".json")]
    tasks = {
        info.key: ((match[1], match[3]), _TASKS.index(match[2].lower()))
        for info in files
        if (match := _TASK_FILE.fullmatch(info.key))
    }
    best = dict(sorted(tasks.values(), key=lambda task: -task[1]))
    others = {key for key, (subset, rank) in tasks.items() if rank > best[subset] or _TASKS[rank] == "captions"}
    read = [info for info in files if info.key not in others]
    return (read, [info for info in files if info.key in others]) if read else (files, [])


def companion_file(info: ObjectInfo, task: str, objects: Sequence[ObjectInfo]) -> ObjectInfo | None:
    """The file of another task about the same images: captions_X.json for instances_X.json."""
    match = _TASK_FILE.fullmatch(info.key)
    if match is None or match[2] == task:
        return None
    key = f"{info.key[: match.start(2)]}{task}{info.key[match.end(2) :]}"
    return next((other for other in objects if other.key == key), None)


def folder_above(store: Store) -> str | None:
    """COCO's archives unpack to annotations/ and val2017/, so a source in annotations/ has its images beside it."""
    above, _, name = store.uri().rstrip("/").rpartition("/")
    return above if name.lower() == "annotations" and not above.endswith(":/") else None


def locate(
    reader: Reader, named: Mapping[str, Collection[str]], listed: Sequence[ObjectInfo], partition: str, *, above: bool
) -> Pins:
    """The image of each path that a file names.

    `above` is true if the reader's `source.images` is the `folder_above`, and not the spec's own.
    """
    source_folder = posixpath.basename(reader.store.uri().rstrip("/")) if above else ""
    given = images_start(reader.source, partition) if reader.source.images and not above else None

    def starts(file: str, places: list[str]) -> list[str]:
        folder = posixpath.dirname(posixpath.join(source_folder, file)) if given is None else given
        folders = (posixpath.normpath(posixpath.join(folder, place)) for place in places)
        return ["" if start == "." else start for start in folders if start.partition("/")[0] != ".."]

    def usual(file: str) -> list[str]:
        return starts(file, _usual_places(file) if given is None else [""])

    def every(file: str) -> list[str]:
        return starts(file, [place for place in _places(file) if given is None or not place.startswith("..")])

    pins = find_images(reader, named, folders=usual, listed=() if above else listed, partition=partition)
    if above:  # Nothing else in the folder above belongs to the source.
        for file, by_path in pins.items():
            allowed = tuple(f"{start}/" for start in every(file) if start)
            outside = [
                path for path, pin in by_path.items() if isinstance(pin, ObjectInfo) and not pin.key.startswith(allowed)
            ]
            by_path |= dict.fromkeys(outside, _OUTSIDE)
    lost = {file: paths for file, by_path in pins.items() if (paths := _written_elsewhere(by_path))}
    if lost:
        folders = {start for file in lost for start in every(file) if start or not above}
        known = {} if reader.source.images else {info.key: info for info in listed if named_as_image(info.key)}
        _match_tails(pins, lost, {file: every(file) for file in lost}, known or _list(image_store(reader), folders))
    return pins


def subset_of(file: str) -> str:
    """The X of instances_X.json."""
    return posixpath.basename(file)[: -len(".json")].rpartition("_")[2]


def _usual_places(file: str) -> list[str]:
    """Beside the file, in images/, or where COCO's own archives unpack: annotations/instances_X.json and X/."""
    subset = subset_of(file)
    return ["", "images", subset, f"images/{subset}", "../images", f"../{subset}", f"../images/{subset}", ".."]


def _places(file: str) -> list[str]:
    """The usual places, and those of FiftyOne, CVAT and converters from VOC and YOLO."""
    match = _TASK_FILE.fullmatch(file)
    subset = (match and match[3]) or posixpath.basename(file)[: -len(".json")]
    more = ["data", "JPEGImages", "imgs", "img", subset, f"images/{subset}", f"{subset}/images", f"{subset}2017"]
    return [*_usual_places(file), *more, *(f"../{place}" for place in more)]


def _written_elsewhere(pins: Mapping[str, object]) -> list[str]:
    """The paths to search for. If a file's other paths are right, a relative one that is not found is just absent."""
    lost = [path for path, pin in pins.items() if not isinstance(pin, ObjectInfo)]
    return lost if len(lost) == len(pins) else list(filter(_FOREIGN.match, lost))


def _list(store: Store, folders: Collection[str]) -> dict[str, ObjectInfo]:
    prefixes = {posixpath.join(folder, "") for folder in folders}
    outer = [prefix for prefix in prefixes if not prefix.startswith(tuple(prefixes - {prefix}))]
    return {info.key: info for prefix in outer for info in store.list(prefix)}


def _match_tails(
    pins: Pins, lost: Mapping[str, list[str]], starts: Mapping[str, list[str]], known: Mapping[str, ObjectInfo]
) -> None:
    """Pin each lost path to the image at the longest end of it, unless another path leads to that image too."""
    matches = {}
    for file, paths in lost.items():
        for path in paths:
            if key := next((key for key in anchored(path, starts[file]) if key in known), None):
                matches[file, path] = key
    claims = {
        (path, pin.key) for by_path in pins.values() for path, pin in by_path.items() if isinstance(pin, ObjectInfo)
    }
    uses = Counter(key for _, key in claims | {(path, key) for (_, path), key in matches.items()})
    for (file, path), key in matches.items():
        fault = f"it may be {key}, but so may another file_name. Give each image its path inside the source."
        pins[file][path] = known[key] if uses[key] == 1 else ("image not found", fault)
