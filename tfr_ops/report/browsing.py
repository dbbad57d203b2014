"""A stretch of a build's records and of its quarantine, ready to be shown."""

import base64
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from PIL import Image

from tfr_ops.catalog import Manifest, Shard
from tfr_ops.catalog.shards import read_rows
from tfr_ops.errors import DataError
from tfr_ops.features.text import to_records
from tfr_ops.findings import Reject
from tfr_ops.records.codec import decode
from tfr_ops.records.framing import payloads
from tfr_ops.report.previews import previews
from tfr_ops.spec import Feature, Features
from tfr_ops.storage import Store

_SIDE = 640
_TINY_SIDE = 128  # Such an image is shown pixel by pixel, and so stays a PNG.
_QUALITY = 88
_MAX_FILE = 4 * 2**20
_MAX_ITEMS = 12
_MAX_CHARACTERS = 400
_TYPES = {"png": "image/png", "gif": "image/gif", "wav": "audio/wav"}


class Preview(NamedTuple):
    name: str
    kind: str
    """`image` or `audio`; or `note`, where `content` says why there is nothing to show."""
    content: str
    """A data: URI."""
    is_tiny: bool = False


@dataclass(frozen=True)
class ShownRecord:
    number: int
    values: dict[str, str | None]
    previews: list[Preview]


def shown_records(store: Store, manifest: Manifest, split: str, start: int, count: int) -> list[ShownRecord]:
    features = manifest.contract.features
    records = _records(store, [shard for shard in manifest.shards if shard.split == split], features, start, count)
    return [
        ShownRecord(
            number,
            {name: _text(record[name], feature) for name, feature in features.items() if not feature.is_media},
            _previews(record, features),
        )
        for number, record in enumerate(records, start)
    ]


def quarantined(store: Store, manifest: Manifest, start: int, count: int) -> list[Reject]:
    rejects: list[Reject] = []
    for file in manifest.quarantine:
        if start < file.records and len(rejects) < count:
            rejects += islice(file.read(store), start, start + count - len(rejects))
        start = max(start - file.records, 0)
    return rejects


def _records(store: Store, shards: Sequence[Shard], features: Features, start: int, count: int) -> Iterator[Any]:
    for shard in shards:
        if count and start < shard.records:
            wanted = min(count, shard.records - start)
            for frames in read_rows(store, shard, start, wanted):
                yield from to_records(decode(payloads(frames), features))
            count -= wanted
        start = max(start - shard.records, 0)


def _text(value: Any, feature: Feature) -> str | None:
    if value is None:
        return None
    if isinstance(value, list):
        items = [_text(item, feature) or "" for item in value[:_MAX_ITEMS]]
        if len(value) > _MAX_ITEMS:
            items.append(f"... {len(value):,} in all")
        text = f"[{', '.join(items)}]"
    elif isinstance(value, bytes):
        text = f"{len(value):,} bytes"
    elif isinstance(value, float) and "float32" in (feature.type, feature.dtype):
        text = f"{value:.7g}"
    else:
        text = str(value).lower() if isinstance(value, bool) else str(value)
    return text if len(text) <= _MAX_CHARACTERS else f"{text[:_MAX_CHARACTERS]}..."


def _previews(record: dict[str, Any], features: Features) -> list[Preview]:
    try:
        return [_preview(name, content) for name, content in previews(record, features)]
    except DataError as error:  # A blocked build may hold a picture that does not decode.
        return [Preview("", "note", str(error))]


def _preview(file: str, content: bytes) -> Preview:
    name, _, suffix = file.rpartition(".")
    kind = _TYPES[suffix]
    is_tiny = False
    if suffix == "png":
        image = Image.open(io.BytesIO(content))
        is_tiny = max(image.size) <= _TINY_SIDE
        if not is_tiny:
            image.thumbnail((_SIDE, _SIDE))
            small = io.BytesIO()
            image.save(small, "JPEG", quality=_QUALITY)
            kind = "image/jpeg"
            content = small.getvalue()
    if len(content) > _MAX_FILE:
        return Preview(name, "note", f"{name} is too large to show. `tfr-ops head --save` writes it to a file.")
    return Preview(name, kind.partition("/")[0], f"data:{kind};base64,{base64.b64encode(content).decode()}", is_tiny)
