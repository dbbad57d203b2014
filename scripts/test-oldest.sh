#!/bin/sh
# Runs tests in a new environment, with the lowest version that pyproject.toml allows of each direct dependency of the
# core and of the extras for sources and stores. Any arguments go to pytest in place of the usual few files.
set -eu
cd "$(dirname "$0")/.."
uv="$PWD/.venv/bin/uv"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$uv" venv --quiet --no-project --python .venv/bin/python "$work/venv"
"$uv" pip install --quiet --python "$work/venv" --resolution lowest-direct --only-binary :all: -r pyproject.toml \
    --extra audio --extra avro --extra azure --extra coco --extra delta --extra gcs --extra iceberg --extra webdataset
# What only the tests need must not raise any of those.
"$uv" pip freeze --quiet --python "$work/venv" >"$work/lowest.txt"
"$uv" pip install --quiet --python "$work/venv" --constraint "$work/lowest.txt" \
    aiosmtpd crc32c flask flask-cors hypothesis jsonschema "moto[s3]" pandas psutil pytest sqlalchemy
sed -n '/^dependencies/,/^all =/p' pyproject.toml | grep -oE '"[a-z0-9-]+' | sed 's/"\(.*\)/^\1==/' |
    grep -if - "$work/lowest.txt" | xargs

[ $# -gt 0 ] || set -- tests/catalog/test_format.py tests/inference/test_init.py tests/inference/test_init_exports.py \
    tests/readers/test_cast.py tests/readers/test_jsonl.py tests/readers/test_parquet.py tests/transforms/test_examples.py \
    tests/formats/test_tables.py tests/formats/test_delta.py tests/formats/test_iceberg.py tests/formats/test_audio.py \
    tests/formats/test_avro.py tests/formats/test_webdataset.py \
    tests/formats/test_masks.py tests/images/test_coco.py tests/storage/test_stores.py tests/alerts/test_alerts.py
# Numba's kernels are compiled again for its lowest version, and must not take the place of those in use.
export NUMBA_CACHE_DIR="$work/numba" PYTHONPATH="$PWD"
"$work/venv/bin/pytest" -q -p no:cacheprovider \
    -m "not (live or stock_tfdv or tfdv or tensorflow or gx or airflow or torch or webdataset)" "$@"
