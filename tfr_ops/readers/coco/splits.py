"""The split of each image of a COCO source."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain

import pyarrow as pa

from tfr_ops.findings import Finding
from tfr_ops.media import named_as_image
from tfr_ops.readers.base import Chunk, Pin, Pins
from tfr_ops.readers.coco.file import CocoFile
from tfr_ops.readers.listing.folders import KIND_FOLDERS, SPLIT_WORD
from tfr_ops.readers.pictures.found_lists import FoundLists
from tfr_ops.readers.pictures.list_files import ListFollower, is_json_list
from tfr_ops.readers.pictures.pairing import Samples
from tfr_ops.readers.pictures.path_splits import PathSplits
from tfr_ops.spill import Spilled
from tfr_ops.storage import ObjectInfo

_HEAD_SIZE = 2**10


class ImageSplits:
    """The first of these that gives splits counts: the names of the annotation `files`, the `split` that images state,
    and lists beside the files together with the folders in `file_name`. All files are added first.
    """

    def __init__(self, reader: ListFollower, objects: Sequence[ObjectInfo], files: list[str]) -> None:
        self._reader = reader
        self._objects = objects
        self._source = reader.source
        self._by_file = _named_splits(files)
        self._stated = set[str | None]()
        self._paths = PathSplits(files, reader.source.splits, is_partitioned=reader.source.partitioned)
        self._lists: FoundLists | None = None
        self.list_findings: list[Finding] = []

    def add(self, coco: CocoFile) -> None:
        self._stated.update(coco.splits.get(image) for image, *_ in coco.images)
        self._paths.add(path for _, path, *_ in coco.images if isinstance(path, str))

    def follow_lists(self, pins: Pins) -> None:
        if self._source.splits is False or self._by_file or self._are_stated:
            return
        pinned = chain.from_iterable(by_path.items() for by_path in pins.values())
        paths = {pin.key: path for path, pin in pinned if isinstance(pin, ObjectInfo)}
        files = chain(self._objects, self._reader.outer_lists(self._objects))
        others = Spilled(info for info in files if info.key not in pins and self._may_be_list(info))
        samples = Samples(list(paths), KIND_FOLDERS)
        lists = FoundLists(self._reader, samples, others, lambda key: self._by_path(paths[key]))
        if lists.files:
            self._lists = lists
            self.list_findings = lists.all_findings()

    def assign(self, chunk: Chunk, pins: Mapping[str, Pin]) -> None:
        """Replaces the splits that the chunk's images state by the ones that count."""
        if chunk.splits is None:
            return
        paths = chunk.table["path"].to_pylist()
        if self._source.splits is False:
            splits = ["train"] * len(paths)
        elif self._by_file:
            splits = [self._by_file.get(str(chunk.files), "train")] * len(paths)
        elif self._are_stated:
            splits = [split or "train" for split in chunk.splits.to_pylist()]
        elif self._lists:
            pinned = (pins[path] for path in paths)
            splits = [self._lists.split_of(pin.key) if isinstance(pin, ObjectInfo) else "train" for pin in pinned]
        else:
            splits = [self._by_path(path) or "train" for path in paths]
            chunk.findings += self._paths.findings(splits) if self._paths.names else []
        chunk.splits = pa.array(splits, pa.string())

    @cached_property
    def _are_stated(self) -> bool:
        """A whole source that states one split has none, but a partition may be held out."""
        has_word = any(map(SPLIT_WORD.search, filter(None, self._stated)))
        return has_word and (len(self._stated) > 1 or bool(self._source.splits) or self._source.partitioned)

    def _by_path(self, path: str) -> str | None:
        return self._paths.split_of(path) if self._paths.names else None

    def _may_be_list(self, info: ObjectInfo) -> bool:
        if info.key.lower().endswith(".json"):  # Most are annotations for other tasks.
            return is_json_list(info.key, self._reader.store.read(info.key, 0, _HEAD_SIZE, etag=info.etag))
        return not named_as_image(info.key)


def _named_splits(files: list[str]) -> dict[str, str]:
    """The split of each file, if files or their folders are named for different splits."""
    words = {file: [match[1].lower() for match in SPLIT_WORD.finditer(file)] for file in files}
    splits = {file: named[-1] for file, named in words.items() if named}
    return splits if len(set(splits.values())) > 1 else {}
