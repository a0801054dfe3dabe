"""What the engine adds to a call of a warm skill.

usage: plan_steps.py HARMONYRUN

A plan passes a count through a chain of steps, each with schemas, a rule and a condition. A step's time is
the difference between a long chain and a short one, as whole processes. The peer is this script, making the
same calls of the same program by itself. The skill is not safe to repeat, so each step syncs the log twice.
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


def seconds_by_plan(harmonyrun: str, scratch: Path, count: int) -> float:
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


def seconds_alone(program: Path, count: int) -> float:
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
        ours = median(
            seconds_by_plan(harmonyrun, scratch, LONG) - seconds_by_plan(harmonyrun, scratch, SHORT)
            for _ in rounds
        )
        alone = median(seconds_alone(program, LONG) - seconds_alone(program, SHORT) for _ in rounds)
    ours, alone = (1000 * seconds / (LONG - SHORT) for seconds in (ours, alone))
    print(f"a step {ours:.2f} ms, the call alone {alone:.2f} ms, added {ours - alone:.2f} ms")


if __name__ == "__main__":
    main(str(Path(sys.argv[1]).resolve()))
