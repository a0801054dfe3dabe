"""Whether a scheduler and two executors answer as the local engine does, for each query and view in docs/sql.md.

usage: cluster.py HARMONYRUN FOLDER

HARMONYRUN is a build with the feature `cluster`. FOLDER's runs are pushed to MinIO, and one gets a review. The nodes
stand in another time zone than the reader. It exits with 1 if an answer differs, or an executor did no work.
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
from measure import cost_of

MANUAL = (Path(__file__).parents[2] / "docs/sql.md").read_text("utf-8")
# It is worked out from the logs, which a cluster does not read, so both answers would be local.
ONLY_LOCAL = "divergences"


def queries() -> list[str]:
    views = re.findall(
        r"^\| `(\w+)` \|", MANUAL.partition("## Views")[2].partition("## Tables")[0], re.MULTILINE
    )
    others = [f"SELECT * FROM {name}" for name in [*views, "runs", "feedback"] if name != ONLY_LOCAL]
    return list(
        dict.fromkeys([text.strip() for text in re.findall(r"```sql\n(.*?)```", MANUAL, re.DOTALL)] + others)
    )


def rows(command: list[str], query: str, variables: dict[str, str]) -> list[str]:
    """A sum of reals depends on its order, in its last digits."""
    answer = subprocess.check_output([*command, query], env=variables)
    return [json.dumps(row) for row in json.loads(answer, parse_float=lambda real: f"{float(real):.9g}")]


def verdict(local: list[str], remote: list[str], query: str, variables: dict[str, str]) -> str:
    here, there = rows(local, query, variables), rows(remote, query, variables)
    if here == there or Counter(here) == Counter(there) and "ORDER BY" not in query:
        return f"same, {len(here)} rows"
    # Rows that tie may come in any order, and a limit may cut among them.
    unlimited = re.sub(r" LIMIT \d+$", "", query)
    is_same = Counter(rows(local, unlimited, variables)) == Counter(rows(remote, unlimited, variables))
    keys = re.findall(r"\b[a-z_]+\b", query.partition("ORDER BY")[2])
    order = [[[json.loads(row).get(key) for key in keys] for row in answer] for answer in (here, there)]
    return f"same but for ties, {len(here)} rows" if is_same and order[0] == order[1] else "DIFFERENT"


def review_a_failure(harmonyrun: str, local: list[str], variables: dict[str, str]) -> None:
    [failure] = rows(local, "SELECT run_id FROM runs WHERE status = 'failed' LIMIT 1", variables)
    with subprocess.Popen(
        [harmonyrun, "view", STORE, "--no-open"], env=variables, stdout=subprocess.PIPE, text=True
    ) as viewer:
        assert viewer.stdout
        review = json.dumps(json.loads(failure) | {"verdict": "passed", "blame": "bad_test"}).encode()
        address, kind = (
            viewer.stdout.readline().strip() + "api/feedback",
            {"Content-Type": "application/json"},
        )
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            urllib.request.Request(address, review, kind)
        )
        viewer.kill()


def main(harmonyrun: str, folder: str) -> None:
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        variables = stack.enter_context(bucket(scratch)) | {"TZ": "Asia/Shanghai"}
        cost_of([harmonyrun, "push", folder, STORE, "--no-media"], variables)
        local = [harmonyrun, "sql", "--from", STORE, "--format", "json"]
        review_a_failure(harmonyrun, local, variables)

        def start(name: str, *arguments: str) -> int:
            port, own = free_port(), scratch / name
            own.mkdir()
            command = [harmonyrun, "cluster", *arguments, STORE, "--port", str(port)]
            node = subprocess.Popen(command, env=variables | {"TZ": "America/Lima", "TMPDIR": str(own)})
            stack.callback(node.kill)
            wait_for_port(port)
            return port

        scheduler, executors = f"df://127.0.0.1:{start('scheduler', 'scheduler')}", ["one", "two"]
        for name in executors:
            start(name, "executor", "--scheduler", scheduler)
        verdicts = []
        for query in queries():
            began = time.perf_counter()
            verdicts.append(verdict(local, [*local, "--cluster", scheduler], query, variables))
            print(
                f"{verdicts[-1]:32} {time.perf_counter() - began:5.1f} s  {' '.join(query.split())[:70]}",
                flush=True,
            )
        # An executor keeps a folder for each job that it has had a part in.
        jobs = [len(list((scratch / name).glob("*/*"))) for name in executors]
        print(f"jobs by executor: {jobs}")
    sys.exit("DIFFERENT" in verdicts or not all(jobs))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*(str(Path(argument).resolve()) for argument in sys.argv[1:]))
