"""A copy of a lake on MinIO, behind a relay that counts the requests."""

from __future__ import annotations

import os
import socket
import socketserver
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

from pyarrow import fs

_KEY, _SECRET = "testkey", "testsecret"


@contextmanager
def counted_s3(lake: Path, leave_out: str) -> Iterator[tuple[str, Callable[[], int]]]:
    """Yield the copy's URI, which child processes can reach, and the count of requests so far.

    Files under `leave_out` are not copied, so a command that needs one of them fails.
    """
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    counts: list[int] = []

    class Relay(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection(address) as server:
                threading.Thread(target=_pump, args=(server, self.request, []), daemon=True).start()
                _pump(self.request, server, counts)

    settings = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    settings |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_REGION": "us-east-1"}
    settings |= {"AWS_ACCESS_KEY_ID": _KEY, "AWS_SECRET_ACCESS_KEY": _SECRET}
    settings |= {"MINIO_ROOT_USER": _KEY, "MINIO_ROOT_PASSWORD": _SECRET}
    settings |= dict.fromkeys(("MINIO_UPDATE", "MINIO_CALLHOME_ENABLE", "MINIO_BROWSER"), "off")
    direct = f"127.0.0.1:{address[1]}"
    command = ["minio", "server", "--quiet", "--address", direct, "--certs-dir", "certs", "data"]
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, settings, clear=True),
        socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay,
        subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as minio,
    ):
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{relay.server_address[1]}"
        try:
            time.sleep(3)
            s3 = fs.S3FileSystem(endpoint_override=f"http://{direct}", allow_bucket_creation=True)
            s3.create_dir("bucket")
            for path in lake.rglob("*"):
                if (
                    not (name := str(path.relative_to(lake))).startswith(leave_out)
                    and path.is_file()
                ):
                    with s3.open_output_stream(f"bucket/lake/{name}", compression=None) as stream:
                        stream.write(path.read_bytes())
            yield "s3://bucket/lake", lambda: sum(counts)
        finally:
            minio.kill()
            relay.shutdown()


def _pump(source: socket.socket, sink: socket.socket, counts: list[int]) -> None:
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while chunk := source.recv(1 << 20):
            counts.append(chunk.count(b" HTTP/1.1\r\n"))
            sink.sendall(chunk)
        sink.shutdown(socket.SHUT_WR)
