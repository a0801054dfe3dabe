"""Compares HarmonyRun's speed with DuckDB and the Python tool, and prints a Markdown table. It needs Linux.

Run it with a Python that has the duckdb package. DuckDB and the Python tool are measured only if you pass their
options, and both read only runs in format 1.0. The script deletes FOLDER/.index and FOLDER/.exported.

The tools run alternately. A time is the median of the rounds, and a memory figure is the highest peak. The ratio is
the other tool's figure divided by HarmonyRun's. These are the rows:

index      Builds the index from nothing with `compact`, while DuckDB converts the runs to Parquet. Each is timed
           as a whole process.
index-cold Does the same after emptying the system's file cache, which needs root. It runs only if you name it.
sql        Queries the tokens by day, timed as a whole process. HarmonyRun uses its index, and DuckDB reads its own
           Parquet files.
queries    Adds up the times of the baseline script's three queries. DuckDB's time is what it prints for each query
           on its own Parquet files. HarmonyRun's time is what the /sql page prints, in a viewer that has already
           served Home. The time of `SELECT 1` is subtracted, because that is the check for changed runs. If the
           page prints no milliseconds, the time of the whole request is used.
otlp       Runs `export otlp --again`, with logs and metrics, to an endpoint that answers at once.
view-run   Times `view` on a copy of one run, from its start until the first page has arrived.
view-root  Does the same for the indexed FOLDER, of which the Python tool shows only the newest run. It also
           reports HarmonyRun's peak memory after Home, History, Costs and a search.
browser    Opens a run of 2,000 steps, and times it until the page has drawn another step's screenshot. That takes
           an arrow key in HarmonyRun, and a click in the Python tool. It then times 40 more keys in HarmonyRun.
           The run repeats the steps of a format 1.0 run in FOLDER. This row needs `npm ci` and Chromium, whose
           start-up is not counted.
step       Subtracts the CPU time of a recorded run of 2 steps from that of a run of 102 steps. Each is counted from
           its first model request to its end, with the same simulated phone and actions. Child processes are not
           counted, so the `hdc` processes that the Python tool starts are left out.
step-a11y  Does the same, but sends no screenshots to the model.
launch     Times a run from its start until the model receives the first request. This includes the Python tool's
           waits for `hdc`. Here `hdc` is agent/simulator/hdc.py, which starts more slowly than the real one.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from figure import TABLE_HEADER
from rows import ROWS, Bench
from tools import Tool


def existing_path(text: str) -> Path:
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return Path(text).absolute()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("harmonyrun", type=existing_path, metavar="HARMONYRUN", help="a release build")
    parser.add_argument("folder", type=existing_path, metavar="FOLDER", help="a folder of runs")
    parser.add_argument(
        "--duckdb-baseline", type=existing_path, metavar="PATH", help="the script that runs DuckDB"
    )
    parser.add_argument(
        "--python-tool", type=existing_path, metavar="PATH", help="the Python tool's executable"
    )
    usual_rows = [row for row in ROWS if row != "index-cold"]
    parser.add_argument("--rows", type=lambda text: text.split(","), default=usual_rows, metavar="A,B")
    parser.add_argument("--rounds", type=int, default=3, metavar="N", help="default: 3")
    options = parser.parse_args()
    if unknown := [row for row in options.rows if row not in ROWS]:
        parser.error(f"there is no row {unknown[0]}; choose from {', '.join(ROWS)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def main(options: argparse.Namespace, scratch: Path) -> None:
    def tool(program: Path, is_python: bool) -> Tool:
        return Tool(str(program), Path(tempfile.mkdtemp(dir=scratch)), is_python)

    ours = tool(options.harmonyrun, is_python=False)
    python_tool = tool(options.python_tool, is_python=True) if options.python_tool else None
    bench = Bench(ours, python_tool, options.duckdb_baseline, options.folder, scratch, options.rounds)
    print(TABLE_HEADER, flush=True)
    for row in (row for row in ROWS if row in options.rows):
        if figures := list(ROWS[row](bench)):
            print(*figures, sep="\n", flush=True)
        else:
            print(f"Skipped {row}: there is no suitable run directly in {options.folder}.", file=sys.stderr)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(parse_options(), Path(scratch))
