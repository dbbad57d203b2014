"""`python: module:function` passes each batch through a function, from an Arrow table to an Arrow table."""

import re
from collections.abc import Callable, Iterator, Sequence, Set
from copy import copy
from functools import cached_property
from itertools import groupby, pairwise
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import field_validator, model_validator

from tfr_ops.errors import UsageError
from tfr_ops.features.cast import Fault, cast_column
from tfr_ops.features.files import checked_media
from tfr_ops.findings import SKIPPED, Finding
from tfr_ops.records.arrays import from_numpy, to_numpy
from tfr_ops.records.codec import encode
from tfr_ops.records.hashing import hash_column, mix
from tfr_ops.spec import Features, digest
from tfr_ops.spec.base import Names
from tfr_ops.transforms.base import Grouped
from tfr_ops.transforms.batches import (
    DRAW,
    ID,
    ORDER,
    RECORD_BITS,
    SPLIT,
    BadRecord,
    copy_numbers,
    internal_columns,
    key_hashes,
    with_column,
)
from tfr_ops.transforms.cache_files import CacheFiles
from tfr_ops.transforms.context import TransformContext
from tfr_ops.transforms.lineage import Lineage, in_place
from tfr_ops.transforms.options import NameSet, ShortForm
from tfr_ops.transforms.python_cache import ResultCache
from tfr_ops.transforms.python_results import ROW, with_faults, without_faulty
from tfr_ops.transforms.user_code import UserCode, dependency_digests

_EXPANDS = "If it is meant to add records, declare `expands: true`"


class PythonOptions(ShortForm):
    main = "function"
    function: str
    """The function, as module:function. The module is in the spec's folder."""
    features: Features = {}
    """The features that the function adds, or whose type it changes."""
    reads: NameSet | None = None
    """The features that the function is given. The others pass by it. By default it is given all."""
    on_error: Literal["fail", "quarantine"] = "fail"
    """Whether an exception fails the run, or quarantines the records that raise it."""
    depends_on: NameSet = ()
    """Files or folders beside the spec that the function reads. A change to one is a change of the transform."""
    group_by: Names = ()
    """Call the function once for each group of a partition's records that share a split and these features."""
    order_by: Names = ()
    """The order within a group. Ties, and by default all records, are in the order of the source."""
    expands: bool = False
    """Whether the function may return several records for one."""
    cache: bool = False
    """Keep the results, so that the function is called only for values of `reads` that are new to the partition."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.order_by and not self.group_by:
            raise ValueError("`order_by` is the order within a group, so it needs `group_by`")
        if self.cache and not self.reads:
            raise ValueError("`cache` keeps a result by what the function reads. Name those features under `reads`")
        return self

    @field_validator("function")
    @classmethod
    def _check_function_name(cls, value: str) -> str:
        if not re.fullmatch(r"\w+(\.\w+)*:\w+", value) or ".py:" in value:
            raise ValueError('write it as module:function, such as "clean:add_area" for add_area in clean.py')
        return value


class Python(Grouped):
    Options = PythonOptions
    free_options = frozenset({"cache"})
    cache: ResultCache | None = None

    def __init__(self, context: TransformContext) -> None:
        super().__init__(context)
        self.options = context.parse(PythonOptions)
        reads = context.features if self.options.reads is None else self.options.reads
        keys = [*self.options.group_by, *self.options.order_by]
        context.require([*reads, *keys])
        if lists := [name for name in self.options.order_by if context.features[name].shape]:
            raise context.error(f'"{lists[0]}" has a shape, and records can only be ordered by single values')
        self.given = [name for name in context.features if name in reads]
        for name in self.given:  # A `format` describes the value in the source, and must not be applied a second time.
            self.features[name] = self.features[name].changed(format=None)
        self.features |= self.options.features
        if self.options.reads is not None:
            self.reads = frozenset([*self.given, *keys])
        from_given = Lineage(effect="computed", inputs=tuple(dict.fromkeys([*self.given, *keys])))
        self.lineage = in_place("revised", self.given) | dict.fromkeys(self.options.features, from_given)
        self.group_by = self.options.group_by
        self.needs_exchange = bool(self.group_by)
        self.expands = self.options.expands

    @property
    def outputs(self) -> Features:
        """The features that the function is given or adds."""
        return {name: feature for name, feature in self.features.items() if name in self.lineage}

    @cached_property
    def user_code(self) -> UserCode:
        """It is looked for only once it is needed, as a request may pass by this step."""
        module, _, function = self.options.function.partition(":")
        return UserCode(module, function, self.context)

    def code(self) -> dict[str, str]:
        modules = {name: source.text for name, source in self.user_code.sources.items()}
        return modules | dependency_digests(self.options.depends_on, self.context)

    @property
    def rewrites(self) -> bool:
        return True

    def can_serve(self, outputs: Set[str]) -> bool:
        """Where it adds records, a feature that it was only given can be served if all copies agree on it."""
        return not self.needs_exchange and not (self.expands and outputs & self.options.features.keys())

    def apply_to_requests(self, table: pa.Table, bad: list[BadRecord], needed: Set[str], useful: Set[str]) -> pa.Table:
        result = super().apply_to_requests(table, bad, needed, useful)
        if not self.expands:
            return result
        _, firsts, records = np.unique(to_numpy(result[ORDER]), return_index=True, return_inverse=True)
        for name in sorted(self.lineage.keys() & needed):
            hashes = hash_column(result[name])
            if (hashes != hashes[firsts][records]).any():
                raise UsageError(
                    f'{self.label} makes several records of one, with different values of "{name}", so a request has '
                    "no one value. Leave it out of `features`."
                )
        return result.take(from_numpy(firsts))

    def group_keys(self, table: pa.Table) -> np.ndarray:
        return key_hashes(table, self.options.group_by)

    def with_cache(self, files: CacheFiles) -> Self:
        """The step with results that are kept in these files, which hold only those of its code."""
        given = {name: self.context.features[name] for name in self.given}
        options = self.options
        seed = digest(options.function, options.expands, self.needs_exchange, _meanings(given), _meanings(self.outputs))
        step = copy(self)
        step.cache = ResultCache(files, self.context, seed.encode(), given, self.outputs)
        return step

    def apply(self, table: pa.Table, bad: list[BadRecord]) -> pa.Table:
        edges: Sequence[int] = range(len(table) + 1)
        if self.needs_exchange and len(table):
            table, edges = self._in_groups(table)
        given = table.select(self.given)
        if self.cache and len(table):
            results = self.cache.results(given, edges, self._results, may_raise=self.options.on_error == "quarantine")
        else:
            results = self._results(given, edges)
        return without_faulty(self._records(results, table), results, bad)

    def _results(self, records: pa.Table, edges: Sequence[int]) -> pa.Table:
        """Call the function. `edges` says where each group begins, if there are groups."""
        given = pa.table({name: records[name] for name in self.given} | {ROW: from_numpy(np.arange(len(records)))})
        faults: list[Fault] = []
        outputs: list[pa.Table] = []
        if len(records):
            with self.user_code.running():
                function = self.user_code.load()
                for start, stop in pairwise(edges if self.needs_exchange else [0, len(records)]):
                    outputs += self._call(function, given[start:stop], start, faults)
        empty = pa.table({name: pa.nulls(0, pa.string()) for name in self.lineage} | {ROW: given[ROW][:0]})
        alike = (pa.concat_tables(run) for _, run in groupby(outputs or [empty], lambda output: output.schema))
        results = pa.concat_tables(self._cast_output(output, given) for output in alike)
        if faults:
            raised = pa.table({ROW: from_numpy(np.array([fault.row for fault in faults]))})
            raised = with_faults(raised, ((None, fault._replace(row=row)) for row, fault in enumerate(faults)))
            results = pa.concat_tables([results, raised], promote_options="default")
        # A cache gives records in the order of the input, and later steps must see the same with and without one.
        keeps_order = self.reads is not None and not self.needs_exchange
        if keeps_order and (np.diff(to_numpy(results[ROW])) < 0).any():
            return results.sort_by(ROW)
        return results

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
                reason = f"raised {type(error).__name__}"
                message = f"{self.options.function} {cause}"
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
        if extra := [name for name in table.column_names if name not in (*self.lineage, ROW)]:
            declared = f"{{function: {self.options.function}, features: {{{extra[0]}: TYPE}}}}"
            raise self._error(f'returned the new column "{extra[0]}". Declare it, as `python: {declared}`')
        required = self.features if self.reads is None else self.options.features
        if absent := [name for name in required if name not in table.column_names]:
            raise self._error(f'returned no column "{absent[0]}". Return every feature; `drop` removes one')
        if len(set(table.column_names)) < table.num_columns:
            raise self._error("returned two columns with the same name. To replace a column, use set_column")
        for name in self.lineage.keys() & table.column_names:
            became_float = self.features[name].type == "int64" and table[name].type == pa.float64()
            if became_float and _may_be_rounded(to_numpy(table[name].fill_null(0))):
                fix = "With missing values, pandas keeps them exact by to_pandas(types_mapper=pd.ArrowDtype)"
                raise self._error(f'returned "{name}" as floats, which have rounded its longest numbers. {fix}')
        return self._with_rows(table, first, count)

    def _with_rows(self, table: pa.Table, first: int, count: int) -> pa.Table:
        """The output with a ROW column that names, for each of its records, the one that it comes from."""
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
        known_rows = np.intersect1d(rows, np.arange(first, first + count))
        if self.expands and len(known_rows) < len(np.unique(rows)):
            raise self._error(f'changed the column "{ROW}"')
        if not self.expands and len(known_rows) < len(rows):
            raise self._error(f'repeated a record or changed the column "{ROW}". {_EXPANDS}')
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

    def _cast_output(self, output: pa.Table, given: pa.Table) -> pa.Table:
        """The output as results. A feature that was given and not returned stays as it was."""
        results = output.select([ROW])
        faults: list[tuple[str | None, Fault]] = []
        for name, feature in self.outputs.items():
            if name not in output.column_names:
                results = results.append_column(name, given[name].take(output[ROW]))
                continue
            values, found = cast_column(output[name], feature)
            if feature.is_media:
                is_in_place = name in self.context.features and name not in self.options.features
                values, bad_files = checked_media(values, feature, given[name].to_pylist() if is_in_place else [])
                found += bad_files
            results = results.append_column(name, values)
            faults += [(name, fault) for fault in found]
        return with_faults(results, faults)

    def _records(self, results: pa.Table, before: pa.Table) -> pa.Table:
        """The results with the internal columns of their records, and with the features that pass by the function."""
        table = internal_columns(before).take(results[ROW])
        if self.expands:
            table = _with_copies_told_apart(table)
        for name in self.features:
            if name in self.lineage:
                table = table.append_column(name, results[name])
            elif name in before.column_names:
                table = table.append_column(name, before[name].take(results[ROW]))
        return table

    def _error(self, message: str) -> UsageError:
        return self.context.error(f"{self.options.function} {message}")


def _meanings(features: Features) -> dict[str, Any]:
    """Without the settings that no result depends on."""
    return {name: feature.model_dump(exclude={"column", "grow"}) for name, feature in features.items()}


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
