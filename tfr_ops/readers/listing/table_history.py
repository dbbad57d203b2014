"""Whether a table's log shows that rows were updated, deleted or compacted, so that its folder holds dead files."""

import gzip
import io
import json
import posixpath
import re
import zlib
from collections import Counter
from collections.abc import Sequence
from urllib.parse import unquote

from tfr_ops.errors import DataError
from tfr_ops.limits import MAX_RECORD_SIZE, PastLimit, check_expansion, check_size
from tfr_ops.readers.parsed_size import checked_json_size
from tfr_ops.storage import ObjectInfo, Store, fetch_ahead

_DELTA_COMMIT = re.compile(r"_delta_log/\d{20}\.json")
_DELTA_REMOVAL = re.compile(rb'^\{\s*"remove"\s*:\s*\{')
_ICEBERG_REMOVAL = re.compile(rb'"(deleted-data-files|added-delete-files)"\s*:\s*"[1-9]')
_ICEBERG_ENDINGS = ".metadata.json", ".metadata.json.gz"
_HUDI_FILE = re.compile(r"(?P<group>.+)_\d+-\d+-\d+_\d+\.parquet")
_GZIP_START = b"\x1f\x8b"


def delta_was_rewritten(table: Store, objects: Sequence[ObjectInfo]) -> bool:
    """A vacuum leaves no dead file, although the log still has the removals."""
    commits = (info.key for info in table.list("_delta_log/") if _DELTA_COMMIT.fullmatch(info.key))
    lines = (line for commit in fetch_ahead(table.read, commits) for line in commit.splitlines())
    removed = {_removed_name(table, line) for line in lines if _DELTA_REMOVAL.match(line)}
    return any(info.key.rpartition("/")[2] in removed for info in objects)


def _removed_name(table: Store, action: bytes) -> str:
    try:
        checked_json_size(action)
    except PastLimit as error:
        raise DataError(f"An action in {table.uri('_delta_log/')} {error}") from None
    return unquote(json.loads(action)["remove"]["path"]).rpartition("/")[2]


def iceberg_was_rewritten(table: Store, objects: Sequence[ObjectInfo]) -> bool:
    """The newest metadata has a summary of each snapshot that is kept. Two files numbered 0 are of two tables."""
    files = [info for info in table.list("metadata/") if info.key.endswith(_ICEBERG_ENDINGS)]
    if sum(info.key.startswith("metadata/00000-") for info in files) > 1:
        return True
    newest = max(files, key=lambda info: (info.modified, info.key), default=None)
    return newest is not None and _ICEBERG_REMOVAL.search(iceberg_metadata(table, newest.key)) is not None


def iceberg_metadata(table: Store, key: str) -> bytes:
    """The JSON in a file of metadata, which may be compressed. It is small enough to be parsed whole."""
    data = table.read(key)
    try:
        is_compressed = data.startswith(_GZIP_START)
        text = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_RECORD_SIZE + 1) if is_compressed else data
        check_size(len(text))
        check_expansion(len(text) + checked_json_size(text), len(data))
    except PastLimit as error:
        raise DataError(f"{table.uri(key)} {error} Expiring old snapshots makes it smaller.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"{table.uri(key)} cannot be decompressed ({error}). Restore it.") from None
    return text


def hudi_was_rewritten(table: Store, objects: Sequence[ObjectInfo]) -> bool:
    """An update writes another file of the same group. Clustering and overwriting replace whole groups."""
    names = (_HUDI_FILE.fullmatch(info.key) for info in objects)
    groups = Counter(name["group"] for name in names if name)
    if any(count > 1 for count in groups.values()):
        return True
    return any(posixpath.splitext(info.key)[1] == ".replacecommit" for info in table.list(".hoodie/"))
