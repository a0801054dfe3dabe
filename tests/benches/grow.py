"""Makes a large folder of format 2 runs, for table.py, by copying those of `harmonyrun demo`.

usage: grow.py HARMONYRUN NEW_FOLDER RUNS

Each copy gets its own ids, time and durations, so that it does not compress much better than real runs.
Screenshots and screen files are hard links.
"""

import os
import random
import re
import sys
import tempfile
from collections import defaultdict
from datetime import datetime, timedelta
from pathlib import Path

from measure import cost_of
from tools import Tool

SPREAD = timedelta(days=90)
# Locks too, as links to one file would be one lock.
REWRITTEN = re.compile(r".*\.(jsonl|lock)|meta\.json|report\.json|junit\.xml")
VARIES = re.compile(
    r"(?P<time>\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)"
    r"|(?P<folder_time>\d{8}_\d{6})(?=_)"
    r'|(?:(?<=_)|(?<=_uid":")|(?<=_uid": "))(?P<id>[0-9a-f]{8})(?P<rest_of_id>[0-9a-f]{24})?\b'
    r'|(?<=_ms":)(?P<ms>\d+\.\d+)'
)


def copy(source: Path, files: list[Path], folder: Path, dice: random.Random) -> None:
    back = timedelta(seconds=dice.randrange(1, int(SPREAD.total_seconds())))
    # A folder's name and the logs that mention it must change alike.
    ids: dict[str, str] = defaultdict(lambda: dice.randbytes(16).hex())

    def varied(found: re.Match[str]) -> str:
        if found["time"]:
            return (datetime.fromisoformat(found[0]) - back).isoformat()
        if found["folder_time"]:
            return f"{datetime.fromisoformat(found[0].replace('_', 'T')) - back:%Y%m%d_%H%M%S}"
        if found["id"]:
            return ids[found["id"]][: len(found[0])]
        return f"{float(found[0]) * dice.uniform(0.8, 1.2):.3f}"

    for file in files:
        target = folder / VARIES.sub(varied, str(file))
        target.parent.mkdir(parents=True, exist_ok=True)
        if REWRITTEN.fullmatch(file.name):
            target.write_text(VARIES.sub(varied, (source / file).read_text("utf-8")), "utf-8")
        else:
            os.link(source / file, target)


def main(harmonyrun: str, folder: Path, runs: int) -> None:
    if folder.exists():
        sys.exit(f"{folder} exists already")
    folder.mkdir(parents=True)
    # Hard links cannot cross file systems.
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        ours = Tool(harmonyrun, Path(scratch))
        cost_of([harmonyrun, "demo", "--no-view"], ours.variables, ours.home)
        source = ours.home / "demo-trajectories"
        paths = sorted(path.relative_to(source) for path in source.rglob("*") if path.is_file())
        files = [path for path in paths if path.parts[0] != ".index"]
        runs_a_copy = sum(file.name == "trace.jsonl" for file in files)
        copies, dice = range(0, runs, runs_a_copy), random.Random(0)
        for _ in copies:
            copy(source, files, folder, dice)
    print(f"{len(copies) * runs_a_copy} runs in {folder}")


if __name__ == "__main__":
    if len(sys.argv) != 4 or not sys.argv[3].isdigit():
        sys.exit(__doc__)
    main(str(Path(sys.argv[1]).resolve()), Path(sys.argv[2]).resolve(), int(sys.argv[3]))
