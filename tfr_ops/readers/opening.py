"""Chooses how a source is listed: as files and archives, as a published dataset, or by a table's log."""

from collections.abc import Mapping
from typing import Any

from tfr_ops.errors import UsageError
from tfr_ops.readers.archives.listing import ArchiveListing
from tfr_ops.readers.dataset import DatasetListing, is_dataset
from tfr_ops.readers.listing.files import Listing
from tfr_ops.readers.tables.listing import TABLE_FORMATS, TableListing
from tfr_ops.storage import StoreAccess


class NoDataset(UsageError):
    """The source is declared as a dataset, and there is none, or none yet."""


def open_listing(
    uri: str,
    format: str | None = None,
    access: StoreAccess | None = None,
    options: Mapping[str, Any] | None = None,
    choice: Any = None,
    encoding: str | None = None,
) -> Listing:
    """`choice` is a table's parsed `source.options`, and `encoding` the source's, for the names in its archives.

    A folder that holds a dataset is never listed as files: it also holds blocked builds and old versions.
    """
    if format in TABLE_FORMATS:
        return TableListing(uri, format, access, options, choice)
    listing = ArchiveListing(uri, format, access, options, encoding)
    if format in (None, "dataset", "tfrecord") and listing.names_a_folder and is_dataset(listing.store.base):
        if format == "tfrecord":
            raise UsageError(f"{listing.store.uri()} is a dataset of tfr-ops. Give the source `format: dataset`.")
        return DatasetListing(uri, access, options)
    if format == "dataset":
        raise NoDataset(
            f"{uri} is not a dataset of tfr-ops. Give <destination>/<name>, "
            "or <destination>/<name>/{partition} to take its partitions one by one."
        )
    return listing
