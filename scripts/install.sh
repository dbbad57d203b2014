#!/bin/sh
# Builds .venv from requirements.txt, and inside it TFDV's own environment.
set -eu
cd "$(dirname "$0")/.."

supported='import ensurepip, sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))'
python=
for candidate in ${PYTHON:-python3 python3.13 python3.12 python3.11 /usr/bin/python3}; do
    if "$candidate" -c "$supported" 2>/dev/null; then
        python=$candidate
        break
    fi
done
if [ -z "$python" ]; then
    cat >&2 <<'END'
This needs Python 3.11, 3.12 or 3.13 with its venv module (on Debian: apt-get install python3-venv).
To name one that is not on PATH: make install PYTHON=/path/to/python
END
    exit 2
fi

# Debian builds its Python with optimisations, and pyenv by default without. Imports then take a third longer.
release='import ensurepip, sys; print(sys.version_info[:2])'
if [ -z "${PYTHON:-}" ] && [ "$(/usr/bin/python3 -c "$release" 2>/dev/null)" = "$("$python" -c "$release")" ]; then
    python=/usr/bin/python3
fi

echo "Installing into .venv with $("$python" -V) ..."
[ -x .venv/bin/python ] || "$python" -m venv .venv
.venv/bin/python -m pip install -qq uv
# Python would otherwise compile each module on every import.
[ -z "${PYTHONDONTWRITEBYTECODE:-}" ] || export UV_COMPILE_BYTECODE=1
# uv is several times faster, but does not read pip's settings, such as a private index.
if ! .venv/bin/uv pip install --quiet --python .venv/bin/python -r requirements.txt; then
    echo "uv could not install; trying pip." >&2
    .venv/bin/python -m pip install --quiet -r requirements.txt
fi
.venv/bin/python -m pip install -qq --no-deps --editable .

.venv/bin/tfr-ops compile-kernels &
compiling=$!
if [ "$(uname -sm)" = "Linux aarch64" ]; then
    echo "TFDV has no build for Linux on Arm. Specs need \`validation: {tfdv: false}\` here."
else
    .venv/bin/tfr-ops install-tfdv
fi
wait $compiling
