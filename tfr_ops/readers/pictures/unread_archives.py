"""An archive beside loose images is not read. That is right only if it is the download that they came from."""

import posixpath
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from tfr_ops.findings import Finding, some_of
from tfr_ops.media import named_as_image
from tfr_ops.readers.archives.index import ArchiveIndex
from tfr_ops.readers.archives.inflating import ArchiveFault
from tfr_ops.readers.archives.tars import TAR_NAME, TarStream, is_plain_file
from tfr_ops.spill import spilled_set
from tfr_ops.storage import ObjectInfo, Store

_MEMBERS_COMPARED = 100


def unread_images(store: Store, archives: Sequence[ObjectInfo], images: Sequence[ObjectInfo]) -> list[Finding]:
    """An error if any of these archives holds images, and none of its first ones is among the loose `images`."""
    if not archives:
        return []
    loose = spilled_set(_identity(info.key, info.size) for info in images)
    unread = []
    for archive in archives:
        members = list(islice(_images_in(store, archive), _MEMBERS_COMPARED))
        if members and not any(member in loose for member in members):
            unread.append(archive.key)
    if not unread:
        return []
    message = (
        f"The images in {some_of(unread)} would be left out, since an archive beside loose images is not read. "
        "Unpack it, or to do without them, end the source's uri in a glob such as **/*.jpg."
    )
    return [Finding(check="archive_unread", severity="error", message=message)]


def _images_in(store: Store, archive: ObjectInfo) -> Iterator[str]:
    with suppress(ArchiveFault):
        if TAR_NAME.search(archive.key):  # Its index would need all of it to be read.
            files = filter(is_plain_file, TarStream(store, archive).members())
            sizes = ((member.name, member.size) for member in files)
        else:
            sizes = ((name, member.size) for name, member in ArchiveIndex(store, archive).members.items())
        yield from (_identity(name, size) for name, size in sizes if named_as_image(name))


def _identity(path: str, size: int) -> str:
    return f"{posixpath.basename(path)}/{size}"
