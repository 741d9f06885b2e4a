"""Writes fixtures/v1.2 from the rows below, which the tests compare those files with.

Releases 1.0 and 1.1 wrote fixtures/v1 and fixtures/v1.1 from the earlier headers and rows. The files stand
for what users have archived, so this never replaces one. Needs `buf`.
"""

import json
import subprocess
from pathlib import Path
from typing import Any

import pyarrow as pa

from spanfold.model.columns import SCHEMA, compact_batch
from spanfold.model.header import header_from_json
from spanfold.model.spool import Spool

ROOT = Path(__file__).parent.parent
BASE = 1_751_410_836_000_000_000

HEADER = {
    "format": "spanfold",
    "formatVersion": "1.0",
    "sources": [
        {
            "id": "trace", "producer": "kineto", "dialect": "json", "clock": "unix", "name": "rank-3.json",
            "rank": 3, "baseTimeNs": "1751410836000000000", "offsetNs": "-7",
            "metadata": '{"schemaVersion":1}',
            "metadataEvents": ['{"ph":"M","name":"process_name","pid":9,"ts":1.5,"args":{"name":"python"}}'],
            "warnings": [
                {"code": "cut-short", "message": "it is cut short", "place": "line 9", "count": "2"}
            ],
            "cuts": ["steps 5"],
        },
        {"id": "sums", "producer": "qnn", "clockMhz": 1497.5},
    ],
    "tracks": [
        {"sourceId": "trace", "name": "python", "pid": "9", "labels": "CPU"},
        {"id": 1, "parentId": 0, "sourceId": "trace", "name": "main", "pid": "9", "tid": '"main"'},
        {"id": 2, "sourceId": "trace", "name": "GPU 0", "pid": "0"},
        {"id": 3, "parentId": 2, "sourceId": "trace", "name": "stream 7", "pid": "0", "tid": "7"},
        {"id": 4, "sourceId": "sums", "name": "HTP"},
        {"id": 5, "parentId": 4, "sourceId": "sums", "name": "HVX"},
    ],
}  # fmt: skip

HOST = {"source_id": "trace", "rank": 3, "step": 5, "track_id": 1, "process": "python", "thread": "main"}
GPU = HOST | {"track_id": 3, "process": "GPU 0", "thread": "stream 7"}
HVX = {"source_id": "sums", "track_id": 5, "process": "HTP", "thread": "HVX"}
SPAN = {"kind": "span", "relation": "part", "basis": "wall", "calls": 1, "phase": "X"}
FLOW = {"kind": "flow", "name": "ac2g", "category": "ac2g", "flow_id": 77}
TOTAL = {"kind": "total", "relation": "part", "basis": "device"}

_GIVEN = [
    HOST | SPAN | {"id": 0, "name": "aten::mm", "category": "cpu_op", "role": "operator",
                   "start_ns": BASE + 1, "duration_ns": 1000, "self_ns": 700, "shape": "[[2, 3], []]",
                   "args": '{"Input Dims": [[2, 3], []], "big": 18446744073709551615, "x": 1.10}'},
    HOST | SPAN | {"id": 1, "parent_id": 0, "name": "cudaLaunchKernel", "role": "runtime",
                   "start_ns": BASE + 101, "duration_ns": 300, "self_ns": 300, "correlation_id": 77},
    HOST | FLOW | {"id": 2, "parent_id": 1, "phase": "s", "start_ns": BASE + 101},
    HOST | {"kind": "instant", "id": 3, "parent_id": 0, "name": "größe \U0001f9ee \"\\\n", "phase": "i",
            "start_ns": BASE + 503, "extra": '{"s":"t"}'},
    HOST | {"kind": "counter", "id": 4, "name": "memory", "phase": "C", "start_ns": BASE + 601,
            "args": '{"used": 3, "free": 0.5}'},
    GPU | SPAN | {"id": 5, "launch_id": 1, "name": "gemm", "role": "kernel", "basis": "device",
                  "start_ns": BASE + 701, "duration_ns": 99, "self_ns": 99, "correlation_id": 77},
    GPU | FLOW | {"id": 6, "parent_id": 5, "origin_id": 1, "phase": "f", "start_ns": BASE + 701,
                  "extra": '{"bp":"e"}'},
    HOST | SPAN | {"id": 7, "name": "never ended", "phase": "B", "start_ns": BASE + 2001},
    HOST | {"kind": "other", "id": 9, "name": "", "phase": "O", "args": "[1, 2]"},
    HVX | TOTAL | {"id": 0, "name": "execute", "role": "stage", "duration_ns": 900, "self_ns": 900,
                   "calls": 3, "cycles": 2**53 + 1, "self_cycles": 2**53 - 39, "tokens": 12, "step": 0},
    HVX | TOTAL | {"id": 1, "parent_id": 0, "name": "conv", "role": "operator", "op": "Conv2d", "layer": 0,
                   "cycles": 40, "self_cycles": 40, "bytes": 2**40},
    HVX | TOTAL | {"id": 2, "parent_id": 0, "name": "slowest", "relation": "alternative", "duration_ns": 400},
    HVX | TOTAL | {"id": 3, "parent_id": 2, "name": "shard", "relation": "parallel", "duration_ns": 390,
                   "self_ns": 390},
    HVX | TOTAL | {"id": 4, "parent_id": 0, "name": "prefetch", "relation": "overlap", "basis": "cpu",
                   "duration_ns": 0, "self_ns": 0},
    HVX | TOTAL | {"id": 5, "name": "estimate", "basis": "predicted", "cost": 0.1, "cost_unit": "score"},
    HVX | SPAN | {"id": 6, "name": "q::Add", "basis": "device", "phase": None, "start_cycle": 10, "cycles": 5,
                  "self_cycles": 5},
    HVX | {"kind": "counter", "id": 7, "name": "VTCM", "track_id": 4, "thread": None, "start_cycle": 12,
           "value": -2.5},
]  # fmt: skip

COLUMNS = [
    *("kind", "source_id", "id", "parent_id", "launch_id", "relation", "name", "category", "role", "process"),
    *("thread", "track_id", "rank", "step", "start_ns", "duration_ns", "self_ns", "basis", "calls"),
    *("start_cycle", "cycles", "self_cycles", "bytes", "tokens", "layer", "op", "shape", "cost", "cost_unit"),
    *("value", "correlation_id", "flow_id", "origin_id", "phase", "args", "extra"),
]
ROWS = [dict.fromkeys(COLUMNS) | row for row in _GIVEN]

HEADER_1_1 = HEADER | {
    "formatVersion": "1.1",
    "sources": [HEADER["sources"][0] | {"metadataRepeats": "310045"}, HEADER["sources"][1]],
}
_LAUNCHED = {"launch_op": "aten::mm", "launch_shape": "[[2, 3], []]"}
ROWS_1_1 = [row | (_LAUNCHED if row["role"] == "kernel" else dict.fromkeys(_LAUNCHED)) for row in ROWS]

LABELS = '{"commit":"3f3b74c","model":"tiny"}'
_ADDED = {"labels": LABELS, "serial": "3", "backlogs": [{"step": "5", "device": "GPU 0", "waitedNs": "40"}]}
HEADER_1_2 = HEADER_1_1 | {
    "formatVersion": "1.2",
    "sources": [HEADER_1_1["sources"][0] | _ADDED, HEADER_1_1["sources"][1]],
}
# By name. `prefetch` is the first row of CPU time in its tree, so it counts though it overlaps.
_COUNTED = {
    "aten::mm": {"counted_ns": 700},
    "cudaLaunchKernel": {"counted_ns": 300},
    "gemm": {"counted_ns": 99},
    "execute": {"counted_ns": 900, "counted_cycles": 2**53 - 39},
    "conv": {"counted_cycles": 40},
    "shard": {"lane": "shard"},
    "prefetch": {"counted_ns": 0},
    "q::Add": {"counted_cycles": 5},
}


def completed(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The rows of an earlier version, as this release reads them."""
    return [dict.fromkeys(SCHEMA.names) | row | _COUNTED.get(row["name"], {}) for row in rows]


ROWS_1_2 = [row | {"labels": LABELS if row["source_id"] == "trace" else None} for row in completed(ROWS_1_1)]


def main() -> None:
    folder, table = ROOT / "fixtures" / "v1.2", pa.Table.from_pylist(ROWS_1_2, SCHEMA)
    folder.mkdir(exist_ok=True)
    batches = [compact_batch(batch.to_pydict(), len(batch)) for batch in table.to_batches(max_chunksize=8)]
    profile = Spool(batches).profile(header_from_json(json.dumps(HEADER_1_2), "HEADER"))
    for suffix in ("parquet", "arrow", "spanfold"):
        if not (path := folder / f"profile.{suffix}").exists():
            profile.write(path)
    if not (image := folder / "schema.binpb").exists():
        subprocess.run(["buf", "build", ROOT / "schema", "--exclude-source-info", "-o", image], check=True)


if __name__ == "__main__":
    main()
