"""A running `harmonyrun simulate`, for the benchmarks beside it."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def simulator(harmonyrun: str, *options: str) -> Iterator[dict[str, str]]:
    """Gives the variables that lead to it. It is a process of its own, so its work is not counted."""
    command = [harmonyrun, "simulate", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        assert process.stdout
        try:
            printed = (process.stdout.readline().strip().partition("=") for _ in range(4))
            yield {"PATH": os.environ["PATH"]} | {name: value for name, _, value in printed}
        finally:
            process.terminate()
