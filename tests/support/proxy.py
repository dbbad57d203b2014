"""An HTTP proxy on loopback in front of the tests' own S3 server. It can delay requests, and spoil some."""

import http.client
import random
import socket
import struct
import threading
import time
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FAULTS = ("500", "503", "reset before", "reset after", "cut body")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.upstream = http.client.HTTPConnection(self.server.upstream)

    def finish(self):
        self.upstream.close()
        super().finish()

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if refusal := self.server.refuse(self.command, self.path):
            status, text = refusal
            return self.reply(status, [("Content-Length", str(len(text)))], text)
        fault = self.server.draw()
        time.sleep(self.server.delay)
        if fault in ("500", "503"):
            return self.reply(int(fault), [("Content-Length", "0")], b"")
        if fault == "reset before":
            return self.reset()
        headers = {name: value for name, value in self.headers.items() if name.lower() != "expect"}
        self.upstream.request(self.command, self.path, body, headers)
        answer = self.upstream.getresponse()
        data = self.server.rewrite(answer.read())
        if fault == "reset after":
            return self.reset()
        kept = [it for it in answer.getheaders() if it[0].lower() not in ("transfer-encoding", "connection")]
        kept += [] if answer.getheader("Content-Length") else [("Content-Length", str(len(data)))]
        self.close_connection = fault == "cut body"
        return self.reply(answer.status, kept, data[: len(data) // 2] if fault == "cut body" else data)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward

    def reply(self, status, headers, data):
        self.send_response_only(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(data)

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True
        self.connection.close()

    def log_message(self, *_):
        pass


class _Proxy(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, endpoint, share, delay):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream, self.share, self.delay = endpoint.removeprefix("http://"), share, delay
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self.counts, self._chance, self._lock = Counter(), random.Random(0), threading.Lock()

    def refuse(self, method, path):
        """A test may set this to give a status and a body in place of the server's answer."""

    def rewrite(self, body):
        """A test may set this to change an answer's body, but not its length."""
        return body

    def draw(self):
        with self._lock:
            fault = self._chance.choice(FAULTS) if self._chance.random() < self.share else None
            self.counts[fault] += 1
        return fault

    def handle_error(self, *_):
        pass  # A client that hangs up is no news here.


@contextmanager
def proxy(endpoint, share=0.0, delay=0.0):
    """Spoils that share of the requests, and adds that many seconds to each."""
    with _Proxy(endpoint, share, delay) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
