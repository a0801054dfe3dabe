"""Measures how much faster a suite runs on more phones, and how much memory it then uses.

usage: python3 tests/benches/pool.py HARMONYRUN

Each reply of the simulated model takes 500 ms, and each command to a simulated phone takes 20 ms.
"""

import json
import sys
import tempfile
from pathlib import Path

from measure import Measurement, measure_command
from simulated import simulator

TASKS = [
    ("Open the cart", 'It shows "Cart"'),
    ("Search for watch", 'It shows "Watch"'),
    ("Add the coffee mug to the cart", 'It shows "In cart"'),
]


def suite_of(count: int) -> str:
    def case(number: int) -> dict[str, str]:
        step, expected = TASKS[number % len(TASKS)]
        return {
            "id": f"case{number}",
            "title": step,
            "level": "L1",
            "test_steps": step,
            "expected_result": expected,
        }

    head = {"id": "bench", "name": "Benchmark", "app_package": "com.example.shop", "reset": "clear_data"}
    return json.dumps({"suite": head, "test_cases": [case(number) for number in range(count)]})


def run(harmonyrun: str, cases: int, phones: int) -> Measurement:
    options = ["--phones", str(phones), "--model-delay", "500", "--phone-delay", "20"]
    with simulator(harmonyrun, *options) as variables, tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "suite.json").write_text(suite_of(cases))
        measurement = measure_command(
            [harmonyrun, "test", "suite.json"], variables | {"HOME": scratch}, Path(scratch)
        )
    print(f"{cases:3} cases on {phones:2}   {measurement}")
    return measurement


if __name__ == "__main__":
    if "--help" in sys.argv or len(sys.argv) != 2:
        sys.exit(__doc__)
    program = str(Path(sys.argv[1]).resolve())
    one, four = run(program, 40, 1), run(program, 40, 4)
    print(f"four phones are {one.seconds / four.seconds:.2f} times as fast as one")
    run(program, 320, 32)
