"""`vocabulary: [city]` replaces each value by an id: 1 for the most frequent in the train split, 0 if unknown."""

from collections.abc import Sequence, Set
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, PositiveInt

from tfr_ops.findings import UNKNOWN_VALUES, Finding, quoted
from tfr_ops.records.arrays import from_numpy, is_valid, to_numpy, whole
from tfr_ops.records.fingerprint import hash_buckets
from tfr_ops.spec import Feature
from tfr_ops.transforms.by_feature import ByFeature
from tfr_ops.transforms.context import TransformContext
from tfr_ops.transforms.options import ShortForm, SomeNameSet
from tfr_ops.transforms.source_units import SourceUnits, ids_as_words
from tfr_ops.transforms.vocabulary_values import Values
from tfr_ops.wording import ERASED, OUT_OF_VOCABULARY, percent

if TYPE_CHECKING:
    from tfr_ops.tf_ops.columns import Columns

_MAX_UNKNOWN = 0.1
_MAX_SIZE = 20_000_000
_DEFAULT_SIZE = 1_000_000  # Of a vocabulary that does not grow. It has to count all its values at once.
_MAX_BUCKETS = 1_000_000
_COUNTED_PER_ID = 2  # Beyond this many distinct values for each id, the rarest so far are dropped to bound memory.
_EXAMPLES = 5  # A finding quotes this many unknown values, from among the first _EXAMPLE_POOL of a batch.
_EXAMPLE_POOL = 100

Counts = dict[str, Any]
"""`values` and their `counts`, most frequent first, with ties in sort order. The last `pending` are unsummed."""


class VocabularyOptions(ShortForm):
    main = "features"
    features: SomeNameSet
    """The strings or integers to replace by ids."""
    size: Annotated[int, Field(gt=0, le=_MAX_SIZE)] | None = None
    """The number of most frequent values that get their own id; ties are broken by sort order. By default 1,000,000, or
    with `grow` the most that it can be, 20,000,000."""
    min_count: PositiveInt = 1
    """A value that occurs less often than this gets no id of its own."""
    oov_id: Annotated[int, Field(ge=-1, lt=2**31)] = 0
    """The id of all other values. The vocabulary's ids start right after it, so 1 leaves 0 free for padding, and with
    -1 they start at 0. Loaders also put it where an optional feature has neither a value nor a `default`."""
    oov_buckets: Annotated[int, Field(gt=0, le=_MAX_BUCKETS)] = 1
    """With more than one, other values are hashed to this many ids from `oov_id` on, and the vocabulary's follow."""
    grow: bool = False
    """Give each new value the next id when its partition is published."""
    shared: bool = False
    """Number the values of all its features together, so that a value has the same id in each."""


class Vocabulary(ByFeature):
    Options = VocabularyOptions
    accepted_types = ("string", "int64")
    free_options = frozenset({"grow"})

    def __init__(self, context: TransformContext) -> None:
        self.options = context.parse(VocabularyOptions)
        self.size = self.options.size or (_MAX_SIZE if self.options.grow else _DEFAULT_SIZE)
        self._first_id = self.options.oov_id + self.options.oov_buckets
        self._values: dict[int, Values] = {}
        super().__init__(context, self.options.features)
        self.growing = tuple(self.names) if self.options.grow else ()
        if self.options.shared:
            self._require_one_type()

    @property
    def id_spaces(self) -> list[list[str]]:
        """The features that are numbered together. A summary has their counts under the first of them."""
        return [sorted(self.names)] if self.options.shared else [[name] for name in self.names]

    def _require_one_type(self) -> None:
        by_type = {self.context.features[name].type: name for name in self.names}
        if len(by_type) > 1:
            raise self.context.error(
                f'features that share ids must have one type, but "{by_type["string"]}" is a string and '
                f'"{by_type["int64"]}" an int64. Declare them alike, or `cast` one first'
            )

    def output_feature(self, feature: Feature) -> Feature:
        # Loaders would otherwise fill a missing value with 0, which may be the id of a real value.
        needs_default = feature.optional and not feature.variable and self.options.oov_id
        return feature.changed(type="int64", format=None, default=self.options.oov_id if needs_default else None)

    def observe(self, table: pa.Table) -> dict[str, Any]:
        summary = {}
        for names in self.id_spaces:
            columns = [self._elements(table, name).drop_null() for name in names]
            values = pa.concat_arrays([column.cast(columns[0].type) for column in columns])
            summary[names[0]] = self.summarise(values) if len(values) else None
        return summary

    def summarise(self, values: pa.Array) -> Counts:
        counted = pc.value_counts(values)
        return self._ranked(counted.field("values"), counted.field("counts"))

    def combine(self, first: Counts, second: Counts) -> Counts:
        """It sums only once the counts have doubled, so that many small summaries do not each cost the whole."""
        both = {key: first[key] + second[key] for key in ("values", "counts")}
        both["pending"] = first.get("pending", 0) + len(second["values"])
        return self._summed(both) if 2 * both["pending"] > len(both["values"]) else both

    def _summed(self, counts: Counts) -> Counts:
        if not counts.get("pending"):
            return counts
        table = pa.table({key: counts[key] for key in ("values", "counts")})
        summed = table.group_by("values").aggregate([("counts", "sum")])
        return self._ranked(whole(summed["values"]), whole(summed["counts_sum"]))

    def _ranked(self, values: pa.Array, counts: pa.Array) -> Counts:
        order = [("counts", "descending"), ("values", "ascending")]
        table = pa.table({"values": values, "counts": counts}).sort_by(order)
        most = _COUNTED_PER_ID * max(self.size, _DEFAULT_SIZE)
        return {key: to_numpy(table[key][:most]).tolist() for key in table.column_names}

    def constants_of(self, summary: Counts) -> dict[str, Any]:
        common = sum(count >= self.options.min_count for count in summary["counts"][: self.size])
        return self._with_values(summary["values"][:common])

    def fit(self, summary: dict[str, Any]) -> dict[str, Any]:
        constants: dict[str, Any] = {}
        for names in self.id_spaces:
            counts = self._summed(summary.get(names[0]) or {})
            table = None
            if self.growing:
                table = self._grown(self.constants[names[0]], counts)
            elif counts:
                table = self.constants_of(counts)
            constants |= dict.fromkeys(names, table)
        return constants

    def review(self, before: pa.Table, after: pa.Table) -> list[Finding]:
        findings = []
        is_cut_on_purpose = not self.growing and self.options.size not in (None, _MAX_SIZE)
        for name in self.names:
            unknown = self._elements(before, name).filter(pc.less(self._elements(after, name), self._first_id))
            if not len(unknown):
                continue
            examples = tuple(map(quoted, pc.unique(unknown[:_EXAMPLE_POOL])[:_EXAMPLES].to_pylist()))
            advice = self._advice(name)
            findings.append(
                Finding(check=UNKNOWN_VALUES, feature=name, severity="warning", message=advice, values=examples)
            )
            if self._is_full(name) and not is_cut_on_purpose:
                what = f"{advice} Values of {name} that got no id"
                findings += Finding.counted("vocabulary", what, len(unknown), feature=name)
        return findings

    def _is_full(self, name: str) -> bool:
        return bool(self.constants[name]) and len(self.constants[name]["values"]) >= self.size

    def _advice(self, name: str) -> str:
        """What to do about values that have no id, unless `grow` or a refit would do."""
        if not self._is_full(name):
            rare = "They are rarer in this partition than `min_count`. To give them ids, lower that and rebuild."
            return rare if self.growing else ""
        full = f"The vocabulary is full, with {len(self.constants[name]['values']):,} values."
        if self.size == _MAX_SIZE:
            return f"{full} That is the most it can hold. To keep the others apart, use `oov_buckets` or `hash`."
        if self.growing:
            return f"{full} Raise its `size` and run with --rebuild, which keeps the ids that it has."
        return f"{full} Raise its `size`, or run with --refit to give the ids to the values that are commonest now."

    def misfit(self, name: str, values: np.ndarray, weights: np.ndarray) -> str | None:
        is_limited = self.options.min_count > 1 or self._is_full(name)
        unknown = float(np.average(values < self._first_id, weights=weights))
        if self.growing or is_limited or unknown <= _MAX_UNKNOWN:
            return None
        return f"has {percent(unknown)} of its values outside the vocabulary"

    def require_continuable(self, name: str, constants: dict[str, Any]) -> None:
        is_text = self.context.features[name].type == "string"
        first = next((value for value in constants["values"] if value is not None), None)
        same_type = first is None or isinstance(first, str) == is_text
        if not same_type or self._with_values(constants["values"]) != constants:
            raise self.context.error(
                f'the ids of "{name}" have grown, and another type, `oov_id` or `oov_buckets` would change their '
                "numbers. To number them anew, rebuild once without `grow`"
            )

    def _grown(self, constants: dict[str, Any] | None, counts: Counts) -> dict[str, Any]:
        known = self._values_of(constants)
        pairs = zip(counts["values"], counts["counts"], strict=True) if counts else ()
        common = pa.array([value for value, count in pairs if count >= self.options.min_count])
        new = common.filter(from_numpy(known.places_of(common) < 0))
        room = max(0, self.size - len(known))
        return self._with_values(known + new[:room].to_pylist())

    def _values_of(self, constants: dict[str, Any] | None) -> Values:
        """They are kept, since they have an index."""
        if not constants:
            return Values([])
        values = constants["values"]
        if id(values) not in self._values:
            self._values[id(values)] = Values.of(values)
        return self._values[id(values)]

    def _with_values(self, values: Sequence[Any]) -> dict[str, Any]:
        oov_id = self.options.oov_id
        buckets = self.options.oov_buckets
        constants = {"values": values, "oov_id": oov_id, "num_ids": oov_id + buckets + len(values)}
        if buckets > 1:
            constants["oov_buckets"] = buckets
        return constants

    def replace(self, values: pa.Array, constants: dict[str, Any] | None, feature: Feature) -> pa.Array:
        buckets = self.options.oov_buckets
        places = self._values_of(constants).places_of(values)
        unknown = to_numpy(hash_buckets(values, buckets).fill_null(0)) if buckets > 1 else 0
        return from_numpy(self.options.oov_id + np.where(places < 0, unknown, places + buckets), is_valid(values))

    def in_graph(self, columns: "Columns", needed: Set[str]) -> "Columns":
        for space in self.id_spaces:
            if names := [name for name in space if name in needed]:
                columns = columns | self._ids_in_graph(names, columns)
        return columns

    def _ids_in_graph(self, names: list[str], columns: "Columns") -> "Columns":
        """The features are looked up together, so that the graph holds their vocabulary once."""
        from tfr_ops.tf_ops.values import hashed, look_up, tf

        values = tf.concat([columns[name].data for name in names], 0)
        places = look_up(values, list(self.constants[names[0]]["values"]))
        buckets = self.options.oov_buckets
        ids = self.options.oov_id + tf.where(places < 0, hashed(values, buckets), places + buckets)
        parts = tf.split(ids, tf.stack([tf.size(columns[name].data) for name in names]), num=len(names))
        return {name: columns[name].with_data(part) for name, part in zip(names, parts, strict=True)}

    def text_inputs(self, outputs: Set[str]) -> Set[str]:
        return self.lineage.keys() & outputs

    def source_units(self, name: str, before: SourceUnits | None) -> SourceUnits | None:
        if not self.constants[name]:
            return None
        known = self.constants[name]["values"]
        first_id = self.constants[name]["num_ids"] - len(known)

        def value_of(number: int) -> str:
            if not 0 <= number - first_id < len(known):
                return OUT_OF_VOCABULARY
            value = known[number - first_id]
            return ERASED if value is None else str(value)

        return ids_as_words(self.features[name], value_of, partial(self.misfit, name))
