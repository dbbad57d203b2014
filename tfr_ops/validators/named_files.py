"""The files that the `validation` section names: a TFDV schema and a Great Expectations suite."""

from tfr_ops.spec import Spec
from tfr_ops.storage import StoreAccess, open_store


def read_named_file(spec: Spec, key: str, uri: str) -> str:
    """The text of the file at `uri`. `key` is the one under `validation` that names it, for errors."""
    folder, _, name = uri.rpartition("/")
    store = open_store(folder or "/", StoreAccess.from_environment("destination"))
    if not name or store.stat(name) is None:
        raise spec.origin.error(("validation", key), f"there is no file {uri}. A relative path starts at the spec")
    try:
        return store.read(name).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise spec.origin.error(("validation", key), f"{uri} is not text in UTF-8") from None
