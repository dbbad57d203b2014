"""The spec's expectations, checked one by one: Great Expectations itself drops a misspelt one and carries on."""

import ast
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any, Literal

from pydantic import ValidationError

from tfr_ops.errors import suggest
from tfr_ops.extras import require
from tfr_ops.spec import Features, Spec
from tfr_ops.spec.validation import Expectation
from tfr_ops.validators.named_files import read_named_file

Scope = Literal["rows", "keys", "columns", "types"]
"""What an expectation must see at once: any rows, all rows with equal keys, whole columns, or only names and types."""

_SCOPES: dict[Scope, str] = {
    "keys": "expect_column_values_to_be_unique|expect_compound_columns_to_be_unique",
    "types": "expect_table_column.*|expect_column_to_exist|expect_column_type_to_be|.*_of_type|.*_in_type_list",
    "columns": ".*z_scores.*|.*outliers|.*increasing|.*decreasing",
}
_NEEDS_SQL = ".*like_pattern.*|.*other_table|.*query_results.*|unexpected_rows_expectation"
_PRESENCE_ONLY = ".*_null|.*non_null.*|expect_column_to_exist"
_QUOTED_NAME = re.compile(r"`[^`'\"#\\\n]*`")  # With a quote in it, the backticks could lie in strings around code.
_SAFE_METHODS = {"isna", "notna", "isnull", "notnull", "isin", "between", "abs", "str"}
_SAFE_METHODS |= {"startswith", "endswith", "contains", "len", "lower", "upper"}


@dataclass(frozen=True)
class CompiledExpectation:
    written: Expectation
    expectation: Any
    """Great Expectations' own object."""
    scope: Scope
    subjects: tuple[str, ...]
    """The features that it is about."""
    columns: tuple[str, ...]
    """Its subjects, and the features that its row condition may read."""


def written_expectations(spec: Spec) -> tuple[Expectation, ...]:
    """The expectations in the spec, or in the suite that it names. This imports nothing slow."""
    source = spec.validation.expectations
    if not isinstance(source, str):
        return source
    text = read_named_file(spec, "expectations", source)
    try:
        expectations = tuple(_from_suite(entry) for entry in json.loads(text)["expectations"])
    except json.JSONDecodeError as error:
        fault = f"is not valid JSON: {error}"
    except ValidationError as error:
        first = error.errors()[0]
        fault = f"has an expectation whose {first['loc'][0]} is wrong: {first['msg']}"
    except (TypeError, KeyError, AttributeError):
        fault = 'is not a Great Expectations suite: a mapping with a list under "expectations"'
    else:
        if expectations:
            return expectations
        fault = "has no expectations"
    raise spec.origin.error(("validation", "expectations"), f"{source} {fault}")


def _from_suite(entry: dict[str, Any]) -> Expectation:
    kept = {key: entry[key] for key in ("type", "kwargs", "severity", "description") if entry.get(key) is not None}
    return Expectation.model_validate({"type": entry.get("expectation_type")} | kept)  # Its name before GX 1.0.


def load_rules(spec: Spec, features: Features) -> list[CompiledExpectation]:
    rules = []
    for at, written in enumerate(written_expectations(spec)):
        require("great_expectations")
        try:
            rules.append(_rule(written, spec, features))
        except ValueError as error:
            if isinstance(source := spec.validation.expectations, str):
                message = f"{source}, expectation {at + 1}: {error}"
                raise spec.origin.error(("validation", "expectations"), message) from None
            raise spec.origin.error(("validation", "expectations", at), str(error)) from None
    return rules


def _rule(written: Expectation, spec: Spec, features: Features) -> CompiledExpectation:
    kind = written.type
    kwargs = written.kwargs
    column = features.get(str(kwargs.get("column")))
    if column and column.type == "timestamp":
        expectation = _construct(written.model_copy(update={"kwargs": _with_times(kwargs)}))
    else:
        expectation = _construct(written)
    if re.fullmatch(_NEEDS_SQL, kind):
        raise ValueError(f"{kind} needs a SQL database. Use a regular expression, or `derive` a feature to check")
    if kind.endswith(("increasing", "decreasing")) and (spec.shards.shuffle or spec.splits):
        raise ValueError(f"{kind} needs the order of the source: set `shards: {{shuffle: false}}`, with no splits")
    subjects = [kwargs[key] for key in ("column", "column_A", "column_B") if key in kwargs]
    if not kind.startswith("expect_table"):
        subjects += kwargs.get("column_list") or ()
    condition = kwargs.get("row_condition")
    for name in [*subjects, *_condition_columns(condition)]:
        if name not in features:
            raise ValueError(f'there is no feature "{name}". {suggest(str(name), features)}')
    for name in subjects:
        if (features[name].shape or features[name].is_media) and not re.fullmatch(_PRESENCE_ONLY, kind):
            what = "a list" if features[name].shape else "an image"
            raise ValueError(
                f'{kind} needs one plain value a record, and "{name}" is {what}. '
                "`derive` a feature to check, or give a list's range in validation.features"
            )
    mentioned = [name for name in features if condition and name in str(condition)]
    columns = tuple(dict.fromkeys([*subjects, *mentioned]))
    return CompiledExpectation(written, expectation, _scope(kind, expectation), tuple(subjects), columns)


def _scope(kind: str, expectation: Any) -> Scope:
    for scope, pattern in _SCOPES.items():
        if re.fullmatch(pattern, kind):
            return scope
    is_about_single_records = getattr(expectation, "map_metric", None)
    return "rows" if is_about_single_records else "columns"


def _with_times(kwargs: dict[str, Any]) -> dict[str, Any]:
    """The arguments with their times in UTC without a zone, as timestamps are stored.

    pandas matches those with neither text, a date, nor a time with a zone.
    """

    def read(value: Any) -> Any:
        if not isinstance(value, str | date):
            return value
        moment = datetime.fromisoformat(str(value))
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment

    times: dict[str, Any] = {key: read(kwargs[key]) for key in ("min_value", "max_value") if key in kwargs}
    if isinstance(kwargs.get("value_set"), list):
        times["value_set"] = [read(value) for value in kwargs["value_set"]]
    return kwargs | times


def _construct(written: Expectation) -> Any:
    registry = require("great_expectations.expectations.registry")
    known = registry.list_registered_expectation_implementations()
    if written.type not in known:
        raise ValueError(f'unknown expectation "{written.type}". {suggest(written.type, known)}')
    model = registry.get_expectation_impl(written.type)
    for key in written.kwargs:
        if key not in model.__fields__:
            raise ValueError(f'{written.type} has no argument "{key}". {suggest(key, model.__fields__)}')
    kwargs = {key: value for key, value in written.kwargs.items() if key not in ("result_format", "batch_id")}
    if "$PARAMETER" in str(kwargs):
        raise ValueError("suite parameters are not supported. Write the value, or ${VAR} in an expectation of the spec")
    try:
        return model(**kwargs | {"catch_exceptions": True})
    except Exception as error:  # Its validators raise errors of many kinds.
        first: Any = error.errors()[0] if hasattr(error, "errors") else {"loc": ["__root__"], "msg": error}
        place = "" if first["loc"][0] == "__root__" else f"{first['loc'][0]}: "
        raise ValueError(f"{written.type}: {place}{first['msg']}") from None


def _condition_columns(condition: Any) -> Iterator[str]:
    """The columns that a row condition names. It is either text, or a structure that may hold text."""
    if isinstance(condition, str):
        yield from _columns_in_text(condition)
        return
    parts = condition if isinstance(condition, list) else []
    if isinstance(condition, dict):
        if isinstance(condition.get("column"), dict):
            yield condition["column"].get("name")
        if isinstance(condition.get("pass_through_filter"), str):
            yield from _columns_in_text(condition["pass_through_filter"])
        parts = list(condition.values())
    for part in parts:
        if not isinstance(part, str):  # Any other text in a structure is a value.
            yield from _condition_columns(part)


def _columns_in_text(condition: str) -> Iterator[str]:
    """The columns in a condition that pandas will evaluate as Python. Anything but a plain expression is refused."""
    try:
        tree = ast.parse(_QUOTED_NAME.sub("_", condition).strip(), mode="eval")
    except SyntaxError:
        raise ValueError(f"the row_condition {condition!r} is not an expression over the features") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and node.attr not in _SAFE_METHODS | {"notNull"}:
            raise ValueError(f'a row_condition cannot use ".{node.attr}". {suggest(node.attr, sorted(_SAFE_METHODS))}')
        if isinstance(node, ast.Name) and node.id not in ("_", "col", "date"):
            yield node.id
