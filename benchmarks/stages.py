"""Some stages alone, in a process of their own. Prints their seconds, without this process's imports.

Convert alone stores its records as parts.

python -m benchmarks.stages SPEC WORKERS STAGE...
"""

import sys
import time

from tfr_ops.runner import Runner
from tfr_ops.runner.tuning import tune_process
from tfr_ops.spec import load_spec
from tfr_ops.stages.context import Context


def main(spec, workers, *stages):
    tune_process()
    with Runner(Context(load_spec(spec)), int(workers)) as runner:
        began = time.perf_counter()
        job = runner.ingest(None, goes_on=False).model_copy(update={"keeps_parts": stages == ("convert",)})
        for stage in stages:
            runner.run_stage(job, stage)
        print(time.perf_counter() - began)


if __name__ == "__main__":
    main(*sys.argv[1:])
