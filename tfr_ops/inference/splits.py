"""Shows the splits that a source's files are named for, or that one of its columns gives."""

import re

from tfr_ops.features.base import is_text
from tfr_ops.findings import errors_among
from tfr_ops.readers import reader_class
from tfr_ops.readers.drafting.draft import Draft
from tfr_ops.readers.drafting.sample import SourceSample
from tfr_ops.readers.listing.companions import table_files
from tfr_ops.readers.listing.folders import SPLIT_WORD
from tfr_ops.readers.listing.splits import source_splits
from tfr_ops.readers.opening import open_listing
from tfr_ops.storage import StoreAccess

_SPLIT_COLUMN = re.compile(r"(data(set)?[ _-]?)?(split|subset|set|partition|usage|phase)|dataset", re.IGNORECASE)


def follow_split_column(draft: Draft, sample: SourceSample) -> None:
    """A column such as `split`, whose values are train and the names of other splits, divides the records."""
    for name in filter(_SPLIT_COLUMN.fullmatch, draft.features):
        values = sample.columns.get(name)
        if values is None or not is_text(values.type) or "splits" in draft.options:
            continue
        words = {word.lower() for word in values.unique().drop_null().to_pylist()}
        held_out = sorted(words - {"train", "training"})
        if held_out and len(held_out) < len(words) and all(map(SPLIT_WORD.fullmatch, held_out)):
            draft.held_out = {word: f"lower(\"{name}\") = '{word}'" for word in held_out}
            return


def show_splits(draft: Draft) -> None:
    """It looks within one partition, as a run does. Partitions that are called train and test are no splits."""
    layout = draft.layout
    if layout.format in ("dataset", "audio_folder") or reader_class(layout.format).loads_images:
        return
    listing = open_listing(layout.uri, layout.format, StoreAccess.from_environment("source"), encoding=draft.encoding)
    partitions = listing.partitions()[-1:] if "{partition" in layout.uri else [""]
    files = [info.key for name in partitions for info in table_files(listing.store, listing.objects(name))]
    splits = source_splits(files, None)
    draft.notes += [finding.message for finding in splits.findings if finding.check == "source_splits"]
    is_in_doubt = bool(errors_among(splits.findings))  # `true` would confirm it unseen.
    if splits.names and not is_in_doubt:
        draft.options["splits"] = (
            True,
            f"Its files are named for {', '.join(splits.names)}. With false, they are merged.",
        )
