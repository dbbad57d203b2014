"""An S3 server on loopback: MinIO where it is on PATH, otherwise moto's."""

import base64
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager

CREDENTIALS = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing-secret",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}
KMS_KEY = "datasets"
"""The name of a key that objects may be encrypted with."""
HAS_MINIO = shutil.which("minio") is not None


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def s3_server(folder):
    port = free_port()
    endpoint = f"http://127.0.0.1:{port}"
    if HAS_MINIO:
        command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{port}", str(folder / "data")]
        command += ["--console-address", f"127.0.0.1:{free_port()}", "--certs-dir", str(folder / "certs")]
    else:
        command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(port)]
    settings = {
        "MINIO_ROOT_USER": CREDENTIALS["AWS_ACCESS_KEY_ID"],
        "MINIO_ROOT_PASSWORD": CREDENTIALS["AWS_SECRET_ACCESS_KEY"],
        "MINIO_KMS_SECRET_KEY": f"{KMS_KEY}:{base64.b64encode(os.urandom(32)).decode()}",
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
    }
    with open(folder / "server.log", "w") as log:
        server = subprocess.Popen(command, env=os.environ | settings, stdout=log, stderr=log)
    try:
        _wait_for(f"{endpoint}/minio/health/cluster" if HAS_MINIO else endpoint, server, folder / "server.log")
        yield endpoint
    finally:
        server.kill()
        server.wait()


def _wait_for(url, server, log):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        try:
            urllib.request.urlopen(url, timeout=5).close()
            return
        except OSError:
            time.sleep(0.1)
    raise RuntimeError(f"The S3 server did not start:\n{log.read_text()}")
