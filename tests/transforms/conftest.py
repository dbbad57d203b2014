import numpy as np
import pyarrow as pa
import pytest

from tfr_ops.plan.applying import Ledger, apply_steps
from tfr_ops.plan.compiler import compile_plan
from tfr_ops.records.codec import arrow_schema, decode, encode
from tfr_ops.records.framing import frame, payloads
from tfr_ops.records.hashing import mix
from tfr_ops.spec.load import load_spec
from tfr_ops.transforms.batches import ID, ORDER, SPLIT


class Steps:
    """Runs a spec's transforms on one batch, without a store."""

    def __init__(self, features, *transforms, **sections):
        content = {"name": "data", "source": {"uri": "raw"}, "destination": "out", "features": features}
        self.spec = load_spec(content | {"transforms": list(transforms), **sections})
        self.plan = compile_plan(self.spec, self.spec.features)
        self.features = {name: feature.settings() for name, feature in self.plan.features.items()}

    def __call__(self, **columns):
        """Return the output columns, as they would be read back from a shard."""
        table = pa.table(columns, schema=arrow_schema(self.spec.features))
        order = np.arange(len(table), dtype=np.uint64)
        for name, values in {ID: mix(order), ORDER: order, SPLIT: ["train"] * len(table)}.items():
            table = table.append_column(name, pa.array(values, pa.string() if name == SPLIT else None))
        ledger = Ledger()
        table = apply_steps(self.plan.steps, table, ledger)
        self.bad, self.filtered = ledger.bad, ledger.filtered
        self.splits = table[SPLIT].to_pylist()
        return decode(payloads(frame(encode(table, self.plan.features))), self.plan.features).to_pydict()


@pytest.fixture
def steps():
    return Steps


@pytest.fixture(params=["one pass", "many passes"])
def passes(request, monkeypatch):
    """Run the test once as a small partition and once as a large one. Returns the source's options."""
    if request.param == "one pass":
        return {}
    monkeypatch.setattr("tfr_ops.engine.exchange.UNIT_SIZE", 6000)
    return {"unit_size": 1000}
