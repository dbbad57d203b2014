"""Two other ways to judge a partition, for the gate's benchmark. Each learns from every honest partition so far."""

import numpy as np
import pyarrow as pa

from benchmarks.harness import WITH_TFDV
from benchmarks.stock import as_stream, stock_process

NEIGHBOURS = 5


class NearestNeighbours:
    """After Redyuk et al. (EDBT 2021): a vector of statistics for each partition, and its distance to the 5 nearest."""

    name = "nearest neighbours"

    def __init__(self):
        self.history = []

    def alarms(self, table, honest):
        figures = [figure for _, column in table.to_pandas().items() for figure in statistics(column)]
        vector = np.nan_to_num(np.array(figures))
        is_far = len(self.history) > NEIGHBOURS and self.is_far(vector)
        if honest:
            self.history.append(vector)
        return {"far"} if is_far else set()

    def is_far(self, vector):
        """Whether it is further from its neighbours than 99% of the history are from theirs."""
        ranges = np.ptp(self.history, axis=0)
        units = np.where(ranges > 0, ranges, 1)
        history = np.array(self.history) / units
        squares = (history**2).sum(axis=1)
        among = np.sqrt(np.maximum(squares[:, None] + squares - 2 * history @ history.T, 0))
        usual = np.sort(among, axis=1)[:, 1 : NEIGHBOURS + 1].mean(axis=1)
        distances = np.linalg.norm(history - vector / units, axis=1)
        return np.sort(distances)[:NEIGHBOURS].mean() > np.percentile(usual, 99)


def statistics(column):
    values = column.dropna()
    figures = [
        len(values) / len(column),
        values.nunique(),
        values.value_counts().max() / len(column) if len(values) else 0,
    ]
    if column.dtype.kind == "M":
        return figures
    numbers = values.astype(float) if column.dtype.kind in "if" else values.astype(str).str.len()
    return [*figures, numbers.min(), numbers.mean(), numbers.max(), numbers.std()]


class StockTfdv:
    """As its guide has it: a schema inferred from the first partition, and a drift comparator at 0.1 on each feature.

    It uses its own generators in memory, as a Beam pipeline for each day would take far longer. It is spared timestamps
    and what is constant in the first partition, such as the day.
    """

    name = "stock TFDV"

    def __init__(self):
        self.call = stock_process().call
        self.schema = self.previous = self.names = None

    def alarms(self, table, honest):
        if self.names is None:
            varying = (name for name in table.column_names if len(table[name].unique()) > 1)
            self.names = [name for name in varying if not pa.types.is_timestamp(table[name].type)]
        batch = table.select(self.names).combine_chunks().to_batches()[0]
        current = self.call("tfdv_statistics:of_stream", as_stream(batch))
        if self.schema is None:
            self.schema = self.call("tensorflow_data_validation:infer_schema", current)
            for feature in self.schema.feature:
                metric = "infinity_norm" if feature.type == 1 else "jensen_shannon_divergence"
                getattr(feature.drift_comparator, metric).threshold = 0.1
        result = self.call(
            "tensorflow_data_validation:validate_statistics", current, self.schema, previous_statistics=self.previous
        )
        self.previous = current if honest else self.previous
        return {(name, why.type) for name, info in result.anomaly_info.items() for why in info.reason}


def rivals():
    return [NearestNeighbours(), *([StockTfdv()] if WITH_TFDV.exists() else [])]
