"""Labels as Hugging Face and TensorFlow Datasets store them: a place in a list of names, or -1 for none."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.features.base import filled, only


def without_unlabelled(numbers: pa.Array) -> pa.Array:
    return only(numbers, filled(numbers) != -1)


def by_name(numbers: pa.Array, names: Sequence[str]) -> pa.Array:
    """A number that is no place in `names` becomes text that is no class, even where the names are numbers."""
    places = filled(numbers)
    named = pa.array(names, pa.string()).take(only(numbers, (places >= 0) & (places < len(names))))
    if named.null_count == numbers.null_count:
        return named
    return pc.coalesce(named, pc.binary_join_element_wise("number ", numbers.cast(pa.string()), ""))
