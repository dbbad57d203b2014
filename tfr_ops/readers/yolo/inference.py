"""Adds a YOLO folder's keypoints to its spec."""

from tfr_ops.readers.drafting.draft import Draft
from tfr_ops.readers.drafting.guess import Guess
from tfr_ops.readers.pictures.inference import try_label_files


def check_yolo(draft: Draft) -> None:
    if points := try_label_files(draft)[0].details["points"]:
        draft.features["image/object/keypoints"] = Guess({"type": "float32", "shape": [None, points[0], 3]})
