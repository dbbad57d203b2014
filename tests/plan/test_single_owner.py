"""Only plan/ and transforms/ know what kinds of step there are, and how a spec writes them."""

import ast
from pathlib import Path

import tfr_ops
from tfr_ops.transforms.base import Transform

ROOT = Path(tfr_ops.__file__).parent
OTHERS = [path for path in ROOT.rglob("*.py") if path.relative_to(ROOT).parts[0] not in ("plan", "transforms")]
RECORDS_THEM = "engine/context.py", "inference/json_schema.py"


def step_classes():
    names = {Transform.__name__}
    classes = [
        node
        for path in (ROOT / "transforms").glob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ClassDef)
    ]
    for _ in classes:
        names |= {node.name for node in classes if names & set(map(ast.unparse, node.bases))}
    return names


def test_nothing_else_tests_a_steps_class_or_reads_its_yaml():
    classes = step_classes()
    found = []
    for path in OTHERS:
        place = path.relative_to(ROOT).as_posix()
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.Call(ast.Name("isinstance" | "issubclass"), [_, kinds]) | ast.MatchClass(kinds):
                    is_fault = any(isinstance(name, ast.Name) and name.id in classes for name in ast.walk(kinds))
                case ast.Attribute(attr="transforms") | ast.Constant("transforms"):
                    is_fault = place not in RECORDS_THEM
                case _:
                    is_fault = False
            found += [f"{place}:{node.lineno}"] if is_fault else []

    assert {"Join", "Vocabulary", "Standardize"} < classes
    assert found == []
