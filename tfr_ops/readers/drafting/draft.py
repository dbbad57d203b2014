"""A spec in the making, and its text as YAML."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tfr_ops.findings import FULL_VALUES, LOW_VALUES, Finding, Reject
from tfr_ops.readers import reader_class
from tfr_ops.readers.base import Reader
from tfr_ops.readers.drafting.guess import Guess
from tfr_ops.readers.listing.files import Listing
from tfr_ops.spec import Source
from tfr_ops.spec.model import BadRecords
from tfr_ops.spec.yaml_text import entry
from tfr_ops.storage import ObjectInfo

IMAGES_SAMPLED = 300
FILES_SAMPLED = 20
_KINDS_SHOWN = 4
_PERCENT_WITH_ROOM = 150
"""A proposed limit of bad records is half as much again as the sample has."""


class SourceLayout(NamedTuple):
    uri: str
    """The source's uri as the spec will have it, with any date pattern and glob."""
    format: str
    listing: Listing
    objects: Sequence[ObjectInfo]
    comment: str = ""
    left_out: Sequence[str] = ()
    """The files of other kinds, which the glob does not match."""


@dataclass
class Draft:
    name: str
    destination: str
    layout: SourceLayout
    options: dict[str, tuple[Any, str]] = field(default_factory=dict)
    """The options under `source`, each with a comment."""
    features: dict[str, Guess] = field(default_factory=dict)
    held_out: dict[str, str] = field(default_factory=dict)
    """The condition of each split that a column names, apart from train."""
    feature_lists: list[str] = field(default_factory=list)
    """The features that the source holds as the feature lists of SequenceExamples."""
    source_checks: dict[str, str] = field(default_factory=dict)
    """The files under `validation.source`."""
    basis: str = ""
    """The spec's first comment, which says how much of the source was read."""
    bad_fraction: float = 0
    """The share of the sampled records that are bad."""
    notes: list[str] = field(default_factory=list)
    """What the user should check."""

    @property
    def encoding(self) -> str | None:
        return self.options["encoding"][0] if "encoding" in self.options else None

    def note_on(self, column: str, note: str) -> None:
        self.notes.append(f'Column "{column}": {note}')

    def forget_notes_on(self, column: str) -> None:
        self.notes[:] = [note for note in self.notes if not note.startswith(f'Column "{column}":')]

    def merge_features(self, parts: Sequence[str], name: str, merged: Guess) -> None:
        """Puts one feature in the place of the first of these, and removes the others."""
        features = {}
        for old_name, guess in self.features.items():
            if old_name in parts:
                features[name] = merged
            else:
                features[old_name] = guess
        self.features = features

    def text(self) -> str:
        lines = [f"# {self.basis}"] if self.basis else []
        lines += [entry("name", self.name), "source:"]
        options = {"uri": (self.layout.uri, self.layout.comment), "format": (self.layout.format, ""), **self.options}
        lines += [entry(key, value, comment, indent=2) for key, (value, comment) in options.items()]
        lines += [entry("destination", self.destination, f"The dataset is <destination>/{self.name}."), "features:"]
        for name, (settings, comment, _) in self.features.items():
            lines.append(entry(name, settings if len(settings) > 1 else settings["type"], comment, indent=2))
        if self.layout.format in ("coco", "yolo"):
            lines += ["  # If the objects have outlines:", "  # image/mask: {type: mask, of: image/encoded}"]
        if self.layout.format == "image_folder":
            lines += ["# To train on it, you may want:", "# transforms: [resize: {size: [224, 224]}]"]
        if self.feature_lists:
            lines += ["shards:  # As in the source, so that its parser reads these too.", "  record: sequence_example"]
            lines.append(entry("feature_lists", self.feature_lists, indent=2))
        if self.source_checks:
            lines += ["validation:", "  source:  # On the records as they are read, before any transform."]
            lines += [entry(key, uri, indent=4) for key, uri in self.source_checks.items()]
        if self.held_out:
            lines += ["splits:  # The source says so. All other records are in train.", "  where:"]
            lines += [entry(name, condition, indent=4) for name, condition in self.held_out.items()]
        elif "splits" not in self.options and self.layout.format not in ("coco", "voc", "yolo", "dataset"):
            lines += ["# To hold records out, by their values, so that they keep their split when a file is edited:"]
            lines.append("# splits: {fractions: {train: 0.9, eval: 0.1}}")
        if self.bad_fraction > BadRecords().max_fraction:
            lines.append(
                f"# {self.bad_fraction:.1%} of the sampled records are bad, which blocks a run. To allow that:"
            )
            allowed = min(1, math.ceil(_PERCENT_WITH_ROOM * self.bad_fraction) / 100)
            lines.append(f"# bad_records: {{max_fraction: {allowed}}}")
        return "\n".join(lines) + "\n"


def open_reader(draft: Draft) -> Reader:
    layout = draft.layout
    options = {key: value for key, (value, _) in draft.options.items()}
    source = Source(uri=layout.listing.uri, format=layout.format, **options)
    return reader_class(layout.format)(layout.listing.store, source, {})


def note_low_values(draft: Draft, findings: Sequence[Finding]) -> None:
    """Notes that most of the sampled images of 16 bits have low values, where the feature has to be an image."""
    low = sum(finding.count or 0 for finding in findings if finding.check == LOW_VALUES)
    full = sum(finding.count or 0 for finding in findings if finding.check == FULL_VALUES)
    if low > full:
        draft.notes.append(
            f"{low:,} of the sampled images have low values in 16 bits, which an `image` would lose. That blocks a "
            "run. Scale them to the full range. To keep the numbers, list the files in a CSV and give that to `init`."
        )


def note_bad_records(draft: Draft, rejects: list[Reject], read: int, what: str = "records") -> None:
    if rejects:
        draft.bad_fraction = min(1, draft.bad_fraction + len(rejects) / read)
        note = f"At least {len(rejects):,} of {read:,} sampled {what} are bad."
        if draft.bad_fraction > BadRecords().max_fraction:
            note += " That blocks a run; the spec shows how to allow it."
        draft.notes.append(note)
    for kind, count in Counter(reject.kind for reject in rejects).most_common(_KINDS_SHOWN):
        example = next(reject for reject in rejects if reject.kind == kind)
        draft.notes.append(f'{count:,} with the reason "{example.reason}", such as {example.describe()}')
