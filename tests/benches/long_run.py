"""Creates a long run in the Python tool's format 1.0, by repeating the steps of a short run."""

import json
import os
import shutil
from datetime import UTC, datetime
from itertools import cycle, islice, pairwise
from pathlib import Path
from typing import Any

Event = dict[str, Any]
SCREEN_FOLDERS = ["screenshots", "device_state", "ui_states"]


def events_of(run: Path) -> list[Event]:
    return [json.loads(line) for line in (run / "trace.jsonl").read_bytes().splitlines()]


def step_starts(events: list[Event]) -> list[int]:
    return [place for place, event in enumerate(events) if event["type"] == "FastAgentInputEvent"]


def is_repeatable(run: Path) -> bool:
    """Returns true if the run passed and has at least three steps of the fast agent, each with a screenshot."""
    try:
        passed = json.loads((run / "meta.json").read_bytes())["outcome"]["success"]
        return bool(passed) and 3 <= len(step_starts(events_of(run))) == len(os.listdir(run / "screenshots"))
    except (OSError, ValueError, KeyError):
        return False


def shifted_event_line(event: Event, index: int, seconds: float) -> str:
    event = dict(event)
    if "ts_unix" in event:
        event["ts_unix"] += seconds
        event["ts_iso"] = datetime.fromtimestamp(event["ts_unix"], UTC).isoformat()
    if "idx" in event:
        event |= {"idx": index, "path": Path(event["path"]).with_stem(f"{index:04}").as_posix()}
    if "step_index" in event:
        event["step_index"] = index + 1
    return json.dumps(event, ensure_ascii=False) + "\n"


def lengthen(source: Path, run: Path, steps: int) -> None:
    """Repeats only the middle steps, because the first and last steps contain the run's start and end."""
    events = events_of(source)
    starts = step_starts(events)
    parts = [events[start:end] for start, end in pairwise([0, *starts[1:], len(events)])]
    times = [events[start]["ts_unix"] for start in starts]
    last = len(starts) - 1
    order = [0, *islice(cycle(range(1, last)), steps - 2), last]

    for folder in SCREEN_FOLDERS:
        (run / folder).mkdir(parents=True)
    clock = times[0]
    with (run / "trace.jsonl").open("w", encoding="utf-8") as log:
        for index, original in enumerate(order):
            log.writelines(
                shifted_event_line(event, index, clock - times[original]) for event in parts[original]
            )
            if original != last:
                clock += times[original + 1] - times[original]
            for folder in SCREEN_FOLDERS:
                for file in (source / folder).glob(f"{original:04}.*"):
                    shutil.copyfile(file, run / folder / f"{index:04}{file.suffix}")

    meta = json.loads((source / "meta.json").read_bytes())
    meta["outcome"]["step_number"] = steps
    stamps, added = meta["timestamps"], clock - times[last]
    stamps["duration_wall_seconds"] += added
    stamps["finished_at_unix"] += added
    stamps["finished_at_iso_utc"] = datetime.fromtimestamp(stamps["finished_at_unix"], UTC).isoformat()
    (run / "meta.json").write_text(json.dumps(meta))
