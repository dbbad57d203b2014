"""Requests as MongoDB or DynamoDB export them, which name their values' types, are unwrapped as a source is."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from tfr_ops.readers.columns import folded, parents_of, wanted
from tfr_ops.readers.jsonl.typed import DYNAMODB_TYPES, MONGO_TYPES, without_dynamodb_types, without_mongo_types
from tfr_ops.spec import Features

_NESTED = frozenset({dict, list})


class TypedValues:
    def __init__(self, features: Features) -> None:
        columns = wanted(features)
        as_json = wanted({name: feature for name, feature in features.items() if feature.format == "json"})
        through_mongo = [column for column in columns if MONGO_TYPES & set(column.split("."))]
        self._as_written = {folded(name) for name in (*as_json, *(name.partition(".$")[0] for name in through_mongo))}
        self._read = set(map(folded, [*columns, *parents_of(columns)]))
        self._reads_dynamodb_types = any(DYNAMODB_TYPES & set(column.split(".")[1:]) for column in columns)

    def plain(self, record: Mapping[Any, Any]) -> Mapping[Any, Any]:
        """The same object, if none of its values is typed."""
        if _NESTED.isdisjoint(map(type, record.values())):
            return record
        if _is_dynamodb_item(record) and not self._reads_dynamodb_types:
            return _rewritten(record, without_dynamodb_types)
        changed = {key: self._plain_value(str(key), value) for key, value in record.items()}
        return record if all(changed[key] is value for key, value in record.items()) else changed

    def _plain_value(self, name: str, value: Any) -> Any:
        if not isinstance(value, dict | list) or folded(name) in self._as_written or folded(name) not in self._read:
            return value
        if isinstance(value, list):
            holds_objects = any(isinstance(item, dict | list) for item in value[:1] + value[-1:])
            return [self._plain_value(name, item) for item in value] if holds_objects else value
        if value.keys() & MONGO_TYPES:
            return _rewritten(value, without_mongo_types)
        return {key: self._plain_value(f"{name}.{key}", inner) for key, inner in value.items()}


def _is_dynamodb_item(record: Mapping[Any, Any]) -> bool:
    item = record["Item"] if list(record) == ["Item"] else record
    return isinstance(item, Mapping) and all(
        isinstance(value, dict) and value.keys() & DYNAMODB_TYPES for value in item.values()
    )


def _rewritten(value: Any, unwrap: Callable[[bytes], bytes]) -> Any:
    return json.loads(unwrap(json.dumps(value, ensure_ascii=False, default=str).encode(errors="surrogatepass")))
