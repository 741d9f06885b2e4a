"""Times spanfold beside a bare parse of its input. docs/performance.md has the method.

Run it alone on a Linux machine. It prints Markdown tables.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path

import benchmark_formats as formats
import benchmark_inputs as inputs
from benchmark_runs import Case, table

SPANFOLD = (sys.executable, "-m", "spanfold")
ONE_CORE = ("taskset", "--cpu-list", str(min(os.sched_getaffinity(0))))
YARDSTICK = (
    "import orjson,gc,os,sys; gc.disable(); d=orjson.loads(open(sys.argv[1],'rb').read()); os._exit(0)"
)
SIMDJSON = "import simdjson,os,sys; d=simdjson.Parser().load(sys.argv[1]); os._exit(0)"
HTA = "import sys; from hta.common.trace import parse_trace_file; parse_trace_file(sys.argv[1])"
DUCKDB = """import duckdb, sys
events = duckdb.read_json(sys.argv[1], maximum_object_size=2**31 - 1, columns={"traceEvents":
    "STRUCT(ph TEXT, cat TEXT, name TEXT, pid TEXT, tid TEXT, ts DOUBLE, dur DOUBLE, id INT8, args JSON)[]"})
events.select("unnest(traceEvents, max_depth := 2)").to_parquet(sys.argv[2], compression="zstd")"""
OUTPUTS = {"Parquet": "parquet", "Perfetto": "pftrace", "Chrome": "json", "protobuf": "spanfold"}
REAL = ("diff-test", "diff-control", "v100-train-memory", "flux-diffusion")
TABLES = ("step", "idle", "pass", "sync", "line", "collective", "shape")
GROWN = {"flux-diffusion": 10, "diff-control": 15, "resnet-checkpointing": 30}


def convert(title: str, source: Path, output: Path, exit_code: int = 0) -> Case:
    command = [*SPANFOLD, "convert", source, "-o", output]
    return Case(title, command, None if exit_code else output, exit_code=exit_code)


def python(title: str, code: str, *arguments: Path, once: bool = False) -> Case:
    return Case(title, [sys.executable, "-c", code, *arguments], once=once)


def seed(options: argparse.Namespace, name: str) -> Path:
    return options.shared / f"formats/kineto/traces/{name}.json.gz"


def grown(options: argparse.Namespace, name: str, copies: int) -> Path:
    return inputs.made(
        options.work / f"{name}-x{copies}.json", partial(inputs.grow, seed(options, name), copies)
    )


def size(path: Path) -> str:
    return f"{path.stat().st_size / 1e6:,.0f} MB"


def beside_the_yardstick(options: argparse.Namespace, traces: dict[str, int], runs: int) -> None:
    ratios: dict[str, list[float]] = {}
    for name, copies in traces.items():
        trace, stored = grown(options, name, copies), options.work / "out.parquet"
        cases = [
            python("yardstick", YARDSTICK, trace),
            python("simdjson, parse only", SIMDJSON, trace),
            *(
                convert(f"to {title}", trace, options.work / f"out.{suffix}")
                for title, suffix in OUTPUTS.items()
            ),
            Case("one core, to Parquet", [*ONE_CORE, *SPANFOLD, "convert", trace, "-o", stored], stored),
        ]
        table(f"{name} x{copies}, {size(trace)}", cases, runs)
        for case in cases[1:]:
            ratios.setdefault(case.title, []).append(case.wall / cases[0].wall)
        ratios.setdefault("gain from the other cores", []).append(cases[-1].wall / cases[2].wall)
    print("\n| ratio to the yardstick | geometric mean | lowest | highest |\n|---|--:|--:|--:|")
    for title, each in ratios.items():
        print(f"| {title} | {statistics.geometric_mean(each):.2f} | {min(each):.2f} | {max(each):.2f} |")


def real_traces(options: argparse.Namespace) -> None:
    beside_the_yardstick(options, dict.fromkeys(REAL, 1), 3 * options.runs)


def grown_traces(options: argparse.Namespace) -> None:
    beside_the_yardstick(options, GROWN, options.runs)


def other_paths(options: argparse.Namespace) -> None:
    work, plain = options.work, grown(options, "flux-diffusion", 10)
    packed = inputs.made(work / "packed.json.gz", partial(inputs.compress, plain))
    damaged = inputs.made(work / "damaged.json", partial(inputs.damage, plain))
    stored, other, protobuf = work / "out.parquet", work / "other.parquet", work / "out.spanfold"
    subprocess.run([*SPANFOLD, "convert", plain, "-o", protobuf], check=True)
    scan = "import sys, pyarrow, spanfold\nfor _ in pyarrow.RecordBatchReader.from_stream(%s): pass"
    cases = [
        python("yardstick", YARDSTICK, plain),
        convert("to Parquet", plain, stored),
        convert("gzipped, to Parquet", packed, other),
        convert("one bad event, to Parquet", damaged, other),
        python("every record of the .spanfold", scan % "spanfold.read(sys.argv[1])", protobuf),
    ]
    table(f"A trace of {size(plain)}", cases, options.runs)


def answers(options: argparse.Namespace) -> None:
    """Each of `--against`'s jobs runs beside ours, on the Parquet file that it wrote itself."""
    trace, page = grown(options, "resnet-checkpointing", 30), options.work / "out.html"
    small = inputs.made(options.work / "small-ranks", partial(inputs.ranks, seed(options, "triton"), 512))
    programs = {"": SPANFOLD}
    if options.against:
        programs[", earlier release"] = ("env", f"PYTHONPATH={options.against}/converters", *SPANFOLD)
    cases = []
    for number, (whose, program) in enumerate(programs.items()):
        stored = options.work / f"answers-{number}.parquet"
        jobs = {
            "convert to Parquet": ("convert", trace, "-o", stored),
            "summary": ("summary", stored),
            "diff": ("diff", stored, stored),
            "report": ("report", stored, "-o", page),
            "summary of 512 small ranks": ("summary", small),
        }
        if not whose:
            jobs["sql, a sum by basis"] = (
                "sql",
                stored,
                "select basis, sum(counted_ns) from records group by 1",
            )
            jobs |= {f"--by {by}": ("summary", stored, "--by", by) for by in TABLES}
        cases += [Case(title + whose, [*program, *job]) for title, job in jobs.items()]
    table(f"Answers about a trace of {size(trace)}", cases, options.runs)


def peers(options: argparse.Namespace) -> None:
    plain, output = grown(options, "flux-diffusion", 10), options.work / "out.parquet"
    cases = [
        convert("spanfold to Parquet", plain, output),
        python("DuckDB to Parquet", DUCKDB, plain, output),
    ]
    if hta := os.environ.get("SPANFOLD_HTA_PYTHON"):
        cases.append(Case("HolisticTraceAnalysis, parse only", [hta, "-c", HTA, plain]))
    table("Other tools", cases, 1)


def other_formats(options: argparse.Namespace) -> None:
    work, samples, output = options.work, options.shared / "formats", options.work / "out.parquet"
    sample = samples / "nsys/samples/two-ranks-nccl-before.sqlite.gz"
    export = inputs.made(work / "nsys.sqlite", partial(formats.grow_nsys, sample, 3_000_000))
    fetch = Case("SELECT * and fetchall", [sys.executable, formats.__file__, export])
    table("Nsight Systems, 3 million events", [fetch, convert("to Parquet", export, output)], options.runs)

    sample = samples / "rocpd/samples/mi300x-gemm_results.db.gz"
    rocpd = inputs.made(work / "rocpd.db", partial(formats.grow_rocpd, sample, 2_000_000))
    fetch = Case("SELECT * and fetchall", [sys.executable, formats.__file__, rocpd])
    table("rocpd, 2 million events", [fetch, convert("to Parquet", rocpd, output)], options.runs)

    trace = grown(options, "flux-diffusion", 9)
    sample = samples / "xplane/samples/tensorflow-v100-bert.xplane.pb.gz"
    xplane = inputs.made(work / "grown.xplane.pb", partial(formats.grow_xplane, sample, 2_000_000))
    sample = samples / "rocprof/samples/mi350-pytorch-kernels.json.gz"
    rocprof = inputs.made(work / "rocprof.json", partial(formats.grow_rocprof, sample, 2_000_000))
    subprocess.run([*SPANFOLD, "convert", trace, "-o", work / "grown.pftrace"], check=True)
    sources = {"Kineto": trace, "XPlane": xplane, "Perfetto": work / "grown.pftrace", "rocprofv3": rocprof}
    cases = [convert(f"{title}, {size(path)}", path, output) for title, path in sources.items()]
    table("2 million events, to Parquet", cases, options.runs)

    log = inputs.made(work / "timings.log", partial(inputs.timing_lines, 100_000_000))
    totals = inputs.made(work / "totals.parquet", partial(inputs.totals, 2_000_000))
    cases = [
        convert(f"a log of timing lines, {size(log)}, to Parquet", log, output),
        convert("2 million totals, to Perfetto", totals, work / "out.pftrace"),
    ]
    table("Totals", cases, 1)


def viewer(options: argparse.Namespace) -> None:
    trace, output = grown(options, "flux-diffusion", 1), options.work / "out.pftrace"
    subprocess.run([*SPANFOLD, "convert", trace, "-o", output], check=True)
    cases = [
        Case(title, [options.shared / "tools/perfetto-sql", path, "select count(*) from slice"])
        for title, path in (("the JSON", trace), ("our .pftrace", output))
    ]
    table("Loading in Perfetto's trace processor", cases, options.runs)


def odd_shapes(options: argparse.Namespace) -> None:
    work, converting, summing = options.work, [], []
    for shape in inputs.SHAPES:
        trace = inputs.made(work / f"{shape}.json", partial(inputs.shaped, shape, 1_000_000))
        refused = 2 * (shape == "a thread each")
        converting.append(convert(shape + ", refused" * bool(refused), trace, work / "out.parquet", refused))
        summing += [] if refused else [Case(shape, [*SPANFOLD, "summary", trace])]
    tiny = inputs.made(work / "tiny-ranks", partial(inputs.ranks, seed(options, "multi-stream-sync"), 200))
    converting.append(convert("200 tiny ranks", tiny, work / "out.parquet"))
    table("A million events, to Parquet", converting, options.runs)
    table("A million events, summary", summing, options.runs)


def small_input(options: argparse.Namespace) -> None:
    trace = seed(options, "mi250-toy-train")
    cases = [Case("import pyarrow.parquet", [sys.executable, "-c", "import pyarrow.parquet"])]
    cases += [
        convert(f"to {name}", trace, options.work / f"small.{suffix}") for name, suffix in OUTPUTS.items()
    ]
    table("A trace of 220 events", cases, 3 * options.runs)


def many_ranks(options: argparse.Namespace) -> None:
    trace, output = seed(options, "nccl-train"), options.work / "ranks.pftrace"
    folder = inputs.made(options.work / "ranks", lambda path: inputs.ranks(trace, 64, path))
    table("64 ranks, merged", [convert("to Perfetto", folder, output)], 1)
    queries = [
        "select count(*) as n from slice",
        "select sum(value) as n from stats where severity != 'info'",
    ]
    answers = subprocess.check_output([options.shared / "tools/perfetto-sql", output, *queries]).splitlines()
    slices, losses = (json.loads(answer)[0]["n"] for answer in answers)
    print(f"\n- Perfetto loads {slices:,} of {64 * inputs.slices_in(trace):,} slices, with {losses} errors")


def many_runs(options: argparse.Namespace) -> None:
    for count in (1_000, 10_000):
        make = partial(inputs.nights, seed(options, "mi250-toy-train"), count)
        folder = inputs.made(options.work / f"nights-{count}", make)
        cases = [
            Case("trend", [*SPANFOLD, "trend", folder, "--over", "night"]),
            Case("summary --by run", [*SPANFOLD, "summary", folder, "--by", "run"]),
        ]
        table(f"{count:,} runs of 220 events", cases, 1)


def large_input(options: argparse.Namespace) -> None:
    plain = grown(options, "flux-diffusion", 100)
    outputs = {name: options.work / f"large.{suffix}" for name, suffix in OUTPUTS.items() if name != "Chrome"}
    cases = [convert(f"to {name}", plain, output) for name, output in outputs.items()]
    stored = outputs["Parquet"]
    cases.append(Case("summary of the Parquet", [*SPANFOLD, "summary", stored]))
    cases.append(Case("diff of two Parquets", [*SPANFOLD, "diff", stored, stored]))
    table(f"A trace of {size(plain)}", cases, 1)


PARTS = {
    "real": real_traces,
    "grown": grown_traces,
    "paths": other_paths,
    "answers": answers,
    "formats": other_formats,
    "shapes": odd_shapes,
    "viewer": viewer,
    "small": small_input,
    "ranks": many_ranks,
    "runs": many_runs,
    "large": large_input,
    "peers": peers,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path, help="the folder of real samples and tools")
    parser.add_argument("work", type=Path, help="a folder for inputs and outputs; 'large' needs 25 GB")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--against", type=Path, help="a checkout of an earlier release, for 'answers'")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled
    for part in arguments.parts:
        PARTS[part](arguments)
