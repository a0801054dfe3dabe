"""Measures the size of a team's store on MinIO, and how much queries and pages read from it.

usage: python3 tests/benches/team.py HARMONYRUN FOLDER

The script pushes the index rows of all the runs in FOLDER, and the files of about 100 runs. A proxy in front of MinIO
counts the requests and bytes. The sizes come from the store's catalogue. Each query is also run on FOLDER itself,
and must give the same result there.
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

from bucket import STORE, bucket, recording_proxy
from measure import measure_command, peak_megabytes

RUNS_WITH_FILES = 100
QUERIES = {
    "llm_calls": "SELECT model, sum(input_tokens) FROM llm_calls WHERE started_at {week} GROUP BY 1 ORDER BY 1",
    "runs": "SELECT case_id, count(*) FROM runs WHERE status = 'failed' AND started_at {week} GROUP BY 1 ORDER BY 1",
    "steps": "SELECT count(*) FROM steps WHERE screen_text LIKE '%购物车%' AND started_at {week}",
    "events": "SELECT type, sum(length(data)) FROM events WHERE ts {week} GROUP BY 1 ORDER BY 1",
    "a view": "SELECT day, input_tokens FROM tokens_by_day WHERE day {week} ORDER BY 1",
}


def sql_command(harmonyrun: str, query: str, place: str) -> list[str]:
    return [harmonyrun, "sql", query, "--from", place, "--format", "json"]


def rows(harmonyrun: str, query: str, place: str, variables: dict[str, str]) -> list[list[Any]]:
    answer = subprocess.check_output(sql_command(harmonyrun, query, place), env=variables)
    return [list(row.values()) for row in json.loads(answer)]


def fill_store(harmonyrun: str, folder: str, variables: dict[str, str]) -> list[str]:
    """Pushes all rows, and the files of the newest runs of the suite that fails most. Returns those suite runs."""
    print("push the rows", measure_command([harmonyrun, "push", folder, STORE, "--rows-only"], variables))
    print("push again   ", measure_command([harmonyrun, "push", folder, STORE, "--rows-only"], variables))
    worst = "SELECT suite_id FROM suite_runs GROUP BY 1 ORDER BY sum(failed) DESC LIMIT 1"
    newest = f"SELECT path, total FROM suite_runs WHERE suite_id = ({worst}) ORDER BY started_at DESC"
    pushed, count = [], 0
    for path, total in rows(harmonyrun, newest, folder, variables):
        if count < RUNS_WITH_FILES:
            measure_command([harmonyrun, "push", f"{folder}/{path}", STORE], variables)
            pushed.append(path)
            count += total
    return pushed


def sizes(harmonyrun: str, variables: dict[str, str]) -> Counter[str]:
    """Prints the bytes per run, and returns the size of each table's Parquet files."""
    # Planning a prune reads the record and every list of entries.
    with recording_proxy(variables) as (proxied, reads):
        measure_command([harmonyrun, "prune", STORE, "--older-than", "9999d", "--dry-run"], proxied)

    def objects_in(folder: str) -> list[Any]:
        bodies = {path: body for path, body in reads if f"/{folder}/" in path and path.endswith(".json.gz")}
        return [json.loads(gzip.decompress(body)) for body in bodies.values()]

    tables = Counter[str]()
    for segment in (segment for record in objects_in("catalogue") for segment in record["segments"]):
        tables.update({name: file["size"] for name, file in segment["files"].items()})
    [[runs]] = rows(harmonyrun, "SELECT count(*) FROM runs", STORE, variables)
    print(f"Parquet: {tables.total()} bytes, {tables.total() / runs:.0f} for each run, {dict(tables)}")
    with_files = [entry for entries in objects_in("entries") for entry in entries if entry.get("logs_bytes")]
    for size in ("logs_bytes", "media_bytes"):
        total = sum(entry.get(size, 0) for entry in with_files)
        print(f"{size} for each run: {total / sum(entry['runs'] for entry in with_files):.0f}")
    return tables


def query_one_week(harmonyrun: str, folder: str, variables: dict[str, str], tables: Counter[str]) -> None:
    [span] = rows(harmonyrun, "SELECT min(started_at), max(started_at) FROM runs", folder, variables)
    first, last = (date.fromisoformat(time[:10]) for time in span)
    start = first + (last - first) / 2
    print(f"a week of {(last - first).days} days")
    for name, template in QUERIES.items():
        query = template.format(week=f"BETWEEN '{start}' AND '{start + timedelta(days=7)}'")
        with recording_proxy(variables) as (proxied, reads):
            answer = rows(harmonyrun, query, STORE, proxied)
        assert answer and answer == rows(harmonyrun, query, folder, variables), name
        read = sum(len(body) for path, body in reads if path.endswith(".parquet"))
        table_share = f", {read / tables[name]:.1%} of its table" if name in tables else ""
        on_store, on_folder = (
            measure_command(sql_command(harmonyrun, query, place), variables) for place in (STORE, folder)
        )
        print(
            f"{name:10} {len(reads):4} requests, {read / tables.total():.2%} of the Parquet{table_share}; {on_store}; folder {on_folder}"
        )


def open_pages(harmonyrun: str, suite_runs: list[str], variables: dict[str, str]) -> None:
    among = ", ".join("'" + path.replace("'", "''") + "'" for path in suite_runs)
    newest_failures = f"SELECT path FROM runs WHERE status = 'failed' AND suite_run_id IN ({among}) ORDER BY started_at DESC"
    cases = [f"/runs/{quote(path)}" for [path] in rows(harmonyrun, newest_failures, STORE, variables)]
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    # Each series of pages gets a new viewer, so that nothing is cached yet.
    for name, pages in [
        ("Home, then again", ["/", "/"]),
        *((f"failed case {n}", [case]) for n, case in enumerate(cases[:4])),
    ]:
        command = [harmonyrun, "view", STORE, "--no-open"]
        with (
            recording_proxy(variables) as (proxied, reads),
            subprocess.Popen(
                command, env=proxied, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
            ) as viewer,
        ):
            assert viewer.stdout
            base, summaries = viewer.stdout.readline().strip().rstrip("/"), []
            for page in pages:
                began = time.perf_counter()
                without_proxy.open(base + page).read()
                summaries.append(f"{len(reads)} requests, {time.perf_counter() - began:.2f} s")
                reads.clear()
            print(f"{name}: {'; '.join(summaries)}; {peak_megabytes(viewer.pid):.0f} MB")
            viewer.kill()


def main(harmonyrun: str, folder: str) -> None:
    with tempfile.TemporaryDirectory() as scratch, bucket(Path(scratch)) as variables:
        suite_runs = fill_store(harmonyrun, folder, variables)
        print("compact      ", measure_command([harmonyrun, "compact", STORE, "--grace", "0"], variables))
        query_one_week(harmonyrun, folder, variables, sizes(harmonyrun, variables))
        open_pages(harmonyrun, suite_runs, variables)


if __name__ == "__main__":
    if "--help" in sys.argv or len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*(str(Path(argument).resolve()) for argument in sys.argv[1:]))
