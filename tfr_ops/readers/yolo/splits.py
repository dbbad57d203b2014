"""The splits that a data.yaml or an obj.data gives. What it leaves out is not read."""

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from tfr_ops.findings import SKIPPED, Finding, Reject, quoted
from tfr_ops.media import named_as_image
from tfr_ops.readers.base import Reader
from tfr_ops.readers.listing.files import glob_regex
from tfr_ops.readers.listing.folders import folder_split
from tfr_ops.readers.pictures.pairing import Samples, anchored, closest, folders_above, shared_end
from tfr_ops.readers.pictures.split_lists import (
    SplitClaim,
    SplitList,
    claims_of,
    divide,
    last_resort,
    lines_of,
    role_of,
    split_error,
)
from tfr_ops.readers.yolo.description import Description
from tfr_ops.spill import Spilled
from tfr_ops.storage import ObjectInfo

_ABSOLUTE = re.compile(r"/|~|[a-zA-Z][\w+.-]*:/")
_LIST = re.compile(r"\.(txt|lst|list)$", re.I)
_FIRST_WILD_PART = re.compile(r"(^|/)(?=[^/]*[*?])")
_LONG_WORD = re.compile(r"(?<![^/])(?:(val)id(?:ation)?|(train|test)ing)(?![^/])")
_DARKNETS_TEST = "test.txt"


class ListedPlace(NamedTuple):
    """A folder, a list or an image that a description gives to a split."""

    description: Description
    split: str
    path: str
    """As it is written."""
    key: str | None
    """None if it was not found."""
    file: ObjectInfo | None = None
    """Set unless it is a folder."""

    @property
    def is_list(self) -> bool:
        return self.file is not None and not named_as_image(self.file.key)

    @property
    def folder(self) -> str:
        """The path up to any wildcard."""
        return _cut_at_wildcard(self.path)[0]

    @property
    def target(self) -> str:
        """Its key, with the part of a glob that follows it."""
        glob = _cut_at_wildcard(self.path)[1]
        return posixpath.join(str(self.key), glob) if glob else str(self.key)

    def describe(self) -> str:
        return f"{self.description.info.key} gives {quoted(self.path, 200)} as `{self.split}`"


class Locator:
    """Finds what a description's paths mean in the source, though they were written for another machine."""

    def __init__(self, reader: Reader, objects: Sequence[ObjectInfo], images: Samples) -> None:
        self._store = reader.store
        self._objects = objects
        self._folders = {above for folder in images.folders for above in folders_above(f"{folder}/")}

    def places(self, description: Description) -> list[ListedPlace]:
        places = []
        for split, paths in description.splits.items():
            for path in paths:
                start, glob = _cut_at_wildcard(path)
                folder = None if _LIST.search(path) else self._match(description, start, self._folders)
                file = self.file(description, path) if folder is None and not glob else None
                places.append(ListedPlace(description, split, path, file.key if file else folder, file))
        places = _without_collisions(places)
        return self._with_test_list(description, places) if description.is_darknets and places else places

    def resolve(self, description: Description) -> set[tuple[str, str]]:
        """Each role with what it leads to. A folder that is absent leads to nothing."""
        places = self.places(description)
        found = {(role_of(place.split), place.target) for place in places if place.key is not None}
        return found | {(place.split, place.path) for place in places if place.key is None and _LIST.search(place.path)}

    def _with_test_list(self, description: Description, places: list[ListedPlace]) -> list[ListedPlace]:
        """Darknet has no key for a test split. Its list is test.txt, whether `valid` names that or another."""
        file = self.file(description, _DARKNETS_TEST)
        if file is None or any(place.split == "test" for place in places):
            return places
        others = [place for place in places if place.key != file.key or role_of(place.split) == "train"]
        return [*others, ListedPlace(description, "test", _DARKNETS_TEST, file.key, file)]

    def file(self, description: Description, path: str) -> ObjectInfo | None:
        """A file that the source's pattern does not match is found only where the description says."""
        name = posixpath.basename(path).casefold()
        namesakes = {info.key: info for info in self._objects if posixpath.basename(info.key).casefold() == name}
        if key := self._match(description, path, namesakes):
            return namesakes[key]
        if not _LIST.search(path):
            return None
        return next(filter(None, map(self._store.stat, _exact_keys(description, path))), None)

    def _match(self, description: Description, path: str, keys: Collection[str]) -> str | None:
        """The key where the path leads. Else the one at the longest end of it, or the only one that ends like it."""
        full = posixpath.normpath(path if _ABSOLUTE.match(path) else posixpath.join(description.root, path))
        exact = _exact_keys(description, path)
        from_root = exact[:1] if not _ABSOLUTE.match(full) else []
        by_spelling: dict[str, list[str]] = {}
        for key in keys:
            by_spelling.setdefault(_plain_spelling(key), []).append(key)
        for key in [*from_root, *anchored(full, folders_above(description.info.key)), *exact]:
            if key in keys:
                return key
            if len(respelt := by_spelling.get(_plain_spelling(key), [])) == 1:
                return respelt[0]
        name = posixpath.basename(full)
        alike = closest(full, [key for key in keys if posixpath.basename(key).casefold() == name.casefold()])
        # Any split's folder may end in images/, so that name alone says nothing.
        is_telling = len(alike) == 1 and (name.lower() != "images" or shared_end(full, alike[0]) > 1)
        return alike[0] if is_telling or (len(alike) == 1 and path.strip("./") == name) else None


class DescribedSplits:
    """`labelled` has the keys of the images that have label files."""

    def __init__(
        self, reader: Reader, images: Samples, labelled: Collection[str], places: Sequence[ListedPlace]
    ) -> None:
        self._places = [place for place in places if place.key is not None]
        self._scopes = tuple({_scope(place.description, images) for place in places})
        names = _split_names(self._places)
        kept = [place for place in self._places if place.split in names]
        lists = [_as_list(reader, place, names[place.split]) for place in kept if place.is_list]
        claims = claims_of(images, lists)
        claims += [_claim_of(images, place, names[place.split]) for place in kept if not place.is_list]
        self._fix = last_resort(folder_split(f"{folder}/") for folder in images.folders)
        division = divide(claims, self._fix)
        self._by_image = division.by_sample
        absent_roles = {role_of(place.split) for place in places if place.key is None and reader.source.partitioned}
        self.holds_out = bool({*map(role_of, self._by_image.values()), *absent_roles} - {"train"})
        """Whether it keeps any image from train. A folder that a partition lacks may be in another."""
        left_out = Spilled(key for key in images.keys if self.split_of(key) is None)
        self.findings = division.findings + self._not_found(places, any(key in labelled for key in left_out))
        self.findings += Finding.skipped(f"Images in none of the splits of {places[0].description.info.key}", left_out)
        # A list above the partitions names the images of all of them.
        self.rejects = [] if reader.source.partitioned else list(_absent(claims))
        """The lines of its lists that name no image."""

    def split_of(self, key: str) -> str | None:
        """None for an image that is left out. One in a folder that no description speaks for goes by its folder."""
        if split := self._by_image.get(key):
            return split
        return None if key.startswith(self._scopes) else folder_split(key) or "train"

    @property
    def has_folders(self) -> bool:
        return any(place.file is None for place in self._places)

    def _not_found(self, places: Sequence[ListedPlace], leaves_labels_out: bool) -> list[Finding]:
        """Roboflow names a folder for each split, also for one without images. That is a fault only if it hides any."""
        findings = []
        for place in places:
            if place.key is not None:
                continue
            message = f"{place.describe()}, which is not in the source, or could be several of its folders."
            may_list_a_part = _LIST.search(place.path) and self.has_folders
            if leaves_labels_out or may_list_a_part or not self._places:
                findings.append(split_error(f"{message} Add it, or correct the path.", self._fix))
            else:
                findings.append(Finding(check=SKIPPED, feature=place.split, severity="warning", message=message))
        return findings


def _cut_at_wildcard(path: str) -> tuple[str, str]:
    """The folder in which a glob starts, and the rest of it. The rest is empty if it is no glob."""
    match = _FIRST_WILD_PART.search(path)
    return (path[: match.start()] or ".", path[match.end() :].rstrip("/")) if match else (path, "")


def _plain_spelling(key: str) -> str:
    """Windows ignores case, and valid/ is often renamed to val/."""
    return _LONG_WORD.sub(r"\1\2", key.casefold())


def _exact_keys(description: Description, path: str) -> list[str]:
    """Where Ultralytics looks: from `path`, or beside the file. Roboflow writes a "../" too many."""
    starts = [posixpath.join(description.folder, description.root), description.folder]
    joined = (posixpath.join(start, tail) for start in starts for tail in (path, path.removeprefix("../")))
    keys = ("" if key == "." else key for key in map(posixpath.normpath, joined))
    return [key for key in dict.fromkeys(keys) if not (_ABSOLUTE.match(key) or key.startswith(".."))]


def _without_collisions(places: list[ListedPlace]) -> list[ListedPlace]:
    """Different paths that lead to one place only by their ends, as a/images and b/images may, do not lead there."""

    def is_guessed_twice(place: ListedPlace) -> bool:
        if place.key in _exact_keys(place.description, place.folder):
            return False
        others = (other.folder for other in places if other.key == place.key)
        return any(not _is_same_path(place.folder, other) for other in others)

    return [place._replace(key=None, file=None) if is_guessed_twice(place) else place for place in places]


def _is_same_path(one: str, other: str) -> bool:
    shorter, longer = sorted((f"/{posixpath.normpath(path).strip('./')}" for path in (one, other)), key=len)
    return _plain_spelling(longer).endswith(_plain_spelling(shorter))


def _scope(description: Description, images: Samples) -> str:
    """What the keys of the images that it speaks for begin with. A description in config/ speaks for all."""
    prefix = posixpath.join(description.folder, "")
    return prefix if any(f"{folder}/".startswith(prefix) for folder in images.folders) else ""


def _split_names(places: Sequence[ListedPlace]) -> dict[str, str]:
    """The name of each split by its key. `val: valid/images` is called valid, since that is a word for the same."""
    keys: dict[str, set[str]] = {}
    for place in places:
        keys.setdefault(place.split, set()).add(place.target)
    names = {}
    for split, of_split in keys.items():
        word, *other_words = {folder_split(f"{key}/") for key in of_split}
        is_named_for_it = word is not None and not other_words and role_of(word) == role_of(split)
        repeats_val = role_of(split) == "test" and of_split in (keys.get("val"), keys.get("valid"))
        if is_named_for_it or not repeats_val:
            names[split] = word if word and is_named_for_it else split.replace("training", "train")
    return names


def _as_list(reader: Reader, place: ListedPlace, split: str) -> SplitList:
    assert place.file is not None
    starts = (posixpath.dirname(place.file.key), *_exact_keys(place.description, "."))
    return SplitList(split, place.file.key, lines_of(reader, place.file), starts)


def _claim_of(images: Samples, place: ListedPlace, split: str) -> SplitClaim:
    prefix = posixpath.join(str(place.key), "")
    keys = Spilled(key for key in images.keys if key.startswith(prefix) or key == place.key)
    if glob := _cut_at_wildcard(place.path)[1]:
        pattern = re.compile(f"{glob_regex(glob)}(/.+)?", re.I)
        keys = Spilled(key for key in keys if pattern.fullmatch(key.removeprefix(prefix)))
    return SplitClaim(split, place.description.info.key, keys)


def _absent(claims: Sequence[SplitClaim]) -> Iterator[Reject]:
    for claim in claims:
        for line in claim.absent:
            message = f"it lists {quoted(line, 200)}, which is not in the source. Add the image, or remove the line."
            yield Reject(file=claim.file, reason="image not found", message=message)
