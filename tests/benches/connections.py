"""Load-tests the viewer with many open pages, while new runs are recorded into its folder. It needs Linux.

usage: python3 tests/benches/connections.py HARMONYRUN FOLDER [CONNECTIONS [SECONDS]]

Each connection follows the stream of changes and fetches the page again, as `static/live.js` does on the Home page.
Meanwhile, the script runs the demo repeatedly in a subfolder of FOLDER, and deletes that subfolder at the end.
"""

import http.client
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from measure import megabytes, peak_megabytes
from tools import Tool
from viewing import viewing

SHORTEST_PAUSE_SECONDS = 0.3
PAUSE_PER_REFRESH_TIME = 4
IDLE_SECONDS = 15


def get(connection: http.client.HTTPConnection, path: str) -> http.client.HTTPResponse:
    connection.request("GET", path)
    response = connection.getresponse()
    if response.status != 200:
        sys.exit(f"{path} answered {response.status}: {response.read(500)!r}")
    return response


def follow_page(host: str, end: float) -> tuple[list[float], int]:
    """Returns each refresh's time in seconds, and the number of announcements. An error stops the benchmark."""
    stream, page = (http.client.HTTPConnection(host, timeout=120) for _ in range(2))
    response, is_stale = get(stream, "/api/changes?path="), threading.Event()
    events: list[bytes] = []
    times: list[float] = []

    def listen() -> None:
        # Shutting the socket down cuts the response short.
        with suppress(OSError, http.client.IncompleteRead):
            for line in response:
                if line.startswith(b"event:"):
                    events.append(line.removeprefix(b"event:").strip())
                    is_stale.set()

    listener = threading.Thread(target=listen, daemon=True)
    listener.start()
    while (time_left := end - time.monotonic()) > 0 and is_stale.wait(time_left):
        is_stale.clear()
        began = time.monotonic()
        get(page, "/").read()
        # The viewer may close a connection that stays idle until the next refresh.
        page.close()
        times.append(time.monotonic() - began)
        pause = max(SHORTEST_PAUSE_SECONDS, PAUSE_PER_REFRESH_TIME * times[-1])
        time.sleep(max(0, min(end - time.monotonic(), pause)))
    if not listener.is_alive() or set(events) != {b"version"}:
        sys.exit(f"the stream ended early or reported an error; its events were {set(events)}")
    stream.sock.shutdown(socket.SHUT_RDWR)
    listener.join()
    stream.close()
    return times, len(events)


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
                following = [pages.submit(follow_page, host, end) for _ in range(int(connections))]
                while time.monotonic() < end:
                    subprocess.run(
                        [program, "demo", "--no-view"], cwd=recorded, capture_output=True, check=True
                    )
                results = [page.result() for page in following]
        finally:
            shutil.rmtree(recorded)
        times = [duration for durations, _ in results for duration in durations]
        announcements = sum(count for _, count in results)
        print(f"{announcements} announcements, {len(times)} refreshes of the page, and no error")
        print(f"median {statistics.median(times):.2f} s, longest {max(times):.2f} s")
        time.sleep(IDLE_SECONDS)
        viewer.page("/")
        peak, after = peak_megabytes(viewer.pid), megabytes(viewer.pid)
        print(f"memory: {before:.0f} MB before, {peak:.0f} MB at most, {after:.0f} MB after {IDLE_SECONDS} s")


if __name__ == "__main__":
    if "--help" in sys.argv or not 3 <= len(sys.argv) <= 5:
        sys.exit(__doc__)
    main(*sys.argv[1:])
