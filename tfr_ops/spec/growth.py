"""Options that need no rebuild: `grow`, and a join's `changes`. These say when two specs differ only in those."""

from typing import Any

from pydantic import TypeAdapter


def is_growing_vocabulary(entry: Any) -> bool:
    options = entry.get("vocabulary")
    return isinstance(options, dict) and TypeAdapter(bool).validate_python(options.get("grow", False))


def spellings_without_growth(entry: Any) -> list[Any]:
    """The ways to write this transform without `grow`. The last is the same for all of them."""
    options = entry.get("vocabulary") if isinstance(entry, dict) else None
    if not isinstance(options, dict) or "grow" not in options:
        return [entry]
    rest = {key: value for key, value in options.items() if key != "grow"}
    names = [rest["features"]] if isinstance(rest.get("features"), str) else list(rest.get("features") or ())
    forms = [*names[: len(names) == 1], names]
    return [{"vocabulary": own} for own in (*forms * (len(rest) == 1), *(rest | {"features": own} for own in forms))]


def with_growth_off(entry: Any) -> Any:
    """The transform with `grow: false` in place of `grow: true`."""
    return {"vocabulary": entry["vocabulary"] | {"grow": False}} if is_growing_vocabulary(entry) else entry


def without_changes(entry: Any) -> Any:
    """The transform without a join's `changes`, which says only when a partition is built again."""
    options = entry.get("join") if isinstance(entry, dict) else None
    if not isinstance(options, dict):
        return entry
    return {"join": {key: value for key, value in options.items() if key != "changes"}}


def without_growth(entry: Any) -> Any:
    options = entry.get("vocabulary") if isinstance(entry, dict) else None
    if options is None:
        return entry
    options = options if isinstance(options, dict) else {"features": options}
    return spellings_without_growth({"vocabulary": options | {"grow": False}})[-1]
