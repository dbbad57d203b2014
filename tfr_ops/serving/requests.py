"""Reading raw records, as dicts, a DataFrame or a table, by the rules that the source was read by."""

import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import chain
from operator import is_not
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.errors import DataError, nearest
from tfr_ops.features.base import is_binary, is_text, matches, only, plain, truth
from tfr_ops.features.cast import Fault, cast_column
from tfr_ops.plan.route import MASK, Route
from tfr_ops.readers.base import Chunk
from tfr_ops.readers.columns import first_value, folded, list_columns, match_columns, parents_of, wanted
from tfr_ops.readers.file_columns import FileColumns, Spans
from tfr_ops.readers.image_column import cells_of, checked_images
from tfr_ops.readers.parquet.columns import ParquetColumns
from tfr_ops.readers.python_rows import columns_of
from tfr_ops.readers.segments import TIME, span_columns
from tfr_ops.records.arrays import whole
from tfr_ops.records.codec import arrow_type
from tfr_ops.serving.alike import are_floats, forms_that_differ, group_records
from tfr_ops.serving.rows import GivenColumns, given_columns
from tfr_ops.serving.spelling import Spelling
from tfr_ops.serving.typed_values import TypedValues
from tfr_ops.spec import Feature

_PLAIN = "int64", "float32", "float64", "string", "bool"
"""Values that have these types already need no cast."""
_FLAG = Feature(type="bool", optional=True)
_MAX_QUOTED_LENGTH = 80
_AMBIGUITY_FIXES = {
    "a date whose day and month cannot be told apart": "Or send it with the year first, as 2024-01-31.",
    "a number whose mark may be for decimals or for thousands": "Or send it as a number, and not as text.",
}
"""By a fault's reason: what the sender of a request can do, since the spec's fix needs a new version."""


def masked(values: pa.Array, mask: pa.Array) -> pa.Array:
    """The values, missing where the mask is false. A column that holds anything but bools is no mask."""
    flags, faults = cast_column(plain(mask), _FLAG)
    return values if faults else only(values, truth(flags.fill_null(True)))


class RequestReader:
    def __init__(self, route: Route, spellings: Mapping[str, Spelling]) -> None:
        self.route = route
        self.declared = route.declared
        extra_inputs = {name: feature.changed(optional=True) for name, feature in route.extra_inputs.items()}
        self.features = route.inputs | extra_inputs
        self._spellings = spellings
        self._read_as_text = {
            name: label
            for name, feature in self.features.items()
            if feature.format == "json" and (label := route.step_that_reads_as_text(name))
        }
        self._wanted = {folded(name) for name in (*self.features, *wanted(self.features))}
        self._lists = set(map(folded, list_columns(self.features)))
        self._typed_values = TypedValues(self.features)
        self._parents = parents_of(self._wanted)
        not_floats = {name: feature for name, feature in self.features.items() if not feature.type.startswith("float")}
        self._floats = self._wanted - {folded(name) for name in (*not_floats, *wanted(not_floats))}
        self._matches: dict[tuple[str, ...], tuple[dict[str, list[str]], dict[str, str]]] = {}

    def read(self, rows: Any) -> tuple[dict[str, pa.Array], int]:
        """Each feature in its Arrow type, and the number of records. Raises a DataError for a bad one."""
        given = given_columns(rows)
        plain_dicts = list(map(self._typed_values.plain, given.dicts))
        if any(map(is_not, plain_dicts, given.dicts)):
            given = given_columns(plain_dicts)
        traits = self._traits(given) if given.records > 1 else ()
        groups = group_records(given.records, traits)
        if len(groups) == 1 or given.take is None:
            return self._read_alike(given, range(given.records)), given.records
        parts = [self._read_alike(given.take(numbers), numbers) for numbers in groups]
        order = pa.array(np.argsort(np.concatenate(groups)))
        columns = {name: pa.concat_arrays([part[name] for part in parts]).take(order) for name in self.features}
        return columns, given.records

    def _traits(self, given: GivenColumns) -> Iterator[Sequence[Hashable]]:
        """What sets records apart that cannot be read as one: the types of their values, and the keys that they use."""
        for key in given.objects:
            names = {folded(key), folded(key.removesuffix(MASK))}
            if names.isdisjoint(self._wanted) and names.isdisjoint(self._parents):
                continue
            values = list(given.nested(key))
            if folded(key) in self._floats and are_floats(values):
                continue
            if forms := forms_that_differ(values):
                yield forms
        have_other_keys = len(set(map(frozenset, given.dicts))) > 1
        if have_other_keys:
            for key in self._rival_keys(given.names):
                yield [key in record for record in given.dicts]

    def _rival_keys(self, keys: Sequence[str]) -> set[str]:
        """The keys that may stand for the same feature as another key does, or as a field of another key."""
        folded_keys = {key: folded(key) for key in keys}
        rivals: set[str] = set()
        for name in self.declared:
            spellings = set(map(folded, self.route.keys_of(name)))
            spellings |= parents_of(spellings)
            candidates = [key for key in keys if folded_keys[key] in spellings]
            if len(candidates) > 1:
                rivals.update(candidates)
        return rivals

    def _read_alike(self, given: GivenColumns, numbers: Sequence[int]) -> dict[str, pa.Array]:
        """Read records that are written alike. `numbers` has each one's place in its batch."""
        flat = self._with_fields(given) if self._parents else given
        count = flat.records
        matched, masks = self._keys_and_masks(flat.names)
        columns = {}
        files = FileColumns(Chunk(pa.table({"": pa.nulls(count)}), "", np.arange(count)), None)
        mask_features_last = sorted(self.features.items(), key=lambda item: item[1].type == "mask")
        for name, feature in mask_features_last:
            parts = {key: flat.column(key, feature) for key in matched.get(name, ())}
            if not parts and not feature.optional:
                raise DataError(
                    f'The records lack "{feature.columns(name)[0]}", which the features that were asked for need. '
                    "Give it, or name fewer `features`."
                )
            if len(parts) > 1:
                values = first_value(pa.table(parts), [*parts])
            else:
                values = next(iter(parts.values()), pa.nulls(count))
            if name in masks:
                values = masked(values, flat.column(masks[name], _FLAG))
            if name in self._read_as_text:
                self._require_json_text(name, given, [*parts], numbers)
            spelling = self._spellings[name]
            if spelling.trim:
                values = _trimmed(values)
            if _needs_no_cast(values, feature, spelling):
                columns[name] = values
                continue
            if self._is_file(name, feature, values):
                columns[name], faults = files.load(name, values, feature, self._spans(name, flat))
            else:
                columns[name], faults = self._cast(values, feature, spelling)
            if faults:
                raise DataError(f'Record {numbers[faults[0].row]}, feature "{name}": {_message(faults[0])}')
        return columns

    def _spans(self, name: str, given: GivenColumns) -> Spans:
        """The part of each recording that its record names. One that comes without its times is taken whole."""
        times = span_columns(name, self.declared) if name in self.declared else None
        if times is None or not times.is_certain:
            return None
        matched = match_columns({time: self.declared[time] for time in times.names}, given.names)

        def times_of(time: str) -> tuple[pa.Array, pa.Array]:
            if time not in matched:
                return pa.nulls(given.records), pa.nulls(given.records)
            feature = self.declared[time].changed(optional=True)
            written = given.column(matched[time][0], feature)
            _, faults = self._cast(written, feature, self._spellings[time])
            if faults:
                raise DataError(f'Feature "{time}": {_message(faults[0])}')
            return written, self._spellings[time].cast(written, TIME)[0]

        return times.spans(times_of)

    def _keys_and_masks(self, names: tuple[str, ...]) -> tuple[dict[str, list[str]], dict[str, str]]:
        """For each feature, the keys that give its values, and the key of its mask. The last answer is kept."""
        if known := self._matches.get(names):  # Read once, since another thread may replace it.
            return known
        masks = {name: mask for name in self.features if (mask := self.route.mask_of(name)) and mask in names}
        matched = self._match(names)
        self._matches = {names: (matched, masks)}
        self._warn_of_misspellings(names, matched)
        return matched, masks

    def _require_json_text(self, name: str, given: GivenColumns, keys: list[str], numbers: Sequence[int]) -> None:
        """A version does not record how its source spaced and escaped JSON, so an object cannot be written likewise."""
        for key in keys:
            path = key.split(".")
            top = key if key in given.objects else path[0]
            if top not in given.objects:
                continue
            for number, value in zip(numbers, given.nested(top), strict=True):
                given_value = value if top == key else _field(value, path[1:])
                if isinstance(given_value, Mapping | list | np.ndarray):
                    raise DataError(
                        f'Record {number}, feature "{name}": it is an object or a list, and {self._read_as_text[name]} '
                        "works on its text, whose spacing is not known. Give the JSON text as the source writes it."
                    )

    def _with_fields(self, given: GivenColumns) -> GivenColumns:
        """Nested values get dotted names, as in a source. A key that is itself dotted comes first."""
        parents = [name for name in given.names if folded(name) in self._parents]
        fields: dict[str, list[pa.Array]] = {}
        for parent in parents:
            if isinstance(values := given.nested(parent), list):
                table = pa.table(columns_of([{parent: value} for value in values], self._wanted, self._lists))
            else:
                table = ParquetColumns(pa.schema([]), self.features).flattened(pa.table({parent: values}))
            for name in table.column_names:
                if name != parent:
                    fields.setdefault(name, []).append(whole(table[name]))
        kept = dict.fromkeys(name for name in given.names if name not in parents or folded(name) in self._wanted)

        def column(name: str, feature: Feature) -> pa.Array:
            parts = fields.get(name, [])
            if name in kept:
                parts = [given.column(name, feature), *parts]
            table = pa.table({str(number): part for number, part in enumerate(parts)})
            return first_value(table, table.column_names)

        return given._replace(names=tuple(kept | dict.fromkeys(fields)), column=column)

    def _is_file(self, name: str, feature: Feature, values: pa.Array) -> bool:
        """Whether the values are to be loaded as files.

        A single image without masks is cast more quickly, and the numbers of a .npy file may be given as numbers.
        """
        if feature.type == "image" and not feature.shape:
            return any(other.of == name for other in self.features.values())
        is_encoded = is_text(values.type) or is_binary(values.type)
        return feature.is_media or (feature.file and (is_encoded or not feature.is_numeric))

    def _match(self, names: tuple[str, ...]) -> dict[str, list[str]]:
        """The keys that give each feature: the source's names for its column, or else the feature's own name."""
        matched = {name: [name] for name in self.features if name in names}
        # A key that is one feature's column and another's name means that other, if nothing else gives it.
        by_name_alone = self.declared.keys() - match_columns(self.declared, names).keys()
        for name, keys in match_columns(self.features, names).items():
            if name not in matched or by_name_alone.isdisjoint(keys):
                matched[name] = keys
        return matched

    def _warn_of_misspellings(self, names: tuple[str, ...], matched: dict[str, list[str]]) -> None:
        """An optional input that is absent raises no error, so nothing else would show a slip in its key."""
        if absent := [name for name in self.features if self.declared[name].optional and not matched.get(name)]:
            known = {*self.declared, *chain(*match_columns(self.declared, names).values())}
            unknown = [key for key in names if key.removesuffix(MASK) not in known]
            for key in unknown:
                if name := nearest(key, absent):
                    message = f'The records lack "{name}", which is taken as missing. Was "{key}" meant for it?'
                    warnings.warn(message, stacklevel=1)

    def _cast(self, values: pa.Array, feature: Feature, spelling: Spelling) -> tuple[pa.Array, list[Fault]]:
        if feature.type == "image":
            cells = cells_of(values, Chunk(values, "", np.arange(len(values))))
            if paths := [cell for cell in cells if isinstance(cell, str)]:
                raise DataError(
                    f"{paths[0][:_MAX_QUOTED_LENGTH]!r} is text, and a request's text is never opened as a file. "
                    "Give an image as its bytes, as Base64, or as a pathlib.Path."
                )
            images, faults = cast_column(pa.array(cells, pa.binary()), feature)
            images, bad_images = checked_images(images, feature, ())
            return images, faults + bad_images
        return spelling.cast(values, feature)


def _needs_no_cast(values: pa.Array, feature: Feature, spelling: Spelling) -> bool:
    if feature.type not in _PLAIN or feature.shape or feature.file or spelling.missing:
        return False
    return values.type == arrow_type(feature) and (feature.optional or not values.null_count)


def _trimmed(values: pa.Array) -> pa.Array:
    """The values without spaces around them, as in a CSV with `trim`. One of spaces alone is missing."""
    values = plain(values)
    if not is_text(values.type):
        return values
    return only(pc.utf8_trim(values, " "), ~matches(values, " +"))


def _field(value: Any, path: Sequence[str]) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def _message(fault: Fault) -> str:
    fix = _AMBIGUITY_FIXES.get(fault.reason)
    return f"{fault.message} {fix}" if fix else fault.message
