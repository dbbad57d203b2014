"""`sample: 0.1` keeps about that fraction of the records, and the same ones on every run."""

from typing import Annotated

import pyarrow as pa
from pydantic import Field

from tfr_ops.records.arrays import from_numpy
from tfr_ops.records.hashing import mix, to_fraction
from tfr_ops.spec.base import digest
from tfr_ops.transforms.base import Transform
from tfr_ops.transforms.batches import BadRecord, key_hashes
from tfr_ops.transforms.context import TransformContext
from tfr_ops.transforms.options import NameSet, ShortForm

_SALT = 0x73616D706C65  # Keeps the sample independent of the split and of the shuffle.


class SampleOptions(ShortForm):
    main = "fraction"
    fraction: Annotated[float, Field(gt=0, le=1)]
    by: NameSet = ()
    """Records that are equal in these features are kept or dropped together, in every partition."""
    seed: Annotated[int, Field(ge=0, lt=2**64)] | None = None


class Sample(Transform):
    Options = SampleOptions

    def __init__(self, context: TransformContext) -> None:
        super().__init__(context)
        self.options = context.parse(SampleOptions)
        context.require(self.options.by)
        self.reads = frozenset(self.options.by)
        self.lineage = {}
        self.seed = self.options.seed or 0

    def set_apart(self, salt: str, earlier_samples: int) -> None:
        """Give it a seed, unless it has a key or a seed, so that it does not choose just what an earlier sample did."""
        is_default = not self.options.by and self.options.seed is None
        if is_default and (salt or earlier_samples):
            self.seed = int(digest(salt, earlier_samples)[:16], 16)

    def apply(self, table: pa.Table, bad: list[BadRecord]) -> pa.Table:
        draws = to_fraction(mix(mix(key_hashes(table, self.options.by), _SALT), self.seed))
        return table.filter(from_numpy(draws < self.options.fraction))
