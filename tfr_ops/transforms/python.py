"""`python: module:function` passes each batch through a function, from an Arrow table to an Arrow table."""

import re
from collections.abc import Callable, Iterator
from itertools import groupby, pairwise
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import field_validator, model_validator

from tfr_ops.errors import UsageError
from tfr_ops.features.cast import Fault, cast_column
from tfr_ops.findings import SKIPPED, Finding
from tfr_ops.readers.file_columns import checked_media
from tfr_ops.records.arrays import from_numpy, to_numpy
from tfr_ops.records.codec import encode
from tfr_ops.records.hashing import mix
from tfr_ops.spec import Features
from tfr_ops.spec.base import Names
from tfr_ops.transforms.base import (
    DRAW,
    ID,
    ORDER,
    RECORD_BITS,
    SPLIT,
    BadRecord,
    Grouped,
    TransformContext,
    copy_numbers,
    internal_columns,
    key_hashes,
    quarantine_rows,
    with_column,
)
from tfr_ops.transforms.options import ShortForm
from tfr_ops.transforms.user_code import UserCode, dependency_digests

ROW = "__row"
"""The only column that the function receives besides the features. It identifies the records that are returned."""
_EXPANDS = "If it is meant to add records, declare `expands: true`"


class PythonOptions(ShortForm):
    main = "function"
    function: str
    """The function, as module:function. The module is in the spec's folder."""
    features: Features = {}
    """The features that the function adds, or whose type it changes."""
    on_error: Literal["fail", "quarantine"] = "fail"
    """Whether an exception fails the run, or quarantines the records that raise it."""
    depends_on: Names = ()
    """Files or folders beside the spec that the function reads. A change to one is a change of the transform."""
    group_by: Names = ()
    """Call the function once for each group of a partition's records that share a split and these features."""
    order_by: Names = ()
    """The order within a group. Ties, and by default all records, are in the order of the source."""
    expands: bool = False
    """Whether the function may return several records for one."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.order_by and not self.group_by:
            raise ValueError("`order_by` is the order within a group, so it needs `group_by`")
        return self

    @field_validator("function")
    @classmethod
    def _check_function_name(cls, value: str) -> str:
        if not re.fullmatch(r"\w+(\.\w+)*:\w+", value) or ".py:" in value:
            raise ValueError('write it as module:function, such as "clean:add_area" for add_area in clean.py')
        return value


class Python(Grouped):
    Options = PythonOptions

    def __init__(self, context: TransformContext) -> None:
        super().__init__(context)
        self.options = context.parse(PythonOptions)
        # A `format` describes the value in the source, and must not be applied a second time.
        self.features = {
            name: feature.changed(format=None) for name, feature in self.features.items()
        } | self.options.features
        module, _, function = self.options.function.partition(":")
        self.user_code = UserCode(module, function, context)
        keys = [*self.options.group_by, *self.options.order_by]
        context.require(keys)
        if lists := [name for name in self.options.order_by if context.features[name].shape]:
            raise context.error(f'"{lists[0]}" has a shape, and records can only be ordered by single values')
        self.needs_exchange = bool(self.options.group_by)
        self.expands = self.options.expands
        self._files = dependency_digests(self.options.depends_on, context)

    def code(self) -> dict[str, str]:
        return {name: source.text for name, source in self.user_code.sources.items()} | self._files

    def group_keys(self, table: pa.Table) -> np.ndarray:
        return key_hashes(table, self.options.group_by)

    def apply(self, table: pa.Table, bad: list[BadRecord]) -> pa.Table:
        table, edges = self._in_groups(table) if self.needs_exchange and len(table) else (table, [0, len(table)])
        given = table.select(list(self.context.features)).append_column(ROW, from_numpy(np.arange(len(table))))
        faults: list[Fault] = []
        outputs: list[pa.Table] = []
        with self.user_code.running():
            function = self.user_code.load() if len(table) else None
            for start, stop in pairwise(edges):
                outputs += self._call(function, given[start:stop], start, faults) if function else []
        quarantine_rows(table, None, faults, bad)
        empty = pa.table({name: pa.nulls(0, pa.string()) for name in self.features} | {ROW: given[ROW][:0]})
        alike = (pa.concat_tables(run) for _, run in groupby(outputs or [empty], lambda output: output.schema))
        return pa.concat_tables(self._cast_output(output, table, bad) for output in alike)

    def review(self, before: pa.Table, after: pa.Table) -> list[Finding]:
        """A function that merges a group's records may have been meant to get all of them."""
        if not self.needs_exchange or len(after) >= len(before):
            return []
        groups = np.unique(self.group_keys(before))
        parts = np.unique(key_hashes(before, [*self.options.group_by, SPLIT]))
        if len(parts) == len(groups):
            return []
        message = (
            f"Some groups have records in several splits, and {self.options.function} got each part alone. "
            f"To keep groups whole, give splits `by: [{', '.join(self.options.group_by)}]`."
        )
        return [Finding(check=SKIPPED, feature=self.options.group_by[0], severity="warning", message=message)]

    def _in_groups(self, table: pa.Table) -> tuple[pa.Table, list[int]]:
        """The sorted records, and where each group begins."""
        key = {name: self.context.features[name] for name in self.options.group_by}
        keyed = table.select(list(dict.fromkeys([*self.options.order_by, ORDER, ID])))
        keyed = keyed.append_column(ROW, encode(table, key))
        order = pc.sort_indices(keyed, [(name, "ascending") for name in (ROW, *keyed.column_names[:-1])])
        keys = keyed[ROW].take(order)
        starts = np.flatnonzero(to_numpy(pc.not_equal(keys[1:], keys[:-1]))) + 1
        return table.take(order), [0, *starts.tolist(), len(table)]

    def _call(self, function: Callable, given: pa.Table, first: int, faults: list[Fault]) -> Iterator[pa.Table]:
        """Yield the function's output. With `on_error: quarantine`, bisect the batch to find the records that raise."""
        try:
            output = function(given)
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            cause = f"raised {self.user_code.describe(error, with_text=not self.context.hidden)}."
            if self.options.on_error == "fail":
                failure = self._error(f"{cause} Fix it, or quarantine such records with `on_error: quarantine`")
                raise failure from (None if self.context.hidden else error)
            if len(given) == 1 or self.needs_exchange:  # A part of a group would give a wrong result.
                reason, message = f"raised {type(error).__name__}", f"{self.options.function} {cause}"
                faults += [Fault(row, reason, message) for row in range(first, first + len(given))]
                return
        else:
            yield self._validate_output(output, first, len(given))
            return
        half = len(given) // 2
        yield from self._call(function, given[:half], first, faults)
        yield from self._call(function, given[half:], first + half, faults)

    def _validate_output(self, output: Any, first: int, count: int) -> pa.Table:
        """Validate the output for the `count` records from `first` on, and return it as a table with a ROW column."""
        table = self._as_table(output)
        if extra := [name for name in table.column_names if name not in (*self.features, ROW)]:
            declared = f"{{function: {self.options.function}, features: {{{extra[0]}: TYPE}}}}"
            raise self._error(f'returned the new column "{extra[0]}". Declare it, as `python: {declared}`')
        if absent := [name for name in self.features if name not in table.column_names]:
            raise self._error(f'returned no column "{absent[0]}". Return every feature; `drop` removes one')
        if len(set(table.column_names)) < table.num_columns:
            raise self._error("returned two columns with the same name. To replace a column, use set_column")
        for name in (name for name, own in self.features.items() if own.type == "int64"):
            if table[name].type == pa.float64() and _may_be_rounded(to_numpy(table[name].fill_null(0))):
                fix = "With missing values, pandas keeps them exact by to_pandas(types_mapper=pd.ArrowDtype)"
                raise self._error(f'returned "{name}" as floats, which have rounded its longest numbers. {fix}')
        if len(table) > count and not self.expands:
            raise self._error(f"returned {len(table):,} records for {count:,}. {_EXPANDS}")
        if ROW not in table.column_names and self.expands and self.needs_exchange and len(table) != count:
            return table.append_column(ROW, from_numpy(np.full(len(table), first)))
        if ROW not in table.column_names:
            if len(table) != count:
                what = "filtered" if len(table) < count else "added"
                raise self._error(f'{what} records without returning the column "{ROW}", which identifies them')
            return table.append_column(ROW, from_numpy(np.arange(first, first + count)))
        rows = to_numpy(table[ROW])
        if len(np.intersect1d(rows, np.arange(first, first + count))) < len(np.unique(rows) if self.expands else rows):
            raise self._error(
                f'repeated a record or changed the column "{ROW}". {_EXPANDS * (not self.expands)}'.strip()
            )
        return with_column(table, ROW, from_numpy(rows.astype(np.int64)))

    def _as_table(self, output: Any) -> pa.Table:
        try:
            if isinstance(output, pa.Table):
                return output
            if isinstance(output, pa.RecordBatch):
                return pa.Table.from_batches([output])
            if isinstance(output, dict):
                return pa.table(output)
            if hasattr(output, "iloc") and hasattr(output, "columns"):
                return pa.Table.from_pandas(output, preserve_index=False)
        except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
            cause = type(error).__name__ if self.context.hidden else error
            raise self._error(f"returned columns that do not form an Arrow table: {cause}") from None
        raise self._error(f"returned {type(output).__name__}. Return an Arrow table, a DataFrame or a dict of columns")

    def _cast_output(self, output: pa.Table, records: pa.Table, bad: list[BadRecord]) -> pa.Table:
        """Restore the internal columns, cast the output to its features, and quarantine invalid values."""
        table = internal_columns(records).take(output[ROW])
        if self.expands:
            table = _with_copies_told_apart(table)
        for name in self.features:
            table = table.append_column(name, output[name])
        for name, feature in self.features.items():
            values, faults = cast_column(table[name], feature)
            if feature.is_media:
                unchanged = name in self.context.features and name not in self.options.features
                values, cast_faults = checked_media(values, feature, records[name].to_pylist() if unchanged else [])
                faults += cast_faults
            table = quarantine_rows(with_column(table, name, values), name, faults, bad)
        return table

    def _error(self, message: str) -> UsageError:
        return self.context.error(f"{self.options.function} {message}")


def _may_be_rounded(numbers: np.ndarray) -> bool:
    """Whether any is an int64 that is too long for a float. Larger ones are bad records."""
    return bool(((np.abs(numbers) >= 2.0**53) & (np.abs(numbers) <= 2.0**63)).any())


def _with_copies_told_apart(table: pa.Table) -> pa.Table:
    """Each record after the first of an ID gets its own, for the shuffle, and its own DRAW, for `sample`."""
    ids = to_numpy(table[ID])
    numbers = copy_numbers(ids, np.argsort(ids, kind="stable"))
    table = with_column(table, ID, from_numpy(np.where(numbers > 0, mix(ids, numbers), ids)))
    if DRAW not in table.column_names:
        return table
    draws = to_numpy(table[DRAW])
    redrawn = (draws & RECORD_BITS) | (mix(draws, numbers) & ~RECORD_BITS)
    return with_column(table, DRAW, from_numpy(np.where(numbers > 0, redrawn, draws)))
