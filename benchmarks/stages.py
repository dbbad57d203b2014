"""Some stages alone, in a process of their own. Prints their seconds, without this process's imports.

Convert alone stores its records as parts.

python -m benchmarks.stages SPEC WORKERS STAGE...
"""

import sys
import time

from tfr_ops.engine.context import Context
from tfr_ops.engine.tuning import tune_process
from tfr_ops.operations.run.runner import Runner
from tfr_ops.spec import load_spec


def main(spec, workers, *stages):
    tune_process()
    with Runner(Context(load_spec(spec)), int(workers)) as runner:
        began = time.perf_counter()
        runner.does_all_stages = False
        job = runner.ingest(None).model_copy(update={"keeps_parts": stages == ("convert",)})
        for stage in stages:
            runner.run_stage(job, stage)
        print(time.perf_counter() - began)


if __name__ == "__main__":
    main(*sys.argv[1:])
