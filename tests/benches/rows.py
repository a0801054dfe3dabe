"""The measurement behind each row of table.py. The comment at the top of table.py says what each row counts."""

import json
import math
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from figure import Figure
from long_run import is_repeatable, lengthen
from loopback import serving
from measure import Measurement, measure_command, medians, peak_megabytes, run_interleaved
from scrolling import LONG_RUN, SHORT_RUN, cpu_ms_per_step, scroll
from tools import Tool
from viewing import Viewer, seconds_to_first_page, viewing

MAX_MEGABYTES = 1000
STEPS_IN_BROWSER = 2000
QUERIES = [
    """SELECT local_day(started_at), sum(input_tokens), sum(output_tokens) FROM llm_calls
       GROUP BY 1 ORDER BY 1""",
    "SELECT case_id, count(*) FROM runs WHERE status IN ('failed', 'error') GROUP BY 1 ORDER BY 2 DESC",
    "SELECT op, percentile_cont(duration_ms, 0.95) FROM device_ops GROUP BY 1 ORDER BY 2 DESC",
]


@dataclass
class Bench:
    ours: Tool
    python_tool: Tool | None
    duckdb_baseline: Path | None
    folder: Path
    scratch: Path
    rounds: int

    @property
    def tools(self) -> list[Tool]:
        return [self.ours, self.python_tool] if self.python_tool else [self.ours]

    def harmonyrun(self, *arguments: str | Path) -> Measurement:
        return measure_command([self.ours.program, *arguments], self.ours.variables, self.scratch)

    def duckdb(self, *arguments: str | Path) -> list[Callable[[], Measurement]]:
        """Returns a list with one function that runs DuckDB, or an empty list if no baseline script was given."""
        baseline = self.duckdb_baseline
        return [lambda: measure_command([sys.executable, baseline, *arguments])] if baseline else []

    def duckdb_parquet(self) -> Path:
        """Returns the folder of DuckDB's own Parquet files, and writes them if they do not exist yet."""
        parquet = self.scratch / "parquet"
        if not parquet.exists():
            for convert in self.duckdb("convert", self.folder, parquet):
                convert()
        return parquet

    def update_index(self) -> None:
        self.harmonyrun("compact", self.folder)

    def single_runs(self) -> Iterator[Path]:
        return (run for run in sorted(self.folder.iterdir()) if (run / "trace.jsonl").exists())


def time_and_memory(
    name: str, results: Sequence[Sequence[Measurement]], faster: float, smaller: float | None = None
) -> Iterator[Figure]:
    yield Figure(
        name,
        "s",
        medians([[measurement.seconds for measurement in measurements] for measurements in results]),
        faster,
    )
    peaks = [max(measurement.megabytes for measurement in measurements) for measurements in results]
    yield Figure(f"{name}: peak memory", "MB", peaks, smaller, under=MAX_MEGABYTES)


def index(bench: Bench) -> Iterator[Figure]:
    def ours() -> Measurement:
        shutil.rmtree(bench.folder / ".index", ignore_errors=True)
        return bench.harmonyrun("compact", bench.folder)

    results = run_interleaved(
        [ours, *bench.duckdb("convert", bench.folder, bench.scratch / "parquet")], bench.rounds
    )
    yield from time_and_memory("Build the index from nothing", results, faster=2, smaller=2)


def index_cold(bench: Bench) -> Iterator[Figure]:
    def from_disk(index: Callable[[], Measurement]) -> Measurement:
        os.sync()
        Path("/proc/sys/vm/drop_caches").write_text("3")
        return index()

    def ours() -> Measurement:
        shutil.rmtree(bench.folder / ".index", ignore_errors=True)
        return bench.harmonyrun("compact", bench.folder)

    indexers = [ours, *bench.duckdb("convert", bench.folder, bench.scratch / "parquet")]
    results = run_interleaved([partial(from_disk, index) for index in indexers], bench.rounds, warm_up=False)
    yield from time_and_memory("Build the index with a cold file cache", results, faster=1.5)


def sql(bench: Bench) -> Iterator[Figure]:
    def ours() -> Measurement:
        return bench.harmonyrun("sql", "SELECT * FROM tokens_by_day", "--from", bench.folder)

    bench.update_index()
    results = run_interleaved([ours, *bench.duckdb("tokens", bench.duckdb_parquet())], bench.rounds)
    yield from time_and_memory("`sql`, tokens by day", results, faster=3)


def seconds_to_answer(viewer: Viewer, query: str) -> float:
    began = time.perf_counter()
    page = viewer.page("/sql?" + urlencode({"q": query}))
    whole_request = time.perf_counter() - began
    if not (summary := re.search(r'id="result-size">([^<]*)', page)):
        sys.exit(f"The viewer did not answer {query}")
    # The page rounds a time of one second or more too much, so the time of the whole request is used then.
    printed = re.search(r"· ([\d.]+) ms", summary[1])
    return float(printed[1]) / 1000 if printed else whole_request


def queries(bench: Bench) -> Iterator[Figure]:
    def ours() -> float:
        with viewing(bench.ours, bench.folder) as viewer:
            viewer.page()
            checking = statistics.median(seconds_to_answer(viewer, "SELECT 1") for _ in range(5))
            return sum(seconds_to_answer(viewer, query) - checking for query in QUERIES)

    def duckdb_seconds(ask: Callable[[], Measurement]) -> float:
        return sum(map(float, re.findall(r"([\d.]+) s .*: \d+ rows", ask().output)))

    bench.update_index()
    others: list[Callable[[], float]] = [
        partial(duckdb_seconds, ask) for ask in bench.duckdb("parquet", bench.duckdb_parquet())
    ]
    results = run_interleaved([ours, *others], bench.rounds)
    yield Figure("Three queries, engine time", "s", medians(results), 1)


def first_pages(bench: Bench, path: Path) -> list[float]:
    return medians(
        run_interleaved([partial(seconds_to_first_page, tool, path) for tool in bench.tools], bench.rounds)
    )


def view_run(bench: Bench) -> Iterator[Figure]:
    if source := next(bench.single_runs(), None):
        # The run is copied so that the viewer does not find the parent folder's index.
        run = shutil.copytree(source, bench.scratch / "one" / source.name)
        yield Figure("`view` of one run, launch to first page", "s", first_pages(bench, run), 20)


def view_root(bench: Bench) -> Iterator[Figure]:
    bench.update_index()
    yield Figure("`view` of the indexed root, launch to Home", "s", first_pages(bench, bench.folder), 10)
    with viewing(bench.ours, bench.folder) as viewer:
        for path in ["/", "/history", "/costs", "/search?q=cart"]:
            viewer.page(path)
        peak = peak_megabytes(viewer.pid)
    yield Figure("`view` of the indexed root: peak memory", "MB", [peak], under=MAX_MEGABYTES)


def browser(bench: Bench) -> Iterator[Figure]:
    def visit(tool: Tool) -> Any:
        script, kind = Path(__file__).with_name("usable.js"), "python" if tool.is_python else "ours"
        # Each visit starts a new viewer, because HarmonyRun's viewer caches the runs that it has read.
        with viewing(tool, run) as viewer:
            command = ["node", str(script), kind, viewer.address, str(STEPS_IN_BROWSER)]
            return json.loads(subprocess.check_output(command, timeout=600))

    if not (source := next(filter(is_repeatable, bench.single_runs()), None)):
        return
    run = bench.scratch / "long" / source.name
    lengthen(source, run, STEPS_IN_BROWSER)
    # The Python tool serves no icon, and usable.js treats any failed request as an error.
    (run / "favicon.ico").touch()
    results = run_interleaved([partial(visit, tool) for tool in bench.tools], bench.rounds, warm_up=False)
    seconds = medians([[result["seconds"] for result in visits] for visits in results])
    yield Figure(f"A {STEPS_IN_BROWSER:,}-step run, usable in Chromium", "s", seconds, 30)
    presses = [sorted(result["presses"]) for result in results[0]]
    yield Figure("An arrow key in that run: median", "ms", [statistics.median(medians(presses))])
    slow = [times[math.ceil(len(times) * 0.95) - 1] for times in presses]
    yield Figure("An arrow key in that run: 95th percentile", "ms", [statistics.median(slow)])


def step(bench: Bench, mode: str, ratio: float) -> Iterator[Figure]:
    def cpu_ms(tool: Tool) -> float:
        short, long = (scroll(tool, bench.ours.program, steps, mode) for steps in (SHORT_RUN, LONG_RUN))
        return cpu_ms_per_step(short, long)

    results = run_interleaved([partial(cpu_ms, tool) for tool in bench.tools], bench.rounds, warm_up=False)
    yield Figure(f"Own CPU time per step, `{mode}`", "ms", medians(results), ratio)


def launch(bench: Bench) -> Iterator[Figure]:
    def seconds(tool: Tool) -> float:
        return scroll(tool, bench.ours.program, SHORT_RUN).seconds_to_first_request

    results = run_interleaved([partial(seconds, tool) for tool in bench.tools], bench.rounds)
    yield Figure("Launch to first model request", "s", medians(results), 20)


def otlp(bench: Bench) -> Iterator[Figure]:
    def export() -> Measurement:
        try:
            return bench.harmonyrun("export", "otlp", bench.folder, "--again", "--endpoint", endpoint)
        finally:
            shutil.rmtree(bench.folder / ".exported", ignore_errors=True)

    def spans_per_second(measurement: Measurement) -> float:
        spans = re.search(r"(\d[\d,]*) spans?", measurement.output) or sys.exit(
            f"No spans in: {measurement.output}"
        )
        return int(spans[1].replace(",", "")) / measurement.seconds

    with serving(lambda _: b"", "application/x-protobuf") as endpoint:
        [measurements] = run_interleaved([export], bench.rounds)
    rate = statistics.median(map(spans_per_second, measurements))
    yield Figure("`export otlp`", "spans/s", [rate], at_least=50_000)
    yield Figure(
        "`export otlp`: peak memory", "MB", [max(measurement.megabytes for measurement in measurements)]
    )


# A child process's peak memory is at least this script's memory when it starts the child. The rows that report
# peak memory therefore come first, while this script is still small.
ROWS: dict[str, Callable[[Bench], Iterator[Figure]]] = {
    "index": index,
    "index-cold": index_cold,
    "sql": sql,
    "queries": queries,
    "otlp": otlp,
    "view-run": view_run,
    "view-root": view_root,
    "browser": browser,
    "step": partial(step, mode="both", ratio=5),
    "step-a11y": partial(step, mode="a11y", ratio=20),
    "launch": launch,
}
