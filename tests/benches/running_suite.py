"""Compares the viewer's response times for a large suite while it runs and after it has ended. It needs Unix.

usage: python3 tests/benches/running_suite.py HARMONYRUN [CASES]

The script records one case on the simulator, and copies it until the suite run has CASES cases, 1,000 by default.
It holds the suite log's lock, as `harmonyrun test` does. While the suite runs, one more case finishes before each
request. Each request is for another case, so that no case's page comes from the viewer's cache.
"""

import fcntl
import json
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from measure import measure_command
from pool import suite_of
from simulated import simulator
from tools import Tool
from viewing import Viewer, viewing

REQUESTS = 30
Event = dict[str, Any]


def record_one_case(harmonyrun: str, home: Path) -> Path:
    """Returns the folder of a suite run with the case `case0`."""
    (home / "suite.json").write_text(suite_of(1))
    with simulator(harmonyrun) as variables:
        measure_command([harmonyrun, "test", "suite.json"], variables | {"HOME": str(home)}, home)
    return next(home.rglob("suite.jsonl")).parent


def renamed(text: str, number: int) -> str:
    return text.replace("case0", f"case{number}")


class GrowingSuiteRun:
    """A copy of a recorded suite run that plans many cases, and finishes them one at a time."""

    def __init__(self, recorded: Path, folder: Path, planned: int) -> None:
        self.folder, self.seq = folder, 0
        self.recorded_case = next((recorded / "cases").iterdir())
        self.names: list[str] = []
        started, *self.case_events, self.finished = map(
            json.loads, (recorded / "suite.jsonl").read_text("utf-8").splitlines()
        )
        plan = json.dumps(started["cases"][0])
        folder.mkdir(parents=True)
        self.lock = (folder / "suite.lock").open("w")
        fcntl.flock(self.lock, fcntl.LOCK_EX)
        self.append(started | {"cases": [json.loads(renamed(plan, number)) for number in range(planned)]})

    def append(self, event: Event) -> None:
        with (self.folder / "suite.jsonl").open("a", encoding="utf-8") as log:
            log.write(json.dumps(event | {"seq": self.seq}) + "\n")
        self.seq += 1

    def finish_a_case(self) -> None:
        number = len(self.names)
        self.names.append(renamed(self.recorded_case.name, number))
        log = shutil.copytree(self.recorded_case, self.folder / "cases" / self.names[-1]) / "trace.jsonl"
        log.write_text(renamed(log.read_text("utf-8"), number), "utf-8")
        for event in self.case_events:
            self.append(json.loads(renamed(json.dumps(event), number)))

    def end(self) -> None:
        self.append(self.finished)
        self.lock.close()


def median_ms(viewer: Viewer, paths: list[str], before_each: Callable[[], None]) -> float:
    times = []
    for path in paths:
        before_each()
        began = time.perf_counter()
        viewer.page(path)
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000


def main(harmonyrun: str, cases: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        recorded = record_one_case(harmonyrun, home)
        root, path = home / "growing-trajectories", f"bench/{recorded.name}"
        suite_run = GrowingSuiteRun(recorded, root / path, cases + 2 * REQUESTS)
        for _ in range(cases):
            suite_run.finish_a_case()
        pages = {
            "a case's page": [f"/runs/{path}/cases/{name}" for name in suite_run.names[:REQUESTS]],
            "the suite's page": [f"/suites/{path}"] * REQUESTS,
        }
        with viewing(Tool(harmonyrun, home), root) as viewer:
            if "badge is-running" not in viewer.page(f"/suites/{path}"):
                sys.exit("the viewer does not show the suite as running")
            running = [median_ms(viewer, paths, suite_run.finish_a_case) for paths in pages.values()]
            suite_run.end()
            ended = [median_ms(viewer, paths, lambda: None) for paths in pages.values()]
    for name, during, after in zip(pages, running, ended, strict=True):
        print(f"{name:<17} running {during:6.1f} ms   ended {after:6.1f} ms   ratio {during / after:5.1f}")


if __name__ == "__main__":
    if "--help" in sys.argv or not 2 <= len(sys.argv) <= 3:
        sys.exit(__doc__)
    main(str(Path(sys.argv[1]).resolve()), int(sys.argv[2]) if len(sys.argv) == 3 else 1000)
