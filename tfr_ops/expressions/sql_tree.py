"""Analyses DuckDB's parse tree of an expression: the names that it uses, whether it can be NULL, and its shape."""

from collections.abc import Iterable, Iterator
from typing import Any

from tfr_ops.spec import Feature, Features

Node = dict[str, Any]

# DuckDB itself rejects the volatile functions, such as random. These are constant within a query, but not between
# runs or machines. DuckDB's own list of them cannot be used: from 2.0 on, it also includes `+` and `year`.
_ENVIRONMENT_FUNCTIONS = {
    *("now", "today", "ago", "transaction_timestamp", "txid_current", "version"),
    *("getenv", "getvariable", "in_search_path", "json_serialize_plan"),
}
_ENVIRONMENT_PREFIXES = ("current_", "get_current_", "get_block_", "pg_")
_NEVER_NULL = {"OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL", "COMPARE_DISTINCT_FROM", "COMPARE_NOT_DISTINCT_FROM"}
_NEVER_NULL |= {"concat", "concat_ws", "hash", "typeof", "list_value", "array_value"}
_SKIP_NULLS = {"OPERATOR_COALESCE", "greatest", "least"}


def _children(tree: Any) -> Iterable[Any]:
    if isinstance(tree, dict):
        return tree.values()
    return tree if isinstance(tree, list) else ()


def _nodes(tree: Any) -> Iterator[Node]:
    if isinstance(tree, dict) and "class" in tree:
        yield tree
    for child in _children(tree):
        yield from _nodes(child)


def operands_of(tree: Any) -> Iterator[Node]:
    """Yield the nearest descendant nodes. They are found by search, since their keys differ between DuckDB versions."""
    for child in _children(tree):
        is_node = isinstance(child, dict) and "class" in child
        if not is_node:
            yield from operands_of(child)
        elif child["class"] != "TYPE":
            yield child


def kind_of(node: Node) -> str:
    return node["function_name"].lower() if node["class"] == "FUNCTION" else node["type"]


def names(tree: Node) -> Iterator[str]:
    """Yield every name that may refer to a feature. In `city.lower()`, the parser treats `city` as a schema."""
    for node in _nodes(tree):
        if node["class"] == "COLUMN_REF":
            yield node["column_names"][0]
        elif node["class"] == "FUNCTION" and node.get("schema"):
            yield node["schema"]


def rejection_reason(tree: Node, features: Iterable[str]) -> str | None:
    """Return why the expression depends on more than the features of one record, or None if it does not."""
    nodes = list(_nodes(tree))
    if any(node["class"] == "SUBQUERY" for node in nodes):
        return "it has a subquery, and an expression sees only one record"
    if any(node["class"] in ("WINDOW", "STAR", "POSITIONAL_REFERENCE", "PARAMETER") for node in nodes):
        return "it uses more than the named features of one record"
    words = {name.lower() for name in names(tree)} - {name.lower() for name in features}
    if hidden := sorted(word for word in words if word.startswith("__")):
        return f'there is no feature "{hidden[0]}"'
    calls = [node for node in nodes if node["class"] == "FUNCTION"]
    unstable = words & {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
    unstable |= {
        name for name in map(kind_of, calls) if name in _ENVIRONMENT_FUNCTIONS or name.startswith(_ENVIRONMENT_PREFIXES)
    }
    if any(kind_of(call) == "age" and len(list(operands_of(call))) == 1 for call in calls):
        unstable.add("age")  # With one argument, it counts up to today.
    if unstable:
        return f"{min(unstable)} differs between runs or machines. Write the value out, or pass it in as ${{VARIABLE}}"
    if any(kind_of(call) == "error" for call in calls):
        return "error() cannot be used. To quarantine a record, let a required feature be NULL"
    return None


def plain_feature(tree: Node, features: Features) -> Feature | None:
    """Return the feature if the expression is just its name, and otherwise None."""
    return next((feature for name, feature in features.items() if name.lower() == _name(tree)), None)


def _name(node: Node) -> str | None:
    return node["column_names"][0].lower() if node["class"] == "COLUMN_REF" else None


def uses_hash(tree: Node) -> bool:
    return any(kind_of(node) == "hash" for node in _nodes(tree))


def converts_time_to_number(tree: Node) -> bool:
    """Return whether the expression converts a time to seconds or days, which a float32 would round to minutes."""
    return any(kind_of(node) in ("epoch", "julian") for node in _nodes(tree))


def replaces_nulls(tree: Node) -> bool:
    """Return whether any part of the expression can turn a NULL into a value."""
    return any(kind_of(node) in (*_NEVER_NULL, *_SKIP_NULLS, "CASE_EXPR", "if") for node in _nodes(tree))


def can_be_missing(node: Node, optional: frozenset[str]) -> bool:
    """Return whether the expression can be NULL because an `optional` feature (named in lower case) is missing."""
    kind = kind_of(node)
    operands = list(operands_of(node))
    if kind in _NEVER_NULL:
        return False
    if kind in _SKIP_NULLS:
        return all(can_be_missing(operand, optional) for operand in operands)
    if node["class"] == "CASE" or kind == "if":
        return _case_can_be_missing(operands, optional)
    name = _name(node) or node.get("schema", "").lower()
    return name in optional or any(can_be_missing(operand, optional) for operand in operands)


def _case_can_be_missing(operands: list[Node], optional: frozenset[str]) -> bool:
    """Apply `can_be_missing` to a CASE, whose operands alternate between WHEN and THEN, and end with ELSE."""
    tested: set[str] = set()

    def missing(result: Node, unknown: frozenset[str]) -> bool:
        return bool(tested & unknown) if _is_null(result) else can_be_missing(result, unknown)

    for when, then in zip(operands[:-1:2], operands[1::2], strict=True):
        tested |= {name.lower() for name in names(when)}
        if missing(then, optional - _present(when, holds=True)):
            return True
        optional -= _present(when, holds=False)
    return missing(operands[-1], optional)


def _present(condition: Node, *, holds: bool) -> set[str | None]:
    """Return the features that must be present when the condition is true or, if not `holds`, when it is not true."""
    kind = kind_of(condition)
    operands = list(operands_of(condition))
    tells_of_each_operand = "CONJUNCTION_AND" if holds else "CONJUNCTION_OR"
    if kind == tells_of_each_operand:
        return {name for operand in operands for name in _present(operand, holds=holds)}
    if not holds:
        return {_name(operands[0])} if kind == "OPERATOR_IS_NULL" else set()
    if kind in ("OPERATOR_IS_NOT_NULL", "COMPARE_IN", "COMPARE_NOT_IN"):
        return {_name(operands[0])}
    if condition["class"] in ("COMPARISON", "BETWEEN") and kind not in _NEVER_NULL:
        return set(map(_name, operands))
    return {_name(condition)}


def _is_null(node: Node) -> bool:
    if node["class"] != "CONSTANT":
        return False
    return node["literal"]["kind"] == "NULL_LITERAL" if "literal" in node else node["value"]["is_null"]


def shape(node: Node, features: Features) -> tuple[int | None, ...]:
    """Return the shape of a list-valued expression, as far as its text determines it."""
    kind = kind_of(node)
    operands = list(operands_of(node))
    if kind in ("list_value", "array_value") and operands:
        inner = {shape(operand, features) if kind_of(operand) == kind else () for operand in operands}
        return (len(operands), *inner.pop()) if len(inner) == 1 else (None,)
    if kind in ("list_transform", "list_apply") and len(operands) == 2:
        return shape(operands[0], features)
    feature = plain_feature(node, features)
    return feature.shape if feature and feature.shape else (None,)
