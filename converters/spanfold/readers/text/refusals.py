"""Why a file is refused: what it is, and how to get something that spanfold reads."""

import re
from collections.abc import Iterator

from spanfold.readers.input import Input
from spanfold.readers.text.csv_table import find_table

_TORCH = 'save a trace with torch.profiler\'s export_chrome_trace("trace.json")'
_NSYS = "record with `nsys profile`, and give the file of `nsys export --type sqlite REPORT.nsys-rep`"
_PYTHON = "record Chrome JSON, as VizTracer and `py-spy record --format chrometrace` do"
_OWN_TABLE = "save the figures as CSV with the columns path,value,unit"
_UNPACK = "unpack it, and give the profiles inside"
_BACKEND = "use a backend's own timings or live capture"

# Lines that hold timings and are not read: a word that they have, a pattern that confirms it, what they are,
# and what to do.
_TIMINGS = (
    ("Self CPU", r"Self CPU (?:%|time total|total)", "the table that torch's key_averages() prints", _TORCH),
    ("DeepSpeed Flops Profiler", "", "the report of DeepSpeed's flops profiler", _TORCH),
    (
        "Model execution time",
        r"Model execution time \(",
        "KTransformers' 'Model execution time' for each batch",
        "keep the log up to the request's 'Performance(T/s)' line, or record a torch trace",
    ),
    ("INSERT INTO", r"INSERT INTO \w+ \(build_commit", "llama-bench's SQL output", "run it with -o json"),
    (
        '"profiler"',
        r'"profiler"\s*:\s*"ggml"',
        "the scheduler profile of an unmerged llama.cpp pull request",
        _BACKEND,
    ),
    ("proc (nsec)", "", "the graph profiler table of an unmerged llama.cpp pull request", _BACKEND),
    ("Total Time (ns)", r"Time ?\(%\)\W+Total Time \(ns\)", "a summary that `nsys stats` printed", _NSYS),
    ("== Profiling result:", "", "nvprof's report", _NSYS),
    ("Speed Of Light", "", "Nsight Compute's report", _NSYS),
    (
        "Kernel_Name",
        r"Kernel_Name.{0,400}Counter_Name|Counter_Name.{0,400}Kernel_Name",
        "rocprofv3's hardware counters",
        "give the files that --kernel-trace writes",
    ),
    (
        "Serving Benchmark Result",
        "",
        "the result of a serving benchmark",
        "record a torch trace of the server",
    ),
    ("tottime", r"ncalls +tottime", "the table that cProfile prints", _PYTHON),
    ("Performance counter stats", "", "the report of `perf stat`", _OWN_TABLE),
    (
        "Average inference time",
        r"Average inference time cost",
        "onnxruntime_perf_test's report",
        "run it with -p FILE",
    ),
    ("Dumping statistics report", "", "the report of OpenVINO's benchmark_app", _OWN_TABLE),
    ("cooling_down = ", "", "the report of ncnn's benchmark", _OWN_TABLE),
)
# These say what a file is only if nothing else in it is read.
_SIGNS = (
    (
        "t/s | Generation",
        r"Prompt: +\S+ t/s \| Generation:",
        "llama-cli's line of rates, with no times or token counts",
        "add -v and save both outputs (> run.log 2>&1), or use llama-bench",
    ),
    (
        "Avg generation throughput",
        "",
        "vLLM's log of throughput, with rates over an interval and no times",
        "record a torch trace with vLLM's profiler",
    ),
    (
        "|-- ",
        r"\|-- .{1,200}(?:\| +\d+\.\d\d +){2}\| +\d+\.\d\d",
        "vLLM's layerwise table without its heading",
        "copy that line too, as it says what the columns are",
    ),
    ("GFLOPS (", r"\d x +\d+: \w+ +\S+ GFLOPS \(", "whisper-bench's table of rates", "run it with -w 0"),
    ("whisper_model_load", "", "a whisper.cpp log without its timings", "save both outputs (> run.log 2>&1)"),
    ("llama_model_loader:", "", "a llama.cpp log without its timings", "save it to its end, with --perf"),
    ("[cdf", "", "a part of LiteRT's operator profile", "copy it from `Run Order` to `Timings`"),
    (
        "TensorRT.trtexec",
        "",
        "a trtexec log of no timed run",
        "check that it passed, without --skipInference",
    ),
)
# Files that are known by how they start.
_STARTS = (
    (
        rb"PK\x03\x04.{26}(?:\[Content_Types\]|xl/|_rels/|docProps/)",
        "an Office document",
        "save the table as CSV",
    ),
    (
        rb"PK\x03\x04.{26}[\w.-]{1,200}/data\.pkl|\x80[\x02-\x05][\x95}\]c(]",
        "a pickle or PyTorch checkpoint",
        _TORCH,
    ),
    (rb"PK\x03\x04|.{257}ustar[ \0]", "an archive", _UNPACK),
    (rb"\xfd7zXZ|BZh\d1AY|7z\xbc\xaf|Rar!\x1a", "compressed with xz, bzip2, 7-Zip or RAR", _UNPACK),
    (rb"version https://git-lfs", "a Git LFS pointer", "fetch the file with `git lfs pull`"),
    (rb"GGUF", "a GGUF model", "time it with llama-bench"),
    (rb".{4}TFL3", "a LiteRT model", "time it with `benchmark_model --enable_op_profiling=true`"),
    (rb".{4}ET\d\d", "an ExecuTorch program", "run it with ETDump enabled, and give the .etdp file"),
    (rb"[fp]trt", "a TensorRT engine", "time it with `trtexec --loadEngine=FILE --dumpProfile`"),
    (rb"NVR\0", "an Nsight Compute report", _NSYS),
    (rb"PERFILE2", "Linux perf's recording of samples", "record a timeline as Perfetto or Chrome JSON"),
    (rb"[{\xfb][)\xa9]\x03", "cProfile's statistics", _PYTHON),
    (
        rb".{21}\x1a\x0dbrain\.Event",
        "a TensorBoard event file",
        "give the .xplane.pb file under plugins/profile",
    ),
    (rb"\s*\{.{0,999}speedscope\.app/file-format", "a speedscope profile", _PYTHON),
    (
        rb'\s*\{\s*"nodes"\s*:\s*\[.{0,99}"callFrame"',
        "a V8 CPU profile",
        "record trace events as Chrome JSON",
    ),
    (rb'\s*\{\s*"schema"\s*:\s*"[\d.]+(?:-chakra[\d.]+)?",\s*"pid"', "PyTorch's execution trace", _TORCH),
    (
        rb"\x89PNG|\xff\xd8\xff|%PDF|\s*<(?i:!doctype html|html)",
        "a picture, PDF or web page",
        "give its source",
    ),
)
_FOLDED = re.compile(rb"(?=[^\n]*;)(?:[^\n]*\S \d+(?:\r?\n|\Z)){1,20}+(?:\Z|[^\n]* \d+\r?\n)")

QNN_EVENTS = (
    *("Msg Timestamp", "Message", "Time", "Unit of Measurement"),
    *("Timing Source", "Event Level", "Event Identifier"),
)
_TABLES = {
    "QNN's profile CSV": QNN_EVENTS,
    "OpenCL's cl_profiling.csv": ("op name", "kernel name", "global size"),
    "the table of ExecuTorch's Inspector": ("event_block_name", "event_name", "is_delegated_op"),
    "rocprofv3's kernel trace": ("Kernel_Name", "Agent_Id", "Start_Timestamp", "End_Timestamp"),
    "a table of costs": ("path", "value", "unit"),
    "HyperParallel's table of estimates": ("FW_COMPUTE", "BW_COMPUTE", "RECOMPUTE"),
    "HyperParallel's table of measurements": ("time", "comp", "dp_wait"),
}


def _found(text: str, known: tuple[tuple[str, str, str, str], ...]) -> Iterator[tuple[int, str, str]]:
    for word, form, what, advice in known:
        if (at := text.find(word)) >= 0 and re.search(form, text):
            yield text.count("\n", 0, at), what, advice


def _not_read(what: str, advice: str) -> str:
    return f"this is {what}, which spanfold does not read; {advice}"


def refusal(text: str) -> str | None:
    """For the output of a program that is known and not read."""
    return next((_not_read(what, advice) for _, what, advice in _found(text, _TIMINGS + _SIGNS)), None)


def unread_timings(text: str) -> list[tuple[int, str]]:
    """Each kind of timings in `text` that is not read, after the number of lines before it."""
    return [(before, what) for before, what, _ in _found(text, _TIMINGS)]


def by_start(head: bytes) -> str | None:
    """For a file that its first bytes show to be no log, though it may have one inside."""
    known = (_not_read(what, advice) for form, what, advice in _STARTS if re.match(form, head, re.DOTALL))
    return next(known, None)


def incomplete_table(text: str) -> str | None:
    """For a CSV table that has all but one of the columns by which it is known."""
    for table, columns in _TABLES.items():
        for missing in columns:
            found = find_table(text, [name.lower() for name in columns if name != missing])
            if found and missing.lower() not in found.columns:
                return f"line {found.line}: {lacks(table, missing)}"
    return None


def lacks(table: str, column: str) -> str:
    return f"this looks like {table}, but it has no column {column!r}; restore it, or save the table again"


def unknown(source: Input) -> str:
    if b"Written by spanfold" in source.head or _FOLDED.match(source.head):
        return "pprof profiles and folded stacks cannot be read back; give what this was made from"
    if source.name.lower().endswith(".toml"):
        return "TOML is no profile; give a model description to `spanfold estimate`"
    return "spanfold does not recognise this file; its README lists the formats that it reads"
