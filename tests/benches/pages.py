"""Measures the response time of each kind of page in the viewer, on a large folder of runs.

usage: python3 tests/benches/pages.py HARMONYRUN FOLDER

Index FOLDER first, with `harmonyrun compact FOLDER`.
"""

import json
import random
import subprocess
import sys
import time
import urllib.request
from urllib.parse import quote, urlencode

REQUESTS = 40


def addresses(harmonyrun: str, folder: str) -> dict[str, list[str]]:
    """Returns the URLs for each kind of page. Runs are picked at random, so that most are not in the viewer's cache."""
    rng = random.Random(0)

    def sample(column: str, source: str) -> list[str]:
        query = f"SELECT DISTINCT {column} AS value FROM {source} ORDER BY 1"
        rows = json.loads(
            subprocess.check_output([harmonyrun, "sql", query, "--from", folder, "--format", "json"])
        )
        return [row["value"] for row in rng.choices(rows, k=REQUESTS)]

    def comparisons(ones: list[str], others: list[str]) -> list[str]:
        return ["/compare?" + urlencode({"run": pair}, doseq=True) for pair in zip(ones, others, strict=True)]

    failed = sample("path", "runs WHERE status = 'failed' AND case_id IS NOT NULL")
    suite_runs = sample("path", "suite_runs")
    return {
        "Home": ["/"],
        "Home, filtered": ["/?status=failed&q=tea"],
        "a suite run": [f"/suites/{quote(path)}" for path in suite_runs],
        "a failed case": [f"/runs/{quote(path)}" for path in failed],
        "two runs": comparisons(failed, sample("path", "runs WHERE status = 'passed'")),
        "two suite runs": comparisons(suite_runs, sample("path", "suite_runs")),
        "history": [f"/history?suite={quote(suite)}" for suite in sample("suite_id", "suite_runs")],
        "costs": ["/costs"],
        "search": [f"/search?q={quote(words)}" for words in ["购物车", "error 5003", "nowhere", "text"]],
        "a screen's runs": [
            f"/search?screen={key}" for key in sample("screen", "steps WHERE screen IS NOT NULL")
        ],
        "SQL": ["/sql?" + urlencode({"q": "SELECT * FROM failure_groups"})],
    }


def main(harmonyrun: str, folder: str) -> None:
    pages, without_proxy = (
        addresses(harmonyrun, folder),
        urllib.request.build_opener(urllib.request.ProxyHandler({})),
    )
    command = [harmonyrun, "view", folder, "--no-open"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as viewer:
        assert viewer.stdout
        base = viewer.stdout.readline().strip().rstrip("/")

        def milliseconds(path: str) -> float:
            began = time.perf_counter()
            without_proxy.open(base + path).read()
            return (time.perf_counter() - began) * 1000

        try:
            milliseconds("/")
            for name, paths in pages.items():
                times = sorted(milliseconds(paths[turn % len(paths)]) for turn in range(REQUESTS))
                print(
                    f"{name:<18} median {times[REQUESTS // 2]:4.0f} ms   p95 {times[REQUESTS * 95 // 100 - 1]:4.0f} ms"
                )
        finally:
            viewer.kill()


if __name__ == "__main__":
    if "--help" in sys.argv or len(sys.argv) != 3:
        sys.exit(__doc__)
    main(sys.argv[1], sys.argv[2])
