"""Measures HarmonyRun's own cost for each step: CPU time, prompt size and processes started.

usage: python3 tests/benches/agent.py HARMONYRUN

The phone is simulated, with a 540x1170 screen, and the model scrolls the shop's list for a fixed number of steps.
The script needs Linux and strace.
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

from measure import run_interleaved
from scrolling import LONG_RUN, SHORT_RUN, cpu_ms_per_step, scroll
from tools import Tool


def kilobytes(*parts: object) -> float:
    return (
        sum(len(json.dumps(part, ensure_ascii=False, separators=(",", ":")).encode()) for part in parts)
        / 1000
    )


def main(tool: Tool) -> None:
    short_runs, long_runs = run_interleaved(
        [lambda: scroll(tool, tool.program, SHORT_RUN), lambda: scroll(tool, tool.program, LONG_RUN)],
        rounds=3,
        warm_up=False,
    )
    print(f"CPU time per step     {statistics.median(map(cpu_ms_per_step, short_runs, long_runs)):.1f} ms")
    print(f"peak memory           {max(run.megabytes for run in long_runs):.0f} MB")

    requests = long_runs[0].requests
    print(f"prompt, fixed part    {kilobytes(requests[0]['tools'], requests[0]['messages'][0]):.1f} KB")
    without_screen = [kilobytes(request["tools"], request["messages"][:-1]) for request in requests]
    for start in range(0, 100, 25):
        print(
            f"  steps {start + 1:2} to {start + 25:<3}     at most {max(without_screen[start : start + 25]):.1f} KB"
        )

    calls = tool.home / "calls"
    tracing = ["strace", "-f", "--seccomp-bpf", "-e", "trace=execve,execveat", "-o", str(calls)]
    scroll(tool, tool.program, LONG_RUN, wrapper=tracing)
    print(f"processes started     {calls.read_text().count('execve') - 1} in {LONG_RUN} steps")


if __name__ == "__main__":
    if "--help" in sys.argv or len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        main(Tool(str(Path(sys.argv[1]).resolve()), Path(scratch)))
