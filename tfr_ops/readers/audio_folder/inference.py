"""Tries some clips of a folder, to see their sample rate and whether they have classes."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from tfr_ops.media import BadMedia
from tfr_ops.media.audio import normalise_audio
from tfr_ops.readers.base import object_of
from tfr_ops.readers.drafting.draft import FILES_SAMPLED, Draft, open_reader
from tfr_ops.readers.drafting.guess import Guess, Settings
from tfr_ops.readers.drafting.sample import spread
from tfr_ops.readers.image_column import fetch_files
from tfr_ops.readers.pictures.inference import note_errors
from tfr_ops.spec.features import MAX_SAMPLE_RATE, MIN_SAMPLE_RATE


def check_audio_folder(draft: Draft) -> None:
    reader = open_reader(draft)
    # With the spec's own uri, folders of dates are partitions and not classes.
    reader.source = reader.source.model_copy(update={"uri": draft.layout.uri})
    pieces = list(reader.plan(draft.layout.objects))
    note_errors(draft, pieces[0].details["notes"] if pieces else ())
    tried = spread(pieces, FILES_SAMPLED)
    clips = fetch_files(reader.store, map(object_of, tried))
    draft.features["audio"] = Guess(audio_settings([data for data in clips if isinstance(data, bytes)]))
    labelled = [bool(piece.details["label"]) for piece in pieces]
    if not any(labelled):
        del draft.features["label"]
    elif not all(labelled):
        draft.features["label"] = Guess({"type": "class_label", "optional": True}, "Some clips are in no class folder.")


def audio_settings(clips: Sequence[bytes]) -> Settings:
    """An audio feature with the clips' commonest rate, or the nearest to it that a feature may have."""
    rates = Counter[int]()
    for data in clips:
        with suppress(BadMedia):
            rates[normalise_audio(data, None).source_rate] += 1
    rate = rates.most_common(1)[0][0] if rates else 16_000
    return {"type": "audio", "sample_rate": min(max(rate, MIN_SAMPLE_RATE), MAX_SAMPLE_RATE)}
