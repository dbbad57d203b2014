"""DuckDB expressions over the features of one record."""

import json
import re
import threading
from collections.abc import Iterable, Sequence, Set
from contextlib import suppress
from typing import Annotated, Any, Protocol

import numpy as np
import pyarrow as pa
from pydantic import BeforeValidator

from tfr_ops.errors import DataError, UsageError, suggest
from tfr_ops.expressions import sql_tree
from tfr_ops.features.cast import Fault
from tfr_ops.findings import Finding
from tfr_ops.records.arrays import is_valid, whole
from tfr_ops.spec import Feature, Features
from tfr_ops.spec.origin import Origin
from tfr_ops.spec.variables import quotes_variable

Sql = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, int | float) else value)]
"""An expression in a spec. YAML may have parsed it as a number or a bool."""

_SQL_TYPES = {
    "bool": "BOOLEAN",
    "timestamp": "TIMESTAMP",
    "string": "VARCHAR",
    "class_label": "VARCHAR",
    "bytes": "BLOB",
    "image": "BLOB",
    "mask": "BLOB",
    "audio": "BLOB",
    "float16": "FLOAT",
    "float32": "FLOAT",
    "float64": "DOUBLE",
}
_SANDBOX_CONFIG = {
    "enable_external_access": False,
    "python_enable_replacements": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "threads": 1,
    # These two optimisers move a part of an expression out of its TRY, where one bad record would fail the whole batch.
    "disabled_optimizers": "common_subexpressions,in_clause",
}
_ZONED_TEXT = re.compile(
    r"(?<!tz )(?<!zone )'\d{4}-\d\d-\d\d[T ][\d:.]+ ?[-+][0:]*[1-9][\d:]*'(?!\s*(::|as\s)\s*timestamp(tz| with ))", re.I
)
_PLAIN_RESULTS = pa.bool_(), pa.int32(), pa.int64(), pa.float64(), pa.string()
_MAX_EXPLAINED = 5  # Only this many failures in a batch get DuckDB's reason, since each takes a query.
_MAX_ERROR_LENGTH = 300
_FILLER = "__filler"  # A column beside the inputs, of which there may be none.
_local = threading.local()


class Place(Protocol):
    """Where an expression was written: in a transform, or in an argument."""

    @property
    def origin(self) -> Origin: ...

    @property
    def hidden(self) -> Set[str]:
        """The features whose values no message may quote."""

    def error(self, message: str) -> UsageError: ...


def _connection() -> Any:
    if not hasattr(_local, "connection"):
        import duckdb

        connection = duckdb.connect(config=_SANDBOX_CONFIG)
        # The machine's zone and locale would otherwise decide what day a timestamp falls on.
        connection.execute("SET TimeZone = 'UTC'; SET Calendar = 'gregorian'; SET lock_configuration = true")
        _local.connection = connection
    return _local.connection


def _prepared(statement: str) -> str:
    """The name under which the statement is prepared on this thread's connection."""
    connection = _connection()
    names = _local.__dict__.setdefault("prepared", {})
    if statement not in names:
        connection.execute(f"PREPARE statement_{len(names)} AS {statement}").fetchall()
        names[statement] = f"statement_{len(names)}"
    return names[statement]


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def query(sql: str) -> list[Any]:
    return _connection().sql(sql).fetchall()


def sql_types(statement: str) -> list[Any]:
    """The DuckDB types of its columns. It is bound, and not run."""
    return _connection().sql(statement).types


class Expression:
    """A SQL expression. The constructor checks its syntax, names and types, and that it depends only on the record."""

    def __init__(self, text: str, features: Features, context: Place) -> None:
        self.text = text
        self._context = context
        self.written = context.origin.as_written(text)
        """The text with its variables unexpanded, for messages."""
        self._sql = f"(\n{text}\n)"
        self._result_types: dict[str, pa.DataType] = {}
        try:
            self.tree = self._parse(features)
            mentioned = {name.lower() for name in sql_tree.names(self.tree)}
            sql_tree.can_be_missing(self.tree, frozenset())  # The deepest walk of the tree.
        except RecursionError:
            raise context.error("the expression is nested too deeply. Derive its parts one by one") from None
        self.inputs = {name: feature for name, feature in features.items() if name.lower() in mentioned}
        self.reads = frozenset(self.inputs)
        if len({name.lower() for name in self.reads}) < len(self.reads):
            raise self.error("SQL cannot distinguish features whose names differ only in case. Rename one first")
        if reason := sql_tree.rejection_reason(self.tree, self.reads):
            raise self.error(reason)
        has_times = any(feature.type == "timestamp" for feature in self.inputs.values())
        if has_times and (zoned := _ZONED_TEXT.search(text)):
            raise self.error(f"SQL would ignore the offset in {zoned[0]}. Write TIMESTAMPTZ {zoned[0]}")
        self.type = self._bind(features)
        """The DuckDB type of its values."""

    def _parse(self, features: Features) -> sql_tree.Node:
        # Quoted here, since passing a parameter makes DuckDB import pandas.
        literal = _quoted(f"SELECT {self._sql} FROM __records")
        if "\0" in literal or not self.text.strip():
            raise self.error("it is empty, or not text. Give a SQL expression")
        parsed = json.loads(_connection().execute(f"SELECT json_serialize_sql({literal})").fetchall()[0][0])
        if parsed["error"]:
            raise self.error(f"{parsed['error_message'].splitlines()[0]}.{self._quoting_hint(features)}")
        select = parsed["statements"][0]["node"]
        if len(parsed["statements"]) > 1 or select["type"] != "SELECT_NODE" or len(select["select_list"]) > 1:
            raise self.error("it must be one expression")
        self._statement = parsed
        return select["select_list"][0]

    def text_of(self, node: sql_tree.Node) -> str:
        """The SQL of a part of the tree, in brackets."""
        [statement] = self._statement["statements"]
        select = statement["node"] | {"select_list": [node]}
        parsed = self._statement | {"statements": [statement | {"node": select}]}
        [(text,)] = _connection().execute("SELECT json_deserialize_sql(?)", [json.dumps(parsed)]).fetchall()
        return f"({text.removeprefix('SELECT ').removesuffix(' FROM __records')})"

    def type_of(self, sql: str) -> Any:
        return _connection().sql(f"SELECT {sql} FROM {self._records('NULL')}").types[0]

    def _records(self, value: str) -> str:
        """A table of one record. unnest hides its values from the optimiser, which would fold expressions away."""
        columns = [
            f"unnest([{value}::{_sql_type(feature)}]) AS {_identifier(name)}" for name, feature in self.inputs.items()
        ]
        return f"(SELECT {', '.join([*columns, f'0 AS {_FILLER}'])}) AS __records"

    def _bind(self, features: Features) -> Any:
        """Type-check the expression, and return its DuckDB type.

        It is bound to typed nulls, since an Arrow table would import pandas and slow down every run that has nothing to
        do.
        """
        import duckdb

        records = self._records("NULL")
        try:
            # WHERE rejects aggregates and unnest, and TRY rejects volatile functions, even inside a macro.
            _connection().sql(f"SELECT 1 FROM {records} WHERE {self._sql} IS NULL")
            kind = _connection().sql(f"SELECT TRY({self._sql}) FROM {records}").types[0]
            if not sql_tree.replaces_nulls(self.tree):  # Then only a literal can fail, as in `day > '31.01.2024'`.
                _connection().sql(f"SELECT ({self._sql}) IS NULL FROM {records}").fetchall()
            return kind
        except duckdb.Error as error:
            raise self.error(self._explain(first_line(error), features)) from None

    def _explain(self, reason: str, features: Features) -> str:
        if unknown := re.match(r'Referenced (?:column|table) "+(.*?)"+ (?:was )?not found', reason):
            name = unknown[1]
            hint = self._quoting_hint(features)
            if not hint and f'"{name}"' in self.text:
                hint = f" {suggest(name, features)} Text goes in single quotes, as '{name}'."
            hint = hint or f" {suggest(name, features)}"
            return f'there is no feature "{name}".{hint}'
        if "volatile" in reason:
            return "it differs between runs. For a random subset, use `sample`"
        if "aggregate" in reason and "WHERE" in reason:
            return "it aggregates records, but an expression sees only one. For a list, use list_sum or similar"
        if "UNNEST" in reason:
            return "it adds records, which only a `python` transform that `expands` may"
        return f"{reason}.{self._quoting_hint(features)}"

    def _quoting_hint(self, features: Features) -> str:
        query = "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category = 'reserved'"
        reserved = {word for (word,) in _connection().execute(query).fetchall()}
        for name in sorted(features, key=len, reverse=True):
            bare = re.search(rf"""(?<![\w"']){re.escape(name)}(?![\w"'])""", self.text)
            if bare and (not name.isidentifier() or name.lower() in reserved):
                return f" Write the feature's name in double quotes, as {_identifier(name)}."
        return ""

    def evaluate(
        self, table: pa.Table, template: str = "{}", outcomes: pa.Array | None = None
    ) -> tuple[pa.Array, list[Fault]]:
        """Return a value for each record, with a null and a fault where DuckDB fails.

        `template` wraps the SQL. `outcomes` are those that `outcomes_together` has found for these records, if any.
        """
        import duckdb

        table = _scanned(table, self.inputs)
        sql = template.replace("{}", self._sql)
        if len(table) == 1 and (value := self._evaluate_one(table, sql)) is not None:
            return value, []
        try:
            structs = _run(_outcome(sql), table) if outcomes is None else outcomes
        except duckdb.OutOfMemoryException as error:
            raise DataError(f"`{self.written}` ran out of memory: {first_line(error)}.") from None
        except duckdb.Error as error:
            raise self.error(self._cause(error)) from None
        self._result_types[sql] = structs.type[0].type
        failed = np.flatnonzero(~is_valid(structs)).tolist()
        explained = failed[:_MAX_EXPLAINED] if self._may_quote else []
        reasons = {row: _failure_reason(sql, table.slice(row, 1)) for row in explained}
        faults = [
            Fault(row, "expression failed", f"`{self.written}` fails{reasons.get(row, '')}. Guard it with CASE or TRY.")
            for row in failed
        ]
        return structs.flatten()[0], faults

    @property
    def _may_quote(self) -> bool:
        """DuckDB's messages quote values, which may be hidden or made from a variable."""
        return self._context.hidden.isdisjoint(self.reads) and self.written == self.text

    def _cause(self, error: Exception) -> str:
        return first_line(error) if self._may_quote else f"it raised {type(error).__name__}"

    def _evaluate_one(self, record: pa.Table, sql: str) -> pa.Array | None:
        """For a request: a prepared statement takes a tenth of the time of an Arrow scan. None if it needs the scan."""
        import duckdb

        kind = self._result_types.get(sql)
        has_plain_inputs = not any(feature.shape or _sql_type(feature) == "BLOB" for feature in self.inputs.values())
        if kind not in _PLAIN_RESULTS or not self.inputs or not has_plain_inputs:
            return None
        texts = [record[name].cast(pa.string())[0].as_py() for name in self.inputs]
        if any("\0" in text for text in texts if text):
            return None
        literals = ("NULL" if text is None else _quoted(text) for text in texts)
        values = ", ".join(
            f"{literal}::{_sql_type(feature)}" for literal, feature in zip(literals, self.inputs.values(), strict=True)
        )
        with suppress(duckdb.Error):
            name = _prepared(f"SELECT {_outcome(sql)} FROM {self._records('?')}")
            [(result,)] = _connection().execute(f"EXECUTE {name}({values})").fetchall()
            return pa.array([result["value"]], kind) if result else None
        return None

    def findings(self) -> list[Finding]:
        if not sql_tree.uses_hash(self.tree):
            return []
        message = (
            f"`{self.written}` uses DuckDB's hash(), which differs between its releases, so the same record may get "
            "another value after an upgrade. Use the `hash` transform, `sample`, or md5_number()."
        )
        return [Finding(check="hash", severity="warning", message=message)]

    def error(self, message: str) -> UsageError:
        if quotes_variable(message, self.written, self._context.origin.environment):
            message = "it is not valid once its variables are filled in. Check their values, and the quotes around them"
        return self._context.error(f"`{self.written}`: {message}")


class Condition(Expression):
    def __init__(self, text: str, features: Features, context: Place) -> None:
        super().__init__(text, features, context)
        if self.type.id != "boolean":
            raise self.error(f"it must be true or false, but its type is {self.type}. Compare it with something")

    def matches(self, table: pa.Table) -> tuple[pa.Array, list[Fault]]:
        """Return a mask of the records for which the condition is true, with nulls where it fails, and the faults.

        As in WHERE, NULL is not true, and `x > 0 AND ln(x) > 1` does not evaluate the logarithm of 0.
        """
        return self.evaluate(table, "CASE WHEN {} THEN true ELSE false END")


def outcomes_together(table: pa.Table, expressions: Sequence[tuple[Expression, str]]) -> Sequence[pa.Array | None]:
    """Run expressions, each with its template, in one query. On a small batch, a query costs more than its records.

    If it fails, each gets None, and `evaluate` finds the one at fault.
    """
    import duckdb

    inputs = dict.fromkeys(name for expression, _ in expressions for name in expression.inputs)
    texts = (template.replace("{}", expression._sql) for expression, template in expressions)
    fields = ", ".join(f"part_{number} := {_outcome(sql)}" for number, sql in enumerate(texts))
    try:
        return _run(f"struct_pack({fields})", _scanned(table, inputs)).flatten()
    except duckdb.Error:
        return [None] * len(expressions)


def _outcome(sql: str) -> str:
    """The struct distinguishes a failure from a NULL."""
    return f"TRY(struct_pack(value := {sql}))"


def _scanned(table: pa.Table, inputs: Iterable[str]) -> pa.Table:
    return pa.table({name: table[name] for name in inputs} | {_FILLER: pa.nulls(len(table), pa.int8())})


def _run(sql: str, table: pa.Table) -> pa.Array:
    return run_on(table, f"SELECT {sql} FROM __records")


def run_on(table: pa.Table, statement: str) -> pa.Array:
    """The first column of a statement, in which the table is named __records."""
    # A stream, unlike a table, is scanned without the threads of pyarrow.dataset.
    _connection().register("__records", pa.RecordBatchReader.from_batches(table.schema, table.to_batches()))
    try:
        return whole(_connection().sql(statement).to_arrow_table().column(0))
    finally:
        _connection().unregister("__records")


def _failure_reason(sql: str, record: pa.Table) -> str:
    import duckdb

    try:
        _run(sql, record)
    except duckdb.Error as error:
        return f": {first_line(error)}"
    return ""


def _sql_type(feature: Feature) -> str:
    element = feature.element
    sql_type = _SQL_TYPES.get(element, _integer_type(element))
    return f"{sql_type}[]" if feature.shape else sql_type


def _integer_type(dtype: str) -> str:
    size = {"8": "TINYINT", "16": "SMALLINT", "32": "INTEGER"}.get(dtype.rpartition("int")[2], "BIGINT")
    return f"U{size}" if dtype.startswith("u") else size


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def first_line(error: Exception) -> str:
    line = str(error).splitlines()[0]
    return (line.partition("Error: ")[2] or line).rstrip(".!")[:_MAX_ERROR_LENGTH]
