"""Why a text file is refused: what it is, and what to record in its place."""

import re

from spanfold.readers.input import Input
from spanfold.readers.text.csv_table import find_table

_UNMERGED = (
    "this is the {} of an unmerged llama.cpp pull request, which spanfold does not read; "
    "use a backend's own timings or live capture instead"
)

# A word that the text has, a pattern that confirms it, and the refusal.
_KNOWN = (
    (
        "Self CPU",
        r"Self CPU (?:%|time total|total)",
        "this is the table that torch's key_averages() prints, which has no nesting or timeline; "
        'save the trace with prof.export_chrome_trace("trace.json") and read that',
    ),
    (
        "Model execution time",
        r"Model execution time \(",
        "KTransformers' 'Model execution time' lines, one for each batch, are not read; "
        "keep the log up to the request's 'Performance(T/s)' line, or record a torch trace",
    ),
    (
        "t/s | Generation",
        r"Prompt: +\S+ t/s \| Generation:",
        "llama-cli printed only its rates, with no times or token counts; "
        "add -v and save both outputs (> run.log 2>&1), or use llama-bench",
    ),
    (
        "INSERT INTO",
        r"INSERT INTO \w+ \(build_commit",
        "this is llama-bench's SQL output; run it with -o json",
    ),
    (
        '"profiler"',
        r'"profiler"\s*:\s*"ggml"',
        _UNMERGED.format("scheduler profile"),
    ),
    ("proc (nsec)", "", _UNMERGED.format("graph profiler table")),
    (
        "Avg generation throughput",
        "",
        "vLLM's throughput lines are rates over an interval, not times; "
        "record a torch trace with vLLM's profiler",
    ),
    (
        "Total Time (ns)",
        r"Time ?\(%\)\W+Total Time \(ns\)",
        "this is a summary that `nsys stats` printed; "
        "read the recording itself, after `nsys export --type sqlite REPORT.nsys-rep`",
    ),
    (
        "|-- ",
        r"\|-- .{1,200}(?:\| +\d+\.\d\d +){2}\| +\d+\.\d\d",
        "these are rows of vLLM's layerwise table without its heading, which says what the columns are; "
        "copy that line too",
    ),
    (
        "Kernel_Name",
        r"Kernel_Name.{0,400}Start_Timestamp",
        "this is rocprofv3's CSV, which has the kernels without their launches; "
        "record with --output-format json",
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
    "a table of costs": ("path", "value", "unit"),
    "HyperParallel's table of estimates": ("FW_COMPUTE", "BW_COMPUTE", "RECOMPUTE"),
    "HyperParallel's table of measurements": ("time", "comp", "dp_wait"),
}


def refusal(text: str) -> str | None:
    """For the output of a profiler that is known and not read."""
    return next((cause for word, form, cause in _KNOWN if word in text and re.search(form, text)), None)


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
    return (
        "no timings found: it is not a trace, profile or log in a format that spanfold reads; "
        "check that profiling was switched on, or name the format with --from"
    )
