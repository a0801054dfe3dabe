"""Checks that a cluster gives the same results as the local engine, for each query and view in docs/sql.md.

usage: python3 tests/benches/cluster.py HARMONYRUN FOLDER

HARMONYRUN must be built with the `cluster` feature. The script pushes the runs in FOLDER to MinIO, and adds a review
to one of them. It then starts a scheduler and two executors, in a different time zone from the client.
The exit code is 1 if a result differs, or if an executor did no work.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from bucket import STORE, bucket, free_port, wait_for_port
from measure import measure_command

SQL_DOCS = (Path(__file__).parents[2] / "docs/sql.md").read_text("utf-8")
# This view is computed from the logs. A cluster does not read logs, so the view always runs locally.
ONLY_LOCAL = "divergences"


def queries() -> list[str]:
    views = re.findall(
        r"^\| `(\w+)` \|", SQL_DOCS.partition("## Views")[2].partition("## Tables")[0], re.MULTILINE
    )
    others = [f"SELECT * FROM {name}" for name in [*views, "runs", "feedback"] if name != ONLY_LOCAL]
    return list(
        dict.fromkeys(
            [text.strip() for text in re.findall(r"```sql\n(.*?)```", SQL_DOCS, re.DOTALL)] + others
        )
    )


def rows(command: list[str], query: str, variables: dict[str, str]) -> list[str]:
    """Returns the query's rows as JSON. Floats are rounded, because the order of a sum changes its last digits."""
    answer = subprocess.check_output([*command, query], env=variables)
    return [json.dumps(row) for row in json.loads(answer, parse_float=lambda real: f"{float(real):.9g}")]


def compare_results(local: list[str], remote: list[str], query: str, variables: dict[str, str]) -> str:
    local_rows, remote_rows = rows(local, query, variables), rows(remote, query, variables)
    if local_rows == remote_rows or Counter(local_rows) == Counter(remote_rows) and "ORDER BY" not in query:
        return f"same, {len(local_rows)} rows"
    # Rows with equal sort keys may come in any order, so LIMIT may keep different ones.
    unlimited = re.sub(r" LIMIT \d+$", "", query)
    is_same = Counter(rows(local, unlimited, variables)) == Counter(rows(remote, unlimited, variables))
    keys = re.findall(r"\b[a-z_]+\b", query.partition("ORDER BY")[2])
    order = [
        [[json.loads(row).get(key) for key in keys] for row in answer] for answer in (local_rows, remote_rows)
    ]
    return (
        f"same except for ties, {len(local_rows)} rows" if is_same and order[0] == order[1] else "DIFFERENT"
    )


def review_a_failure(harmonyrun: str, local: list[str], variables: dict[str, str]) -> None:
    [failure] = rows(local, "SELECT run_id FROM runs WHERE status = 'failed' LIMIT 1", variables)
    with subprocess.Popen(
        [harmonyrun, "view", STORE, "--no-open"], env=variables, stdout=subprocess.PIPE, text=True
    ) as viewer:
        assert viewer.stdout
        review = json.dumps(json.loads(failure) | {"verdict": "passed", "blame": "bad_test"}).encode()
        address, headers = (
            viewer.stdout.readline().strip() + "api/feedback",
            {"Content-Type": "application/json"},
        )
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            urllib.request.Request(address, review, headers)
        )
        viewer.kill()


def main(harmonyrun: str, folder: str) -> None:
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        variables = stack.enter_context(bucket(scratch)) | {"TZ": "Asia/Shanghai"}
        measure_command([harmonyrun, "push", folder, STORE, "--no-media"], variables)
        local = [harmonyrun, "sql", "--from", STORE, "--format", "json"]
        review_a_failure(harmonyrun, local, variables)

        def start(name: str, *arguments: str) -> int:
            port, node_folder = free_port(), scratch / name
            node_folder.mkdir()
            command = [harmonyrun, "cluster", *arguments, STORE, "--port", str(port)]
            node = subprocess.Popen(
                command, env=variables | {"TZ": "America/Lima", "TMPDIR": str(node_folder)}
            )
            stack.callback(node.kill)
            wait_for_port(port)
            return port

        scheduler, executors = f"df://127.0.0.1:{start('scheduler', 'scheduler')}", ["one", "two"]
        for name in executors:
            start(name, "executor", "--scheduler", scheduler)
        verdicts = []
        for query in queries():
            began = time.perf_counter()
            verdicts.append(compare_results(local, [*local, "--cluster", scheduler], query, variables))
            print(
                f"{verdicts[-1]:32} {time.perf_counter() - began:5.1f} s  {' '.join(query.split())[:70]}",
                flush=True,
            )
        # An executor keeps a folder for each job that it has worked on.
        jobs = [len(list((scratch / name).glob("*/*"))) for name in executors]
        print(f"jobs by executor: {jobs}")
    sys.exit("DIFFERENT" in verdicts or not all(jobs))


if __name__ == "__main__":
    if "--help" in sys.argv or len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*(str(Path(argument).resolve()) for argument in sys.argv[1:]))
