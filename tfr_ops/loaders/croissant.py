"""Describes an exported folder in MLCommons Croissant 1.0, the JSON-LD format that dataset catalogues read."""

import json
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from tfr_ops.catalog import Shard, Version
from tfr_ops.spec import Feature

_TERMS = (
    "citeAs column extract field fileProperty fileObject fileSet format includes isLiveDataset jsonPath key md5 "
    "parentField path recordSet references regex repeated replace samplingRate separator source subField transform "
    "equivalentProperty"
)
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    **{term: f"cr:{term}" for term in _TERMS.split()},
}
_TYPES = {
    "bool": "sc:Boolean",
    "int64": "sc:Integer",
    "timestamp": "sc:Integer",
    "class_label": "sc:Integer",
    "float32": "sc:Float",
    "float64": "sc:Float",
    "image": "sc:ImageObject",
    "mask": "sc:ImageObject",
    "audio": "sc:AudioObject",
}
_MEDIA_TYPE = "application/x-tfrecord"
_STORED_AS = {
    "timestamp": "microseconds since 1970, UTC",
    "float64": "8 little-endian bytes a value",
    "tensor": "raw little-endian values",
}


def croissant(name: str, version: Version, shards: Sequence[Shard]) -> dict[str, Any]:
    """Return the description. Each shard is a FileObject with its hash, and each split a FileSet and a RecordSet."""
    by_split: dict[str, list[Shard]] = {}
    for shard in shards:
        by_split.setdefault(shard.split, []).append(shard)
    files = [
        {
            "@type": "cr:FileObject",
            "@id": shard.path,
            "name": shard.path,
            "contentUrl": shard.path,
            "contentSize": f"{shard.size} B",
            "encodingFormat": _MEDIA_TYPE,
            "sha256": shard.sha256,
        }
        for shard in shards
    ]
    file_sets = [
        {
            "@type": "cr:FileSet",
            "@id": f"{split}-shards",
            "encodingFormat": _MEDIA_TYPE,
            "includes": split_shards[0].path.rpartition(".")[0] + ".tfrecord-*",
        }
        for split, split_shards in by_split.items()
    ]
    record_sets = [
        {
            "@type": "cr:RecordSet",
            "@id": split,
            "name": split,
            "description": f"{sum(shard.records for shard in split_shards):,} tf.train.Examples.",
            "field": [_field(split, *item) for item in version.contract.features.items()],
        }
        for split, split_shards in by_split.items()
    ]
    return {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": name,
        "description": f"Version {version.version} of {name}, as TFRecords.",
        "version": f"{version.version}.0.0",
        **({"datePublished": version.created.date().isoformat()} if version.created else {}),
        "distribution": files + file_sets,
        "recordSet": record_sets,
    }


def _field(split: str, name: str, feature: Feature) -> dict[str, Any]:
    settings = {key: value for key, value in feature.settings().items() if key not in ("column", "format")}
    stored = f", as {_STORED_AS[feature.type]}" if feature.type in _STORED_AS else ""
    return {
        "@type": "cr:Field",
        "@id": f"{split}/{quote(name)}",
        "name": name,
        "description": f"Stored in {feature.kind}_list{stored}: {json.dumps(settings, ensure_ascii=False)}",
        "dataType": _TYPES.get(feature.type, "sc:Text"),
        **({"repeated": True} if feature.shape and feature.dtype is None else {}),
        "source": {"fileSet": {"@id": f"{split}-shards"}, "extract": {"column": name}},
    }
