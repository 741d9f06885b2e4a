"""Times spanfold beside the yardstick, HolisticTraceAnalysis and DuckDB. docs/performance.md has the method.

Run it alone on a Linux machine. It prints Markdown tables.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import benchmark_inputs as inputs
import psutil

SPANFOLD = (sys.executable, "-m", "spanfold")
CORES = os.sched_getaffinity(0)
ONE_CORE = ("taskset", "--cpu-list", str(min(CORES)))
YARDSTICK = (
    "import orjson,gc,os,sys; gc.disable(); d=orjson.loads(open(sys.argv[1],'rb').read()); os._exit(0)"
)
HTA = "import sys; from hta.common.trace import parse_trace_file; parse_trace_file(sys.argv[1])"
DUCKDB = """import duckdb, sys
events = duckdb.read_json(sys.argv[1], maximum_object_size=2**31 - 1, columns={"traceEvents":
    "STRUCT(ph TEXT, cat TEXT, name TEXT, pid TEXT, tid TEXT, ts DOUBLE, dur DOUBLE, id INT8, args JSON)[]"})
events.select("unnest(traceEvents, max_depth := 2)").to_parquet(sys.argv[2], compression="zstd")"""
HEADINGS = "| wall s | range | ratio | ratio of bests | CPU s | peak MB | output MB"
OUTPUTS = {"Parquet": "parquet", "Perfetto": "pftrace", "Chrome": "json", "protobuf": "spanfold"}


@dataclass
class Case:
    title: str
    command: Sequence[str | Path]
    output: Path | None = None
    once: bool = False
    walls: list[float] = field(default_factory=list)
    cpus: list[float] = field(default_factory=list)
    peak: int = 0
    size: int = 0

    @property
    def wall(self) -> float:
        return statistics.median(self.walls)

    def run(self) -> None:
        if self.output:
            self.output.unlink(missing_ok=True)
        done = threading.Event()
        with tempfile.TemporaryFile() as log:
            began = time.perf_counter()
            process = psutil.Popen(self.command, stdout=log, stderr=log)
            threading.Thread(target=self._watch, args=(process, done)).start()
            _, status, usage = os.wait4(process.pid, 0)
            self.walls.append(time.perf_counter() - began)
            done.set()
            log.seek(0)
            if status:
                sys.exit(f"{self.title} failed:\n{log.read().decode()}")
        self.cpus.append(usage.ru_utime + usage.ru_stime)
        self.peak = max(self.peak, usage.ru_maxrss * 1024)
        self.size = self.output.stat().st_size if self.output else 0

    def _watch(self, process: psutil.Process, done: threading.Event) -> None:
        """The system knows the peak of the largest process; this finds that of all together."""
        while not done.wait(0.25):
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                self.peak = max(self.peak, sum(each.memory_info().rss for each in family))


def table(title: str, cases: list[Case], runs: int) -> dict[str, Case]:
    """Run the cases in turns, so that the machine's moods fall on all alike. Ratios are to the first."""
    for turn in range(runs):
        for case in cases:
            if not (turn and case.once):
                case.run()
    print(f"\n### {title}\n\n| {HEADINGS} |\n|---{'|--:' * 7}|")
    for case in cases:
        spread = f"{min(case.walls):.2f} to {max(case.walls):.2f}" if len(case.walls) > 1 else "one run"
        size = f"{case.size / 1e6:,.2f}" if case.size else ""
        ratio, cpu = case.wall / cases[0].wall, statistics.median(case.cpus)
        of_bests = min(case.walls) / min(cases[0].walls)
        figures = f"{case.wall:.2f} | {spread} | {ratio:.2f} | {of_bests:.2f} | {cpu:.1f}"
        print(f"| {case.title} | {figures} | {case.peak / 1e6:,.0f} | {size} |", flush=True)
    return {case.title: case for case in cases}


def convert(title: str, source: Path, output: Path) -> Case:
    return Case(title, [*SPANFOLD, "convert", source, "-o", output], output)


def grown(options: argparse.Namespace, copies: int) -> tuple[Path, Path, str]:
    seed = options.traces / "flux-diffusion.json.gz"
    plain = inputs.made(options.work / f"x{copies}.json", lambda path: inputs.grow(seed, copies, path))
    packed = inputs.made(options.work / f"x{copies}.json.gz", lambda path: inputs.compress(plain, path))
    return (
        plain,
        packed,
        f"{plain.stat().st_size / 1e6:,.0f} MB, {packed.stat().st_size / 1e6:,.2f} MB gzipped",
    )


def main_input(options: argparse.Namespace) -> None:
    work, (plain, packed, size) = options.work, grown(options, 10)
    damaged = inputs.made(work / "x10-damaged.json", lambda path: inputs.damage(plain, path))
    stored, other = work / "out.parquet", work / "other.parquet"
    cases = [
        Case("yardstick", [sys.executable, "-c", YARDSTICK, plain]),
        *(convert(f"to {name}", plain, work / f"out.{suffix}") for name, suffix in OUTPUTS.items()),
        convert("gzipped, to Parquet", packed, other),
        convert("one bad event, to Parquet", damaged, other),
        Case("one core, to Parquet", [*ONE_CORE, *SPANFOLD, "convert", plain, "-o", other], other),
        Case("summary of the Parquet", [*SPANFOLD, "summary", stored]),
        Case("diff of two Parquets", [*SPANFOLD, "diff", stored, other]),
        Case(
            "report of the Parquet", [*SPANFOLD, "report", stored, "-o", work / "out.html"], work / "out.html"
        ),
        Case("DuckDB to Parquet", [sys.executable, "-c", DUCKDB, plain, other], other, once=True),
    ]
    if options.hta_python:
        cases.append(
            Case("HolisticTraceAnalysis, parse only", [options.hta_python, "-c", HTA, plain], once=True)
        )
    found = table(f"A trace of {size}", cases, options.runs)
    usual = found["to Parquet"]
    print()
    for title in ("gzipped, to Parquet", "one bad event, to Parquet"):
        print(f"- {title}: {found[title].wall / usual.wall:.2f} times the plain, sound file")
    if (cores := len(CORES)) > 1:
        alone = found["one core, to Parquet"]
        serial = (cores * usual.wall / alone.wall - 1) / (cores - 1)
        print(f"- serial share, by Amdahl's law from 1 and {cores} cores: {serial:.0%}")


def small_input(options: argparse.Namespace) -> None:
    trace = options.traces / "mi250-toy-train.json.gz"
    cases = [Case("import pyarrow.parquet", [sys.executable, "-c", "import pyarrow.parquet"])]
    cases += [
        convert(f"to {name}", trace, options.work / f"small.{suffix}") for name, suffix in OUTPUTS.items()
    ]
    table("A trace of 220 events", cases, 3 * options.runs)


def many_ranks(options: argparse.Namespace) -> None:
    seed, output = options.traces / "nccl-train.json.gz", options.work / "ranks.pftrace"
    folder = inputs.made(options.work / "ranks", lambda path: inputs.ranks(seed, 64, path))
    table("64 ranks, merged", [convert("to Perfetto", folder, output)], 1)
    if options.perfetto_sql:
        queries = [
            "select count(*) as n from slice",
            "select sum(value) as n from stats where severity != 'info'",
        ]
        answers = subprocess.check_output([options.perfetto_sql, output, *queries]).splitlines()
        slices, losses = (json.loads(answer)[0]["n"] for answer in answers)
        print(
            f"\n- Perfetto loads {slices:,} of {64 * inputs.slices_in(seed):,} slices, with {losses} errors"
        )


def large_input(options: argparse.Namespace) -> None:
    plain, packed, size = grown(options, 100)
    outputs = {name: options.work / f"large.{suffix}" for name, suffix in OUTPUTS.items()}
    cases = [convert(f"to {name}", plain, output) for name, output in outputs.items()]
    every = [part for output in outputs.values() for part in ("-o", output)]
    table(
        f"A trace of {size}",
        [*cases, Case("gzipped, to all four", [*SPANFOLD, "convert", packed, *every])],
        1,
    )


PARTS = {"main": main_input, "small": small_input, "ranks": many_ranks, "large": large_input}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path, help="the folder of real traces")
    parser.add_argument("work", type=Path, help="a folder for inputs and outputs; 'large' needs 25 GB")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--hta-python", help="an interpreter that has HolisticTraceAnalysis")
    parser.add_argument("--perfetto-sql", help="a program that prints the JSON rows of queries on a trace")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    for part in arguments.parts:
        PARTS[part](arguments)
