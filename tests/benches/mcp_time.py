"""Measures how long an MCP client waits for a tap and a read of the screen, on a slow simulated phone.

usage: python3 tests/benches/mcp_time.py HARMONYRUN [--baseline OLDER_HARMONYRUN] [--python-tool PYTHON_TOOL]
                                         [--think SECONDS]

The client starts `mcp serve`, talks to it over stdio, and taps the shop's tabs in turn. A step is one tap and one
`get_ui_state`. The script reports the median time that the client waits for these two calls, for three clients:

  tap               calls `tap`, and thinks before every call.
  tap_element       does the same with `tap_element`.
  tap, no pause     thinks before `tap`, and then calls `get_ui_state` at once.

Every program has its default settings and its own simulator, which HARMONYRUN provides. The programs run at the same
time, because they spend most of it waiting.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from simulated import SLOW_PHONE_OPTIONS, simulator
from tools import Tool

STEPS = 6
# The centres of two tabs at the bottom of the shop's screen.
TAB_POSITIONS = [(450, 1120), (90, 1120)]


@dataclass
class Scenario:
    name: str
    taps_by_index: bool
    thinks_before_read: bool


SCENARIOS = [
    Scenario("tap", taps_by_index=False, thinks_before_read=True),
    Scenario("tap_element", taps_by_index=True, thinks_before_read=True),
    Scenario("tap, no pause", taps_by_index=False, thinks_before_read=False),
]


@dataclass
class McpClient:
    to_server: IO[str]
    from_server: IO[str]
    last_id: int = 0

    def send(self, **message: object) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.to_server, flush=True)

    def request(self, method: str, **params: object) -> Any:
        self.last_id += 1
        self.send(id=self.last_id, method=method, params=params)
        for reply in map(json.loads, self.from_server):
            if reply.get("id") == self.last_id:
                return reply.get("result") or sys.exit(f"{method} failed: {reply}")
        sys.exit(f"The server exited before it answered {method}")

    def call(self, tool: str, **arguments: object) -> tuple[float, Any]:
        """Calls a tool, and returns the seconds that the call took and its result."""
        began = time.perf_counter()
        reply = self.request("tools/call", name=tool, arguments=arguments)
        seconds = time.perf_counter() - began
        if reply.get("isError") or not reply["structuredContent"].get("ok", True):
            sys.exit(f"{tool} failed: {reply}")
        return seconds, reply["structuredContent"].get("result")


@contextmanager
def mcp_server(tool: Tool, phone: dict[str, str]) -> Iterator[McpClient]:
    """Starts the server and yields a client for it. The server exits when its input is closed."""
    with subprocess.Popen(
        [tool.program, "mcp", "serve"],
        env=phone | tool.variables,
        cwd=tool.home,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        encoding="utf-8",
    ) as server:
        assert server.stdin and server.stdout
        client = McpClient(server.stdin, server.stdout)
        about = {"name": "benchmark", "version": "1"}
        client.request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=about)
        client.send(method="notifications/initialized")
        yield client
        client.call("disconnect_device")


def index_at(screen: Any, x: int, y: int) -> int:
    """Returns the index of the last numbered element that contains the position."""
    numbered = [element for element in screen["elements"] if element["index"] is not None]
    for element in reversed(numbered):
        left, top, right, bottom = map(int, element["bounds"].split(","))
        if left <= x < right and top <= y < bottom:
            return int(element["index"])
    sys.exit(f"There is no element at ({x}, {y}) in:\n{screen['formatted_text']}")


def measure_scenario(client: McpClient, scenario: Scenario, think_seconds: float) -> str:
    _, screen = client.call("get_ui_state")
    taps, reads = [], []
    for step in range(STEPS):
        x, y = TAB_POSITIONS[step % len(TAB_POSITIONS)]
        time.sleep(think_seconds)
        if scenario.taps_by_index:
            tap_seconds, _ = client.call("tap_element", index=index_at(screen, x, y))
        else:
            tap_seconds, _ = client.call("tap", x=x, y=y)
        if scenario.thinks_before_read:
            time.sleep(think_seconds)
        read_seconds, new_screen = client.call("get_ui_state")
        if new_screen["elements"] == screen["elements"]:
            sys.exit(f"The screen read after the tap is the same as before it:\n{screen['formatted_text']}")
        screen = new_screen
        taps.append(tap_seconds)
        reads.append(read_seconds)
    total = statistics.median(tap + read for tap, read in zip(taps, reads, strict=True))
    parts = f"tap {statistics.median(taps):.2f} s, read {statistics.median(reads):.2f} s"
    return f"{scenario.name:15} adds {total:.2f} s ({parts})"


def measure_program(
    program: str, is_python: bool, harmonyrun: str, options: list[str], think_seconds: float
) -> list[str]:
    with (
        tempfile.TemporaryDirectory() as home,
        simulator(harmonyrun, *options) as phone,
        mcp_server(Tool(program, Path(home), is_python), phone) as client,
    ):
        client.call("connect_device")
        client.call("open_app", bundle="com.example.shop")
        return [measure_scenario(client, scenario, think_seconds) for scenario in SCENARIOS]


def main() -> None:
    parser = argparse.ArgumentParser(
        usage=argparse.SUPPRESS, description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("harmonyrun", type=Path, metavar="HARMONYRUN", help="the build to measure")
    parser.add_argument("--baseline", type=Path, metavar="PATH", help="an older build to compare with")
    parser.add_argument("--python-tool", type=Path, metavar="PATH", help="the Python tool's executable")
    parser.add_argument(
        "--think",
        type=float,
        default=2,
        metavar="SECONDS",
        help="the time that the client thinks (default: 2)",
    )
    arguments = parser.parse_args()
    paths = {
        "HarmonyRun": arguments.harmonyrun,
        "baseline": arguments.baseline,
        "Python tool": arguments.python_tool,
    }
    programs = {name: str(path.absolute()) for name, path in paths.items() if path}
    for transport, options in SLOW_PHONE_OPTIONS.items():
        with ThreadPoolExecutor() as pool:
            results = {
                name: pool.submit(
                    measure_program,
                    program,
                    name == "Python tool",
                    programs["HarmonyRun"],
                    options,
                    arguments.think,
                )
                for name, program in programs.items()
            }
            for name, result in results.items():
                for line in result.result():
                    print(f"{transport:7}{name:12}{line}", flush=True)


if __name__ == "__main__":
    main()
