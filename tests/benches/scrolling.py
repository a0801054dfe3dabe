"""Runs either tool on a fixed task: open the simulated shop, and scroll its list for a given number of steps."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loopback import serving
from measure import own_cpu_seconds
from simulated import simulator
from tools import Tool

SHORT_RUN, LONG_RUN = 2, 102
ROLES = ["fast_agent", "manager", "executor", "app_opener", "structured_output"]


@dataclass
class Run:
    requests: list[dict[str, Any]]
    seconds_to_first_request: float
    cpu_seconds_from_first_request: float
    megabytes: float


def call_at(step: int, steps: int) -> tuple[str, dict[str, Any]]:
    if step == 1:
        return "open_app", {"text": "com.example.shop"}
    if step >= steps:
        return "complete", {"success": True, "message": "Done."}
    start, end = ([100 + step, y] for y in ((900, 400) if step % 2 else (400, 900)))
    return "swipe", {"coordinate": start, "coordinate2": end, "duration": 0.1}


def as_stream(step: int, name: str, arguments: dict[str, Any]) -> bytes:
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"index": 0, "id": f"call_{step:04}", "type": "function", "function": function}
    delta = {"role": "assistant", "content": "I scroll on, to see more of the list.", "tool_calls": [call]}
    chunk = json.dumps({"choices": [{"index": 0, "delta": delta, "finish_reason": "tool_calls"}]})
    return f"data: {chunk}\n\ndata: [DONE]\n\n".encode()


def config_for(tool: Tool, model: str) -> str:
    # Every role must be set, because the Python tool's default for a role is a hosted model.
    profile = {"provider": "OpenAILike", "model": "scroller", "base_url": f"{model}/v1"}
    config: dict[str, object] = {"llm_profiles": dict.fromkeys(ROLES, profile)}
    if tool.is_python:
        # The Python tool sleeps after each action. That uses no CPU time, and would only slow the benchmark.
        config["agent"] = {"after_sleep_action": 0}
    return json.dumps(config)


def scroll(tool: Tool, harmonyrun: str, steps: int, mode: str = "both", wrapper: Sequence[str] = ()) -> Run:
    """Runs the task on a new phone that `harmonyrun` simulates. `wrapper` is a command prefix, such as strace."""
    requests: list[dict[str, Any]] = []
    first_request = cpu_before = 0.0

    def answer(body: bytes) -> bytes:
        nonlocal first_request, cpu_before
        if not requests:
            first_request, cpu_before = time.perf_counter(), own_cpu_seconds(process.pid)
        requests.append(json.loads(body))
        return as_stream(len(requests), *call_at(len(requests), steps))

    with (
        simulator(harmonyrun) as phone,
        serving(answer, "text/event-stream") as model,
        tempfile.TemporaryDirectory(dir=tool.home) as folder,
        tempfile.TemporaryFile("w+", errors="replace") as log,
    ):
        config = Path(folder, "config.yaml")
        config.write_text(config_for(tool, model))
        variables = phone | tool.variables | {"HARMONYRUN_CONFIG": str(config)}
        options = ["--steps", str(steps), "--perception-mode", mode, "--save-trajectory", "step"]
        command = [*wrapper, tool.program, "run", "Scroll the shop", "-c", str(config), *options]
        began = time.perf_counter()
        process = subprocess.Popen(command, env=variables, cwd=folder, stdout=log, stderr=log)
        # Wait without reaping the process. After that, its CPU time cannot be separated from its children's.
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        cpu_seconds = own_cpu_seconds(process.pid) - cpu_before
        _, status, usage = os.wait4(process.pid, 0)
        if status != 0 or len(requests) != steps:
            log.seek(0)
            sys.exit(f"{log.read()}\n{command} failed after {len(requests)} of {steps} model requests")
    return Run(requests, first_request - began, cpu_seconds, usage.ru_maxrss * 1024 / 1e6)


def cpu_ms_per_step(short: Run, long: Run) -> float:
    """Counts from the first model request, because the variation in start-up time would hide the steps' time."""
    seconds = long.cpu_seconds_from_first_request - short.cpu_seconds_from_first_request
    return seconds / (len(long.requests) - len(short.requests)) * 1000
