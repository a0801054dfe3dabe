"""What a team's store on MinIO takes and reads, with the rows of a large folder and the files of 100 runs.

usage: team.py HARMONYRUN FOLDER

Bytes and requests are counted by a relay before the server. Sizes are those in the store's catalogue. The peer
of each question is the same question put to FOLDER, whose answer must be the same.
"""

import gzip
import json
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from datetime import date, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import quote

from bucket import STORE, bucket, relay
from measure import cost_of, peak_megabytes

RUNS_WITH_FILES = 100
QUESTIONS = {
    "llm_calls": "SELECT model, sum(input_tokens) FROM llm_calls WHERE started_at {week} GROUP BY 1 ORDER BY 1",
    "runs": "SELECT case_id, count(*) FROM runs WHERE status = 'failed' AND started_at {week} GROUP BY 1 ORDER BY 1",
    "steps": "SELECT count(*) FROM steps WHERE screen_text LIKE '%购物车%' AND started_at {week}",
    "events": "SELECT type, sum(length(data)) FROM events WHERE ts {week} GROUP BY 1 ORDER BY 1",
    "a view": "SELECT day, input_tokens FROM tokens_by_day WHERE day {week} ORDER BY 1",
}


def question(harmonyrun: str, query: str, place: str) -> list[str]:
    return [harmonyrun, "sql", query, "--from", place, "--format", "json"]


def rows(harmonyrun: str, query: str, place: str, variables: dict[str, str]) -> list[list[Any]]:
    answer = subprocess.check_output(question(harmonyrun, query, place), env=variables)
    return [list(row.values()) for row in json.loads(answer)]


def fill(harmonyrun: str, folder: str, variables: dict[str, str]) -> list[str]:
    """Returns the suite runs whose files it pushed: the newest of the suite that fails most."""
    print("push the rows", cost_of([harmonyrun, "push", folder, STORE, "--rows-only"], variables))
    print("push again   ", cost_of([harmonyrun, "push", folder, STORE, "--rows-only"], variables))
    worst = "SELECT suite_id FROM suite_runs GROUP BY 1 ORDER BY sum(failed) DESC LIMIT 1"
    newest = f"SELECT path, total FROM suite_runs WHERE suite_id = ({worst}) ORDER BY started_at DESC"
    pushed, count = [], 0
    for path, total in rows(harmonyrun, newest, folder, variables):
        if count < RUNS_WITH_FILES:
            cost_of([harmonyrun, "push", f"{folder}/{path}", STORE], variables)
            pushed.append(path)
            count += total
    return pushed


def sizes(harmonyrun: str, variables: dict[str, str]) -> Counter[str]:
    """Prints the bytes a run, and returns each table's Parquet bytes."""
    with relay(variables) as (relayed, reads):
        cost_of(question(harmonyrun, "SELECT 1", STORE), relayed)
    packed = b"".join(body for path, body in reads if path.endswith(".json.gz"))
    segments = json.loads(gzip.decompress(packed))["segments"]
    tables = sum(
        (Counter({name: size for name, (size, _) in one["files"].items()}) for one in segments),
        Counter[str](),
    )
    entries = [entry for segment in segments for entry in segment["entries"]]
    whole = [entry for entry in entries if entry["logs_bytes"]]
    runs, runs_with_files = (sum(entry["runs"] for entry in some) for some in (entries, whole))
    print(f"{runs} runs in {len(entries)} entries and {len(segments)} segments, {runs_with_files} with files")
    print(f"Parquet: {tables.total()} bytes, {dict(tables)}")
    logs, media = (
        sum(entry[size] for entry in whole) / runs_with_files for size in ("logs_bytes", "media_bytes")
    )
    print(
        f"bytes a run: catalogue {len(packed) / runs:.0f}, Parquet {tables.total() / runs:.0f}, logs {logs:.0f}, media {media:.0f}"
    )
    return tables


def ask_about_a_week(harmonyrun: str, folder: str, variables: dict[str, str], tables: Counter[str]) -> None:
    [span] = rows(harmonyrun, "SELECT min(started_at), max(started_at) FROM runs", folder, variables)
    first, last = (date.fromisoformat(time[:10]) for time in span)
    start = first + (last - first) / 2
    print(f"a week of {(last - first).days} days")
    for name, template in QUESTIONS.items():
        query = template.format(week=f"BETWEEN '{start}' AND '{start + timedelta(days=7)}'")
        with relay(variables) as (relayed, reads):
            answer = rows(harmonyrun, query, STORE, relayed)
        assert answer and answer == rows(harmonyrun, query, folder, variables), name
        read = sum(len(body) for path, body in reads if path.endswith(".parquet"))
        own = f", {read / tables[name]:.1%} of its table" if name in tables else ""
        there, here = (cost_of(question(harmonyrun, query, place), variables) for place in (STORE, folder))
        print(
            f"{name:10} {len(reads):4} requests, {read / tables.total():.2%} of the Parquet{own}; {there}; folder {here}"
        )


def open_pages(harmonyrun: str, suite_runs: list[str], variables: dict[str, str]) -> None:
    among = ", ".join("'" + path.replace("'", "''") + "'" for path in suite_runs)
    newest_failures = f"SELECT path FROM runs WHERE status = 'failed' AND suite_run_id IN ({among}) ORDER BY started_at DESC"
    cases = [f"/runs/{quote(path)}" for [path] in rows(harmonyrun, newest_failures, STORE, variables)]
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    # Each series has a viewer of its own, which has fetched nothing yet.
    for name, pages in [
        ("Home, then again", ["/", "/"]),
        *((f"failed case {n}", [case]) for n, case in enumerate(cases[:4])),
    ]:
        command = [harmonyrun, "view", STORE, "--no-open"]
        with (
            relay(variables) as (relayed, reads),
            subprocess.Popen(
                command, env=relayed, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
            ) as viewer,
        ):
            assert viewer.stdout
            base, told = viewer.stdout.readline().strip().rstrip("/"), []
            for page in pages:
                began = time.perf_counter()
                without_proxy.open(base + page).read()
                told.append(f"{len(reads)} requests, {time.perf_counter() - began:.2f} s")
                reads.clear()
            print(f"{name}: {'; '.join(told)}; {peak_megabytes(viewer.pid):.0f} MB")
            viewer.kill()


def main(harmonyrun: str, folder: str) -> None:
    with tempfile.TemporaryDirectory() as scratch, bucket(Path(scratch)) as variables:
        suite_runs = fill(harmonyrun, folder, variables)
        print("compact      ", cost_of([harmonyrun, "compact", STORE, "--grace", "0"], variables))
        ask_about_a_week(harmonyrun, folder, variables, sizes(harmonyrun, variables))
        open_pages(harmonyrun, suite_runs, variables)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*(str(Path(argument).resolve()) for argument in sys.argv[1:]))
