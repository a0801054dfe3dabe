"""Load-tests the viewer with many open pages, while new runs are recorded into its folder. It needs Linux.

usage: python3 tests/benches/connections.py HARMONYRUN FOLDER [CONNECTIONS [SECONDS]]

Each connection polls for changes, as `static/live.js` does on the Home page. Meanwhile, the script runs the demo
repeatedly in a subfolder of FOLDER, and deletes that subfolder at the end.
"""

import http.client
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

from measure import megabytes, peak_megabytes
from tools import Tool
from viewing import viewing

SHORTEST_PAUSE_SECONDS = 0.7
IDLE_SECONDS = 15


def poll_page(host: str, end: float) -> tuple[list[float], int]:
    """Returns each request's time in seconds, and the number of page reloads. An error stops the benchmark."""
    connection, times, refreshes, shown = http.client.HTTPConnection(host, timeout=120), [], 0, b""

    def get(path: str) -> bytes:
        began = time.perf_counter()
        connection.request("GET", path)
        response = connection.getresponse()
        body = response.read()
        if response.status != 200:
            sys.exit(f"{path} answered {response.status}: {body[:500]!r}")
        times.append(time.perf_counter() - began)
        return body

    while (began := time.monotonic()) < end:
        if (version := get("/api/version?path=")) != shown:
            get("/")
            shown, refreshes = version, refreshes + 1
        time.sleep(
            max(0, min(end - time.monotonic(), max(SHORTEST_PAUSE_SECONDS, 8 * (time.monotonic() - began))))
        )
    connection.close()
    return times, refreshes


def main(program: str, folder: str, connections: str = "200", seconds: str = "60") -> None:
    with (
        tempfile.TemporaryDirectory() as home,
        viewing(Tool(program, Path(home)), Path(folder).resolve()) as viewer,
    ):
        viewer.page("/")
        before, end = megabytes(viewer.pid), time.monotonic() + float(seconds)
        recorded = Path(tempfile.mkdtemp(dir=folder)).resolve()
        try:
            with ThreadPoolExecutor(int(connections)) as pages:
                host = urlsplit(viewer.address).netloc
                polling = [pages.submit(poll_page, host, end) for _ in range(int(connections))]
                while time.monotonic() < end:
                    subprocess.run(
                        [program, "demo", "--no-view"], cwd=recorded, capture_output=True, check=True
                    )
                results = [page.result() for page in polling]
        finally:
            shutil.rmtree(recorded)
        times = [duration for durations, _ in results for duration in durations]
        print(
            f"{len(times)} requests, {sum(count for _, count in results)} of them for the page, and no error"
        )
        print(f"median {statistics.median(times):.2f} s, longest {max(times):.2f} s")
        time.sleep(IDLE_SECONDS)
        viewer.page("/")
        peak, after = peak_megabytes(viewer.pid), megabytes(viewer.pid)
        print(f"memory: {before:.0f} MB before, {peak:.0f} MB at most, {after:.0f} MB after {IDLE_SECONDS} s")


if __name__ == "__main__":
    if "--help" in sys.argv or not 3 <= len(sys.argv) <= 5:
        sys.exit(__doc__)
    main(*sys.argv[1:])
