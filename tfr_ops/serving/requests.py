"""Reading raw records, as dicts, a DataFrame or a table, by the rules that the source was read by."""

import warnings
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from tfr_ops.catalog.contract import TransformPlan
from tfr_ops.errors import DataError, nearest
from tfr_ops.features.base import is_binary, is_text, matches, only, plain, truth
from tfr_ops.features.cast import cast_column
from tfr_ops.readers.base import Chunk
from tfr_ops.readers.columns import first_value, folded, list_columns, match_columns, parents_of, wanted
from tfr_ops.readers.conform import cast_values, notation_of
from tfr_ops.readers.file_columns import FileColumns
from tfr_ops.readers.image_column import cells_of, checked_images
from tfr_ops.readers.notation import COMMA, POINT, Marks
from tfr_ops.readers.parquet_columns import ParquetColumns
from tfr_ops.readers.python_rows import columns_of
from tfr_ops.records.arrays import whole
from tfr_ops.records.codec import arrow_type
from tfr_ops.serving.route import MASK, Route
from tfr_ops.serving.rows import GivenColumns, given_columns
from tfr_ops.spec import Feature

_PLAIN = "int64", "float32", "float64", "string", "bool"
"""Values that have these types already need no cast."""
_FLAG = Feature(type="bool", optional=True)


def masked(values: pa.Array, mask: pa.Array) -> pa.Array:
    """Missing where the mask is false. A column that holds anything but bools is no mask."""
    flags, faults = cast_column(plain(mask), _FLAG)
    return values if faults else only(values, truth(flags.fill_null(True)))


class RequestReader:
    def __init__(self, route: Route, plan: TransformPlan | None) -> None:
        self.route, self.declared = route, route.declared
        self.features = route.inputs | {name: own.changed(optional=True) for name, own in route.extra_inputs.items()}
        self._options = {name: route.sides.get(name, plan.source if plan else {}) for name in self.features}
        self._wanted = {folded(name) for name in (*self.features, *wanted(self.features))}
        self._lists = set(map(folded, list_columns(self.features)))
        self._parents = parents_of(self._wanted)
        self._matches: dict[tuple[str, ...], tuple[dict[str, list[str]], dict[str, str]]] = {}

    def read(self, rows: Any) -> tuple[dict[str, pa.Array], int]:
        """Each feature in its Arrow type, and the number of records. Raises a DataError for the first bad one."""
        given = given_columns(rows)
        names, column, count, _ = self._with_fields(given) if self._parents else given
        if (found := self._matches.get(names)) is None:  # Read once, since another thread may replace it.
            masks = {name: mask for name in self.features if (mask := self.route.mask_of(name)) and mask in names}
            found = self._match(names), masks
            self._matches = {names: found}
            self._warn_of_misspellings(names, found[0])
        (matched, masks), columns = found, {}
        files = FileColumns(Chunk(pa.table({"": pa.nulls(count)}), "", np.arange(count)), None)
        for name, feature in sorted(self.features.items(), key=lambda item: item[1].type == "mask"):
            parts = {own: column(own, feature) for own in matched.get(name, ())}
            if not parts and not feature.optional:
                raise DataError(
                    f'The records lack "{feature.columns(name)[0]}", which the features that were asked for need. '
                    "Give it, or name fewer `features`."
                )
            values = (
                first_value(pa.table(parts), [*parts])
                if len(parts) > 1
                else next(iter(parts.values()), pa.nulls(count))
            )
            if name in masks:
                values = masked(values, column(masks[name], _FLAG))
            options = self._options[name]
            is_ready = values.type == arrow_type(feature) and feature.type in _PLAIN and not feature.shape
            if (
                is_ready
                and not feature.file
                and "missing" not in options
                and (feature.optional or not values.null_count)
            ):
                columns[name] = values
                continue
            is_file = self._is_file(name, feature, values)
            columns[name], faults = (
                files.load(name, values, feature) if is_file else self._cast(values, feature, options)
            )
            if faults:
                raise DataError(f'Record {faults[0].row}, feature "{name}": {faults[0].message}')
        return columns, count

    def _with_fields(self, given: GivenColumns) -> GivenColumns:
        """Nested values get dotted names, as in a source. A key that is itself dotted comes first."""
        parents = [name for name in given.names if folded(name) in self._parents]
        fields: dict[str, list[pa.Array]] = {}
        for parent in parents:
            if isinstance(values := given.nested(parent), list):
                table = pa.table(columns_of([{parent: value} for value in values], self._wanted, self._lists))
            else:
                table = ParquetColumns(pa.schema([]), self.features).flattened(pa.table({parent: values}))
            for name in filter(parent.__ne__, table.column_names):
                fields.setdefault(name, []).append(whole(table[name]))
        kept = dict.fromkeys(name for name in given.names if name not in parents or folded(name) in self._wanted)

        def column(name: str, feature: Feature) -> pa.Array:
            parts = ([given.column(name, feature)] if name in kept else []) + fields.get(name, [])
            table = pa.table({str(at): part for at, part in enumerate(parts)})
            return first_value(table, table.column_names)

        return given._replace(names=tuple(kept | dict.fromkeys(fields)), column=column)

    def _is_file(self, name: str, feature: Feature, values: pa.Array) -> bool:
        """A single image without masks is cast more quickly, and the numbers of a .npy file may be given as such."""
        if feature.type == "image" and not feature.shape:
            return any(other.of == name for other in self.features.values())
        is_encoded = is_text(values.type) or is_binary(values.type)
        return feature.is_media or (feature.file and (is_encoded or not feature.is_numeric))

    def _match(self, names: tuple[str, ...]) -> dict[str, list[str]]:
        """By the source's name for a column, or else by the feature's own."""
        own = {name: [name] for name in self.features if name in names}
        # A key that is one feature's column and another's name means that other, if nothing else gives it.
        by_name_alone = self.declared.keys() - match_columns(self.declared, names).keys()
        by_column = match_columns(self.features, names).items()
        return own | {name: keys for name, keys in by_column if name not in own or by_name_alone.isdisjoint(keys)}

    def _warn_of_misspellings(self, names: tuple[str, ...], matched: dict[str, list[str]]) -> None:
        """An optional input that is absent raises no error, so nothing else would show a slip in its key."""
        if absent := [name for name in self.features if self.declared[name].optional and not matched.get(name)]:
            known = {*self.declared, *chain(*match_columns(self.declared, names).values())}
            for key in (key for key in names if key.removesuffix(MASK) not in known):
                if name := nearest(key, absent):
                    message = f'The records lack "{name}", which is taken as missing. Was "{key}" meant for it?'
                    warnings.warn(message, stacklevel=1)

    def _cast(self, values: pa.Array, feature: Feature, options: Mapping[str, Any]) -> Any:
        is_comma, thousands = options.get("decimal") == ",", options.get("thousands")
        marks = Marks(COMMA if is_comma else POINT, thousands) if is_comma or thousands else None
        chunk = Chunk(values, "", np.arange(len(values)), marks=marks)
        if feature.type == "image":
            cells = cells_of(values, chunk)
            if paths := [cell for cell in cells if isinstance(cell, str)]:
                raise DataError(
                    f"{paths[0][:80]!r} is text, and a request's text is never opened as a file. "
                    "Give an image as its bytes, as Base64, or as a pathlib.Path."
                )
            images, faults = cast_column(pa.array(cells, pa.binary()), feature)
            images, bad_images = checked_images(images, feature, ())
            return images, faults + bad_images
        needs_notation = is_text(values.type) and feature.type not in ("string", "bytes", "class_label")
        if needs_notation and feature.type == "timestamp" and not feature.shape:
            # With the year first, it is not ambiguous.
            needs_notation = not matches(values.drop_null(), r"\d{4}-.*").all()
        notation = (
            notation_of(chunk, pa.table({"": values}), {"": feature.changed(column=None)}) if needs_notation else None
        )
        return cast_values(plain(values), feature, options.get("missing", ()), notation, marks)
