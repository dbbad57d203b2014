"""Records as files to look at and listen to: pictures with their boxes and masks drawn in, and clips."""

import colorsys
import io
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from tfr_ops.media import decode_image
from tfr_ops.media.boxes import COCO_EDGES, COCO_IMAGE
from tfr_ops.media.masks import decode_mask
from tfr_ops.spec import Features

_FRAME_MILLISECONDS = 125
_LONGEST_STEM = 100


def previews(record: Mapping[str, Any], features: Features) -> Iterator[tuple[str, bytes]]:
    """A name and the content for each image, list of images and clip, and for each mask that has no image."""
    for number, (name, feature) in enumerate(features.items()):
        stem = _stem(name)
        if any(other != name and _stem(other) == stem for other in features):
            stem += f"-{number}"
        value = record[name] if feature.is_media else None
        if not value:
            continue
        if feature.type == "audio":
            yield f"{stem}.wav", value
        elif feature.type == "image":
            masks = [record[other] for other, mask in features.items() if mask.of == name and record[other]]
            frames = [_painted(decode_image(data, 3), masks) for data in (value if feature.shape else [value])]
            if name == COCO_IMAGE:
                _draw_boxes(frames[0], record)
            yield f"{stem}.{'gif' if feature.shape else 'png'}", _encoded(frames, animated=bool(feature.shape))
        elif not record.get(feature.of or ""):
            black = np.zeros((*decode_mask(value[0] if feature.shape else value).shape, 3), np.uint8)
            yield f"{stem}.png", _encoded([_painted(black, [value])], animated=False)


def _stem(name: str) -> str:
    return re.sub(r"[^\w-]+", "_", name)[:_LONGEST_STEM]


def _colour(number: int) -> tuple[int, ...]:
    """The golden ratio keeps the hues of neighbouring numbers apart."""
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(number * 0.618034 % 1, 0.9, 1))


def _painted(pixels: np.ndarray, masks: list[bytes | list[bytes]]) -> Image.Image:
    """A single mask has a colour for each id, and a list a colour for each of its masks."""
    tinted = np.array(pixels)
    for mask in masks:
        for place, data in enumerate(mask if isinstance(mask, list) else [mask]):
            if (ids := decode_mask(data)).shape == pixels.shape[:2]:
                colours = np.array([_colour(number + place) for number in range(ids.max() + 1)], np.uint8)
                tinted[ids > 0] = pixels[ids > 0] // 2 + colours[ids[ids > 0]] // 2
    return Image.fromarray(tinted)


def _draw_boxes(image: Image.Image, record: Mapping[str, Any]) -> None:
    edges = [record.get(name) for name in COCO_EDGES]
    draw = ImageDraw.Draw(image)
    names = record.get("image/object/class/text") or record.get("image/object/class/label") or []
    lists = [edge for edge in edges if isinstance(edge, list)]
    if len(lists) < len(edges):
        return
    for number, box in enumerate(zip(*lists, strict=False)):
        left, top, right, bottom = np.nan_to_num(np.array(box, float)).clip(0, 1) * (image.size * 2)
        draw.rectangle((left, top, max(left, right - 1), max(top, bottom - 1)), outline=_colour(number + 1), width=2)
        if number < len(names):
            draw.text((left + 3, top + 2), str(names[number]), fill="white", stroke_width=1, stroke_fill="black")


def _encoded(frames: list[Image.Image], *, animated: bool) -> bytes:
    out = io.BytesIO()
    if animated:
        frames[0].save(out, "GIF", save_all=True, append_images=frames[1:], duration=_FRAME_MILLISECONDS, loop=0)
    else:
        frames[0].save(out, "PNG")
    return out.getvalue()
