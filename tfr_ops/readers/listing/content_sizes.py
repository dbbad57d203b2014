"""A bucket lists an object with a Content-Encoding at its stored size. Some formats need the size of its content."""

from collections.abc import Sequence

from tfr_ops.spill import Spilled
from tfr_ops.storage import ObjectInfo, Store, fetch_ahead
from tfr_ops.storage.bucket import READ_BY_SIZE, BucketStore, EncodedObject


def with_content_sizes(store: Store, objects: Sequence[ObjectInfo]) -> Sequence[ObjectInfo]:
    """The objects, with the size of their content where their readers go by it.

    Where a listing does not show encodings, the first of these files is asked about, and the others only if it has one.
    """
    if not isinstance(store, BucketStore):
        return objects
    sized = Spilled(info for info in objects if _is_read_by_size(info))
    if store.lists_encodings:
        has_encodings = any(isinstance(info, EncodedObject) for info in sized)
    else:
        has_encodings = bool(sized) and store.has_encoding(sized[0])
    if not has_encodings:
        return objects

    def measured(info: ObjectInfo) -> ObjectInfo:
        return store.as_content(info) if _is_read_by_size(info) else info

    return Spilled(fetch_ahead(measured, objects, ahead=4))


def _is_read_by_size(info: ObjectInfo) -> bool:
    return not info.archived and READ_BY_SIZE.search(info.key) is not None
