"""Measures how long `test --replay` takes on a simulated phone that is as slow as a real one.

usage: python3 tests/benches/replay_time.py HARMONYRUN [--baseline OLDER_HARMONYRUN]

Each program records one case that buys a mug, on a fast phone. It then replays the case three times on each
transport, each time on a new slow phone. The script reports the median time of the whole process, which includes
connecting, resetting the app and checking the result. HARMONYRUN provides the simulator for both programs.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import measure_command
from simulated import SLOW_PHONE_OPTIONS, simulator

ROUNDS = 3
SUITE = {
    "suite": {"id": "bench", "name": "Benchmark", "app_package": "com.example.shop", "reset": "clear_data"},
    "test_cases": [
        {
            "id": "purchase",
            "title": "An order can be placed",
            "level": "L0",
            "test_steps": ["Add the coffee mug to the cart", "Open the cart", "Check out"],
            "expected_result": 'The page says "Order placed"',
        }
    ],
}


def measure_program(name: str, program: str, harmonyrun: str, folder: Path) -> None:
    def run_suite(simulator_options: list[str], *test_options: str) -> float:
        with simulator(harmonyrun, *simulator_options) as variables:
            command = [program, "test", "suite.json", *test_options]
            return measure_command(command, variables | {"HOME": str(folder)}, folder).seconds

    (folder / "suite.json").write_text(json.dumps(SUITE))
    run_suite([])
    for transport, options in SLOW_PHONE_OPTIONS.items():
        seconds = statistics.median(run_suite(options, "--replay") for _ in range(ROUNDS))
        print(f"{transport:7}{name:12}{seconds:.2f} s", flush=True)

    # `test --replay` uses the model for a case that has no usable recording.
    query = "SELECT count(*) AS replays FROM runs WHERE origin = 'replay' AND status = 'passed'"
    command = [program, "sql", query, "--format", "json"]
    [row] = json.loads(subprocess.check_output(command, env={"HOME": str(folder)}, cwd=folder))
    if row["replays"] != ROUNDS * len(SLOW_PHONE_OPTIONS):
        sys.exit(f"Only {row['replays']} of the timed runs were replays, so these times are not valid")


def main() -> None:
    parser = argparse.ArgumentParser(
        usage=argparse.SUPPRESS, description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("harmonyrun", type=Path, metavar="HARMONYRUN", help="the build to measure")
    parser.add_argument("--baseline", type=Path, metavar="PATH", help="an older build to compare with")
    arguments = parser.parse_args()
    harmonyrun = str(arguments.harmonyrun.absolute())
    for name, program in [("HarmonyRun", arguments.harmonyrun), ("baseline", arguments.baseline)]:
        if program:
            with tempfile.TemporaryDirectory() as folder:
                measure_program(name, str(program.absolute()), harmonyrun, Path(folder))


if __name__ == "__main__":
    main()
