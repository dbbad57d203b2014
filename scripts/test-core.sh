#!/bin/sh
# Builds a wheel, installs it with no extra and no pin on $PYTHON, and runs the tests against it.
set -eu
cd "$(dirname "$0")/.."
uv="$PWD/.venv/bin/uv"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$uv" build --quiet --wheel --out-dir "$work"
"$uv" venv --quiet --no-project --python "${PYTHON:-python3}" "$work/venv"
"$uv" pip install --quiet --python "$work/venv" --compile-bytecode "$work"/*.whl \
    aiosmtpd crc32c flask flask-cors hypothesis jsonschema "moto[s3]" protobuf psutil pytest pytest-xdist
"$work/venv/bin/python" -V
"$uv" pip list --quiet --python "$work/venv" | grep -iE '^(duckdb|numba|numpy|pillow|pyarrow|pydantic) '

# Nothing that only the other extras or the tests bring along may hide a gap in `validate`.
"$uv" venv --quiet --no-project --python .venv/bin/python "$work/validate"
"$uv" pip install --quiet --python "$work/validate" -c requirements.txt "$(echo "$work"/*.whl)[validate]"
libraries="tensorflow great_expectations $([ "$(uname -sm)" = "Linux aarch64" ] || echo tensorflow_data_validation)"
"$work/validate/bin/python" -P -c 'import sys, tfr_ops.extras; [*map(tfr_ops.extras.require, sys.argv[1:])]' $libraries

# Away from the source, so that the tests can import only the wheel.
cp -R dags demo docs examples tests pyproject.toml README.md "$work"
cd "$work"
venv/bin/pytest -q -n 2 --dist loadfile -m "not (live or tensorflow or tfdv or gx or airflow or torch)" "$@"
