"""Small traces whose every time is known, and a dataset as DuckDB sees it."""

import json

import duckdb

from tests.traces import kernel, launch, span

# No float holds these times.
BASE_NS = 1_751_410_836_000_000_001


def trace(name, rank=0, spans=1):
    events = [span(name, 10 * n + 0.002, 5, cat=name) for n in range(spans)]
    document = {"traceEvents": events, "baseTimeNanoseconds": BASE_NS, "distributedInfo": {"rank": rank}}
    return json.dumps(document).encode()


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return str(path)


def query(lake, columns="run, input, name"):
    return duckdb.sql(f"select {columns} from '{lake}/**/*.parquet' order by all").fetchall()


def files(lake):
    """Each file with what would change if it were written again."""
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in lake.rglob("*") if path.is_file()}


def night(number, attention_us=400.0, steps=5):
    """A GPU trace, recorded `number` days on, of steps that run 600 µs of GEMM and then attention."""
    events, period = [], 600 + attention_us + 100
    for step in range(steps):
        start = step * period
        events.append(span(f"ProfilerStep#{step}", start, period, cat="user_annotation"))
        for at, (name, after, length) in enumerate([("gemm", 50, 600), ("attention", 650, attention_us)]):
            events.append(launch("cudaLaunchKernel", start + 10 * (at + 1), 5, 2 * step + at + 1))
            events.append(kernel(name, start + after, length, 2 * step + at + 1))
    facts = {"baseTimeNanoseconds": BASE_NS + number * 86_400 * 10**9, "deviceProperties": [{"name": "H100"}]}
    return json.dumps({"traceEvents": events, **facts}).encode()
