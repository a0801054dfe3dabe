"""Measures the time that the plan engine adds to a call of a skill that is already running.

usage: python3 tests/benches/plan_steps.py HARMONYRUN

A plan passes a counter through a chain of steps. Each step has schemas, a rule and a condition. The time of a step
comes from the difference between a long plan and a short plan, each timed as a whole process. For comparison, this
script also calls the same skill directly. The skill is not marked as safe to repeat, so each step syncs the log to
disk twice.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

LONG, SHORT, ROUNDS = 1000, 10, 5
PROGRAM = """import json, sys
for line in sys.stdin:
    request = json.loads(line)
    print(json.dumps({"id": request["id"], "result": {"n": request["params"]["n"] + 1}}), flush=True)
"""


def write_skill(folder: Path) -> None:
    schema = {"required": ["n"], "properties": {"n": {"type": "integer"}}}
    manifest = {"name": "count", "version": "1.0.0", "description": "Adds one", "keep_alive": True}
    contract = {"input": schema, "output": schema, "rules": ["output.n == input.n + 1"]}
    folder.mkdir(parents=True)
    (folder / "skill.yaml").write_text(
        json.dumps(manifest | contract | {"command": [sys.executable, "main.py"]})
    )
    (folder / "main.py").write_text(PROGRAM)


def seconds_with_plan(harmonyrun: str, scratch: Path, count: int) -> float:
    later = [
        {"name": f"s{at}", "skill": "count", "when": f"s{at - 1}.n > 0", "inputs": {"n": f"${{s{at - 1}.n}}"}}
        for at in range(1, count)
    ]
    steps = [{"name": "s0", "skill": "count", "inputs": {"n": 0}}, *later]
    (scratch / "plan.json").write_text(json.dumps({"name": "chain", "steps": steps}))
    began = time.perf_counter()
    command = [harmonyrun, "plan", "run", "plan.json"]
    ran = subprocess.run(command, cwd=scratch, env={"HOME": str(scratch)}, capture_output=True, check=True)
    assert json.loads(ran.stdout) == {"n": count}
    return time.perf_counter() - began


def seconds_with_direct_calls(program: Path, count: int) -> float:
    began, params = time.perf_counter(), {"n": 0}
    with subprocess.Popen(
        [sys.executable, program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as skill:
        assert skill.stdin and skill.stdout
        for number in range(count):
            print(json.dumps({"id": number, "params": params}), file=skill.stdin, flush=True)
            params = json.loads(skill.stdout.readline())["result"]
    return time.perf_counter() - began


def main(harmonyrun: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch, program = Path(name), Path(name, "skills/count/main.py")
        write_skill(program.parent)
        rounds = range(ROUNDS)
        with_plan = median(
            seconds_with_plan(harmonyrun, scratch, LONG) - seconds_with_plan(harmonyrun, scratch, SHORT)
            for _ in rounds
        )
        direct = median(
            seconds_with_direct_calls(program, LONG) - seconds_with_direct_calls(program, SHORT)
            for _ in rounds
        )
    with_plan, direct = (1000 * seconds / (LONG - SHORT) for seconds in (with_plan, direct))
    print(f"a step {with_plan:.2f} ms, a direct call {direct:.2f} ms, added {with_plan - direct:.2f} ms")


if __name__ == "__main__":
    if "--help" in sys.argv or len(sys.argv) != 2:
        sys.exit(__doc__)
    main(str(Path(sys.argv[1]).resolve()))
