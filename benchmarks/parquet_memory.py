"""Small Parquet files that decode to gigabytes: the peak memory of `init` and of `run`."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from benchmarks.harness import at_most, in_turns, measure, publish_anew, write_spec
from tfr_ops import open_dataset


def parquet_memory(folder, scale):
    cases = {
        "300 empty texts, then one of 20 kB many times": (20_000, [0] * 300 + [1] * int(60_000 * scale)),
        "one text of 0.9 MB many times": (900_000, [1] * int(3000 * scale)),
    }
    for number, (work, (size, picks)) in enumerate(cases.items()):
        path = folder / f"{number}.parquet"
        texts = pa.DictionaryArray.from_arrays(np.int32(picks), ["", "some words" * (size // 10)])
        pq.write_table(pa.table({"text": texts}), path, store_schema=False)
        [inferred] = in_turns(partial(measure, "-m", "tfr_ops", "init", path), by="largest")
        features = yaml.safe_load(inferred.output)["features"]
        no_gate = {"tensorflow": False, "tfdv": False}
        spec = write_spec(folder, f"text{number}", source=str(path), features=features, validation=no_gate)
        [ran] = in_turns(partial(publish_anew, spec), by="largest")
        assert open_dataset(ran.result["dataset"]).num_records() == len(picks)
        print(f"  init: {inferred}\n  run: {ran}")
        at_most(f"{work}: largest process", max(inferred.largest, ran.largest) / 1024, 1, "GiB")
