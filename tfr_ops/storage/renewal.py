"""Hands keys that expire or rotate to other processes, through a private file that their owner keeps fresh."""

import atexit
import json
import logging
import os
import tempfile
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from tfr_ops.scratch import scratch_folder

Keys = Mapping[str, str | None]
"""`access_key`, `secret_key` and `token`, as botocore names them."""

RENEW_SECONDS = 300.0
"""The keys of an assumed role last 900 s at least."""
REREAD_SECONDS = 60.0
_REFRESH_MARGIN = timedelta(minutes=15)
"""botocore asks for new keys this long before their expiry."""

log = logging.getLogger(__name__)


class KeyFile:
    """Rewrites a file with the result of `fetch` until this process ends, and then removes it."""

    def __init__(self, keys: Keys, fetch: Callable[[], Keys]) -> None:
        self._folder = ExitStack()
        self.path = self._folder.enter_context(scratch_folder()) / "keys.json"
        self._closed = threading.Event()
        self._process = os.getpid()
        self._writing = threading.Lock()  # Or a renewal could put the keys back while `close` removes them.
        self.write(keys)
        threading.Thread(target=self._renew, args=(fetch,), name="tfr-ops-keys", daemon=True).start()
        atexit.register(self.close)

    def write(self, keys: Keys) -> None:
        with self._writing:
            if not self._closed.is_set():
                with tempfile.NamedTemporaryFile("w", dir=self.path.parent, delete=False) as file:
                    json.dump(dict(keys), file)
                os.replace(file.name, self.path)

    def close(self) -> None:
        if self._process == os.getpid():
            with self._writing:
                self._closed.set()
                self._folder.close()

    def _renew(self, fetch: Callable[[], Keys]) -> None:
        while not self._closed.wait(RENEW_SECONDS):
            try:
                self.write(fetch())
            except Exception as error:  # The old keys may outlast the fault.
                log.warning("Cannot renew the S3 keys, and will try again in %.0f s: %s", RENEW_SECONDS, error)


def follow_key_file(session: Any, path: str, keys: Keys) -> None:
    """Make a botocore session read its keys from the file. Where that is missing, the latest known keys stay."""
    from botocore.credentials import CredentialProvider, RefreshableCredentials

    latest = dict(keys)

    def read() -> dict[str, Any]:
        with suppress(OSError):
            latest.update(json.loads(Path(path).read_text()))
        expiry = datetime.now(UTC) + _REFRESH_MARGIN + timedelta(seconds=REREAD_SECONDS)
        return latest | {"expiry_time": expiry.isoformat()}

    class KeyFileProvider(CredentialProvider):
        METHOD = "tfr-ops-key-file"

        def load(self) -> Any:
            return RefreshableCredentials.create_from_metadata(read(), read, self.METHOD)

    session.get_component("credential_provider").providers.insert(0, KeyFileProvider())
