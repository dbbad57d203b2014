"""Many small objects from an S3 server on loopback, through a proxy that adds 20 ms to each request."""

import json
import os
from functools import partial

from benchmarks.harness import at_least, in_turns, measure, publish_anew, write_spec
from tests.support.proxy import proxy
from tests.support.s3_server import CREDENTIALS, s3_server
from tfr_ops import open_dataset
from tfr_ops.storage import fetch_ahead, open_store

DELAY = 0.02


def small_objects(folder, scale):
    import boto3

    count = int(20_000 * scale)
    with s3_server(folder) as endpoint, proxy(endpoint, delay=DELAY) as delayed:
        os.environ.update(CREDENTIALS, AWS_ENDPOINT_URL=endpoint)
        boto3.client("s3").create_bucket(Bucket="raw")
        store = open_store("s3://raw")

        def put(number):
            store.write(f"{number:06d}.jsonl", json.dumps({"id": number, "text": "x" * 1000}).encode())

        list(fetch_ahead(put, range(count), ahead=8))
        features, no_gate = {"id": "int64", "text": "string"}, {"tensorflow": False, "tfdv": False}
        spec = write_spec(folder, "small", source="s3://raw/", features=features, validation=no_gate)
        os.environ["AWS_ENDPOINT_URL"] = delayed.endpoint
        # A tenth is enough, as its time is the same for each object. Its start-up is not counted.
        baseline = partial(measure, "-m", "benchmarks.baselines.one_at_a_time", "raw", count // 10)
        ours, one_at_a_time = in_turns(partial(publish_anew, spec), baseline)
    result = ours.result
    serial = one_at_a_time.result
    ids = sorted(value for batch in open_dataset(result["dataset"]).to_numpy(batch_size=count) for value in batch["id"])
    assert ids == list(range(count)) and serial["ids"] == ids[: count // 10]
    print(f"  tfr-ops, {count:,} objects: {ours}\n  one at a time: {10 * serial['seconds']:.0f} s, from a tenth")
    at_least("small objects from S3", 10 * serial["seconds"] / ours.seconds, 15)
