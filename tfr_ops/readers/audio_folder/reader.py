"""Sound clips in folders: `class/file`, or `split/class/file`."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa

from tfr_ops.findings import Finding, Reject
from tfr_ops.limits import in_chunks
from tfr_ops.media import BadMedia, named_as_image
from tfr_ops.media.audio import named_as_audio
from tfr_ops.readers.base import Chunk, Piece, object_of, piece_of
from tfr_ops.readers.endings import named_as_table
from tfr_ops.readers.files import is_readme
from tfr_ops.readers.image_column import fetch_files
from tfr_ops.readers.listing.folders import KIND_FOLDERS, places, split_by_place
from tfr_ops.readers.pictures.found_lists import FoundLists
from tfr_ops.readers.pictures.list_files import ListFollower, ListOptions, is_json_list
from tfr_ops.readers.pictures.pairing import Samples
from tfr_ops.spec import Feature, Features
from tfr_ops.spill import Spilled
from tfr_ops.storage import ObjectInfo, Store

_CLIPS_PER_CHUNK = 32


class AudioFolderReader(ListFollower):
    priority = 45
    holds_files = True
    Options = ListOptions

    @classmethod
    def recognises(cls, store: Store, objects: Sequence[ObjectInfo]) -> bool:
        """False if a table lies among the clips: the source is then that table."""
        clips = sum(named_as_audio(info.key) for info in objects)
        others = Spilled(info.key for info in objects if not (named_as_audio(info.key) or is_readme(info.key)))
        names_clips = (named_as_table(key) or _names_clips(store, key) for key in others)
        return clips > sum(map(named_as_image, others)) and not any(names_clips)

    @classmethod
    def default_features(cls) -> Features:
        return {
            "audio": Feature(type="audio", sample_rate=16_000),
            "label": Feature(type="class_label"),
            "filename": Feature(type="string"),
        }

    def plan(self, objects: Sequence[ObjectInfo]) -> Iterable[Piece]:
        clips = Spilled(info for info in objects if named_as_audio(info.key))
        others = Spilled(info for info in objects if not (named_as_audio(info.key) or is_readme(info.key)))
        place_of = places((info.key for info in clips), self.source)
        placed = Spilled(info.key for info in clips if place_of(info.key))
        files = Spilled(chain(others, self.outer_lists(objects)))
        lists = FoundLists(self, Samples(placed, KIND_FOLDERS), files, split_by_place(place_of))
        skipped = [info.key for info in others if info.key not in lists.files]
        skipped += [info.key for info in clips if not place_of(info.key)]
        findings = lists.all_findings()
        findings += Finding.skipped("Files that are not WAV, FLAC, Ogg or MP3", skipped)
        notes = [finding.model_dump() for finding in findings]
        for info in clips:
            if place := place_of(info.key):
                details = {"split": lists.split_of(info.key), "label": place.label, "notes": notes}
                yield piece_of(info, details)
                notes = []

    def read(self, pieces: Sequence[Piece]) -> Iterator[Chunk]:
        contents = fetch_files(self.store, map(object_of, pieces))
        for group in in_chunks(zip(pieces, contents, strict=True), lambda clip: clip[0].size, _CLIPS_PER_CHUNK):
            valid = [(piece, data) for piece, data in group if isinstance(data, bytes)]
            files = pa.array([piece.key for piece, _ in valid], pa.string())
            columns = {
                "audio": pa.array([data for _, data in valid], pa.binary()),
                "label": pa.array([piece.details["label"] for piece, _ in valid], pa.string()),
                "filename": files,
            }
            yield Chunk(
                pa.table(columns),
                files,
                np.zeros(len(valid), np.int64),
                splits=pa.array([piece.details["split"] or "train" for piece, _ in valid], pa.string()),
                rejects=[
                    Reject(file=piece.key, reason=fault.reason, message=fault.message)
                    for piece, fault in group
                    if isinstance(fault, BadMedia)
                ],
                findings=[Finding(**fields) for piece, _ in group for fields in piece.details["notes"]],
            )


def _names_clips(store: Store, key: str) -> bool:
    if not key.lower().endswith(".json") or key.count("/") > 1:
        return False
    head = store.read(key, 0, 2**14)
    return sum(map(named_as_audio, head.decode(errors="replace").split('"'))) > 1 and not is_json_list(key, head)
