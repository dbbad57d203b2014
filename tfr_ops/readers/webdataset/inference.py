"""Tidies the features that were inferred from WebDataset samples."""

import numpy as np

from tfr_ops.findings import KEY_SPLIT
from tfr_ops.readers.drafting.draft import Draft
from tfr_ops.readers.drafting.guess import Guess
from tfr_ops.readers.drafting.sample import SourceSample
from tfr_ops.readers.webdataset.reader import KEY
from tfr_ops.records.arrays import is_valid


def show_key_splits(draft: Draft, sample: SourceSample) -> None:
    """Writes `splits: true` where keys such as train/0 and test/0 give splits."""
    names = sorted({str(finding.feature) for finding in sample.findings if finding.check == KEY_SPLIT})
    if len(names) > 1:
        draft.options["splits"] = True, f"Its samples' keys name {', '.join(names)}. With false, they are merged."


def tidy_webdataset(draft: Draft, sample: SourceSample) -> None:
    """The key gets a plain name, and 1.jpg and 2.png are one feature."""
    if f"x{KEY}" in draft.features and "key" not in draft.features:
        draft.features = {"key": Guess({"type": "string", "column": KEY})} | draft.features
        del draft.features[f"x{KEY}"]
    for kind in ("image", "audio"):
        features = draft.features
        names = [name for name, guess in features.items() if guess.settings["type"] == kind and name in sample.columns]
        counts = np.sum([is_valid(sample.columns[name]) for name in names], axis=0)
        if len(names) > 1 and counts.max() == 1 and kind not in features:
            settings = {key: value for key, value in features[names[0]].settings.items() if key != "optional"}
            merged = Guess(settings | {"column": names} | ({} if counts.all() else {"optional": True}))
            draft.merge_features(names, kind, merged)
