"""Whether a table's log shows that rows were updated, deleted or compacted, so that its folder holds dead files."""

import gzip
import json
import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from urllib.parse import unquote

from tfr_ops.storage import ObjectInfo, Store, fetch_ahead

_DELTA_COMMIT = re.compile(r"_delta_log/\d{20}\.json")
_DELTA_REMOVAL = re.compile(rb'^\{\s*"remove"\s*:\s*\{')
_ICEBERG_REMOVAL = re.compile(rb'"(deleted-data-files|added-delete-files)"\s*:\s*"[1-9]')
_HUDI_FILE = re.compile(r"(?P<group>.+)_\d+-\d+-\d+_\d+\.parquet")
_GZIP_START = b"\x1f\x8b"


def delta_was_rewritten(table: Store, objects: Sequence[ObjectInfo]) -> bool:
    """A vacuum leaves no dead file, although the log still has the removals."""
    commits = (info.key for info in table.list("_delta_log/") if _DELTA_COMMIT.fullmatch(info.key))
    lines = (line for commit in fetch_ahead(table.read, commits) for line in commit.splitlines())
    removed = {
        unquote(json.loads(line)["remove"]["path"]).rpartition("/")[2] for line in lines if _DELTA_REMOVAL.match(line)
    }
    return any(info.key.rpartition("/")[2] in removed for info in objects)


def iceberg_was_rewritten(table: Store, objects: Sequence[ObjectInfo]) -> bool:
    """The newest metadata has a summary of each snapshot that is kept."""
    files = (info for info in table.list("metadata/") if info.key.endswith(".metadata.json"))
    newest = max(files, key=lambda info: (info.modified, info.key), default=None)
    data = table.read(newest.key) if newest else b""
    if data.startswith(_GZIP_START):
        data = gzip.decompress(data)
    return _ICEBERG_REMOVAL.search(data) is not None


def hudi_was_rewritten(table: Store, objects: Sequence[ObjectInfo]) -> bool:
    """An update writes another file of the same group. Clustering and overwriting replace whole groups."""
    names = (_HUDI_FILE.fullmatch(info.key) for info in objects)
    groups = Counter(name["group"] for name in names if name)
    if any(count > 1 for count in groups.values()):
        return True
    return any(posixpath.splitext(info.key)[1] == ".replacecommit" for info in table.list(".hoodie/"))
