"""Late imports: of a package's public names, and of the optional libraries, with the command that adds one."""

import gc
import importlib
import json
import os
import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from tfr_ops.errors import UsageError

_EXTRAS = {
    "tensorflow": "tensorflow",
    "tensorflow_metadata": "checks",
    "great_expectations": "checks",
    "pip": "checks",
    "airflow": "airflow",
    "torch": "torch",
    "mlflow": "mlflow",
    "soundfile": "audio",
    "soxr": "audio",
    "fastavro": "avro",
    "pycocotools": "coco",
    "deltalake": "delta",
    "pyiceberg": "iceberg",
    "google": "gcs",
    "azure": "azure",
}
_FILTERS_LOCK = threading.RLock()

_UNWANTED: dict[str, tuple[str, ...]] = {}
"""For a library, optional modules that it is not to load along with itself. They can still be imported afterwards."""


def import_for_checks_only() -> None:
    """For a process that trains nothing. What is left out takes half of the time of each import."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # The parser has no use for it, and it announces itself.
    _UNWANTED["tensorflow"] = "keras.src.optimizers", "jax", "scipy", "h5py"
    _UNWANTED["great_expectations"] = "pyathena", "sqlalchemy", "psycopg2", "boto3", "azure", "google.cloud"


def on_first_use(package: str, needs: str | None = None, **homes: str) -> Callable[[str], Any]:
    """A package's `__getattr__`. `homes` gives the names in each of its modules; a module's own name is itself."""

    def look_up(name: str) -> Any:
        for home, names in homes.items():
            if name in names.split():
                if needs:
                    require(needs)
                module = importlib.import_module(f"{package}.{home}")
                return module if name == home else getattr(module, name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return look_up


def require(module: str, extra: str | None = None) -> Any:
    """Import a module that belongs to an extra. `extra` names a wider one, where the caller needs that anyway."""
    package = module.partition(".")[0]
    try:
        if sys.modules.get(module):  # Decoding threads call this, and must leave the warning filters alone.
            return importlib.import_module(module)  # It waits for a thread that is still importing.
        with _importing_quickly(), _hidden(() if package in sys.modules else _UNWANTED.get(package, ())):
            return importlib.import_module(module)
    except ImportError as error:
        advice = _how_to_add(extra or _EXTRAS[package])
        if (error.name or "").partition(".")[0] != package:
            advice = "It is installed, but what it needs does not fit. Install again with `-c requirements.txt`."
        raise UsageError(
            f"{module if package in ('google', 'azure') else package} cannot be imported ({error}). {advice}"
        ) from error


@contextmanager
def ignoring_warnings() -> Iterator[None]:
    """One thread at a time. Of two that overlapped, the last to leave would put back the other's filter for good."""
    with _FILTERS_LOCK, warnings.catch_warnings(action="ignore"):
        yield


@contextmanager
def _importing_quickly() -> Iterator[None]:
    """The garbage collector would take a quarter of the import's time, and find nothing.

    Its switch belongs to the whole process, as the warning filters do, and is changed under their lock.
    """
    with ignoring_warnings():
        collecting = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if collecting:
                gc.enable()


@contextmanager
def _hidden(modules: Iterable[str]) -> Iterator[None]:
    hidden = dict.fromkeys(name for name in modules if name not in sys.modules)
    sys.modules.update(hidden)  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


def _how_to_add(extra: str) -> str:
    """The command names the place that tfr-ops was installed from (PEP 610), since it is not on PyPI."""
    from importlib import metadata

    def record(name: str) -> str:
        return next((found.read_text(name) or "" for found in metadata.distributions(name="tfr-ops")), "")

    origin = json.loads(record("direct_url.json") or "{}")
    install = "uv pip install" if record("INSTALLER").strip() == "uv" else "pip install"
    if "url" not in origin or origin.get("dir_info", {}).get("editable"):
        advice = f'Add it with `{install} ".[{extra}]"` in a clone of tfr-ops.'
    else:
        url = re.sub(r"^(https?://)[^/]*@", r"\1", origin["url"])  # The message may end up in a report.
        if vcs := origin.get("vcs_info"):
            url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
        advice = f'Add it with `{install} "tfr-ops[{extra}] @ {url}"`.'
    return advice
