"""From a stored plan back to live steps, so that they can be applied with no source and no spec file."""

import os
import sys
from pathlib import Path
from typing import Any

from tfr_ops.errors import UsageError
from tfr_ops.plan.compiler import make_steps, with_class_numbers
from tfr_ops.plan.contract import Contract
from tfr_ops.plan.outline import Entry
from tfr_ops.plan.recipes import recompiled
from tfr_ops.plan.stored import CLASS_NAMES, StoredStep
from tfr_ops.spec import digest
from tfr_ops.spec.load import expand_variables
from tfr_ops.spec.origin import KeyPath, Origin
from tfr_ops.spec.variables import variables_in
from tfr_ops.transforms.base import Transform
from tfr_ops.transforms.python import PythonOptions

Code = str | os.PathLike[str] | None
"""The folder of a spec's Python modules. None looks for them as `import` does."""


def restore_steps(
    contract: Contract, constants: dict[str, Any], uri: str, code: Code, *, runs_code: bool, prefix: KeyPath = ()
) -> list[Transform]:
    """All but the splits. The code of Python steps is looked for, and checked, only with `runs_code`."""
    stored = [step for step in contract.plan.steps if step.is_restorable and step.label != CLASS_NAMES]
    functions = [PythonOptions.expand(step.options)["function"] for step in stored if step.operation == "python"]
    folder = Path(code).absolute() if code else _folder_of_modules(functions if runs_code else [])
    origin = Origin(uri, folder, written={"transforms": [step.options for step in stored]})
    steps = make_steps([_entry(step, origin) for step in stored], contract.declared, origin, constants, prefix)
    changed = [step.label for step, live in zip(stored, steps, strict=True) if _differs(step, live, runs_code)]
    can_check_recipe = runs_code if functions else bool(variables_in(origin.written))
    if not contract.plan.has_digests and can_check_recipe and recompiled(contract, origin) is None:
        changed = ["the transforms"]
    if changed:
        raise UsageError(
            f"{uri} was made with other code or variables for {changed[0]} than those in {folder} and in the "
            "environment, so the values would differ from those in training. Use the ones that it was made with."
        )
    return with_class_numbers(steps, contract.declared, origin, constants, prefix)


def _entry(step: StoredStep, origin: Origin) -> Entry:
    _, number, operation = step.label.split(".", 2)
    return Entry(int(number), operation, expand_variables(step.options, ("transforms", int(number), operation), origin))


def _differs(stored: StoredStep, live: Transform, runs_code: bool) -> bool:
    if stored.options_digest and stored.options_digest != digest({stored.operation: live.context.options}):
        return True
    return bool(runs_code and stored.code_digest) and stored.code_digest != digest(live.code())


def _folder_of_modules(functions: list[str]) -> Path:
    stems = [Path(*function.partition(":")[0].split(".")) for function in functions]
    for entry in [*sys.path, ""] if stems else [""]:
        folder = Path(entry).absolute()
        if all(_is_module(folder / stem) for stem in stems):
            return folder
    raise UsageError(
        f"The transforms run {functions[0]}, whose module is not on Python's path. Code is never run from the store: "
        'deploy it with the model, and add its folder to sys.path or pass it as `code="..."`.'
    )


def _is_module(stem: Path) -> bool:
    return stem.with_suffix(".py").is_file() or (stem / "__init__.py").is_file()
