"""Reading on past an Avro date, time or UUID that Python cannot hold, at which fastavro stops."""

from collections.abc import Callable, Iterator
from typing import IO, Any

from tfr_ops.extras import require

_INVALID = object()
_PREFIX = "tfr_ops."
"""Our logical types have names of their own, so that other users of fastavro in this process are not affected."""


def lenient_records(file: IO[bytes]) -> Iterator[tuple[Any, list[str]]]:
    """Each record with None for such values, and their dotted names. It is slower than fastavro's own reader."""
    fastavro = require("fastavro")
    reader = fastavro.reader(file)
    _make_lenient(reader.writer_schema, fastavro.read.LOGICAL_READERS)
    for record in reader:
        invalid: list[str] = []
        yield _cleaned(record if isinstance(record, dict) else {"value": record}, "", invalid), invalid


def _make_lenient(schema: Any, readers: dict[str, Callable[..., Any]]) -> None:
    if isinstance(schema, list):
        for part in schema:
            _make_lenient(part, readers)
    if not isinstance(schema, dict):
        return
    if strict := readers.get(f"{schema.get('type')}-{schema.get('logicalType')}"):
        schema["logicalType"] = _PREFIX + schema["logicalType"]
        readers[f"{schema['type']}-{schema['logicalType']}"] = _lenient(strict)
    for key in ("type", "fields", "items", "values"):
        _make_lenient(schema.get(key), readers)


def _lenient(strict: Callable[..., Any]) -> Callable[..., Any]:
    def read(*arguments: Any) -> Any:
        try:
            return strict(*arguments)
        except (ValueError, OverflowError):
            return _INVALID

    return read


def _cleaned(value: Any, name: str, invalid: list[str]) -> Any:
    if value is _INVALID:
        invalid.append(name)
        return None
    if isinstance(value, dict):
        return {key: _cleaned(inner, f"{name}.{key}" if name else key, invalid) for key, inner in value.items()}
    if isinstance(value, list):
        return [_cleaned(item, name, invalid) for item in value]
    return value
