"""The interface of a source format."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from tfr_ops.findings import Finding, Reject
from tfr_ops.media.keys import ImageKey
from tfr_ops.readers.notation import Marks, Notation
from tfr_ops.spec import Features, Section, Source
from tfr_ops.spec.origin import Origin
from tfr_ops.storage import ObjectInfo, Store

if TYPE_CHECKING:
    from tfr_ops.media.resizing import EarlyResizer

Pin = ObjectInfo | tuple[str, str]
"""The image that a path leads to, or the reason and the message why there is none."""
Pins = dict[str, dict[str, Pin]]
"""Each image's pin, by the file that names it and then by its path."""


class Piece(BaseModel, frozen=True):
    """A pinned source object, or those of its records that begin between `start` and `end`."""

    key: str
    """The object's key in the source's store."""
    size: int
    """That of the whole object, in bytes."""
    etag: str
    """Give it to the store's `read`, so that an object which has changed since it was listed is not read."""
    start: int = 0
    """Where the piece begins."""
    end: int | None = None
    """Where it ends. By default, with the object."""
    exact: bool = True
    """False where `start` may lie inside a record, so that the reader has to guess where the next begins."""
    details: dict[str, Any] = {}
    """Whatever else the reader found out while planning, as JSON."""

    @property
    def length(self) -> int:
        return (self.size if self.end is None else self.end) - self.start

    def starting_at(self, start: int) -> "Piece":
        """The piece from where a record is known to begin."""
        return self.model_copy(update={"start": start, "end": max(start, self.end or 0), "exact": True})

    @property
    def files(self) -> list[str]:
        """The files whose records it holds. A slice of records that name images may have several."""
        return [*self.details["slice_files"]] if "slice_files" in self.details else [self.key]


def piece_of(info: ObjectInfo, details: dict[str, Any] | None = None) -> Piece:
    """The whole object as one piece."""
    return Piece(key=info.key, size=info.size, etag=info.etag, details=details or {})


def object_of(piece: Piece) -> ObjectInfo:
    return ObjectInfo(piece.key, piece.size, piece.etag)


class Extent(BaseModel, frozen=True):
    """What a reader covered of a text file that was cut. By these, convert checks its guesses and numbers lines."""

    began: int
    ended: int
    lines: int


@dataclass
class Chunk:
    """Some records as the source has them."""

    table: pa.Table
    """A row for each record, under the source's column names."""
    files: str | pa.Array
    """The source-relative file of all records, or of each."""
    positions: np.ndarray
    """Identifies each record within its file, however the file is cut. The shuffle hashes it."""
    lines: np.ndarray | None = None
    """In a text file, each record's line, counted from 1 where the piece began. Otherwise its position is shown."""
    splits: pa.Array | None = None
    """The split of each record, where the source assigns them."""
    pins: Pins = field(default_factory=dict)
    """The images that the records name, as ingest found them."""
    follows_paths: bool = True
    """False where ingest has pinned no images, since the first records hold their own."""
    rejects: list[Reject] = field(default_factory=list)
    """Records that could not be read at all, and so are not in the table."""
    findings: list[Finding] = field(default_factory=list)
    unread: Sequence[str] = ()
    """Columns that the source has, and that no feature needs."""
    step_sizes: dict[str, set[int]] = field(default_factory=dict)
    """With no features declared: the columns that are sequences of steps, and how many values a step has."""
    int_or_float: set[str] = field(default_factory=set)
    """With no features declared: the columns that some Examples hold as integers, and others as floats."""
    sparse: bool = False
    """True where records name their own columns, so that a column that these lack need not be absent from the file."""
    has_folder_columns: bool = True
    """Whether folders such as day=2024-01-31/ in the files' names give columns."""
    keys_may_be_data: bool = False
    """True where the keys of nested values become dotted names, though they may be those of a map."""
    marks: Marks | None = None
    """Set where numbers are written for people, and so may have a decimal comma or marks between thousands."""
    is_padded: bool | None = None
    """In a CSV, whether the spaces around its cells were dropped."""
    notation: Notation | None = None
    """The notation of the whole file. Without it, the chunk's own values decide."""
    looks: dict[ImageKey, list[bytes]] = field(default_factory=dict)
    """For each image that was decoded on the way, by its stored bytes: for each copy, a LOOKS record and its name."""
    classes: dict[str, dict[int, str]] = field(default_factory=dict)
    """For each column of labels that the source numbers itself, the name of each number."""

    def file_of(self, row: int) -> str:
        return self.files if isinstance(self.files, str) else self.files[row].as_py()

    def file_findings(self) -> list[Finding]:
        """Its findings, each with the name of its file."""
        if isinstance(self.files, str):
            return [finding.about(self.files) for finding in self.findings]
        return self.findings

    def reject(
        self, row: int, reason: str, message: str, feature: str | None = None, record: str | None = None
    ) -> Reject:
        """The quarantine's entry for one of its records.

        Args:
            row: The record's place in the table.
            reason: The kind of fault, free of values.
            message: What is wrong with this record.
            feature: The column at fault, if it is one.
            record: The columns of it that may be shown, as JSON.
        """
        reject = Reject(file=self.file_of(row), reason=reason, message=message, feature=feature, record=record)
        if self.lines is not None:
            reject.line = int(self.lines[row])
        else:
            reject.index = int(self.positions[row])
        return reject


class Reader(ABC):
    """Bad data never raises: it becomes rejects and findings. The same bytes always give the same chunks.

    Args:
        store: Where the source's objects are.
        source: The spec's `source`.
        features: The declared features. There are none while `init` looks at the source.
    """

    loads_images: ClassVar[bool] = False
    """True if image files are its own business, and its chunks hold them checked and ready to be stored."""
    holds_files: ClassVar[bool] = False
    """True if it is given all of the source's files, and its binary columns hold their content, still unchecked."""
    priority: ClassVar[int] = 100
    """Where several readers recognise a source, the highest wins. The built-in file formats are lower."""
    Options: ClassVar[type[BaseModel]] = Section
    """What the spec may give it under `source.options`."""
    resizers: "Mapping[str, EarlyResizer]" = {}
    """The resizer of each feature that `resize` follows. They use the pixels that are decoded to check an image."""
    hidden: frozenset[str] = frozenset()
    """The features that the spec drops, hashes or replaces. No finding may quote their values, nor other columns'."""

    def __init__(self, store: Store, source: Source, features: Features) -> None:
        self.store = store
        self.source = source
        self.features = features

    @cached_property
    def options(self) -> Any:
        return Origin("the spec", Path.cwd()).parse(self.Options, self.source.options, ("source", "options"))

    @classmethod
    @abstractmethod
    def recognises(cls, store: Store, objects: Sequence[ObjectInfo]) -> bool:
        """Whether a source that names no format has this one, by its names and a few small reads.

        Args:
            store: Where the objects are.
            objects: Those that the source's pattern matches.
        """

    @classmethod
    def default_features(cls) -> Features:
        return {}

    def pin(self, objects: Sequence[ObjectInfo], partition: str) -> Sequence[ObjectInfo]:
        """The images that these objects name. They are inputs too. Called before `plan`.

        Args:
            objects: The partition's source objects.
            partition: Its name.
        """
        return []

    def plan(self, objects: Sequence[ObjectInfo]) -> Iterable[Piece]:
        """Pieces in the order of the records. A format that can be read from the middle cuts large objects.

        Args:
            objects: The partition's source objects.
        """
        return map(piece_of, objects)

    @abstractmethod
    def read(self, pieces: Sequence[Piece]) -> Iterator[Chunk | Extent]:
        """Chunks of a few megabytes, with at least the declared columns; with no features declared, all of them.

        A piece of a cut file comes alone. Where `exact` can be false, the last item is the piece's Extent.

        Args:
            pieces: Some of what `plan` has returned.
        """
