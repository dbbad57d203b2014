"""Tries some images of a folder, to see whether they have classes and how many are broken."""

from collections.abc import Sequence

from tfr_ops.findings import SKIPPED, quoted
from tfr_ops.readers.base import Chunk, Piece
from tfr_ops.readers.drafting.draft import (
    FILES_SAMPLED,
    IMAGES_SAMPLED,
    Draft,
    note_bad_records,
    note_low_values,
    open_reader,
)
from tfr_ops.readers.drafting.guess import Guess
from tfr_ops.readers.drafting.sample import spread
from tfr_ops.readers.endings import named_as_table
from tfr_ops.readers.pictures.colour_tables import COLOUR_TABLE_NAME
from tfr_ops.spec import Feature
from tfr_ops.spec.model import BadRecords
from tfr_ops.wording import listed


def check_image_folder(draft: Draft) -> None:
    tables = (info.key for info in draft.layout.objects if named_as_table(info.key))
    if table := next((key for key in tables if not COLOUR_TABLE_NAME.search(key)), None):
        draft.notes.append(f"{table} names none of the images, so it is skipped.")
    reader = open_reader(draft)
    # With the spec's own uri, folders of dates are partitions and not classes.
    reader.source = reader.source.model_copy(update={"uri": draft.layout.uri})
    reader.features = {"mask": Feature(type="mask", optional=True)}
    pieces = list(reader.plan(draft.layout.objects))
    masked = [piece for piece in pieces if "mask" in piece.details]
    chunks = [chunk for chunk in reader.read(spread(masked, FILES_SAMPLED)) if isinstance(chunk, Chunk)]
    if 2 * sum(len(chunk.positions) for chunk in chunks) > min(len(masked), FILES_SAMPLED):
        optional = {"optional": True} if len(masked) < len(pieces) else {}
        draft.features["mask"] = Guess({"type": "mask", "of": "image"} | optional)
    else:
        reader.features = {}
        pieces = list(reader.plan(draft.layout.objects))
    unlabelled = [piece.key for piece in pieces if "label" not in piece.details]
    findings = pieces[0].details.get("findings", ()) if pieces else ()
    warnings = [finding["message"] for finding in findings if finding["check"] != SKIPPED]
    draft.notes += warnings + _note_on_inner_folders(pieces)
    has_label_files = any(finding["check"] == "labels_left_out" for finding in findings)
    # Where files hold the labels, the one folder that has all the images is no class.
    if len(unlabelled) == len(pieces) or (
        has_label_files and len({piece.details.get("label") for piece in pieces}) == 1
    ):
        del draft.features["label"]
    elif len(unlabelled) > BadRecords().max_fraction * len(pieces):
        comment = (
            f"{len(unlabelled):,} of {len(pieces):,} images are in no class folder, such as {quoted(unlabelled[0])}."
        )
        draft.features["label"] = Guess(draft.features["label"].settings | {"optional": True}, comment)
        draft.notes.append(f"{comment} They have no label, so train on the others.")
    tried = spread(pieces, IMAGES_SAMPLED)
    rejects = []
    found = []
    for chunk in reader.read(tried):
        if isinstance(chunk, Chunk):
            rejects += chunk.rejects
            found += chunk.findings
    note_bad_records(draft, rejects, len(tried))
    note_low_values(draft, found)


def _note_on_inner_folders(pieces: Sequence[Piece]) -> list[str]:
    """Splits with unusual names, such as trn/ and tst/, look like classes that each hold the same folders."""
    inner: dict[str, set[str]] = {}
    for piece in pieces:
        if label := piece.details.get("label"):
            inner.setdefault(label, set()).add(piece.key.split("/")[-2])
    shared = set.intersection(*inner.values()) - inner.keys() if len(inner) > 1 else set()
    if len(shared) < 2:
        return []
    return [
        f"The classes are {listed(map(quoted, sorted(inner)))}, and each holds the folders "
        f"{listed(map(quoted, sorted(shared)))}. If those are the classes, name the outer ones train, val and test."
    ]
