"""Batches from TensorFlow's ops alone, so that the pipeline can be checkpointed and sent to the tf.data service."""

import weakref
from typing import Any

from tfr_ops.errors import UsageError
from tfr_ops.extras import require
from tfr_ops.loaders.graph.parsing import GraphParser
from tfr_ops.loaders.graph.reading import record_batches
from tfr_ops.loaders.graph.staging import Staging
from tfr_ops.loaders.pipeline import Batches

tf = require("tensorflow")


def graph_dataset(batches: Batches) -> Any:
    if batches.options.transform:
        raise UsageError("`transform` is Python code, which graph=True cannot run. Use `.map` on the result instead.")
    parse = tf.autograph.experimental.do_not_convert(GraphParser(batches.decoder).parse)
    threads = batches.options.threads or tf.data.AUTOTUNE
    staging = Staging()
    try:
        dataset = record_batches(batches, staging).map(parse, num_parallel_calls=threads, deterministic=True)
    except BaseException:
        staging.release()
        raise
    weakref.finalize(dataset, staging.release)  # Its iterators, and the datasets made from it, keep it alive.
    return dataset
