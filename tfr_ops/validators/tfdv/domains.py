"""Counting the values outside each string domain. The statistics keep only the commonest, and would miss one."""

from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.profiles.sketches import Categories
from tfr_ops.records.arrays import whole
from tfr_ops.validators.tfdv.tallies import present_values


class OutOfDomain:
    def __init__(self, domains: Mapping[str, Sequence[str]]) -> None:
        self._domains = {name: pa.array(values, pa.string()) for name, values in domains.items()}
        self.counts = {name: Categories(counts={}) for name in domains}

    def add(self, table: pa.Table) -> None:
        for name, domain in self._domains.items():
            values = present_values(whole(table[name]))
            outside = values.filter(pc.invert(pc.is_in(values, value_set=domain)))
            self.add_counts({name: Categories.of(outside)})

    def add_counts(self, counts: Mapping[str, Categories]) -> None:
        for name, more in counts.items():
            self.counts[name] = Categories.merge([self.counts[name], more])
