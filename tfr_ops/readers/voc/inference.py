"""Adds a VOC folder's classes and masks to its spec."""

from tfr_ops.readers.drafting.draft import Draft
from tfr_ops.readers.drafting.guess import Guess
from tfr_ops.readers.pictures.inference import try_label_files
from tfr_ops.spec import Feature


def check_voc(draft: Draft) -> None:
    if any("segmentationclass/" in info.key.lower() for info in draft.layout.objects):
        draft.features["image/mask"] = Guess({"type": "mask", "of": "image/encoded", "optional": True})
    masks = {"image/mask": Feature(type="mask", optional=True)} if "image/mask" in draft.features else {}
    names = try_label_files(draft, masks)[0].details["names"]
    draft.options["options"] = {"names": names}, "Numbered from 1. Add new ones at the end."
