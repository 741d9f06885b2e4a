"""Small traces whose every time is known, and a dataset as DuckDB sees it."""

import json

import duckdb

from tests.traces import span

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
