"""Starts `harmonyrun simulate` for the benchmarks."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

# The options of `simulate` that make its phone as slow as a real one, for each transport.
SLOW_PHONE_OPTIONS = {"shell": ["--slow-phone", "--no-socket"], "socket": ["--slow-phone"]}


@contextmanager
def simulator(harmonyrun: str, *options: str) -> Iterator[dict[str, str]]:
    """Yields the environment variables for using the simulator. It is a separate process, so it is not measured."""
    command = [harmonyrun, "simulate", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        assert process.stdout
        try:
            printed = (process.stdout.readline().strip().partition("=") for _ in range(4))
            yield {"PATH": os.environ["PATH"]} | {name: value for name, _, value in printed}
        finally:
            process.terminate()
