#!/bin/sh
# Builds .tools/stock-tfdv: all of TFDV with the libraries that it asks for, and without tfr-ops.
# It has the release and the Python of the engine that `tfr-ops install-tfdv` installs, so that the two can be compared.
set -eu
cd "$(dirname "$0")/.."
uv=.venv/bin/uv
folder=.tools/stock-tfdv

engine=$(.venv/bin/tfr-ops install-tfdv --json)
of_engine() { echo "$engine" | .venv/bin/python -c 'import json, sys; print(json.load(sys.stdin)[sys.argv[1]])' "$1"; }

"$uv" venv --quiet --clear --no-project --python "$(of_engine environment)/bin/python" $folder
# tfx-bsl 1.16 imports dill, and does not say so.
"$uv" pip install --quiet --python $folder "tensorflow-data-validation==$(of_engine version)" dill
