"""Tries some files of a VOC, YOLO or audio folder, and adds what the format's default features leave out."""

from tfr_ops.inference.draft import Draft, note_bad_records, open_reader
from tfr_ops.inference.files import FILES_SAMPLED, audio_settings
from tfr_ops.inference.guess import Guess
from tfr_ops.inference.sample import spread
from tfr_ops.readers.base import Chunk
from tfr_ops.readers.image_column import fetch_files
from tfr_ops.storage import ObjectInfo

_PIECES_SAMPLED = 2


def check_label_files(draft: Draft) -> None:
    reader = open_reader(draft)
    reader.source = reader.source.model_copy(update={"uri": reader.store.uri()})  # All partitions' classes at once.
    pieces = list(reader.plan(draft.layout.objects))
    if draft.layout.format == "voc":
        draft.options["options"] = {"names": pieces[0].details["names"]}, "Numbered from 1. Add new ones at the end."
        if any("segmentationclass/" in info.key.lower() for info in draft.layout.objects):
            draft.features["image/mask"] = Guess({"type": "mask", "of": "image/encoded", "optional": True})
    elif points := pieces[0].details["points"]:
        draft.features["image/object/keypoints"] = Guess({"type": "float32", "shape": [None, points[0], 3]})
    chunks = [chunk for chunk in reader.read(spread(pieces, _PIECES_SAMPLED)) if isinstance(chunk, Chunk)]
    rejects = [reject for chunk in chunks for reject in chunk.rejects]
    note_bad_records(draft, rejects, len(rejects) + sum(len(chunk.positions) for chunk in chunks), "images")


def check_audio_folder(draft: Draft) -> None:
    reader = open_reader(draft)
    # With the spec's own uri, folders of dates are partitions and not classes.
    reader.source = reader.source.model_copy(update={"uri": draft.layout.uri})
    pieces = list(reader.plan(draft.layout.objects))
    tried = spread(pieces, FILES_SAMPLED)
    clips = fetch_files(reader.store, (ObjectInfo(piece.key, piece.size, piece.etag) for piece in tried))
    draft.features["audio"] = Guess(audio_settings([data for data in clips if isinstance(data, bytes)]))
    labelled = [bool(piece.details["label"]) for piece in pieces]
    if not any(labelled):
        del draft.features["label"]
    elif not all(labelled):
        draft.features["label"] = Guess({"type": "class_label", "optional": True}, "Some clips are in no class folder.")
