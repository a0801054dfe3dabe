"""Measures how many spans a second `serve`, Phoenix and MLflow store, and prints a Markdown table. It needs Linux.

usage: python3 tests/benches/receiver.py HARMONYRUN [--phoenix PYTHON] [--mlflow PYTHON] [--seconds N]

Each PYTHON is that of an environment with the package arize-phoenix or mlflow. Both use their default SQLite database.
Four clients send the requests of spans.py over HTTP as fast as they are answered, on the same cores as the server.

A figure is the number of spans that were sent, divided by the time until the last of them was stored. HarmonyRun gets
spans for a fixed time, and has stored them when its spool is empty. The peers get a fixed number of spans.
"""

import argparse
import http.client
import os
import socket
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from signal import SIGKILL

from measure import measure_command, peak_megabytes
from spans import INPUT_TOKENS_PER_TRACE, SPANS_PER_TRACE, RequestTemplate
from viewing import Viewer

CLIENTS = 4
REQUESTS_PER_PEER_CLIENT = 2
HEADERS = {"Content-Type": "application/x-protobuf", "x-mlflow-experiment-id": "0"}
TEMPLATES = [RequestTemplate(seed) for seed in range(CLIENTS)]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def post(port: int, body: bytes) -> bool:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        try:
            connection.request("POST", "/v1/traces", body, HEADERS)
            return connection.getresponse().status == 200
        except OSError:
            return False


def wait_until(is_done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 300
    while not is_done():
        if time.monotonic() > deadline:
            sys.exit("the server did not get ready in five minutes")
        time.sleep(0.05)


@contextmanager
def running(command: list[str], port: int, home: Path, variables: dict[str, str]) -> Iterator[int]:
    """Yields the server's process id once it has acknowledged one trace."""
    variables = variables | {"HOME": str(home), "PATH": f"{Path(command[0]).parent}:{os.environ['PATH']}"}
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        command, env=variables, cwd=home, stdout=quiet, stderr=quiet, start_new_session=True
    ) as server:
        try:
            wait_until(lambda: post(port, RequestTemplate(0, traces=1).body()))
            yield server.pid
        finally:
            os.killpg(server.pid, SIGKILL)


def send_until(port: int, template: RequestTemplate, end: float) -> int:
    """Returns the number of spans that were acknowledged."""
    acknowledged = 0
    while time.perf_counter() < end:
        if post(port, template.body()):
            acknowledged += template.spans
        else:
            time.sleep(1)
    return acknowledged


def measure_peer(command: list[str], port: int, variables: dict[str, str], database: str) -> float:
    with tempfile.TemporaryDirectory() as home, ThreadPoolExecutor(CLIENTS) as pool:

        def stored() -> int:
            with closing(sqlite3.connect(Path(home) / database, timeout=120)) as connection:
                return int(connection.execute("SELECT count(*) FROM spans").fetchone()[0])

        with running(command, port, Path(home), variables):
            wait_until(lambda: stored() > 0)
            before, began = stored(), time.perf_counter()
            templates = TEMPLATES * REQUESTS_PER_PEER_CLIENT
            if not all(pool.map(lambda template: post(port, template.body()), templates)):
                sys.exit(f"{command} refused a request")
            spans = sum(template.spans for template in templates)
            wait_until(lambda: stored() >= before + spans)
            return spans / (time.perf_counter() - began)


def measure_phoenix(python: str) -> float:
    port = free_port()
    variables = {
        "PHOENIX_HOST": "127.0.0.1",
        "PHOENIX_PORT": str(port),
        "PHOENIX_GRPC_PORT": str(free_port()),
    }
    variables |= {"PHOENIX_TELEMETRY_ENABLED": "false", "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false"}
    command = [python, str(Path(__file__).resolve().parents[1] / "peers" / "serve_phoenix.py")]
    return measure_peer(command, port, variables, ".phoenix/phoenix.db")


def measure_mlflow(python: str) -> float:
    port = free_port()
    variables = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
    variables |= {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    options = [
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--workers",
        "2",
        "--backend-store-uri",
        "sqlite:///mlflow.db",
    ]
    return measure_peer([python, "-m", "mlflow", "server", *options], port, variables, "mlflow.db")


def measure_harmonyrun(program: str, seconds: float) -> tuple[float, list[str]]:
    """Returns the spans a second, and sentences about its other figures."""
    port = free_port()
    with tempfile.TemporaryDirectory() as home, ThreadPoolExecutor(CLIENTS) as pool:
        folder = Path(home) / "runs"

        def stored_traces() -> int:
            query = "SELECT coalesce(sum(input_tokens), 0) FROM runs WHERE status <> 'running'"
            output = measure_command([program, "sql", "--from", folder, "--format", "csv", query]).output
            return int(output.split()[-1]) // INPUT_TOKENS_PER_TRACE

        def seconds_until_in_sql() -> float:
            before, body, began = stored_traces(), RequestTemplate(0, traces=1).body(), time.perf_counter()
            post(port, body)
            wait_until(lambda: stored_traces() > before)
            return time.perf_counter() - began

        def seconds_for_home() -> float:
            began = time.perf_counter()
            Viewer(f"http://127.0.0.1:{port}", pid).page("/")
            return time.perf_counter() - began

        def send_for(length: float, meanwhile: Callable[[], object]) -> tuple[int, float]:
            began = time.perf_counter()
            clients = [pool.submit(send_until, port, template, began + length) for template in TEMPLATES]
            while not all(client.done() for client in clients):
                meanwhile()
                time.sleep(0.5)
            wait_until(lambda: not list((folder / ".receiver").glob("*.spool")))
            return sum(client.result() for client in clients), time.perf_counter() - began

        with running(
            [program, "serve", str(folder), "--bind", f"127.0.0.1:{port}"], port, Path(home), {}
        ) as pid:
            wait_until(lambda: stored_traces() == 1)
            spans, elapsed = send_for(seconds, lambda: None)
            megabytes, began = peak_megabytes(pid), time.perf_counter()
            if stored_traces() != 1 + spans // SPANS_PER_TRACE:
                sys.exit("SQL does not have every trace that was acknowledged")
            first_query = time.perf_counter() - began
            delay = statistics.median(seconds_until_in_sql() for _ in range(9))
            page_times: list[float] = []
            spans_with_pages, elapsed_with_pages = send_for(
                seconds, lambda: page_times.append(seconds_for_home())
            )
            return spans / elapsed, [
                f"`serve` took {spans:,} spans in {megabytes:.0f} MB. The first query after that took {first_query:.1f} s.",
                f"A further trace was in SQL {delay:.2f} s after it was sent.",
                f"With Home requested all the time, it took {spans_with_pages / elapsed_with_pages:,.0f} spans a second.",
                f"Its memory was at most {peak_megabytes(pid):.0f} MB.",
                f"Home then took {statistics.median(page_times):.1f} s, and at most {max(page_times):.1f} s.",
            ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("harmonyrun", type=os.path.abspath)
    parser.add_argument("--phoenix", type=os.path.abspath)
    parser.add_argument("--mlflow", type=os.path.abspath)
    parser.add_argument("--seconds", type=float, default=20)
    options = parser.parse_args()
    ours, sentences = measure_harmonyrun(options.harmonyrun, options.seconds)
    print(
        f"A span has {len(TEMPLATES[0].body()) / TEMPLATES[0].spans:,.0f} bytes on average.",
        *sentences,
        sep="\n",
    )
    print(
        f"\n| Server | Spans a second | Ratio |\n| --- | --- | --- |\n| HarmonyRun | {ours:,.0f} | |",
        flush=True,
    )
    for name, python, measure in [
        ("Phoenix", options.phoenix, measure_phoenix),
        ("MLflow", options.mlflow, measure_mlflow),
    ]:
        if python:
            theirs = measure(python)
            print(f"| {name} | {theirs:,.0f} | {ours / theirs:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
