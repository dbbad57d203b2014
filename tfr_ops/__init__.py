"""From raw data in object storage to validated, versioned TFRecords."""

from typing import TYPE_CHECKING

from tfr_ops.errors import DataError, StoreError, TfrOpsError, UsageError
from tfr_ops.extras import on_first_use

if TYPE_CHECKING:
    from tfr_ops import airflow as airflow
    from tfr_ops.doctor import diagnose
    from tfr_ops.loaders import Dataset, mix, open_dataset
    from tfr_ops.runner import run
    from tfr_ops.spec import load_spec as load_spec
    from tfr_ops.stages.result import RunResult
else:  # So that `import tfr_ops` costs nothing.
    __getattr__ = on_first_use(
        __name__,
        doctor="diagnose",
        loaders="Dataset mix open_dataset",
        runner="run RunResult",
        spec="load_spec",
        airflow="airflow",
    )

__all__ = [
    "DataError",
    "Dataset",
    "RunResult",
    "StoreError",
    "TfrOpsError",
    "UsageError",
    "diagnose",
    "mix",
    "open_dataset",
    "run",
]


def __dir__() -> list[str]:
    return __all__
