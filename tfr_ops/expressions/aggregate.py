"""DuckDB aggregates, each over many ranges of the rows of one table."""

from typing import Any

import numpy as np
import pyarrow as pa

from tfr_ops.errors import DataError
from tfr_ops.expressions import sql_tree
from tfr_ops.expressions.expression import Expression, first_line, query, run_on, sql_types
from tfr_ops.records.arrays import from_numpy, offsets_of, whole
from tfr_ops.spec import Features

_RANGE = "ROWS BETWEEN __start PRECEDING AND __end PRECEDING"
_COUNTS_THAT_START_AS_NULL = "count_if", "countif"
_FUNCTIONS_OF_LISTS = "sum", "avg", "min", "max", "count"
_NUMBERS = "int64", "float32", "float64", "timestamp"
_MAX_LIST_LENGTH = 128
"""Up to here, adding up a range's values is quicker than building a window's tree."""


class Aggregate(Expression):
    """An expression in which features occur only inside aggregate functions, such as `sum(price) / count(*)`.

    Each call becomes a window function, so a range of a million rows costs little more than one of ten.
    The commonest calls, such as `sum(price)`, take a short range as a list instead, which is five times as fast.
    """

    def _bind(self, features: Features) -> Any:
        import duckdb

        self._calls: list[str] = []
        self._calls_on_lists: list[str | None] = []
        outer = self.text_of(self._without_calls(self.tree))
        if not self._calls:
            self._check(f"SELECT {self._sql} FROM {self._records('NULL')}", features)
            raise self.error("it aggregates nothing. Write it like count(*) or sum(price), or use `derive`")
        self._check(f"SELECT {', '.join(self._calls)} FROM {self._with_empty_range()}", features)
        self._outer = f"TRY({outer})"
        on_nothing = self._statement_for("{}", self._with_empty_range())
        try:
            is_number = "isfinite(TRY_CAST(__value::VARCHAR AS DOUBLE))"
            [(self.can_be_missing,)] = query(f"SELECT __value IS NULL OR {is_number} IS false FROM ({on_nothing})")
            [kind] = sql_types(on_nothing)
        except duckdb.Error as error:
            reason = first_line(error)
            if "Referenced" in reason:
                reason = "it uses a feature outside an aggregate. To compare with the record's own, `derive` afterwards"
            raise self.error(self._explain(reason, features)) from None
        return kind

    def _check(self, statement: str, features: Features) -> None:
        import duckdb

        try:
            sql_types(statement)
        except duckdb.Error as error:
            raise self.error(self._explain(first_line(error), features)) from None

    def _without_calls(self, tree: Any) -> Any:
        """The tree with a column in the place of each aggregate call. The calls are added to `_calls`."""
        if isinstance(tree, list):
            return [self._without_calls(item) for item in tree]
        if not isinstance(tree, dict):
            return tree
        if tree.get("class") != "FUNCTION" or not self._is_call(tree):
            return {key: self._without_calls(value) for key, value in tree.items()}
        if any("volatile" in self._refusal("TRY({})", operand) for operand in sql_tree.operands_of(tree)):
            raise self.error("it differs between runs")
        call = f"{self.text_of(tree)[1:-1]} OVER ({_RANGE})"
        if sql_tree.kind_of(tree) in _COUNTS_THAT_START_AS_NULL:
            call = f"coalesce({call}, 0)"
        column = f"__call_{len(self._calls)}"
        self._calls.append(f"{call} AS {column}")
        on_list = self._call_on_list(tree)
        self._calls_on_lists.append(on_list and f"{on_list} AS {column}")
        return {"class": "COLUMN_REF", "type": "COLUMN_REF", "alias": "", "column_names": [column]}

    def _call_on_list(self, call: sql_tree.Node) -> str | None:
        """The same call for a feature that is given as the list of a range's values, if there is such a call."""
        if self.text_of(call) == "(count_star())":
            return "__length"
        function = sql_tree.kind_of(call)
        operands = list(sql_tree.operands_of(call))
        if function not in _FUNCTIONS_OF_LISTS or len(operands) != 1:
            return None
        feature = sql_tree.plain_feature(operands[0], self.inputs)
        name = self.text_of(operands[0])
        has_modifiers = self.text_of(call) != f"({function}{name})"  # Such as DISTINCT.
        if feature is None or feature.shape or feature.type not in _NUMBERS or has_modifiers:
            return None
        return f"list_aggregate({name}, '{function}')"

    def _is_call(self, node: sql_tree.Node) -> bool:
        """DuckDB's list of aggregates lacks the macros among them, but it allows none of either in WHERE."""

        def aggregates(part: sql_tree.Node) -> bool:
            return "cannot contain aggregates" in self._refusal("1 WHERE {} IS NULL", part)

        return aggregates(node) and not any(map(aggregates, sql_tree.operands_of(node)))

    def _refusal(self, selection: str, node: sql_tree.Node) -> str:
        """Why DuckDB cannot select this with the node in it, if it cannot."""
        import duckdb

        try:
            sql_types(f"FROM {self._records('NULL')} SELECT {selection.replace('{}', self.text_of(node))}")
        except duckdb.Error as error:
            return str(error)
        return ""

    def _with_empty_range(self) -> str:
        return f"(SELECT *, 0 AS __start, 1 AS __end, 0 AS __range FROM {self._records('NULL')})"

    def _statement_for(self, template: str, rows: str) -> str:
        calls = f"SELECT __range, {', '.join(self._calls)} FROM {rows} QUALIFY __range >= 0"
        return f"SELECT {template.replace('{}', self._outer)} AS __value FROM ({calls}) ORDER BY __range"

    def over(self, rows: pa.Table, starts: np.ndarray, stops: np.ndarray, template: str = "{}") -> pa.Array:
        """A value for each range of the rows. `template` wraps the SQL."""
        if sql_tree.kind_of(self.tree) == "count_star" and not any(sql_tree.operands_of(self.tree)):
            return from_numpy(stops - starts)
        if None in self._calls_on_lists:
            return self._in_windows(rows, starts, stops, template)
        is_short = stops - starts <= _MAX_LIST_LENGTH
        of_short = self._on_lists(rows, starts[is_short], stops[is_short], template)
        if is_short.all():
            return of_short
        of_long = self._in_windows(rows, starts[~is_short], stops[~is_short], template)
        places = np.where(is_short, np.cumsum(is_short), len(of_short) + np.cumsum(~is_short)) - 1
        return pa.concat_arrays([of_short, of_long]).take(from_numpy(places))

    def _on_lists(self, rows: pa.Table, starts: np.ndarray, stops: np.ndarray, template: str) -> pa.Array:
        lengths = from_numpy(stops - starts)
        lists = {
            name: pa.LargeListViewArray.from_arrays(from_numpy(starts), lengths, whole(rows[name]))
            for name in self.inputs
        }
        calls = f"SELECT {', '.join(filter(None, self._calls_on_lists))} FROM __records"
        statement = f"SELECT {template.replace('{}', self._outer)} FROM ({calls})"
        return self._run(pa.table(lists | {"__length": lengths}), statement)

    def _in_windows(self, rows: pa.Table, starts: np.ndarray, stops: np.ndarray, template: str) -> pa.Array:
        rows, starts, stops = _without_unused(rows, starts, stops)
        # After the rows comes one more for each range, whose window reaches back to just that range.
        places = len(rows) + np.arange(len(starts))
        bounds = {
            "__start": _after(0, len(rows), places - starts),
            "__end": _after(1, len(rows), places - stops + 1),
            "__range": _after(-1, len(rows), np.arange(len(starts))),
        }
        columns = {
            name: pa.chunked_array([*rows[name].chunks, pa.nulls(len(starts), rows[name].type)]) for name in self.inputs
        }
        return self._run(pa.table(columns | bounds), self._statement_for(template, "__records"))

    def _run(self, table: pa.Table, statement: str) -> pa.Array:
        import duckdb

        try:
            return run_on(table, statement)
        except duckdb.Error as error:
            reason = self._cause(error)
            raise DataError(f"`{self.written}` fails: {reason}. Guard what it aggregates with CASE or TRY.") from None


def _without_unused(rows: pa.Table, starts: np.ndarray, stops: np.ndarray) -> tuple[pa.Table, np.ndarray, np.ndarray]:
    """Only the rows that lie in some range, and the same ranges of those."""
    opened = np.bincount(starts, minlength=len(rows) + 1) - np.bincount(stops, minlength=len(rows) + 1)
    is_used = np.cumsum(opened[:-1]) > 0
    used_before = offsets_of(is_used)
    return rows.filter(from_numpy(is_used)), used_before[starts], used_before[stops]


def _after(filler: int, count: int, values: np.ndarray) -> pa.Array:
    return from_numpy(np.concatenate([np.full(count, filler, np.int32), values.astype(np.int32)]))
