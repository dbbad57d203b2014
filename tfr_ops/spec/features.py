"""Feature types: what a value is, and how an Example stores it."""

import json
import math
import sys
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PositiveInt, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from tfr_ops.errors import suggest
from tfr_ops.spec.base import Section
from tfr_ops.spec.time_format import SERIAL_DATES, UNITS, to_regex

FeatureType = Literal[
    "int64", "bool", "class_label", "timestamp", "float32", "float64", "string", "bytes", "image", "tensor",
    "mask", "audio",
]  # fmt: skip
MEDIA = ("image", "mask", "audio")
"""The types that are stored as encoded files."""
TensorDtype = Literal[
    "bool", "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64", "float16", "float32", "float64"
]
Kind = Literal["bytes", "float", "int64"]
"""The three lists of a tf.train.Feature."""

INT_OR_FLOAT = "int_or_float"
INDEX = "index"
LIST_PREFIX = "feature_lists/"
"""Names a SequenceExample's feature list where its context has a feature of the same name."""
STEP_LENGTHS = "/step_lengths"
"""After the name of a feature list, it names the list of how many values each of its steps has."""
MIN_SAMPLE_RATE = 1000
MAX_SAMPLE_RATE = 384_000

_TYPE_HINTS = {"int": "int64", "int32": "int64", "integer": "int64", "float": "float32", "double": "float64"}
_TYPE_HINTS |= {"str": "string", "text": "string", "boolean": "bool", "date": "timestamp", "datetime": "timestamp"}
_LARGEST = {"float16": 65504.0, "float32": 3.4028235e38, "float64": sys.float_info.max}


def _integers(element: str) -> range:
    """The values that a type which is stored as an integer can hold."""
    if element == "bool":
        return range(2)
    bits = int(element.partition("int")[2] or 64)
    return range(2**bits) if element.startswith("u") else range(-(2 ** (bits - 1)), 2 ** (bits - 1))


class Segment(Section):
    """The features that say which part of a recording a record means."""

    start: str
    """The feature that says where the part begins."""
    end: str | None = None
    """The feature that says where it ends."""
    duration: str | None = None
    """In place of `end`, the feature that says how long it is. With neither, it reaches to the end of the recording."""
    unit: Literal["seconds", "milliseconds", "samples"] = "seconds"
    """The unit of those features. A time may also be text such as 00:01:02.5."""

    @model_validator(mode="after")
    def _end_or_duration(self) -> Self:
        if self.end and self.duration:
            raise ValueError("give either `end` or `duration`")
        return self


class Feature(Section):
    type: FeatureType
    """What the value is, and so how it is stored."""
    shape: tuple[PositiveInt | None, ...] = ()
    """Such as `[4]` or `[2, 3]`. The first dimension may be null, for a variable length, as in `[null, 4]`. Values are
    stored flat, row by row. For images and masks it is only the length of a list, and audio has none."""
    optional: bool = False
    """Whether it may be missing. It is then absent from the Example. 0, false, "" and an empty list of variable length
    are values."""
    default: Any = None
    """What loaders put where an optional feature is missing."""
    column: str | tuple[str, ...] | None = None
    """Its name in the source, if that differs. Or all the names that it has had: the first with a value counts."""
    names: tuple[str, ...] | None = None
    """A class_label's classes, numbered from 0. Left out, they are those of the first published data, sorted."""
    grow: bool = False
    """Whether a class_label's new classes get the next numbers as they come."""
    dtype: TensorDtype | None = None
    """A tensor's element type. A tensor also needs a `shape`."""
    format: str | None = None
    """How the source writes the value. For a timestamp: a pattern of `%Y %y %m %b %B %d %j %a %A %H %I %p %M %S %f %z
    %Z`, beside which ISO dates are read too; or `seconds`, `milliseconds`, `microseconds` or `nanoseconds` since 1970;
    or `excel` or `excel_1904` for a spreadsheet's count of days. For a string, `json` keeps a nested value as JSON
    text. For an int64 or float32, `int_or_float` reads TFRecords that hold it as either. For a class_label, `index`
    reads the integers of TFRecords as places in `names`, although those are numbers."""
    pixels: tuple[PositiveInt, PositiveInt] | None = None
    """The height and width that all of an image feature's values have. `resize` sets it."""
    channels: Literal[1, 3, 4] | None = None
    """Likewise, their number of channels."""
    of: str | None = None
    """The image feature that a mask lies over. It can be left out if there is only one."""
    sample_rate: Annotated[int, Field(ge=MIN_SAMPLE_RATE, le=MAX_SAMPLE_RATE)] | None = None
    """The rate in Hz that every clip of an audio feature is stored at. Audio needs it."""
    segment: Segment | Literal[False] | None = None
    """The part of each recording that an audio feature holds. By default, `offset` and `duration` give it if the source
    has those. With false, it holds whole files."""
    file: bool = False
    """Whether the source gives the path of a file that holds the value: its bytes, its text, or a .npy array."""
    feature_list: SkipJsonSchema[bool] = False
    """Whether shards hold it among the feature lists of a SequenceExample. `shards.feature_lists` sets it."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"type": value} if isinstance(value, str) else value

    @field_validator("type", mode="before")
    @classmethod
    def _known_type(cls, value: Any) -> Any:
        known = FeatureType.__args__  # type: ignore[attr-defined]
        name = str(value).strip().lower()
        if name not in known:
            raise ValueError(f'unknown type "{value}". {suggest(_TYPE_HINTS.get(name, name), known)}')
        return name

    @field_validator("column", mode="before")
    @classmethod
    def _name_or_names(cls, value: Any) -> Any:
        """Left to the union, a mistake would be reported once for each of its forms."""
        names = value if isinstance(value, list | tuple) else [value]
        if value is not None and not (names and all(isinstance(name, str | int | float) for name in names)):
            raise ValueError("must be a column's name, or a list of names")
        return value

    @field_validator("segment", mode="before")
    @classmethod
    def _features_or_false(cls, value: Any) -> Any:
        if value is None or value is False or isinstance(value, Segment):
            return value
        if not isinstance(value, dict):
            raise ValueError("must be false, or name features, as in {start: begin, end: end}")
        return Segment(**value)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if None in self.shape[1:]:
            raise ValueError("only the first dimension of a shape may be null")
        if self.size >= 2**31:
            raise ValueError(f"the shape has {self.size:,} values, which is more than an Example can hold")
        is_tensor = self.type == "tensor"
        has_dtype = self.dtype is not None
        if is_tensor != has_dtype or (is_tensor and not self.shape):
            raise ValueError("a tensor needs `dtype` and `shape`, and only a tensor has a `dtype`")
        self._check_file_options()
        if self.names is not None and self.type != "class_label":
            raise ValueError("only a class_label has `names`")
        if self.grow and self.type != "class_label":
            raise ValueError("only a class_label can `grow`. For ids, use `vocabulary: {features: [...], grow: true}`")
        if self.names is not None and len(set(self.names)) != len(self.names):
            raise ValueError("`names` lists a class twice")
        if self.type == "timestamp" and self.format is not None and self.format not in UNITS | SERIAL_DATES:
            to_regex(self.format)
        elif self.type != "timestamp" and self.format and self.format != self._other_format():
            raise ValueError(
                "only a timestamp has a `format`, besides a single string with `format: json`, "
                f"an int64 or float32 with `format: {INT_OR_FLOAT}`, "
                f"and a class_label with `names` and `format: {INDEX}`"
            )
        if self.default is not None and not self.optional:
            raise ValueError("a `default` is used where a value is missing, so it needs `optional: true`")
        self.fill_value()  # It raises for a default that does not fit.
        return self

    def _check_file_options(self) -> None:
        if self.type in ("image", "mask") and len(self.shape) > 1:
            raise ValueError(
                "an image has no `shape`, except [null] or [N] for a list. Give it a size with the `resize` transform"
            )
        if (self.type != "image" and self.channels) or (self.type not in ("image", "mask") and self.pixels):
            raise ValueError("only an image has `pixels` or `channels`, and a mask has `pixels`")
        if self.of is not None and self.type != "mask":
            raise ValueError("only a mask has `of`")
        is_audio = self.type == "audio"
        has_rate = self.sample_rate is not None
        if is_audio != has_rate or (is_audio and self.shape):
            raise ValueError("audio needs a `sample_rate`, such as 16000, and has no `shape`. Only audio has a rate")
        if self.segment is not None and not is_audio:
            raise ValueError("only audio has a `segment`")
        is_content = self.type in ("bytes", "string") and not (self.shape or self.format)
        if self.file and not (is_content or self.is_numeric or self.is_media):
            raise ValueError("`file: true` is for single bytes, a single string, or the numbers of a .npy file")

    @property
    def element(self) -> str:
        """The type of each value: a tensor's `dtype`, or else the `type`."""
        return self.dtype or self.type

    @property
    def is_media(self) -> bool:
        return self.type in MEDIA

    @property
    def is_numeric(self) -> bool:
        return self.type in ("int64", "bool", "float32", "float64", "tensor")

    def _other_format(self) -> str | None:
        """The one `format` that this feature may have, if it is no timestamp."""
        if self.type == "string" and not self.shape:
            return "json"
        if self.names is not None:
            return INDEX
        return INT_OR_FLOAT if self.type in ("int64", "float32") else None

    @property
    def is_numbered(self) -> bool:
        """Whether it is a class_label all of whose classes have their numbers."""
        return self.names is not None and not self.grow

    @property
    def kind(self) -> Kind:
        """A class_label is stored by name until its classes have numbers."""
        if self.type in ("int64", "bool", "timestamp") or self.is_numbered:
            return "int64"
        return "float" if self.type == "float32" else "bytes"

    def columns(self, name: str) -> tuple[str, ...]:
        """The source's columns that the feature is read from, given its own name."""
        return self.column if isinstance(self.column, tuple) else (self.column or name,)

    @property
    def variable(self) -> bool:
        return None in self.shape

    @property
    def size(self) -> int:
        """The number of values, or for a variable length the number in each item."""
        return math.prod(dimension or 1 for dimension in self.shape)

    @property
    def step_size(self) -> int:
        """The number of values in each item of the first dimension."""
        return math.prod(dimension or 1 for dimension in self.shape[1:])

    def fill_value(self) -> Any:
        """What stands in for a missing value, as it would be stored: one element, or a flat list of them."""
        if self.default is None:
            if self.type in ("string", "bytes", *MEDIA):
                return b""
            return -1 if self.type == "class_label" else 0
        if not isinstance(self.default, list | tuple):
            return self._stored(self.default)
        values = list(self.default)
        while values and all(isinstance(value, list | tuple) for value in values):
            values = [inner for value in values for inner in value]
        fits_shape = len(values) % self.size == 0 if self.variable else len(values) == self.size
        if not self.shape or not fits_shape:
            shape = self.describe_shape()
            raise ValueError(f"the default has {len(values)} values, which does not fit the shape {shape}")
        return [self._stored(value) for value in values]

    def _stored(self, value: Any) -> Any:
        element = self.element
        if element in ("string", "bytes") and isinstance(value, str):
            return value.encode()
        if element == "class_label" and self.names and str(value) in self.names:  # Before its place, as in a source.
            return self.names.index(str(value))
        if element == "class_label" and isinstance(value, str) and not self.is_numbered:
            return -1
        if element == "timestamp" and isinstance(value, str | date):
            moment = datetime.fromisoformat(str(value))
            moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
            return (moment - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)
        if element in _LARGEST:
            if value in ("nan", "inf", "-inf") or (isinstance(value, int | float) and abs(value) <= _LARGEST[element]):
                return float(value)
        elif element not in ("string", "bytes", *MEDIA) and isinstance(value, int) and value in _integers(element):
            return int(value)
        raise ValueError(f"the default {value!r} is not a value of type {element}")

    @field_validator("default")
    @classmethod
    def _json_safe(cls, value: Any) -> Any:
        """JSON has neither dates nor NaN, and a default must read back from a version as it was declared."""
        if isinstance(value, list | tuple):
            return [cls._json_safe(inner) for inner in value]
        is_beyond_json = isinstance(value, date) or (isinstance(value, float) and not math.isfinite(value))
        return str(value) if is_beyond_json else value

    def describe_type(self) -> str:
        """The type with its shape, as in `float32 [null, 3]`."""
        return f"{self.element} {self.describe_shape()}" if self.shape else self.element

    def describe_shape(self) -> str:
        """The shape as a spec writes it."""
        return json.dumps(self.shape)

    def changed(self, **changes: Any) -> "Feature":
        return Feature.model_validate(self.settings() | changes)


def record_key(name: str, feature: Feature) -> str:
    """The key that a record holds the feature under."""
    return name.removeprefix(LIST_PREFIX) if feature.feature_list else name


def check_name(name: str) -> str:
    if not name.strip() or name.startswith("__"):
        raise ValueError(f'"{name}" cannot name a feature: a name is not blank and does not start with "__"')
    return name


Features = dict[Annotated[str, AfterValidator(check_name)], Feature]
