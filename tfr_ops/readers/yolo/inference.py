"""Adds a YOLO folder's keypoints to its spec."""

from tfr_ops.readers import some_objects
from tfr_ops.readers.drafting.draft import Draft
from tfr_ops.readers.drafting.guess import Guess
from tfr_ops.readers.opening import open_listing
from tfr_ops.readers.pictures.inference import try_label_files
from tfr_ops.storage import StoreAccess


def check_yolo(draft: Draft) -> None:
    whole = draft.layout
    if "{partition" in whole.uri:  # A run finds the folders of data.yaml within one partition.
        access = StoreAccess.from_environment("source")
        listing = open_listing(whole.uri, whole.format, access, encoding=draft.encoding)
        draft.layout = whole._replace(listing=listing, objects=some_objects(listing, partitions=1))
    if points := try_label_files(draft)[0].details["points"]:
        draft.features["image/object/keypoints"] = Guess({"type": "float32", "shape": [None, points[0], 3]})
    draft.layout = whole
