"""MLflow finds the source of a logged version by the entry point that pyproject.toml declares."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support.tables import daily

SCRIPT = """
import sys
sys.path.insert(0, sys.argv[1])
import mlflow, mlflow.data, tfr_ops
assert "tfr_ops.loaders" not in sys.modules
mlflow.MlflowClient.__init__ = mlflow.MlflowClient.log_inputs = lambda *_: None
for partitions in (None, ["b", "c"], ["a", "c"]):
    entity = tfr_ops.open_dataset(sys.argv[2], 3, partitions).log_to_mlflow(run_id="any")
    source = mlflow.data.get_source(entity)
    assert source.to_json() == entity.source
    dataset = source.load()
    print(dataset.version, *dataset.partitions)
"""


@pytest.mark.mlflow
def test_the_source_of_a_logged_input_opens_the_same_version_and_partitions(project, tmp_path):
    group = "mlflow.dataset_source"
    declared = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]["entry-points"]
    (installed := tmp_path / "declared-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: declared\nVersion: 1\n")
    (installed / "entry_points.txt").write_text(f"[{group}]\ntfr-ops = {declared[group]['tfr-ops']}\n")
    daily(project, {name: range(5 * at, 5 * at + 5) for at, name in enumerate("abcd")})
    for name in "abcd":
        project.run(name)

    printed = subprocess.check_output([sys.executable, "-c", SCRIPT, tmp_path, project.dataset], text=True)

    assert printed.splitlines() == ["3 a b c", "3 b c", "3 a c"]
