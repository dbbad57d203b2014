"""The features that Hugging Face's `datasets` describes in a Parquet file's metadata."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from tfr_ops.readers.parquet.types import json_object


class HuggingFaceFeature(NamedTuple):
    kind: str
    """Such as Image, ClassLabel or Array2D."""
    shape: tuple[int | None, ...]
    """The lengths of the lists around it, and then its own dimensions."""
    names: tuple[str, ...]


def huggingface_features(schema: pa.Schema) -> dict[str, HuggingFaceFeature]:
    """The features by their dotted names."""
    info = json_object((schema.metadata or {}).get(b"huggingface")).get("info")
    return dict(_leaves(info.get("features"), (), ())) if isinstance(info, dict) else {}


def _leaves(
    node: Any, path: tuple[str, ...], shape: tuple[int | None, ...]
) -> Iterator[tuple[str, HuggingFaceFeature]]:
    if isinstance(node, list) and node:  # Before version 4, [feature] was a list of them.
        yield from _leaves(node[0], path, (*shape, None))
    elif not isinstance(node, dict):
        return
    elif not isinstance(node.get("_type"), str):
        for name, child in node.items():
            yield from _leaves(child, (*path, name), shape)
    elif "feature" in node:  # Sequence, List and LargeList.
        yield from _leaves(node["feature"], path, (*shape, dimension(node.get("length"))))
    else:
        sides, names = (node[key] if isinstance(node.get(key), list) else () for key in ("shape", "names"))
        yield (
            ".".join(path),
            HuggingFaceFeature(node["_type"], (*shape, *map(dimension, sides)), tuple(map(str, names))),
        )


def dimension(size: object) -> int | None:
    """A length from metadata. None for one that varies, which is written as -1, 0 or null."""
    if not str(size).isdecimal():
        return None
    return int(str(size)) or None
