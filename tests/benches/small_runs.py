"""Creates a folder of many small runs in format 2, to measure how a query's cost grows with the folder.

usage: python3 tests/benches/small_runs.py NEW_FOLDER RUNS

Each run has one step and no screen. The runs are spread over the last 180 days. Nine in ten are cases of suite runs,
with 45 cases each, in 20 suites. The others are single runs.
"""

import json
import random
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

SPREAD = timedelta(days=180)
SUITES = 20
CASES = 45
SINGLE_RUNS_PER_SUITE_RUN = 5
Event = dict[str, Any]


def write_log(file: Path, events: list[Event], start: datetime) -> None:
    time = start.isoformat()
    lines = (json.dumps({"v": 2, "seq": seq, "ts": time} | event) + "\n" for seq, event in enumerate(events))
    file.write_text("".join(lines), "utf-8")


def write_run(folder: Path, start: datetime, case: Event | None, rng: random.Random) -> str:
    """Writes one run, and returns its status."""
    status = "failed" if rng.random() < 0.1 else "passed"
    started = {"run_uid": rng.randbytes(16).hex(), "origin": "test" if case else "run", "case": case}
    usage = {"input_tokens": rng.randrange(500, 5000), "output_tokens": rng.randrange(20, 200)}
    finished = {"status": status, "reason": f"The order has {status}.", "duration_ms": rng.uniform(1e3, 6e4)}
    events: list[Event] = [
        {"type": "run_started", "goal": f"Order item {rng.randrange(1000)}", "is_redacted": True} | started,
        {"type": "step_started", "step": 1},
        {"type": "llm_requested", "step": 1, "call_id": "c", "role": "fast_agent", "model": "m"},
        {"type": "llm_replied", "step": 1, "call_id": "c", "text": "Done.", "usage": usage},
        {"type": "step_finished", "step": 1, "duration_ms": rng.uniform(500, 5000)},
        {"type": "run_finished", "failure_kind": "expectation" if status == "failed" else None} | finished,
    ]
    folder.mkdir(parents=True)
    write_log(folder / "trace.jsonl", events, start)
    return status


def folder_name(start: datetime, rng: random.Random) -> str:
    return f"{start:%Y%m%d_%H%M%S}_{rng.randbytes(4).hex()}"


def write_suite_run(root: Path, start: datetime, rng: random.Random) -> None:
    suite = f"suite{rng.randrange(SUITES)}"
    folder = root / suite / f"test_{folder_name(start, rng)}"
    cases = [{"case_id": f"case{number}", "suite_id": suite} for number in range(CASES)]
    planned = [{"title": case["case_id"], "case": case} for case in cases]
    events: list[Event] = [{"type": "suite_started", "suite_id": suite, "name": suite, "cases": planned}]
    for number, case in enumerate(cases):
        name = f"{case['case_id']}_{rng.randbytes(4).hex()}"
        status = write_run(folder / "cases" / name, start + timedelta(seconds=number), case, rng)
        slot = {"case_id": case["case_id"], "repeat": 1}
        events.append({"type": "case_finished", "folder": name, "slot": slot, "attempt": 1, "status": status})
    write_log(folder / "suite.jsonl", [*events, {"type": "suite_finished"}], start)


def main(root: Path, runs: int) -> None:
    root.mkdir(parents=True)
    rng = random.Random(0)
    end = datetime.now(UTC) - timedelta(hours=1)
    for _ in range(0, runs, CASES + SINGLE_RUNS_PER_SUITE_RUN):
        write_suite_run(root, end - SPREAD * rng.random(), rng)
        for _ in range(SINGLE_RUNS_PER_SUITE_RUN):
            start = end - SPREAD * rng.random()
            write_run(root / folder_name(start, rng), start, None, rng)


if __name__ == "__main__":
    if "--help" in sys.argv or len(sys.argv) != 3 or not sys.argv[2].isdigit():
        sys.exit(__doc__)
    main(Path(sys.argv[1]), int(sys.argv[2]))
