"""The plan of a version that holds none: formats 1 and 2 have only the transforms as they were written.

This is all that knows their YAML. It makes no step, so it needs neither their code nor their variables, and it stays
as it is when an operation changes. `recipes.py` tells whether a spec of today is still the one of such a version.
"""

import re
from typing import Any

from pydantic import TypeAdapter

from tfr_ops.plan.graph import first_name
from tfr_ops.plan.stored import CLASS_NAMES, NOTATION_OPTIONS, StoredPlan, StoredSide, StoredStep
from tfr_ops.spec.variables import variables_in
from tfr_ops.transforms.lineage import Lineage, in_place

_WITHOUT_OUTPUTS = "deduplicate", "drop", "filter", "sample", "select"
_BY_FEATURE = "bucketize", "min_max", "standardize", "vocabulary"


def migrated_plan(contract: dict[str, Any]) -> StoredPlan:
    """`contract` is the JSON of one. Format 2 has, as `plan`, its transforms with their variables filled in."""
    for_serving = contract.get("plan") or {}
    digests = for_serving.get("digests") or {}
    grows = bool(contract.get("same_as"))
    known = list(contract["declared"])
    steps = []
    filled_in = for_serving.get("transforms") or contract["transforms"]
    for number, (written, entry) in enumerate(zip(contract["transforms"], filled_in, strict=True)):
        [(operation, options)] = entry.items()
        label = f"transforms.{number}.{operation}"
        lineage = _lineage(operation, options, known, contract["features"])
        known = list(dict.fromkeys([*known, *lineage]))
        side = _side(written["join"]) if operation == "join" else None
        options_digest = digests.get(f"transforms.{number}")
        if side and not options_digest:
            options = options | {"source": _side_source(written["join"], options), "window": [0, 0]}
        steps.append(
            StoredStep(
                label=label,
                options=options,
                options_digest=options_digest,
                code_digest=digests.get(label),
                lineage=lineage,
                growing=tuple(lineage) if grows and _is_growing_vocabulary(operation, options) else (),
                side=side,
            )
        )
    if grows:
        steps.append(StoredStep(label=CLASS_NAMES, growing=_growing_labels(contract, steps)))
    return StoredPlan(steps=steps, source=for_serving.get("source") or {}, has_digests=bool(contract.get("plan")))


def _lineage(operation: str, options: Any, known: list[str], stored: dict[str, Any]) -> dict[str, Lineage]:
    """`known` has every name that a feature has had before the step, and `stored` the features of the shards."""
    if operation in _WITHOUT_OUTPUTS:
        return {}
    if operation == "rename":
        return {str(new): Lineage(effect="moved", inputs=(str(old),)) for old, new in options.items()}
    if operation in ("cast", "fill_missing"):
        return in_place("adjusted", options)
    if operation in _BY_FEATURE:
        boundaries = options.get("boundaries") if isinstance(options, dict) else None
        return in_place("adjusted", _names(options), {"boundaries": _numbers(boundaries)} if boundaries else None)
    if operation == "hash":
        return in_place("hashed", _names(options), {"buckets": _numbers(options["buckets"])})
    if operation == "cross":
        ids = {"buckets": _numbers(options["buckets"])}
        return {options["name"]: Lineage(effect="hashed", inputs=_names(options), ids=ids)}
    if operation == "join":
        return dict.fromkeys(options["features"], Lineage(effect="joined", inputs=_names(options, "by")))
    if operation == "derive":
        return _derived(options, known)
    if operation == "resize":
        images = [name for name, feature in stored.items() if feature["type"] == "image"]
        return in_place("adjusted", [options["feature"]] if options.get("feature") else images)
    if operation == "python":
        new = list(options.get("features") or ()) if isinstance(options, dict) else []
    else:  # A plug-in.
        new = [name for name in stored if name not in known]
    return in_place("revised", known) | dict.fromkeys(new, Lineage(effect="computed", inputs=known))


def _derived(formulas: dict[str, Any], known: list[str]) -> dict[str, Lineage]:
    """An expression is taken to read every feature whose name it has as a word."""
    lineage: dict[str, Lineage] = {}
    for output, formula in formulas.items():
        text = str(formula["expression"] if isinstance(formula, dict) else formula)
        inputs: set[str] = set()
        for name in (*known, *lineage):
            if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text, re.IGNORECASE):
                inputs.update(lineage[name].inputs if name in lineage else [name])
        lineage[output] = Lineage(effect="computed", inputs=sorted(inputs))
    return lineage


def _names(options: Any, key: str = "features") -> list[str]:
    names = options[key] if isinstance(options, dict) else options
    return list(map(str, names)) if isinstance(names, list | dict) else [str(names)]


def _numbers(value: Any) -> Any:
    """A variable that was filled in has left a number as text. One that was not stays as it is."""
    if isinstance(value, list):
        return list(map(_numbers, value))
    try:
        return float(value)
    except ValueError:
        return value


def _is_growing_vocabulary(operation: str, options: Any) -> bool:
    grow = options.get("grow", False) if operation == "vocabulary" and isinstance(options, dict) else False
    return bool(variables_in(grow)) or TypeAdapter(bool).validate_python(grow)


def _growing_labels(contract: dict[str, Any], steps: list[StoredStep]) -> tuple[str, ...]:
    """Nothing says whether a label grows that a transform has made, so it is taken to."""
    labels = [name for name, feature in contract["features"].items() if feature["type"] == "class_label"]
    declared = {name: contract["declared"].get(first_name(steps, name), {}) for name in labels}
    return tuple(name for name in labels if declared[name].get("type") != "class_label" or declared[name].get("grow"))


def _side(join: dict[str, Any]) -> StoredSide:
    columns = {}
    for name, settings in join["features"].items():
        column = settings.get("column") if isinstance(settings, dict) else None
        columns[name] = _names(column or name)
    return StoredSide(uri=_source(join)["uri"], columns=columns, keeps_values=join.get("changes") == "keep")


def _side_source(written: dict[str, Any], filled_in: dict[str, Any]) -> dict[str, Any]:
    """Format 2 has filled in some of the side's notation, and has the rest only as it was written."""
    source = {option: value for option, value in _source(written).items() if not variables_in(value)}
    source |= _source(filled_in)
    return {"uri": "side"} | {option: value for option, value in source.items() if option in NOTATION_OPTIONS}


def _source(join: dict[str, Any]) -> dict[str, Any]:
    return join["source"] if isinstance(join["source"], dict) else {"uri": join["source"]}
