"""Changing what a dataset holds without new data: rollback, drop and tags."""

import getpass
import re
from collections.abc import Iterable, Mapping
from typing import Any

from tfr_ops.catalog.catalog import Catalog
from tfr_ops.catalog.documents import Partition, Tag, Version
from tfr_ops.catalog.holds import Outrun, is_condemned
from tfr_ops.errors import UsageError, require_known


def current_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run under a number that has no name.
        return "unknown"


def retire(
    retired: Mapping[str, list[str]], gone: Iterable[Mapping[str, Partition]], kept: Mapping[str, Partition]
) -> dict[str, list[str]]:
    """The retired contents, with those of the entries `gone` and without those of the entries `kept`."""
    contents = {(name, content) for name, its in retired.items() for content in its}
    contents |= {(name, entry.content) for entries in gone for name, entry in entries.items()}
    result: dict[str, list[str]] = {}
    for name, content in sorted(contents - {(name, entry.content) for name, entry in kept.items()}):
        result.setdefault(name, []).append(content)
    return result


def rollback(catalog: Catalog, to: int | str, made_by: dict[str, Any]) -> Version | None:
    """A new version equal to an old one. None if the latest is that already."""
    target = catalog.version(to)

    def change(latest: Version | None, number: int) -> Version | None:
        assert latest is not None
        if all(getattr(latest, part) == getattr(target, part) for part in ("partitions", "contract", "tfdv_schema")):
            return None
        undone = (version.partitions for version in catalog.history(start=target.version + 1))
        retired = retire(latest.retired, undone, target.partitions)
        update = {"action": "rollback", "partition": None, "retired": retired}
        return target.model_copy(update=update | {"made_by": made_by | {"rollback_to": target.version}})

    try:
        return catalog.commit(change)
    except Outrun:
        raise UsageError(
            f"Some data of version {target.version} of {catalog.uri} was removed by gc, or is damaged. "
            "Choose another version."
        ) from None


def drop(catalog: Catalog, partitions: Iterable[str], made_by: dict[str, Any]) -> Version:
    """A new version without these partitions."""
    names = sorted(set(partitions))

    def change(latest: Version | None, number: int) -> Version:
        latest = latest or catalog.version()
        for name in names:
            require_known(catalog.uri, "partition", name, latest.partitions)
        kept = {name: entry for name, entry in latest.partitions.items() if name not in names}
        retired = retire(latest.retired, [latest.partitions], kept)
        update = {"action": "drop", "partition": ", ".join(names), "partitions": kept, "retired": retired}
        return latest.model_copy(update=update | {"made_by": made_by})

    version = catalog.commit(change)
    assert version is not None
    return version


def add_tag(catalog: Catalog, name: str, version: int | str | None) -> int:
    """Pin a version by name, which also keeps it from `gc`. Returns its number."""
    if not re.fullmatch(r"[A-Za-z][\w.-]{0,99}", name, re.ASCII):
        raise UsageError(f"{name!r} cannot name a tag. Use letters, digits and . - _, with a letter first.")
    number = catalog.version(version).version
    held = Tag(version=number).settle(catalog.store, catalog.tag_key(name)).version
    if held != number:
        raise UsageError(f'The tag "{name}" pins version {held}. To move it, remove it first with --delete.')
    if is_condemned(catalog.store, f"version-{number}"):
        catalog.store.delete([catalog.tag_key(name)])
        raise UsageError(f"Version {number} of {catalog.uri} is being removed by gc. Choose another version.")
    return number


def remove_tag(catalog: Catalog, name: str) -> None:
    catalog.tagged(name)
    catalog.store.delete([catalog.tag_key(name)])
