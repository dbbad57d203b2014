"""From a stored plan back to live steps, so that they can be applied with no source and no spec file."""

import os
import sys
from collections.abc import Container
from pathlib import Path
from typing import Any

from tfr_ops.errors import UsageError
from tfr_ops.plan.compiler import make_steps, with_class_numbers
from tfr_ops.plan.contract import Contract
from tfr_ops.plan.outline import StepEntry
from tfr_ops.plan.recipes import recompiled
from tfr_ops.plan.stored import CLASS_NAMES, StoredStep
from tfr_ops.spec import digest
from tfr_ops.spec.load import expand_variables
from tfr_ops.spec.origin import KeyPath, Origin
from tfr_ops.spec.variables import variables_in
from tfr_ops.transforms.base import Transform
from tfr_ops.transforms.context import label_of
from tfr_ops.transforms.python import PythonOptions

Code = str | os.PathLike[str] | None
"""The folder of a spec's Python modules. None looks for them as `import` does."""


def restore_steps(
    contract: Contract,
    constants: dict[str, Any],
    uri: str,
    code: Code = None,
    will_run: Container[str] = (),
    prefix: KeyPath = (),
) -> list[Transform]:
    """All but the splits. Code is looked for, and checked, only for the Python steps whose labels are in `will_run`."""
    stored = [step for step in contract.plan.steps if step.is_restorable and step.label != CLASS_NAMES]
    python_steps = [step for step in stored if step.operation == "python"]
    running = [step for step in python_steps if label_of((*prefix, step.label)) in will_run]
    folder = _folder_of_modules([PythonOptions.expand(step.options)["function"] for step in running], code)
    origin = Origin(uri, folder, written={"transforms": [step.options for step in stored]})
    steps = make_steps([_entry(step, origin, prefix) for step in stored], contract.declared, origin, constants, prefix)
    for step, live in zip(stored, steps, strict=True):
        if _has_other_secrets(step, live) or (step in running and _has_other_code(step, live)):
            raise _made_otherwise(origin, live.label)
    # Format 1 has one digest of all code and variables, which cannot be checked without that code.
    depends_on_them = bool(running) if python_steps else bool(variables_in(origin.written))
    if not contract.plan.has_digests and depends_on_them and recompiled(contract, origin) is None:
        raise _made_otherwise(origin, "the transforms")
    return with_class_numbers(steps, contract.declared, origin, constants, prefix)


def _entry(step: StoredStep, origin: Origin, prefix: KeyPath) -> StepEntry:
    _, number, operation = step.label.split(".", 2)
    options = expand_variables(step.options, (*prefix, "transforms", int(number), operation), origin)
    return StepEntry(int(number), operation, options)


def _has_other_secrets(stored: StoredStep, live: Transform) -> bool:
    return stored.options_digest not in (None, digest({stored.operation: live.context.options}))


def _has_other_code(stored: StoredStep, live: Transform) -> bool:
    return stored.code_digest not in (None, digest(live.code()))


def _made_otherwise(origin: Origin, what: str) -> UsageError:
    return UsageError(
        f"{origin.label} was made with other code or variables for {what} than those in {origin.folder} and in the "
        "environment, so the values would differ from those in training. Use the ones that it was made with."
    )


def _folder_of_modules(functions: list[str], code: Code) -> Path:
    """`code` comes before Python's path, where a parent dataset's modules may still be."""
    stems = [Path(*function.partition(":")[0].split(".")) for function in functions]
    candidates = [code, *sys.path] if code else [*sys.path, ""]
    for entry in candidates:
        folder = Path(entry).absolute()
        if all(_is_module(folder / stem) for stem in stems):
            return folder
    place = f"neither in {code} nor on" if code else "not on"
    raise UsageError(
        f"The transforms run {functions[0]}, whose module is {place} Python's path. Code is never run from the store: "
        'deploy it with the model, and add its folder to sys.path or pass it as `code="..."`.'
    )


def _is_module(stem: Path) -> bool:
    return stem.with_suffix(".py").is_file() or (stem / "__init__.py").is_file()
