"""Where TFDV is: in this interpreter, or in a small environment of its own, which `tfr-ops install-tfdv` makes.

Only its compiled engine is used, which needs none of its dependencies. So its pins hold back nothing else.
"""

import importlib.util
import os
import platform
import shutil
import subprocess
import sys
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from tfr_ops.errors import StoreError, UsageError
from tfr_ops.extras import require

FOLDER_VARIABLE = "TFR_OPS_TFDV_ENV"
DISTRIBUTION = "tensorflow-data-validation"

_PACKAGE = "tensorflow_data_validation"
_ENGINE = "pywrap/tensorflow_data_validation_extension.so"
_MARKER = "tfr-ops.txt"
_PYTHONS = "python3.13", "python3.12", "python3.11", "python3", "/usr/bin/python3"
_DESCRIBE = "import platform as p, sys; print(*sys.version_info[:2], sys.platform, p.machine(), p.libc_ver()[1] or 0)"
"""A program that prints what decides whether TFDV has a build for a Python."""
_MAX_ERROR_LENGTH = 2000
_NO_BUILD_FOR_ARM = (
    "TensorFlow Data Validation has no build for Linux on Arm. "
    "Run on x86-64, or turn it off in the spec with `validation: {tfdv: false}`."
)


class Installation(NamedTuple):
    python: Path
    engine: Path
    version: str


def environment_folder() -> Path:
    """By default inside this Python environment, so that whoever can run tfr-ops finds it."""
    return Path(os.environ.get(FOLDER_VARIABLE) or Path(sys.prefix, "share/tfr-ops/tfdv")).absolute()


def find_tfdv() -> Installation | None:
    """The TFDV in this interpreter, as the extra `validate` installs it, or else the one in its own environment."""
    with suppress(ImportError):
        if (spec := importlib.util.find_spec(_PACKAGE)) and spec.origin:
            return _installation(Path(sys.executable), Path(spec.origin).parent)
    return _in_own_environment()


def require_tfdv() -> Installation:
    if installation := find_tfdv():
        return installation
    if _is_linux_on_arm():
        raise UsageError(_NO_BUILD_FOR_ARM)
    raise UsageError(
        "TensorFlow Data Validation is not installed. Run `tfr-ops install-tfdv` once on each machine that validates, "
        "or turn it off in the spec with `validation: {tfdv: false}`."
    )


def install_tfdv(python: str | None = None) -> Installation:
    """Make the environment, unless it is there with the pinned release. pip's settings choose the index."""
    if _is_linux_on_arm():
        raise UsageError(_NO_BUILD_FOR_ARM)
    folder = environment_folder()
    present = _in_own_environment()
    if present and python is None and present.version == _release_for(str(present.python)):
        return present
    if folder.exists() and not (folder / _MARKER).exists() and any(folder.glob("*")):
        raise UsageError(f"{folder} holds other files. Set {FOLDER_VARIABLE} to a new folder.")
    python, release = _choose_python(python)
    require("pip")
    _run(
        [python, "-I", "-m", "venv", "--without-pip", "--clear", str(folder)],
        f"Cannot create {folder}. Set {FOLDER_VARIABLE} to a folder that you can write to, here and for each run.",
    )
    (folder / _MARKER).write_text("`tfr-ops install-tfdv` made this folder, and may replace all that is in it.\n")
    pip = [sys.executable, "-m", "pip", "--python", str(folder / "bin/python"), "install", "--quiet", "--no-user"]
    _run(
        [*pip, "--no-deps", "--no-compile", "--only-binary", ":all:", f"{DISTRIBUTION}=={release}"],
        f"pip could not install {DISTRIBUTION} {release}. Check the network and pip's index, then try again.",
    )
    installed = _in_own_environment()
    assert installed is not None
    return installed


def release_for(python_version: tuple[int, int], system: str, machine: str, glibc: tuple[int, ...]) -> str | None:
    """The pinned TFDV that has a build for this Python, if any."""
    on_x86_linux = (system, machine) == ("linux", "x86_64")
    if python_version == (3, 11) and on_x86_linux and glibc >= (2, 17):
        return "1.16.1"
    new_system = (on_x86_linux and glibc >= (2, 39)) or (system, machine) == ("darwin", "arm64")
    return "1.21.0" if python_version in ((3, 12), (3, 13)) and new_system else None


def _release_for(python: str) -> str | None:
    if shutil.which(python) is None:
        return None
    described = subprocess.run([python, "-I", "-c", _DESCRIBE], capture_output=True, text=True)
    if described.returncode or not described.stdout:
        return None
    major, minor, system, machine, glibc = described.stdout.split()
    return release_for((int(major), int(minor)), system, machine, tuple(map(int, glibc.split("."))))


def _choose_python(named: str | None) -> tuple[str, str]:
    """The first Python that TFDV has a build for, and that release."""
    candidates = [named] if named else [sys.executable, *_PYTHONS]
    for python in candidates:
        if release := _release_for(python):
            return python, release
    raise UsageError(
        f"TFDV has no build for {named or 'any Python on PATH'}. It needs Python 3.11 on x86-64 Linux, or Python 3.12 "
        "or 3.13 with glibc 2.39+ or on Apple silicon. Install one (on Debian: `apt-get install python3`), or name "
        "one with --python. tfr-ops itself can stay on this Python."
    )


def _in_own_environment() -> Installation | None:
    folder = environment_folder()
    for package in folder.glob(f"lib/python3*/site-packages/{_PACKAGE}"):
        if installation := _installation(folder / "bin/python", package):
            return installation
    return None


def _installation(python: Path, package: Path) -> Installation | None:
    distribution = next(iter(metadata.distributions(name=DISTRIBUTION, path=[str(package.parent)])), None)
    engine = package / _ENGINE
    if distribution and python.exists() and engine.exists():
        return Installation(python, engine, distribution.version)
    return None


def _is_linux_on_arm() -> bool:
    return sys.platform == "linux" and platform.machine() != "x86_64"


def _run(command: list[str], failure: str) -> None:
    ended = subprocess.run(command, capture_output=True, text=True)
    if ended.returncode:
        raise StoreError(f"{failure}\n{ended.stderr.strip()[-_MAX_ERROR_LENGTH:]}")
