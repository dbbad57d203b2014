"""The documents that were parsed last. A run reads some many times, and a backfill reads them for each partition."""

import threading
from typing import Any, TypeVar, cast

from cachetools import LRUCache

from tfr_ops.document import Document, sha256

D = TypeVar("D", bound=Document)

_MAX_KEPT = 24
"""Enough for all that one verdict reads: its own build, the history's table and latest rows, and the baseline."""


class ParsedDocuments:
    """They are kept by the hash of their bytes, so one that was replaced, as by `erase`, is never given again."""

    def __init__(self) -> None:
        self._kept: LRUCache[tuple[type[Document], str], Document] = LRUCache(_MAX_KEPT)
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return ParsedDocuments, ()

    def parse(self, kind: type[D], data: bytes, uri: str) -> D:
        """As `kind.from_bytes`."""
        key = kind, sha256(data)
        with self._lock:
            kept = self._kept.get(key)
        return cast(D, kept or self._keep(key, kind.from_bytes(data, uri)))

    def to_bytes(self, document: Document) -> bytes:
        """As `document.to_bytes`. Parsing those bytes then gives this very document, so it must hold no more."""
        data = document.to_bytes()
        self._keep((type(document), sha256(data)), document)
        return data

    def _keep(self, key: tuple[type[Document], str], document: Document) -> Document:
        with self._lock:
            self._kept[key] = document
        return document
