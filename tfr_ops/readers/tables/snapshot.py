"""One version of a table, as the files that hold its rows."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from tfr_ops.spec import digest
from tfr_ops.storage import ObjectInfo

_SCHEME = re.compile(r"^\w+:/+|^\.?/+")
_AZURE_ACCOUNT = re.compile(r"^([^/@]+)@[^/]+")


@dataclass(frozen=True, slots=True, kw_only=True)
class LiveFile(ObjectInfo):
    """A data file is never written again, so its ETag is a digest of all else that decides which rows it gives."""

    folders: str
    """Its partition values, as `day=2024-01-31/`."""
    layout: dict[str, Any]
    """What the table says about the file, as JSON: the schema, the partition values and the deleted rows.
    It has nothing that changes when other files are added."""


class Snapshot(NamedTuple):
    name: str
    files: list[LiveFile]


def live_file(key: str, size: int, partition: dict[str, str | None], layout: dict[str, Any]) -> LiveFile:
    shown = {name: "__HIVE_DEFAULT_PARTITION__" if value is None else value for name, value in partition.items()}
    folders = "".join(f"{name}={value.replace('/', '%2F')}/" for name, value in shown.items())
    return LiveFile(key, size, digest(size, layout), folders=folders, layout=layout)


def key_within(folder: str, path: str) -> str | None:
    """The path from the folder on, or None if it lies outside. Writers spell a scheme in many ways, such as s3a."""
    start = f"{_without_scheme(folder).rstrip('/')}/"
    file = _without_scheme(path)
    return file.removeprefix(start).lstrip("/") if file.startswith(start) else None


def _without_scheme(uri: str) -> str:
    return _AZURE_ACCOUNT.sub(r"\1", _SCHEME.sub("", uri))
