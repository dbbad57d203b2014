"""`sample: 0.1` keeps about that fraction of the records, and the same ones on every run."""

from typing import Annotated

import pyarrow as pa
from pydantic import Field

from tfr_ops.records.arrays import from_numpy
from tfr_ops.records.hashing import mix, to_fraction
from tfr_ops.spec.base import Names, digest
from tfr_ops.transforms.base import BadRecord, Transform, TransformContext, key_hashes
from tfr_ops.transforms.options import ShortForm

_SALT = 0x73616D706C65  # Keeps the sample independent of the split and of the shuffle.


class SampleOptions(ShortForm):
    main = "fraction"
    fraction: Annotated[float, Field(gt=0, le=1)]
    by: Names = ()
    """Records that are equal in these features are kept or dropped together, in every partition."""
    seed: Annotated[int, Field(ge=0, lt=2**64)] = 0


class Sample(Transform):
    Options = SampleOptions
    rewrites = False

    def __init__(self, context: TransformContext) -> None:
        super().__init__(context)
        self.options = context.parse(SampleOptions)
        context.require(self.options.by)
        self.reads = frozenset(self.options.by)
        self.seed = self.options.seed

    def set_apart(self, salt: str, earlier_samples: int) -> None:
        """Without a key or a seed of its own, it must not choose just the records that an earlier sample has kept."""
        is_default = not self.options.by and "seed" not in self.options.model_fields_set
        if is_default and (salt or earlier_samples):
            self.seed = int(digest(salt, earlier_samples)[:16], 16)

    def apply(self, table: pa.Table, bad: list[BadRecord]) -> pa.Table:
        draws = to_fraction(mix(mix(key_hashes(table, self.options.by), _SALT), self.seed))
        return table.filter(from_numpy(draws < self.options.fraction))
