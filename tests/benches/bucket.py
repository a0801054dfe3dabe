"""Starts MinIO with one bucket, and a proxy that records what is read from it. `minio` must be on PATH."""

import http.client
import os
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

STORE = "s3://runs/team"
KEY_ID, SECRET = "bench", "a-secret-of-the-bench"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def wait_for_port(port: int) -> None:
    for _ in range(600):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.1)
    raise TimeoutError(f"nothing listens on port {port}")


@contextmanager
def bucket(scratch: Path) -> Iterator[dict[str, str]]:
    """Starts MinIO, and yields all the environment variables that harmonyrun needs to use the bucket."""
    (scratch / "minio/runs").mkdir(parents=True)
    port, home = free_port(), {"HOME": str(scratch), "PATH": os.environ["PATH"]}
    keys = {"MINIO_ROOT_USER": KEY_ID, "MINIO_ROOT_PASSWORD": SECRET}
    settings = home | keys | {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off"}
    command = ["minio", "server", "--address", f"127.0.0.1:{port}", str(scratch / "minio")]
    with subprocess.Popen(
        command, env=settings, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            wait_for_port(port)
            endpoint = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}"}
            yield home | endpoint | {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET}
        finally:
            server.kill()


@contextmanager
def recording_proxy(variables: dict[str, str]) -> Iterator[tuple[dict[str, str], list[tuple[str, bytes]]]]:
    """Yields variables that send requests through the proxy, and a list of each request's path and response."""
    reads: list[tuple[str, bytes]] = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            server = http.client.HTTPConnection(variables["AWS_ENDPOINT_URL"].removeprefix("http://"))
            server.request("GET", self.path, headers=dict(self.headers))
            response = server.getresponse()
            body = response.read()
            server.close()
            reads.append((self.path, body))
            self.send_response_only(response.status)
            for name, value in response.getheaders():
                if name.lower() not in ("content-length", "transfer-encoding"):
                    self.send_header(name, value)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield variables | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}"}, reads
        finally:
            server.shutdown()
