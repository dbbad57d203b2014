#!/bin/sh
# Runs tests with the lowest pyarrow that pyproject.toml allows, put in front of the one in .venv.
# Any arguments go to pytest in place of the usual few files.
set -eu
cd "$(dirname "$0")/.."
lowest=$(sed -n 's/^ *"pyarrow>=\([0-9.]*\)".*/\1/p' pyproject.toml)
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

.venv/bin/uv pip install --quiet --python .venv --target "$folder" --no-deps "pyarrow==$lowest"
export PYTHONPATH="$folder${PYTHONPATH:+:$PYTHONPATH}"
.venv/bin/python -c 'import pyarrow; print("pyarrow", pyarrow.__version__)'

[ $# -gt 0 ] || set -- tests/catalog/test_format.py tests/inference/test_init.py tests/inference/test_init_exports.py \
    tests/readers/test_cast.py tests/readers/test_jsonl.py tests/readers/test_parquet.py tests/transforms/test_examples.py
.venv/bin/pytest -q -m "not (live or stock_tfdv or tensorflow or gx or airflow or torch or gcs or azure)" -k "not s3" "$@"
