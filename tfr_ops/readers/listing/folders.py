"""What the folders of an image source mean: splits, classes, or only where the images and their labels are kept."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from tfr_ops.readers.endings import ARCHIVE_ENDING
from tfr_ops.spec import Source
from tfr_ops.spill import spilled_set

SPLIT_WORD = re.compile(
    r"(?<![a-z])(train(ing)?|test(ing)?|val(id|idate|idation)?|eval(uation)?|dev|holdout)(set)?(?![a-z])", re.I
)
_DATED_SPLIT = re.compile(r"(train|val|test)_?20\d\d", re.I)
_ONLY_IMAGES = re.compile(r"(jpeg|png)images|obj_\w+_data", re.I)
_IMAGES = re.compile(rf"images?|imgs?|{_ONLY_IMAGES.pattern}", re.I)
_MAYBE_IMAGES = re.compile(r"photos|pictures|pics|frames|data", re.I)
_LABELS = re.compile(
    r"(labels?|annotations?|masks?|captions?)([_-]\w+)?|anns?|xmls?|gt|ground_?truth|segmentation\w*", re.I
)
_SPLITS_MASKS = re.compile(r"(train|val|valid|validation|test)[_-]?(labels?|masks?|annot\w*|gt)", re.I)
KIND_FOLDERS = re.compile(
    rf"(?<![^/])({_IMAGES.pattern}|{_MAYBE_IMAGES.pattern}|{_LABELS.pattern})/"
    r"|((?<=train)|(?<=val)|(?<=valid)|(?<=validation)|(?<=test))[_-]?(images?|imgs?|labels?|masks?|annot\w*|gt)(?=/)",
    re.I,
)
"""What images/train/ and masks/train/ differ in, or train/ and train_labels/."""
_LABEL_FILE = re.compile(r"\.(txt|json|xml|caption|cls|mat|npy|pts)$", re.I)
_LABEL_LIST = re.compile(r"(?<![a-z])(annotations?|b?boxes|bbox|captions?)(?![a-z])[^/]*$", re.I)

Folder = tuple[str, ...]


class ImagePlace(NamedTuple):
    split: str | None
    label: str | None


def places(keys: Iterable[str], source: Source) -> Callable[[str], ImagePlace | None]:
    """A function that gives the split and the class of any of these images, or None for a mask."""
    skip = _partition_depth(source.uri)

    @lru_cache(1024)
    def folder_of(path: str) -> Folder:
        return tuple(name for name in path.split("/")[skip:] if name and not ARCHIVE_ENDING.search(name))

    listed = {folder_of(key.rpartition("/")[0]) for key in keys}
    plain = _without_repeats(listed, source.partitioned)
    folders = set(plain.values())
    containers = _containers(folders, source.partitioned)
    folders = {folder for folder in folders if not _holds_masks(folder, containers)}
    folders = {folder for folder in folders if not any(map(_SPLITS_MASKS.fullmatch, folder))} or folders
    wrappers = _wrapper_depth(folders, containers, source.partitioned)
    has_splits = _has_splits({folder[wrappers:] for folder in folders})
    by_folder = {}
    for folder in folders:
        start = wrappers + 1 if has_splits else wrappers
        split = split_name(folder[wrappers]) if has_splits and folder[wrappers:] else None
        # What lies above VOC's JPEGImages is a release or a project.
        start = max([start, *(at for at, name in enumerate(folder) if _ONLY_IMAGES.fullmatch(name))])
        classes = (folder[at] for at in range(start, len(folder)) if folder[: at + 1] not in containers)
        by_folder[folder] = ImagePlace(split, next(classes, None))
    if not has_splits and all(_DATED_SPLIT.fullmatch(place.label or "") for place in by_folder.values()):
        by_folder = {
            folder: ImagePlace(str(place.label)[:-4].rstrip("_").lower(), None) for folder, place in by_folder.items()
        }

    def place_of(key: str) -> ImagePlace | None:
        folder = folder_of(key.rpartition("/")[0])
        return by_folder.get(plain.get(folder, folder))

    return place_of


def split_by_place(place_of: Callable[[str], ImagePlace | None]) -> Callable[[str], str | None]:
    """A function that gives only the split."""
    return lambda key: place.split if (place := place_of(key)) else None


def has_class_folders(keys: Sequence[str]) -> bool:
    """Whether folders give these files several classes. The numbered folders of a sharded download are none."""
    labels = {place.label for place in map(places(keys, Source(uri="/")), keys) if place and place.label}
    return len({label for label in labels if not (label.isdigit() and len(label) > 4)}) > 1


def folder_split(key: str) -> str | None:
    """The split that the innermost of its folders is named for, as train/, valid/ or val2017/."""
    for folder in reversed(key.split("/")[:-1]):
        if match := SPLIT_WORD.search(folder):
            return "train" if match[1].lower() == "training" else match[1].lower()
    return None


def partition_folder(key: str, source: Source) -> str:
    """The folders at the start of a key that belong to its partition. It is empty for a file above them."""
    return "/".join(key.split("/")[:-1][: _partition_depth(source.uri)])


def label_file_test(others: Sequence[str], images: Collection[str]) -> Callable[[str], bool]:
    """Whether one of the other files holds boxes, captions or the like: for one image, or as a list for many."""
    wanted = spilled_set(posixpath.basename(posixpath.splitext(key)[0]) for key in others if _LABEL_FILE.search(key))
    possible = (stem for key in (images if wanted else ()) for stem in (key, posixpath.splitext(key)[0]))
    stems = spilled_set(stem for stem in possible if posixpath.basename(stem) in wanted)
    names = spilled_set(map(posixpath.basename, stems))

    def is_label(key: str) -> bool:
        stem = posixpath.splitext(key)[0]
        *folders, name = stem.split("/")
        if not _LABEL_FILE.search(key):
            return False
        is_in_label_folder = any(map(_LABELS.fullmatch, folders)) and name in names
        return is_in_label_folder or stem in stems or bool(_LABEL_LIST.search(key))

    return is_label


def _children(folders: set[Folder]) -> dict[Folder, set[str]]:
    children: dict[Folder, set[str]] = {}
    for folder in folders:
        for at, name in enumerate(folder):
            children.setdefault(folder[:at], set()).add(name)
    return children


def _without_repeats(folders: set[Folder], partitioned: bool) -> dict[Folder, Folder]:
    """An archive that is unpacked into a folder of its own name gives seg_train/seg_train/ or Train/training_set/."""
    children = _children(folders)
    inner_names = Counter(name for parent, names in children.items() if parent for name in names)

    def repeats(path: Folder) -> bool:
        if len(path) < 2 or len(children[path[:-1]]) > 1:
            return False
        # A partition or a split may have just one of the classes, and that may be called train.
        if path not in children and (partitioned or inner_names[path[-1]] > 1):
            return False
        outer, inner = path[-2:]
        are_splits = SPLIT_WORD.search(outer) and SPLIT_WORD.search(inner) and path in children
        return outer.casefold() == inner.casefold() or bool(are_splits)

    return {folder: tuple(name for at, name in enumerate(folder, 1) if not repeats(folder[:at])) for folder in folders}


def _containers(folders: set[Folder], partitioned: bool) -> set[Folder]:
    """Folders such as images/. A class may have that name too, but then it has other classes beside it somewhere."""
    children = _children(folders)
    classes = {
        name
        for names in children.values()
        if sum(not _LABELS.fullmatch(name) for name in names) > 1
        for name in names
        if not _ONLY_IMAGES.fullmatch(name)
    }
    return {
        (*parent, name)
        for parent, names in children.items()
        for name in names - classes
        # A partition may have just one of the classes.
        if _IMAGES.fullmatch(name) or (_MAYBE_IMAGES.fullmatch(name) and len(names) == 1 and not partitioned)
    }


def _holds_masks(folder: Folder, containers: set[Folder]) -> bool:
    """Whether it is in masks/ or the like, beside images/."""
    return any(
        _LABELS.fullmatch(name) and any(container[:-1] == folder[:at] for container in containers)
        for at, name in enumerate(folder)
    )


@lru_cache(16)
def _partition_depth(uri: str) -> int:
    """How many folders at the start of a key belong to its partition. Keys start at the first wildcard's folder."""
    parts = re.sub(r"\{partition[^}]*\}", lambda match: "{}" + "/{}" * match[0].count("/"), uri).split("/")
    wild = [at for at, part in enumerate(parts) if re.search(r"\{\}|[*?]|\[.+\]", part)]
    return max((at + 1 - wild[0] for at in wild if "{}" in parts[at]), default=0)


def _wrapper_depth(folders: set[Folder], containers: set[Folder], partitioned: bool) -> int:
    """How many folders hold nothing but one another, as an unpacked archive's do."""
    depth = 0
    while folders and all(len(folder) > depth + 1 for folder in folders):
        shared, *others = {folder[: depth + 1] for folder in folders}
        if others or (shared not in containers and (partitioned or SPLIT_WORD.search(shared[-1]))):
            break
        depth += 1
    return depth


def _has_splits(folders: set[Folder]) -> bool:
    """A class may be called "train" or "eye test" too, so a name alone makes no split."""
    tops = {folder[0] for folder in folders if folder}
    if all(len(folder) < 2 for folder in folders):
        rests = {SPLIT_WORD.sub("", top) if SPLIT_WORD.search(top) else None for top in tops}
        are_alike = len(tops) > 1 and len(rests) == 1 and None not in rests  # As train_images and test_images are.
        return rests == {""} or (are_alike and not all(map(_DATED_SPLIT.fullmatch, tops)))
    splits = set(filter(SPLIT_WORD.search, tops))
    inside = {folder[1] for folder in folders if folder[1:] and folder[0] in splits}
    outside = {folder[1] for folder in folders if folder[1:] and folder[0] not in splits}
    return splits == tops or len(splits) > 1 or bool(inside & outside)


def split_name(folder: str) -> str:
    return re.sub(r"[^a-z0-9_]", "_", folder.lower())[:64]
