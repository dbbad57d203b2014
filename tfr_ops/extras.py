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
from contextlib import contextmanager, suppress
from typing import Any

from tfr_ops.errors import UsageError

_EXTRA_OF_PACKAGE = {
    "tensorflow": "tensorflow",
    "tensorflow_metadata": "checks",
    "great_expectations": "checks",
    "pip": "checks",
    "airflow": "airflow",
    "torch": "torch",
    "distributed": "dask",
    "mlflow": "mlflow",
    "soundfile": "audio",
    "soxr": "audio",
    "fastavro": "avro",
    "cramjam": "avro",
    "pycocotools": "coco",
    "deltalake": "delta",
    "pyiceberg": "iceberg",
    "cbor2": "webdataset",
    "msgpack": "webdataset",
    "tokenizers": "text",
    "google": "gcs",
    "azure": "azure",
}
_NAMESPACES = ("google", "azure")
"""Many distributions share these packages, so a message names the whole module."""
_FILTERS_LOCK = threading.RLock()

_UNWANTED: dict[str, tuple[str, ...]] = {}
"""For a library, optional modules that it is not to load along with itself. They can still be imported afterwards."""


def import_for_checks_only() -> None:
    """Halve the time that TensorFlow and Great Expectations take to import, in a process that trains nothing."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # The parser has no use for it, and it announces itself.
    _UNWANTED["tensorflow"] = "keras.src.optimizers", "jax", "scipy", "h5py"
    _UNWANTED["great_expectations"] = "pyathena", "sqlalchemy", "psycopg2", "boto3", "azure", "google.cloud"


def import_numba_without_scipy() -> None:
    """Before its first kernel, Numba would load SciPy's linear algebra only to see that it is there."""
    with suppress(ImportError), _importing_quickly(), _hidden(["scipy"]):
        importlib.import_module("numba.np.arraymath")


def on_first_use(package: str, needs: str | None = None, **homes: str) -> Callable[[str], Any]:
    """Make a `__getattr__` for a package, which imports a module only when one of its names is used.

    Args:
        package: The package's `__name__`.
        needs: A module of an extra that is required first, so that its absence is explained.
        **homes: For each module of the package, its public names with spaces between them.
            A name that equals the module's gives the module itself.
    """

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
        unwanted = () if package in sys.modules else _UNWANTED.get(package, ())
        with _importing_quickly(), _hidden(unwanted):
            return importlib.import_module(module)
    except ImportError as error:
        advice = _how_to_add(extra or _EXTRA_OF_PACKAGE[package])
        missing_package = (error.name or "").partition(".")[0]
        if missing_package != package:
            advice = "It is installed, but what it needs does not fit. Install again with `-c requirements.txt`."
        name = module if package in _NAMESPACES else package
        raise UsageError(f"{name} cannot be imported ({error}). {advice}") from error


@contextmanager
def ignoring_warnings() -> Iterator[None]:
    """Ignore warnings, in one thread at a time. Of two that overlapped, one would leave the other's filter in place."""
    with _FILTERS_LOCK, warnings.catch_warnings(action="ignore"):
        yield


@contextmanager
def _importing_quickly() -> Iterator[None]:
    """Pause the garbage collector, which would take a quarter of an import's time and find nothing.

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
    """Make importing these modules fail, unless they are loaded already. None in `sys.modules` does that."""
    hidden = dict.fromkeys(name for name in modules if name not in sys.modules)
    sys.modules.update(hidden)  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


def _how_to_add(extra: str) -> str:
    """A sentence with the command that adds an extra. tfr-ops is not on PyPI, so it names its origin (PEP 610)."""
    from importlib import metadata

    def installed_file(name: str) -> str:
        distribution = next(iter(metadata.distributions(name="tfr-ops")), None)
        if distribution is None:
            return ""
        return distribution.read_text(name) or ""

    origin = json.loads(installed_file("direct_url.json") or "{}")
    install = "uv pip install" if installed_file("INSTALLER").strip() == "uv" else "pip install"
    if "url" not in origin or origin.get("dir_info", {}).get("editable"):
        return f'Add it with `{install} ".[{extra}]"` in a clone of tfr-ops.'
    url = re.sub(r"^(https?://)[^/]*@", r"\1", origin["url"])  # Without a password: this may end up in a report.
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    return f'Add it with `{install} "tfr-ops[{extra}] @ {url}"`.'
