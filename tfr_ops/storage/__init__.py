"""A narrow interface to a folder or a bucket."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tfr_ops.errors import UsageError
from tfr_ops.registry import STORES
from tfr_ops.spec.base import BUCKET_SCHEMES, SUPPORTED_LOCATIONS
from tfr_ops.storage.access import S3Access, StoreAccess
from tfr_ops.storage.azure import AzureStore
from tfr_ops.storage.base import Changed, NotFound, ObjectInfo, Store, Upload, fetch_ahead
from tfr_ops.storage.gcs import GcsStore
from tfr_ops.storage.local import LocalStore
from tfr_ops.storage.s3 import S3Store

__all__ = [
    "Changed",
    "NotFound",
    "ObjectInfo",
    "S3Access",
    "Store",
    "StoreAccess",
    "Upload",
    "fetch_ahead",
    "open_folder_of",
    "open_store",
]


def open_store(
    uri: str,
    access: StoreAccess | None = None,
    options: Mapping[str, Any] | None = None,
    *,
    is_source: bool = False,
) -> Store:
    """The store whose keys start at `uri`: a local folder, a prefix in a cloud, or one of a plug-in.

    Args:
        uri: A path, or an address with a scheme.
        access: Endpoints and credentials. What it leaves out comes from the SDK's usual chain.
        options: The spec's `storage_options`. They outrank `access`.
        is_source: Whether other programs wrote the keys, which may then start with a slash.
    """
    scheme, separator, rest = uri.partition("://")
    if not separator or scheme == "file":
        return LocalStore(Path(rest or uri).expanduser().absolute())
    options = options or {}
    if scheme not in BUCKET_SCHEMES:
        return _open_plugin(scheme, uri, options)
    access = access or StoreAccess()
    bucket, _, prefix = rest.partition("/")
    if not bucket or "@" in bucket:
        raise UsageError(f"Write the address as {scheme}://bucket/prefix. Credentials come from the environment.")
    if scheme == "gs":
        return GcsStore(bucket, prefix, access.gcs.with_options(options, uri), is_source=is_source)
    if scheme == "az":
        return AzureStore(bucket, prefix, access.azure.with_options(options, uri), is_source=is_source)
    return S3Store(bucket, prefix, access.s3.with_options(options, uri), is_source=is_source)


def open_folder_of(uri: str) -> tuple[Store, str]:
    """The store that holds one file, with the destination's credentials, and the file's key in it."""
    folder, _, name = uri.rpartition("/")
    return open_store(folder or "/", StoreAccess.from_environment("destination")), name


def _open_plugin(scheme: str, uri: str, options: Mapping[str, Any]) -> Store:
    if scheme not in STORES:
        raise UsageError(f"{scheme}:// is not supported. Use {SUPPORTED_LOCATIONS}, or install its plug-in.")
    store_class = STORES.load(scheme)
    try:
        parsed = store_class.Options.model_validate(dict(options))
    except ValidationError as invalid:  # Its own text would quote the values, which may be secrets.
        causes = []
        for error in invalid.errors():
            option = ".".join(map(str, error["loc"]))
            causes.append(f"{option} {error['msg']}".strip())
        raise UsageError(f"The storage_options for {uri} are invalid: {'; '.join(causes)}") from None
    return store_class(uri, parsed)
