"""What all sections of the spec share."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationInfo, model_validator
from pydantic_core import PydanticCustomError, to_jsonable_python

from tfr_ops.errors import suggest
from tfr_ops.registry import STORES
from tfr_ops.spill import batched

BUCKET_SCHEMES = ("s3", "gs", "az")
SUPPORTED_LOCATIONS = "s3://bucket/prefix, gs://bucket/prefix, az://container/prefix or a local path"


class Section(BaseModel):
    """A frozen part of the spec that refuses unknown keys, and suggests the key that may have been meant.

    It is a pydantic model. Subclass it for the options of a plug-in: each field is one key of the YAML, and one
    argument of the class.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _read(cls, value: Any) -> Any:
        value = cls.expand(value)
        if isinstance(value, dict):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in value:
                if key not in known:
                    context = {"key": str(key), "fix": suggest(str(key), known)}
                    raise PydanticCustomError("unknown_key", 'unknown key "{key}". {fix}', context)
        return value

    @classmethod
    def expand(cls, value: Any) -> Any:
        """Turn the section's short form, if it has one, into a mapping.

        Args:
            value: The section as the spec gives it, before it is validated.
        """
        return value

    def settings(self) -> Any:
        """The values that differ from their defaults. Keys are made of these, so a new option changes no key."""
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)


def digest(*parts: Any) -> str:
    """A key for the work that these values determine. A part that is an iterator counts as a list, but is not held."""
    hasher = hashlib.sha256()
    for text in _json_list(map(_json_pieces, parts)):
        hasher.update(text.encode())
    return hasher.hexdigest()[:24]


def _json_pieces(part: Any) -> Iterable[str]:
    if isinstance(part, Iterator):
        batches = batched(part, 1024)
        return _json_list([_json(batch)[1:-1]] for batch in batches)  # Each without its own brackets.
    return [_json(part.settings() if isinstance(part, Section) else part)]


def _json_list(items: Iterable[Iterable[str]]) -> Iterator[str]:
    yield "["
    for number, pieces in enumerate(items):
        if number:
            yield ", "
        yield from pieces
    yield "]"


def _json(value: Any) -> str:
    return json.dumps(to_jsonable_python(value), sort_keys=True)


def _locate(uri: str, info: ValidationInfo) -> str:
    written_scheme, has_scheme, rest = uri.partition("://")
    scheme = written_scheme.lower()
    if has_scheme and scheme in BUCKET_SCHEMES:
        bucket = rest.partition("/")[0]
        if not bucket or "@" in bucket:
            raise ValueError(f"write it as {scheme}://bucket/prefix; credentials come from the environment")
        return f"{scheme}://{rest}"
    if has_scheme and scheme != "file":
        if scheme in STORES:
            return f"{scheme}://{rest}"
        raise ValueError(f"{written_scheme}:// is not supported. Use {SUPPORTED_LOCATIONS}, or install its plug-in")
    if not uri.strip():
        raise ValueError(f"is empty. Give {SUPPORTED_LOCATIONS}")
    path = rest if has_scheme else uri
    folder = (info.context or {}).get("folder", Path.cwd())
    return str(folder / os.path.expanduser(path)) + ("/" if path.endswith("/") else "")


Location = Annotated[str, AfterValidator(_locate)]
"""A URI, or a local path made absolute from the spec's folder."""

Names = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str | int | float) else value)
]
"""A list of names, or one name alone."""
