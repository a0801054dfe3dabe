"""Creates a large folder of format 2 runs for table.py, by copying the runs of `harmonyrun demo`.

usage: python3 tests/benches/grow.py HARMONYRUN NEW_FOLDER RUNS

Each copy gets its own ids, timestamps and durations, so that the copies do not compress much better than real runs.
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

from measure import measure_command
from tools import Tool

SPREAD = timedelta(days=90)
# These files are rewritten, not linked. Lock files are included, because hard links would share one lock.
REWRITTEN = re.compile(r".*\.(jsonl|lock)|meta\.json|report\.json|junit\.xml")
VARYING_FIELDS = re.compile(
    r"(?P<time>\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)"
    r"|(?P<folder_time>\d{8}_\d{6})(?=_)"
    r'|(?:(?<=_)|(?<=_uid":")|(?<=_uid": "))(?P<id>[0-9a-f]{8})(?P<rest_of_id>[0-9a-f]{24})?\b'
    r'|(?<=_ms":)(?P<ms>\d+\.\d+)'
)


def copy(source: Path, files: list[Path], folder: Path, rng: random.Random) -> None:
    time_shift = timedelta(seconds=rng.randrange(1, int(SPREAD.total_seconds())))
    # An id must get the same replacement in a folder's name and in the logs that mention it.
    ids: dict[str, str] = defaultdict(lambda: rng.randbytes(16).hex())

    def replacement(found: re.Match[str]) -> str:
        if found["time"]:
            return (datetime.fromisoformat(found[0]) - time_shift).isoformat()
        if found["folder_time"]:
            return f"{datetime.fromisoformat(found[0].replace('_', 'T')) - time_shift:%Y%m%d_%H%M%S}"
        if found["id"]:
            return ids[found["id"]][: len(found[0])]
        return f"{float(found[0]) * rng.uniform(0.8, 1.2):.3f}"

    for file in files:
        target = folder / VARYING_FIELDS.sub(replacement, str(file))
        target.parent.mkdir(parents=True, exist_ok=True)
        if REWRITTEN.fullmatch(file.name):
            target.write_text(VARYING_FIELDS.sub(replacement, (source / file).read_text("utf-8")), "utf-8")
        else:
            os.link(source / file, target)


def main(harmonyrun: str, folder: Path, runs: int) -> None:
    if folder.exists():
        sys.exit(f"{folder} exists already")
    folder.mkdir(parents=True)
    # Hard links cannot cross file systems.
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        tool = Tool(harmonyrun, Path(scratch))
        measure_command([harmonyrun, "demo", "--no-view"], tool.variables, tool.home)
        source = tool.home / "demo-trajectories"
        paths = sorted(path.relative_to(source) for path in source.rglob("*") if path.is_file())
        files = [path for path in paths if path.parts[0] != ".index"]
        runs_per_copy = sum(file.name == "trace.jsonl" for file in files)
        copies, rng = range(0, runs, runs_per_copy), random.Random(0)
        for _ in copies:
            copy(source, files, folder, rng)
    print(f"{len(copies) * runs_per_copy} runs in {folder}")


if __name__ == "__main__":
    if "--help" in sys.argv or len(sys.argv) != 4 or not sys.argv[3].isdigit():
        sys.exit(__doc__)
    main(str(Path(sys.argv[1]).resolve()), Path(sys.argv[2]).resolve(), int(sys.argv[3]))
