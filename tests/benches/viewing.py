"""Starts the viewer of HarmonyRun or of the Python tool, and fetches its pages."""

import re
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urljoin

from tools import Tool

WITHOUT_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))
# These mark HarmonyRun's page while it is indexing, and the Python tool's error page. Both have status 200.
PLACEHOLDER_MARKERS = ('<meta http-equiv="refresh"', "<h1>Failed to render")


@dataclass
class Viewer:
    address: str
    pid: int

    def page(self, path: str = "") -> str:
        address = urljoin(self.address, path)
        with WITHOUT_PROXY.open(address) as response:
            page: str = response.read().decode()
        if any(marker in page for marker in PLACEHOLDER_MARKERS):
            sys.exit(f"{address} returned a placeholder or an error page:\n{page[:1000]}")
        return page


@contextmanager
def viewing(tool: Tool, path: Path) -> Iterator[Viewer]:
    command = [tool.program, "view", str(path), *([] if tool.is_python else ["--no-open"])]
    with subprocess.Popen(
        command,
        env=tool.variables,
        cwd=tool.home,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as process:
        assert process.stdout
        try:
            addresses = (found[0] for line in process.stdout if (found := re.search(r"http://\S+", line)))
            yield Viewer(next(addresses, None) or sys.exit(f"{command} printed no address"), process.pid)
        finally:
            process.kill()


def seconds_to_first_page(tool: Tool, path: Path) -> float:
    began = time.perf_counter()
    with viewing(tool, path) as viewer:
        viewer.page()
        return time.perf_counter() - began
