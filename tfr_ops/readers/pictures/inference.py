"""Tries some images of a folder with label files."""

from tfr_ops.readers.base import Chunk, Piece
from tfr_ops.readers.drafting.draft import Draft, note_bad_records, open_reader
from tfr_ops.readers.drafting.sample import spread

_PIECES_SAMPLED = 2


def try_label_files(draft: Draft) -> list[Piece]:
    """Notes the bad records among them, and returns all the source's pieces."""
    reader = open_reader(draft)
    reader.source = reader.source.model_copy(update={"uri": reader.store.uri()})  # All partitions' classes at once.
    pieces = list(reader.plan(draft.layout.objects))
    chunks = [chunk for chunk in reader.read(spread(pieces, _PIECES_SAMPLED)) if isinstance(chunk, Chunk)]
    rejects = [reject for chunk in chunks for reject in chunk.rejects]
    note_bad_records(draft, rejects, len(rejects) + sum(len(chunk.positions) for chunk in chunks), "images")
    return pieces
