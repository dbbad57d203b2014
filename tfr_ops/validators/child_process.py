"""A process that holds a library for a check, and answers each line of JSON with one."""

import atexit
import json
import os
import subprocess
import threading
from contextlib import suppress
from typing import Any

from tfr_ops.errors import StoreError


class ChildProcess:
    """It starts on first use, and again after it has died. It ends when its input closes, so it never outlives us."""

    def __init__(self, library: str) -> None:
        self.library = library
        self.process: subprocess.Popen[bytes] | None = None
        self._owner = 0
        self._lock = threading.RLock()
        atexit.register(self.close)

    @property
    def is_running(self) -> bool:
        """Whether it runs for this process. A forked process must start one of its own."""
        return self.process is not None and self._owner == os.getpid() and self.process.poll() is None

    def start(self, command: list[str]) -> subprocess.Popen[bytes]:
        with self._lock:
            if self.process is None or not self.is_running or self.process.args != command:
                self.close()
                self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
                self._owner = os.getpid()
            return self.process

    def ask(self, command: list[str], request: str, *attached: Any) -> Any:
        """The attached buffers follow the line as they are, so the request has to give their sizes."""
        with self._lock:
            process = self.start(command)
            line = b""
            assert process.stdin and process.stdout
            try:
                with suppress(BrokenPipeError):
                    process.stdin.writelines([f"{request}\n".encode(), *attached])
                    process.stdin.flush()
                    line = process.stdout.readline()
            finally:
                if not line:  # After an interrupt, too, or the next request would get this one's reply.
                    self.close()
        if not line:
            raise StoreError(f"{self.library}'s process ended with exit code {process.returncode}. Run again.")
        return json.loads(line)

    def dismiss(self) -> None:
        """End it once it has answered any request that it is working on."""
        with self._lock:
            self.close()

    def close(self) -> None:
        if self.process is not None and self._owner == os.getpid():
            with suppress(BrokenPipeError), self.process:
                self.process.kill()
