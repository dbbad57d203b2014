"""What `init` does alike for several kinds of source with pictures."""

from collections.abc import Iterable, Mapping
from typing import Any

from tfr_ops.features.base import is_text
from tfr_ops.readers.base import Chunk, Piece
from tfr_ops.readers.drafting.draft import Draft, note_bad_records, note_low_values, open_reader
from tfr_ops.readers.drafting.sample import SourceSample, spread
from tfr_ops.readers.listing.splits import split_words
from tfr_ops.readers.pictures.path_splits import PathSplits
from tfr_ops.spec import Features
from tfr_ops.spec.features import MEDIA

_PIECES_SAMPLED = 2


def try_label_files(draft: Draft, features: Features | None = None) -> list[Piece]:
    """Tries some images, notes the bad records among them, and returns all the source's pieces."""
    reader = open_reader(draft)
    reader.features = features or {}
    reader.source = reader.source.model_copy(update={"uri": reader.store.uri()})  # All partitions' classes at once.
    pieces = list(reader.plan(draft.layout.objects))
    note_errors(draft, pieces[0].details["findings"])
    chunks = [chunk for chunk in reader.read(spread(pieces, _PIECES_SAMPLED)) if isinstance(chunk, Chunk)]
    rejects = [reject for chunk in chunks for reject in chunk.rejects]
    note_bad_records(draft, rejects, len(rejects) + sum(len(chunk.positions) for chunk in chunks), "images")
    note_low_values(draft, [finding for chunk in chunks for finding in chunk.findings])
    return pieces


def note_errors(draft: Draft, findings: Iterable[Mapping[str, Any]]) -> None:
    """Notes what will block a run, of the findings that a piece holds."""
    draft.notes += [finding["message"] for finding in findings if finding["severity"] == "error"]


def show_path_splits(draft: Draft, sample: SourceSample) -> None:
    """Writes `splits: true` for a table that names files in train/ and test/, so that a lone test/ counts later."""
    name = next((name for name, guess in draft.features.items() if guess.settings["type"] in MEDIA), None)
    if name not in sample.columns or not is_text(sample.columns[name].type):
        return
    tables = sample.files.unique().to_pylist()
    splits = PathSplits(tables, None, is_partitioned="{partition" in draft.layout.uri)
    splits.add(sample.columns[name].drop_null().to_pylist())
    if any(map(split_words, tables)):
        return
    if splits.doubt:  # `true` would confirm it unseen.
        draft.notes.append(splits.doubt.message)
    elif splits.names:
        comment = f"Its records name files in {', '.join(splits.names)}. With false, they are merged."
        draft.options["splits"] = True, comment
