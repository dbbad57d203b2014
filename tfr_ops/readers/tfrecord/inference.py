"""What the features.json of TensorFlow Datasets says about the TFRecords beside it."""

import json
import posixpath
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tfr_ops.readers.drafting.hints import IMAGE_LIST, Hint, agreed
from tfr_ops.readers.drafting.sample import spread
from tfr_ops.readers.parquet.huggingface import dimension
from tfr_ops.storage import ObjectInfo, Store

Dimensions = tuple[int | None, ...]

_FOLDERS_READ = 24
_MAX_UNNAMED_CLASSES = 10_000
_RAGGED = "It holds lists within lists, joined. The ragged_row_lengths beside it say where each ends."


def tfds_hints(store: Store, objects: Sequence[ObjectInfo], notes: list[str]) -> dict[str, Hint]:
    by_folder = []
    for folder in spread(sorted({posixpath.dirname(info.key) for info in objects}), _FOLDERS_READ):

        def read(name: str, folder: str = folder) -> bytes | None:
            return store.read_if_exists(posixpath.join(folder, name))

        text = read("features.json")
        if text is None:
            continue
        try:
            by_folder.append(dict(_hints(json.loads(text), (), (), read)))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            place = store.uri(posixpath.join(folder, "features.json"))
            notes.append(f"{place} is not as TensorFlow Datasets writes it, so the types come from the records alone.")
    return agreed(by_folder, by_name=False)


def _unwrapped(node: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """A feature's kind in lower case, and its settings. Before TFDS 4.5 they were `type` and `content`."""
    if "content" in node:
        kind = node["type"].rpartition(".")[2].lower()
        content = node["content"]
        return kind, {"features": content} if kind == "featuresdict" and "proto_cls" not in node else content
    [kind] = node.keys() - {"pythonClassName", "description", "valueRange"}
    if kind == "jsonFeature":
        return node["pythonClassName"].rpartition(".")[2].lower(), json.loads(node[kind].get("json", "{}"))
    return kind.lower(), node[kind]


def _hints(
    node: dict[str, Any], path: tuple[str, ...], outer: Dimensions, read: Callable[[str], bytes | None]
) -> Iterator[tuple[str, Hint]]:
    """`outer` has the lengths of the Sequences around the feature."""
    (kind, content) = _unwrapped(node)
    column = "/".join(path)
    if kind == "featuresdict":
        for name, child in content.get("features", {}).items():
            yield from _hints(child, (*path, name), outer, read)
    elif kind in ("sequence", "dataset"):
        yield from _hints(content["feature"], path, (*outer, dimension(content.get("length"))), read)
    elif len(outer) > 1:
        yield f"{column}/ragged_flat_values", Hint({"shape": (None, *_shape(content))}, _RAGGED)
        for depth in range(len(outer) - 1):
            yield f"{column}/ragged_row_lengths_{depth}", Hint({"shape": (None,)})
    elif kind == "classlabel":
        listed = read("-".join(name.replace("/", ".") for name in path) + ".labels.txt")
        yield column, _label(listed, dimension(content.get("numClasses", content.get("num_classes"))), outer)
    elif kind == "image":
        yield column, _image(content, outer)
    elif kind == "video":
        yield column, Hint({"type": "bytes", "shape": (None,)}, IMAGE_LIST)
    elif kind == "text" and not content.get("use_encoder"):
        yield column, Hint({"type": "string", "shape": outer})
    elif kind in ("boundingbox", "bboxfeature"):
        yield column, Hint({"type": "float32", "shape": (*outer, 4)})
    elif kind == "translation" and (content.get("variableLanguagesPerExample")):
        yield from ((f"{column}/{name}", Hint({"shape": (None,)})) for name in ("language", "translation"))
    elif "dtype" in content and kind in ("tensor", "scalar", "audio"):
        yield column, _tensor(content, outer)


def _shape(content: dict[str, Any]) -> Dimensions:
    shape = content.get("shape") or ()
    return tuple(map(dimension, shape.get("dimensions", ()) if isinstance(shape, dict) else shape))


def _label(listed: bytes | None, classes: int | None, outer: Dimensions) -> Hint:
    if listed is not None:
        names = [name.strip() for name in listed.decode().split("\n") if name.strip()]
    else:
        names = [str(number) for number in range(classes)] if classes and classes <= _MAX_UNNAMED_CLASSES else []
    return Hint({"type": "class_label", "names": names, "shape": outer})


def _image(content: dict[str, Any], outer: Dimensions) -> Hint:
    if outer:
        return Hint({"type": "bytes", "shape": outer}, IMAGE_LIST)
    if (dtype := content.get("dtype", "uint8")) != "uint8":
        return Hint({"type": "bytes"}, f"Its pixels are {dtype}, and an image has 8 bits. It is kept as encoded bytes.")
    height, width, channels = _shape(content) or (None, None, None)
    if height and width:
        return Hint({"type": "image", "pixels": [height, width], "channels": channels})
    return Hint({"type": "image", "channels": None if channels == 3 else channels})


def _tensor(content: dict[str, Any], outer: Dimensions) -> Hint:
    dtype = content["dtype"]
    shape = (*outer, *_shape(content))
    encoding = content.get("encoding", "none").lower()
    described = f"{dtype} of the shape {json.dumps(shape)}"
    if encoding == "zlib" or (encoding == "bytes" and None in shape[1:]):
        how = "compressed with zlib" if encoding == "zlib" else "with several lengths that vary"
        return Hint({"type": "bytes", "shape": outer}, f"It is {described}, {how}, and is kept as bytes.")
    if encoding == "bytes":
        if dtype == "float64" and not shape:
            return Hint({"type": "float64"})
        return Hint({"type": "tensor", "dtype": dtype, "shape": shape or (1,)})
    if None in shape[1:]:
        return Hint({"shape": (None,)}, f"It is {described}. Only a first dimension may vary, so it is flattened.")
    if dtype == "bool":
        return Hint({"type": "bool", "shape": shape})
    if dtype == "uint64":
        return Hint({"shape": shape}, "It is uint64, so values from 2^63 on are negative here.")
    return Hint({"shape": shape})
