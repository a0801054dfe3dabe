"""Helpers that measure the time and memory of whole processes. They work only on Unix."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

Command = Sequence[str | Path]
Result = TypeVar("Result")


@dataclass
class Measurement:
    seconds: float
    megabytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:6.2f} s {self.megabytes:5.0f} MB"


def measure_command(
    command: Command, variables: Mapping[str, str] | None = None, folder: Path | None = None
) -> Measurement:
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        began = time.perf_counter()
        process = subprocess.Popen(command, env=variables, cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        log.seek(0)
        output = log.read()
    if status != 0:
        sys.exit(f"{output}\n{command} ended with {os.waitstatus_to_exitcode(status)}")
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return Measurement(seconds, usage.ru_maxrss * bytes_per_unit / 1e6, output)


def run_interleaved(
    functions: Sequence[Callable[[], Result]], rounds: int, warm_up: bool = True
) -> list[list[Result]]:
    """Returns each function's results. The functions alternate, so that background load affects them equally."""
    turns = [[function() for function in functions] for _ in range(warm_up + rounds)][warm_up:]
    return [list(results) for results in zip(*turns, strict=True)]


def medians(results: Sequence[Sequence[float]]) -> list[float]:
    return [statistics.median(values) for values in results]


def own_cpu_seconds(pid: int) -> float:
    """Returns the CPU time of all the process's threads, without its child processes. It needs Linux."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    user, system = fields[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def status_megabytes(pid: int, field: str) -> float:
    """Returns one memory figure of a running process. It needs Linux."""
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"{field}:")[2].split()[0]) * 1024 / 1e6


def megabytes(pid: int) -> float:
    return status_megabytes(pid, "VmRSS")


def peak_megabytes(pid: int) -> float:
    return status_megabytes(pid, "VmHWM")
