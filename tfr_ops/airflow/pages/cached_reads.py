"""An overview reads hundreds of small objects, and so does the next. Those that cannot have changed are kept."""

import re
import threading
from collections.abc import Iterator
from typing import Any

from cachetools import TTLCache

from tfr_ops.storage import ObjectInfo, Store

_NAMED_BY_CONTENT = re.compile(r"(pages|verdicts)/.*\.json")
_lock = threading.Lock()
cache: TTLCache[tuple[str, str, str | None], bytes] = TTLCache(64 * 2**20, ttl=3600, getsizeof=len)


class CachedReads:
    """Stands in for a store during one request. An object that can be replaced is kept under its listed ETag."""

    def __init__(self, store: Store, dag_id: str) -> None:
        self._store = store
        self._dag_id = dag_id
        self._etags: dict[str, str] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)

    def list(self, prefix: str = "") -> Iterator[ObjectInfo]:
        for info in self._store.list(prefix):
            self._etags[info.key] = info.etag
            yield info

    def read(self, key: str) -> bytes:
        if not (self._etags.get(key) or _NAMED_BY_CONTENT.fullmatch(key)):
            return self._store.read(key)
        name = self._dag_id, self._store.uri(key), self._etags.get(key)
        with _lock:
            kept: bytes | None = cache.get(name)
        if kept is not None:
            return kept
        data = self._store.read(key)
        if len(data) <= cache.maxsize:
            with _lock:
                cache[name] = data
        return data

    read_if_exists = Store.read_if_exists
