"""Asks a table's catalog which file of metadata is current.

Its properties may hold secrets, and its errors may quote them. So no message here has a property, or an error's text.
"""

import posixpath
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

from tfr_ops.errors import TfrOpsError, UsageError
from tfr_ops.extras import require
from tfr_ops.readers.tables.iceberg.file_io import ReadingIO
from tfr_ops.readers.tables.iceberg.metadata import LOG, read_metadata
from tfr_ops.readers.tables.snapshot import key_within
from tfr_ops.storage import Store

_STORE = ContextVar[Store]("store")


class CatalogIO(ReadingIO):
    """A catalog makes its FileIO from the name of a class, so this one finds the store by itself."""

    def __init__(self, properties: Mapping[str, Any]) -> None:
        store = _STORE.get()
        super().__init__(lambda path: store.read(_key(store, path)))


def committed_metadata(store: Store, properties: Mapping[str, Any], table: str) -> str:
    """The key of the table's current metadata."""
    errors = require("pyiceberg.exceptions")
    token = _STORE.set(store)
    try:
        with _open_catalog(properties) as catalog:
            path = catalog.load_table(table).metadata_location
    except TfrOpsError:
        raise
    except (errors.NoSuchTableError, errors.NoSuchNamespaceError):
        raise UsageError(
            f"The catalog has no table {table}. Give `options.table` as namespace.table. "
            "If one database holds several catalogs, give `options.catalog` the `name` of the table's."
        ) from None
    except errors.NotInstalledError as error:
        raise UsageError(f"The catalog of {table} needs another package. {error}") from None
    except Exception as error:  # PyIceberg has no base class for its errors.
        raise UsageError(
            f"The catalog of {table} cannot be read ({type(error).__name__}). Check that it can be reached, and that "
            "`options.catalog` has its properties, or its name in .pyiceberg.yaml. PyIceberg's `load_catalog` shows "
            "the whole error, which may hold a secret."
        ) from None
    finally:
        _STORE.reset(token)
    return _key(store, path)


def _open_catalog(properties: Mapping[str, Any]) -> Any:
    given = {key: _as_property(value) for key, value in properties.items()}
    # A catalog in SQL would otherwise create its tables in a database that lacks them.
    fixed = {"py-io-impl": f"{__name__}.{CatalogIO.__name__}", "init_catalog_tables": "false"}
    catalog = require("pyiceberg.catalog").load_catalog(**(given | fixed))
    if "name" not in given and hasattr(catalog, "engine"):  # One in SQL finds only the tables under its own name.
        with catalog.engine.connect() as database:
            names = database.exec_driver_sql("SELECT DISTINCT catalog_name FROM iceberg_tables").scalars().all()
        if len(names) == 1:
            catalog.name = names[0]
    return catalog


def _as_property(value: Any) -> Any:
    """PyIceberg takes text where YAML gives a number or a bool."""
    return str(value).lower() if isinstance(value, int | float) else value


def _key(store: Store, path: str) -> str:
    """The key of the catalog's file. The source may be the same folder under another address, or a copy of it."""
    if key := key_within(store.uri(), path):
        return key
    key = LOG + posixpath.basename(path)
    if store.stat(key) is None or key_within(read_metadata(store, key).get("location", ""), path) is None:
        raise UsageError(
            f"The catalog's table is at {path}, and not in {store.uri()}. Let the source's uri name its folder."
        )
    return key
