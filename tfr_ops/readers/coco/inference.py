"""Looks for some of the images that COCO annotations list, and sets `source.images` where that is needed."""

import posixpath
from collections import Counter

from tfr_ops.findings import Reject, quoted
from tfr_ops.readers.coco.file import first_file_names
from tfr_ops.readers.coco.layout import annotation_files, subset_of
from tfr_ops.readers.coco.reader import CocoReader, other_tasks_note
from tfr_ops.readers.drafting.draft import IMAGES_SAMPLED, Draft, note_bad_records, open_reader
from tfr_ops.readers.drafting.sample import spread
from tfr_ops.readers.listing.files import is_below_root

_FILES_SAMPLED = 6


def check_coco(draft: Draft) -> None:
    store = draft.layout.listing.store
    (files, others) = annotation_files(draft.layout.objects)
    draft.notes += [note.message for note in other_tasks_note(others)]
    largest = sorted(files, key=lambda info: -info.size)[: 10 * _FILES_SAMPLED]
    sampled = spread(largest, _FILES_SAMPLED)
    named = {info.key: first_file_names(store, info, draft.encoding, IMAGES_SAMPLED) for info in sampled}
    total = sum(map(len, named.values()))
    rejects = _not_found(draft, named)
    # A partition's images lie in a folder of its own, which one `images` cannot name.
    if 2 * len(rejects) > total and "{partition" not in draft.layout.uri:
        for folder in _folders(draft, named):
            draft.options["images"] = folder, "Where the images' paths start."
            still_missing = _not_found(draft, named)
            if 2 * len(still_missing) <= total:
                rejects = still_missing
                break
            del draft.options["images"]
    note_bad_records(draft, rejects, total, "images")


def _not_found(draft: Draft, named: dict[str, list[str]]) -> list[Reject]:
    reader = open_reader(draft)
    assert isinstance(reader, CocoReader)
    return [
        Reject(file=file, reason=pin[0], message=f"{quoted(path, 200)}: {pin[1]}")
        for file, pins in reader.locate(named, draft.layout.objects, "").items()
        for path, pin in pins.items()
        if isinstance(pin, tuple)
    ]


def _folders(draft: Draft, named: dict[str, list[str]]) -> list[str]:
    """The source's folder that has the most files of those names, and the folders that annotations usually have."""
    store = draft.layout.listing.store
    paths = [path.replace("\\", "/") for paths in named.values() for path in paths]
    names = set(map(posixpath.basename, paths))
    here = store.uri().rstrip("/")
    holders = Counter(
        posixpath.dirname(info.key) for info in draft.layout.objects if posixpath.basename(info.key) in names
    )
    above = here.rpartition("/")[0]
    beside = [f"{above}/{name}" for name in (*map(subset_of, named), "images", "data")] if is_below_root(above) else []
    return [store.uri(folder) for folder, _ in holders.most_common(1)] + beside
