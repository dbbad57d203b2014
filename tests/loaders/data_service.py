"""Reads a dataset through a tf.data service whose dispatcher and two workers are in another process.

TensorFlow's servers always listen on every interface, so run this in a network namespace that has only loopback:
unshare --map-root-user --net python -m tests.loaders.data_service DATASET
"""

import fcntl
import json
import socket
import struct
import subprocess
import sys

SERVICE = """
import sys
from tensorflow.data.experimental import service

dispatcher = service.DispatchServer()
config = service.WorkerConfig(dispatcher.target.split("://")[1], heartbeat_interval_ms=100)
workers = [service.WorkerServer(config) for _ in range(2)]
print(dispatcher.target, flush=True)
sys.stdin.read()
"""
SET_INTERFACE_FLAGS, UP = 0x8914, 1


def start_loopback():
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    with socket.socket() as control:
        fcntl.ioctl(control, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))


def main(uri):
    start_loopback()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", SERVICE], **pipes) as server:
        try:
            from tensorflow.data.experimental import service

            import tfr_ops

            target, seen = server.stdout.readline().strip(), []
            for shuffle in (False, True):
                data = tfr_ops.open_dataset(uri).to_tf(batch_size=8, shuffle=shuffle, masks=True, graph=True)
                served = data.apply(service.distribute(service.ShardingPolicy.DYNAMIC, target))
                seen.append([number for batch in served for number in batch["id"].numpy().tolist()])
            print(json.dumps(seen))
        finally:
            server.kill()


if __name__ == "__main__":
    main(sys.argv[1])
