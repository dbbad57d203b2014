"""Writes the metadata that TensorFlow Datasets' `builder_from_directory` needs. It does not import TFDS."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tfr_ops.catalog import Shard
from tfr_ops.errors import UsageError
from tfr_ops.records.arrays import offsets_of
from tfr_ops.records.tf_spec import stored_values
from tfr_ops.records.writing import StoredColumn, write_examples
from tfr_ops.spec import Feature, Features

_CLASSES = {
    "featuresDict": "features_dict.FeaturesDict",
    "tensor": "tensor_feature.Tensor",
    "sequence": "sequence_feature.Sequence",
    "classLabel": "class_label_feature.ClassLabel",
    "image": "image_feature.Image",
    "text": "text_feature.Text",
}
_DTYPES = {
    "class_label": "int64",
    "timestamp": "int64",
    "bytes": "string",
    "image": "string",
    "mask": "string",
    "audio": "string",
}
_STORED_TYPES = {"int64": pa.int64(), "float": pa.float32(), "bytes": pa.binary()}
_MIN_SHARD_DIGITS = 5


def _name(dataset: str) -> str:
    name = re.sub(r"[^a-z0-9]+", "_", dataset.lower())
    return name if name[0].isalpha() else f"dataset_{name}"


def file_names(dataset: str, shards: Sequence[Shard]) -> list[str]:
    totals = Counter(shard.split for shard in shards)
    seen = Counter[str]()
    names = []
    for split in totals:
        if not re.fullmatch(r"[\w-]+", split) or split == "all":
            raise UsageError(f'TensorFlow Datasets cannot name a split "{split}". Rename it in the spec, and rebuild.')
    for shard in shards:
        width = max(_MIN_SHARD_DIGITS, len(str(totals[shard.split])))
        position = f"{seen[shard.split]:0{width}d}-of-{totals[shard.split]:0{width}d}"
        names.append(f"{_name(dataset)}-{shard.split}.tfrecord-{position}")
        seen[shard.split] += 1
    return names


def dataset_info(dataset: str, version: int, shards: Sequence[Shard]) -> dict[str, Any]:
    splits = [
        {
            "name": split,
            "shardLengths": [str(shard.records) for shard in shards if shard.split == split],
            "numBytes": str(sum(shard.size for shard in shards if shard.split == split)),
            "filepathTemplate": "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}",
        }
        for split in dict.fromkeys(shard.split for shard in shards)
    ]
    return {
        "name": _name(dataset),
        "version": f"{version}.0.0",
        "description": f"Version {version} of {dataset}.",
        "fileFormat": "tfrecord",
        "splits": splits,
    }


def features_json(features: Features) -> dict[str, Any]:
    return _connector("featuresDict", features={name: _describe(feature) for name, feature in features.items()})


def _connector(kind: str, **content: Any) -> dict[str, Any]:
    return {"pythonClassName": f"tensorflow_datasets.core.features.{_CLASSES[kind]}", kind: content}


def _dimensions(shape: Sequence[int | None]) -> dict[str, Any]:
    return {"dimensions": [str(size or -1) for size in shape]}


def _describe(feature: Feature) -> dict[str, Any]:
    if _is_single_image(feature):
        shape = _dimensions([*(feature.pixels or (None, None)), feature.channels or 3])
        image = _connector("image", shape=shape, dtype="uint8")
        return _connector("sequence", feature=image, length="-1") if feature.optional else image
    if feature.dtype is not None:
        return _connector("tensor", shape=_dimensions(feature.shape), dtype=feature.dtype, encoding="bytes")
    if feature.type == "float64":
        element = _connector("tensor", shape={}, dtype="float64", encoding="bytes")
    elif feature.type == "class_label" and len(feature.shape) < 2:
        element = _connector("classLabel", numClasses=str(len(feature.names or ())))
    elif feature.type == "string" and not feature.shape and not _can_stay_missing(feature):
        element = _connector("text")
    else:
        dtype = _DTYPES.get(feature.type, feature.type)
        shape = _dimensions(feature.shape)
        return _connector("tensor", shape=shape, dtype=dtype, encoding="none", optional=_can_stay_missing(feature))
    length = -1 if feature.variable else feature.size
    return _connector("sequence", feature=element, length=str(length)) if feature.shape else element


def _is_single_image(feature: Feature) -> bool:
    return feature.type == "image" and not feature.shape


def _can_stay_missing(feature: Feature) -> bool:
    """Return whether TFDS can read records that lack the feature. It fails for bytes that it must decode."""
    is_undecoded = feature.type not in ("float64", "tensor", "class_label", "image") and not feature.variable
    return is_undecoded and feature.optional and feature.default is None


def fills(features: Features) -> dict[str, bytes]:
    """Return an Example with the fill value of each feature that TFDS would misread where it is missing."""
    examples = {}
    for name, feature in features.items():
        if not feature.optional or _is_single_image(feature) or _can_stay_missing(feature):
            continue
        fill = _tfds_missing_value(feature) if feature.default is None else feature.fill_value()
        if values := stored_values(feature, fill):
            array = pa.array(values, _STORED_TYPES[feature.kind])
            column = StoredColumn(array, offsets_of(np.array([len(values)])), np.ones(1, bool))
            examples[name] = write_examples({name: column}, 1)[0].as_py()
    return examples


def _tfds_missing_value(feature: Feature) -> Any:
    """Return the value that TFDS itself uses for a missing value."""
    element = feature.element
    if element.startswith("float"):
        return float(np.finfo(element).min)
    return int(np.iinfo(element).min) if "int" in element else feature.fill_value()


def _has_plain_names(feature: Feature) -> bool:
    """Return whether the class names survive a labels file. TFDS reads one name a line, and strips it."""
    return all(name and name == name.strip() and len(name.splitlines()) == 1 for name in feature.names or ())


def class_files(features: Features) -> dict[str, str]:
    return {
        f"{name.replace('/', '.')}.labels.txt": "".join(f"{class_name}\n" for class_name in feature.names)
        for name, feature in features.items()
        if feature.names and _has_plain_names(feature)
    }


def _fills_otherwise(feature: Feature) -> bool:
    """Return whether TFDS gives another value than the loaders where the feature is missing."""
    if not feature.optional or feature.default is not None or feature.variable:
        return False
    return _tfds_missing_value(feature) != feature.fill_value()


def notes(features: Features) -> list[str]:
    """Return a note for each way in which TFDS reads these features differently from the loaders."""
    cases = {
        "These have no `default`, so TFDS returns the smallest value of their type if missing": _fills_otherwise,
        "TFDS returns these as a sequence of one image or none": lambda feature: (
            feature.optional and _is_single_image(feature)
        ),
        "TFDS returns these as encoded files": lambda feature: feature.is_media and not _is_single_image(feature),
        "TFDS returns these flattened": lambda feature: feature.type == "float64" and len(feature.shape) > 1,
        "TFDS cannot store the class names of these, but croissant.json has them": lambda feature: (
            not _has_plain_names(feature)
        ),
    }
    lines = []
    for text, applies in cases.items():
        if names := [name for name, feature in features.items() if applies(feature)]:
            lines.append(f"{text}: {', '.join(names)}.")
    return lines
