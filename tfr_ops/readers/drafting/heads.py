"""The start of some of a source's text files, as they are written."""

from contextlib import suppress

from tfr_ops.readers.drafting.draft import Draft
from tfr_ops.readers.drafting.sample import spread
from tfr_ops.readers.files import Unreadable, without_readmes
from tfr_ops.readers.listing.companions import table_files
from tfr_ops.readers.text.stream import HEAD_SIZE, Text, open_text
from tfr_ops.storage import ObjectInfo

_FILES_COMPARED = 10


def text_files(draft: Draft) -> list[ObjectInfo]:
    objects = draft.layout.objects
    return list(without_readmes(table_files(draft.layout.listing.store, objects) or objects))


def heads(draft: Draft, files: list[ObjectInfo], *, decodes_cells: bool) -> dict[str, Text]:
    """The start of some of the files, by their keys. The sample reports those that cannot be read."""
    texts = {}
    for info in spread([info for info in files if info.size], _FILES_COMPARED):
        with suppress(Unreadable):
            blocks = draft.layout.listing.store.stream(info.key, etag=info.etag, block_size=HEAD_SIZE)
            texts[info.key] = open_text(blocks, draft.encoding, decodes_cells=decodes_cells)
    return texts
