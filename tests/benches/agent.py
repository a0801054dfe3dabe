"""What a step costs harmonyrun itself: processes, CPU time and prompt. It needs Linux and strace.

usage: agent.py HARMONYRUN

The phone is simulated, at 540x1170. The model scrolls the shop's list until told to stop.
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

from measure import in_turns
from scrolling import LONG_RUN, SHORT_RUN, cpu_ms_a_step, scroll
from tools import Tool


def kilobytes(*parts: object) -> float:
    return (
        sum(len(json.dumps(part, ensure_ascii=False, separators=(",", ":")).encode()) for part in parts)
        / 1000
    )


def main(ours: Tool) -> None:
    shorts, longs = in_turns(
        [lambda: scroll(ours, ours.program, SHORT_RUN), lambda: scroll(ours, ours.program, LONG_RUN)],
        rounds=3,
        warm_up=False,
    )
    print(f"CPU time a step       {statistics.median(map(cpu_ms_a_step, shorts, longs)):.1f} ms")
    print(f"peak memory           {max(run.megabytes for run in longs):.0f} MB")

    requests = longs[0].requests
    print(f"prompt, fixed part    {kilobytes(requests[0]['tools'], requests[0]['messages'][0]):.1f} KB")
    without_screen = [kilobytes(request["tools"], request["messages"][:-1]) for request in requests]
    for start in range(0, 100, 25):
        print(
            f"  steps {start + 1:2} to {start + 25:<3}     at most {max(without_screen[start : start + 25]):.1f} KB"
        )

    calls = ours.home / "calls"
    tracing = ["strace", "-f", "--seccomp-bpf", "-e", "trace=execve,execveat", "-o", str(calls)]
    scroll(ours, ours.program, LONG_RUN, under=tracing)
    print(f"processes started     {calls.read_text().count('execve') - 1} in {LONG_RUN} steps")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        main(Tool(str(Path(sys.argv[1]).resolve()), Path(scratch)))
