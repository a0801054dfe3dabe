"""Measures the time that a step adds to the model's time, on a simulated phone that is as slow as a real one.

usage: python3 tests/benches/step_time.py HARMONYRUN [PYTHON_TOOL]

The model takes 2 s to reply, and taps the shop's tabs in turn. A step's time is the interval between two model
requests. Both tools have their default settings. The minimum is the phone's time for one tap and one layout.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

from loopback import serving
from scrolling import ROLES, as_stream
from simulated import SLOW_PHONE_OPTIONS, simulator
from tools import Tool

MODEL_SECONDS = 2.0
STEPS = 10
# The time of one tap and one layout on each transport, from the simulator's `Timings::REALISTIC`.
MINIMUM_SECONDS = {"shell": 1.5, "socket": 0.4}


def call_at(step: int) -> tuple[str, dict[str, Any]]:
    if step == 1:
        return "open_app", {"text": "com.example.shop"}
    if step >= STEPS:
        return "complete", {"success": True, "message": "Done."}
    return "click_at", {"x": (90 if step % 2 else 450) + step, "y": 1120}


def added_seconds(tool: Tool, harmonyrun: str, options: list[str]) -> float:
    requested: list[float] = []

    def answer(_: bytes) -> bytes:
        requested.append(time.perf_counter())
        time.sleep(MODEL_SECONDS)
        return as_stream(len(requested), *call_at(len(requested)))

    with (
        simulator(harmonyrun, *options) as phone,
        serving(answer, "text/event-stream") as model,
        tempfile.TemporaryDirectory(dir=tool.home) as folder,
    ):
        profile = {"provider": "OpenAILike", "model": "tapper", "base_url": f"{model}/v1"}
        config = Path(folder, "config.yaml")
        config.write_text(json.dumps({"llm_profiles": dict.fromkeys(ROLES, profile)}))
        variables = phone | tool.variables | {"HARMONYRUN_CONFIG": str(config)}
        command = [tool.program, "run", "Tap the tabs", "-c", str(config), "--save-trajectory", "step"]
        done = subprocess.run(command, env=variables, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode != 0 or len(requested) != STEPS:
        sys.exit(f"{done.stderr}\n{command} failed after {len(requested)} of {STEPS} model requests")
    # The first interval opens the app, and the others are taps.
    return statistics.median(later - earlier for earlier, later in pairwise(requested[1:])) - MODEL_SECONDS


def main(tools: list[Tool]) -> None:
    for transport, options in SLOW_PHONE_OPTIONS.items():
        minimum = MINIMUM_SECONDS[transport]
        for tool in tools:
            added = added_seconds(tool, tools[0].program, options)
            name = "Python tool" if tool.is_python else "HarmonyRun"
            print(
                f"{transport:7}{name:12} adds {added:.2f} s, {added / minimum:.2f} times the minimum of {minimum} s"
            )


if __name__ == "__main__":
    if "--help" in sys.argv or len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        programs = [str(Path(program).absolute()) for program in sys.argv[1:]]
        main([Tool(program, Path(scratch), is_python=place == 1) for place, program in enumerate(programs)])
