"""The speed table: every row beside its peer, as Markdown. It needs Linux.

Run it with a Python that has duckdb. A peer that is not named is left out, and both read only format 1.0.
It deletes FOLDER/.index and FOLDER/.exported. Contenders take turns; a time is the median of the rounds, and
memory the highest peak. The ratio is the peer's figure over ours.

index      `compact` from nothing, and DuckDB to Parquet, as whole processes.
sql        Tokens by day, as whole processes: ours with its index, DuckDB over the JSONL.
questions  The baseline's three questions, summed. DuckDB's is the time that it prints for each, over its own
           Parquet. Ours is the time that /sql prints in a viewer that has served Home, less that of `SELECT 1`,
           which is the check that no run has changed. Where the page prints no milliseconds, it is the whole request.
otlp       `export otlp --again`, with logs and metrics, to a sink that takes each request at once.
view-run   Launch until the first page has arrived, for a copy of one run.
view-root  The same for the indexed FOLDER, of which the Python tool shows only the newest run. Then our
           peak memory after Home, History, Costs and a search.
browser    Navigation until a run of 2,000 steps has loaded and drawn another step's picture: ours after an
           arrow key, the Python tool's after a click. Then 40 more keys for ours. The run repeats the steps
           of a format 1.0 run in FOLDER. It needs `npm ci` and Chromium, whose own start is not counted.
step       A recorded run of 102 steps less one of 2, each from its first model request to its end, with the
           same simulated phone and actions. Child processes are not counted, which leaves out every `hdc`
           that the Python tool starts.
step-a11y  The same without pictures for the model.
launch     Launch until the model has the first request. Here the Python tool does wait for its `hdc`, which
           is agent/simulator/hdc.py and so starts more slowly than the real one.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from figure import HEAD
from rows import ROWS, Bench
from tools import Tool


def existing(text: str) -> Path:
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return Path(text).absolute()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("harmonyrun", type=existing, metavar="HARMONYRUN", help="a release build")
    parser.add_argument("folder", type=existing, metavar="FOLDER", help="a folder of runs")
    parser.add_argument("--duckdb-baseline", type=existing, metavar="PATH", help="the baseline's script")
    parser.add_argument("--python-tool", type=existing, metavar="PATH", help="the Python tool's program")
    parser.add_argument("--rows", type=lambda text: text.split(","), default=list(ROWS), metavar="A,B")
    parser.add_argument("--rounds", type=int, default=3, metavar="N", help="default: 3")
    options = parser.parse_args()
    if unknown := [row for row in options.rows if row not in ROWS]:
        parser.error(f"there is no row {unknown[0]}; choose from {', '.join(ROWS)}")
    if options.rounds < 1:
        parser.error("it takes at least one round")
    return options


def main(options: argparse.Namespace, scratch: Path) -> None:
    def tool(program: Path, is_python: bool) -> Tool:
        return Tool(str(program), Path(tempfile.mkdtemp(dir=scratch)), is_python)

    ours = tool(options.harmonyrun, is_python=False)
    python_tool = tool(options.python_tool, is_python=True) if options.python_tool else None
    bench = Bench(ours, python_tool, options.duckdb_baseline, options.folder, scratch, options.rounds)
    print(HEAD, flush=True)
    for row in (row for row in ROWS if row in options.rows):
        if figures := list(ROWS[row](bench)):
            print(*figures, sep="\n", flush=True)
        else:
            print(f"Left out {row}: no run directly in {options.folder} suits it.", file=sys.stderr)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(parse_options(), Path(scratch))
