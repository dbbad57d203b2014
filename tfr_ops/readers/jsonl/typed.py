"""Values that a database's export wraps in an object that names their type, as plain JSON."""

import json
import re
from typing import Any

import numpy as np

MONGO_TYPES = frozenset(
    {"$oid", "$date", "$numberInt", "$numberLong", "$numberDouble", "$numberDecimal"}
    | {"$binary", "$uuid", "$symbol", "$code", "$undefined"}
)
DYNAMODB_TYPES = frozenset({"S", "N", "B", "BOOL", "NULL", "M", "L", "SS", "NS", "BS"})

_NUMBER = rb"-?(?:[\d.]+(?:[eE][-+]?\d+)?|Infinity)|NaN"
_STRING = rb'"(?:[^"\\]|\\.)*+"'


def _pattern(template: bytes) -> re.Pattern[bytes]:
    """A space in the template stands for any white space."""
    return re.compile(template.replace(b" ", rb"\s*"))


# A quote inside a string has a backslash before it, so none of these matches there.
_MONGO_VALUES = (
    _pattern(rb'\{ "\$number(?:Int|Long|Double|Decimal)" : "?(%b)"? \}' % _NUMBER),
    _pattern(rb'\{ "\$(?:oid|date|uuid|symbol|code)" : (%b) \}' % _STRING),
    _pattern(rb'\{ "\$binary" : \{ (?:"subType" : "\w+" , )?"base64" : (%b) (?:, "subType" : "\w+" )?\} \}' % _STRING),
    _pattern(rb'\{ "\$binary" : (%b) , "\$type" : "\w+" \}' % _STRING),
)
_MONGO_MILLISECONDS = _pattern(rb'\{ "\$date" : (-?\d{1,18}) \}')
_MONGO_UNDEFINED = _pattern(rb'\{ "\$undefined" : true \}')
_IS_NUMBER = re.compile(_NUMBER.decode())


def without_mongo_types(record: bytes) -> bytes:
    """A record of MongoDB's extended JSON, in its canonical, relaxed or legacy form. Dates become ISO 8601."""
    for pattern in _MONGO_VALUES:
        record = pattern.sub(_inner_value, record)
    return _MONGO_MILLISECONDS.sub(_iso_time, _MONGO_UNDEFINED.sub(b"null", record))


def _inner_value(match: re.Match[bytes]) -> bytes:
    return match[1]


def _iso_time(match: re.Match[bytes]) -> bytes:
    return f'"{np.datetime64(int(match[1]), "ms")}Z"'.encode()


def without_dynamodb_types(record: bytes) -> bytes:
    """An item of DynamoDB, without the "Item" around it. A record with any untyped value stays as it is."""
    try:
        item = json.loads(record)
        is_exported = list(item) == ["Item"]
        return _attributes(item["Item"] if is_exported else item).encode(errors="surrogatepass")
    except ValueError:
        return record


def _attributes(item: Any) -> str:
    """Raises ValueError if it is no object of typed values."""
    if not isinstance(item, dict):
        raise ValueError("It is no item.")
    return "{" + ",".join(f"{_json(name)}:{_attribute(value)}" for name, value in item.items()) + "}"


def _attribute(value: Any) -> str:
    match list(value.items()) if isinstance(value, dict) else None:
        case [("S" | "B", str(plain)) | ("BOOL", bool(plain)) | ("SS" | "BS", list(plain))]:
            return _json(plain)
        case [("N", str(number))] if _IS_NUMBER.fullmatch(number):
            return number
        case [("NULL", True)]:
            return "null"
        case [("M", dict(members))]:
            return _attributes(members)
        case [("L", list(items))]:
            return f"[{','.join(map(_attribute, items))}]"
        case [("NS", list(numbers))]:
            return f"[{','.join(_attribute({'N': number}) for number in numbers)}]"
    return _attributes(value)  # A change, as incremental exports write it, has items under "Keys" and "NewImage".


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
