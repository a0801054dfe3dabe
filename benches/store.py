"""Indexing, SQL and the viewer on a large folder of runs, beside DuckDB on the same folder.

usage: store.py HARMONYRUN FOLDER DUCKDB_BASELINE

It deletes and rebuilds FOLDER/.index.
"""

import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

from measure import Cost, cost_of, in_turns


def first_page(harmonyrun: str, path: Path) -> float:
    """Seconds from launch until the first page has arrived."""
    began = time.perf_counter()
    command = [harmonyrun, "view", str(path), "--no-open"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as viewer:
        assert viewer.stdout
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        without_proxy.open(viewer.stdout.readline().strip()).read()
        seconds = time.perf_counter() - began
        viewer.kill()
    return seconds


def main(harmonyrun: str, folder: Path, baseline: str, scratch: str) -> None:
    def forget_index() -> None:
        shutil.rmtree(folder / ".index", ignore_errors=True)

    def index() -> Cost:
        forget_index()
        return cost_of([harmonyrun, "compact", folder])

    ours, theirs = in_turns([index, lambda: cost_of([sys.executable, baseline, "convert", folder, scratch])])
    print(f"index from nothing    ours {ours}   DuckDB {theirs}")

    ours, theirs = in_turns(
        [
            lambda: cost_of([harmonyrun, "sql", "SELECT * FROM tokens_by_day", "--from", folder]),
            lambda: cost_of([sys.executable, baseline, "jsonl", folder]),
        ]
    )
    print(f"tokens by day         ours {ours}   DuckDB {theirs}")
    print(f"view Home, indexed    ours {sorted(first_page(harmonyrun, folder) for _ in range(5))[2]:6.2f} s")

    forget_index()
    run = next(folder.glob("*/trace.jsonl")).parent
    print(f"view a run, no index  ours {sorted(first_page(harmonyrun, run) for _ in range(5))[2]:6.2f} s")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(sys.argv[2]), sys.argv[3], scratch)
