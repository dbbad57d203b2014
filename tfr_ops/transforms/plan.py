"""A pipeline as a version stores it, and back: so that it can be applied with no source and no spec file."""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from tfr_ops.catalog.contract import Contract, TransformPlan
from tfr_ops.errors import UsageError
from tfr_ops.spec import Source, Spec, digest
from tfr_ops.spec.load import expand_variables
from tfr_ops.spec.origin import Origin
from tfr_ops.spec.splits import Splits
from tfr_ops.spec.variables import is_secret, variables_in
from tfr_ops.transforms.join import Join
from tfr_ops.transforms.pipeline import Pipeline
from tfr_ops.transforms.python import Python, PythonOptions

_NO_FILTER = {"filter": "true"}


def plan_of(spec: Spec, pipeline: Pipeline) -> TransformPlan:
    """A step that uses a variable with a name such as API_KEY stays as written, and is checked by its digest."""
    written, digests, transforms = to_jsonable_python(spec.provenance().get("transforms") or []), {}, []
    sides = {
        pipeline.label(at): step.options.source for at, step in enumerate(pipeline.steps) if isinstance(step, Join)
    }
    for number, (given, entry) in enumerate(zip(written, to_jsonable_python(spec.transforms), strict=True)):
        if "join" in entry:  # Only what it adds matters here.
            side = {"source": {"uri": "side"} | notation_options(sides[f"transforms.{number}.join"]), "window": [0, 0]}
            entry, given = {"join": entry["join"] | side}, {"join": given["join"] | side}
        if not any(map(is_secret, variables_in(given))):
            transforms.append(json.loads(json.dumps(entry).replace("${", "$${")))
        elif "filter" in entry:
            transforms.append(_NO_FILTER)
        else:
            transforms.append(given)
            digests[f"transforms.{number}"] = digest(entry)
    digests |= {label: digest(step.code()) for label, step in _python_steps(pipeline)}
    source = notation_options(spec.source)
    return TransformPlan(transforms=None if transforms == written else transforms, digests=digests, source=source)


def notation_options(source: Source) -> dict[str, Any]:
    """Those that say how a value is written."""
    return source.model_dump(mode="json", include={"missing", "decimal", "thousands"}, exclude_defaults=True)


def pipeline_of(
    contract: Contract, constants: dict[str, Any], label: str, code: str | os.PathLike[str] | None = None
) -> Pipeline:
    """It has no splits. `code` is the folder of its Python modules; by default they are looked for as `import` does."""
    plan = contract.plan or TransformPlan()
    stored = contract.transforms if plan.transforms is None else plan.transforms
    folder = Path(code).absolute() if code else _folder_of_modules(stored)
    origin = Origin(label, folder, written={"transforms": stored})
    transforms = expand_variables(stored, ("transforms",), origin)
    spec = Spec.model_construct(
        name=label,
        source=Source(uri="."),
        destination=".",
        transforms=tuple(_with_side_options(entry, plan) for entry in transforms),
        splits=None,
    )
    spec._origin = origin
    pipeline = Pipeline(spec, contract.declared, constants)
    found = {f"transforms.{number}": digest(entry) for number, entry in enumerate(transforms)}
    found |= {label: digest(step.code()) for label, step in _python_steps(pipeline)}
    changed = [step for step, own in plan.digests.items() if found.get(step) != own]
    if contract.plan is None and (variables_in(stored) or any(_python_steps(pipeline))):
        splits = (
            origin.parse(Splits, expand_variables(contract.splits, ("splits",), origin)) if contract.splits else None
        )
        changed = ["the transforms"] * (
            Pipeline(spec.model_copy(update={"splits": splits}), contract.declared).recipe != contract.recipe
        )
    if changed:
        raise UsageError(
            f"{label} was made with other code or variables for {changed[0]} than those in {origin.folder} and in the "
            "environment, so the values would differ from those in training. Use the ones that it was made with."
        )
    return pipeline


def _with_side_options(entry: dict[str, Any], plan: TransformPlan) -> dict[str, Any]:
    """An older plan does not say how a side writes its values, which are then read like the main source's."""
    if "join" in entry and entry["join"]["source"] == "side":
        return {"join": entry["join"] | {"source": {"uri": "side"} | plan.source}}
    return entry


def _python_steps(pipeline: Pipeline) -> Iterator[tuple[str, Python]]:
    return ((pipeline.label(at), step) for at, step in enumerate(pipeline.steps) if isinstance(step, Python))


def _folder_of_modules(transforms: list[Any]) -> Path:
    functions = [PythonOptions.expand(entry["python"]).get("function", "") for entry in transforms if "python" in entry]
    stems = [Path(*function.partition(":")[0].split(".")) for function in functions]
    for folder in (Path(entry).absolute() for entry in [*sys.path, ""]):
        if all(
            (folder / stem).with_suffix(".py").is_file() or (folder / stem / "__init__.py").is_file() for stem in stems
        ):
            return folder
    raise UsageError(
        f"The transforms run {functions[0]}, whose module is not on Python's path. Code is never run from the store: "
        'deploy it with the model, and add its folder to sys.path or pass it as `code="..."`.'
    )
