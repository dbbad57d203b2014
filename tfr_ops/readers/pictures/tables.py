"""Whether a table lies among images and may name them. The source is then that table."""

import re
from collections.abc import Sequence

from tfr_ops.media import named_as_image
from tfr_ops.readers.endings import named_as_table
from tfr_ops.readers.pictures.colour_tables import is_colour_table
from tfr_ops.readers.pictures.list_files import is_json_list
from tfr_ops.storage import ObjectInfo, Store


def tables_about(store: Store, objects: Sequence[ObjectInfo]) -> bool:
    """Whether a table among these objects may name their images."""
    images = sum(named_as_image(info.key) for info in objects)
    return any(_names_images(store, info) or _may_be_about_images(store, info, images) for info in objects)


def _may_be_about_images(store: Store, info: ObjectInfo, images: int) -> bool:
    """True of any table but one of colours, or one with far fewer lines than there are images and no image's name."""
    if not info.key.lower().endswith((".csv", ".tsv")) or info.size > 2**14:
        return named_as_table(info.key)
    text = store.read(info.key)
    if is_colour_table(info.key, text.decode(errors="replace")):
        return False
    return 10 * len(text.splitlines()) > images or re.search(rb"\.(jpe?g|png|webp)", text, re.I) is not None


def _names_images(store: Store, info: ObjectInfo) -> bool:
    """Whether it is a JSON table of images, rather than a list of classes or one image's own metadata."""
    if not info.key.lower().endswith(".json") or info.key.count("/") > 1:
        return False
    head = store.read(info.key, 0, 2**14)
    names = set(re.findall(rb'[^"]{1,40}\.(?:jpe?g|png|webp)"', head, re.I))
    return len(names) > 1 and not is_json_list(info.key, head)
