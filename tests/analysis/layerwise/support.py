"""Small hand-built traces, and trees as dictionaries."""

import json

import spanfold
from tests.support import shared


def sample(name):
    return shared(f"formats/layerwise/samples/{name}")


def by_names(table):
    """Each row of a summary tree, by the names from its root."""
    paths, rows = {None: ()}, {}
    for row in table.to_pylist():
        paths[row["id"]] = (*paths[row["parent_id"]], row["name"])
        assert row["depth"] == len(paths[row["id"]]) - 1
        rows[paths[row["id"]]] = row
    return rows


def span(category, name, start, length, tid=1, **args):
    return {
        "ph": "X",
        "cat": category,
        "name": name,
        "pid": 9,
        "tid": tid,
        "ts": start,
        "dur": length,
        "args": args,
    }


def module(name, start, length, tid=1, **args):
    return span("python_function", f"nn.Module: {name}", start, length, tid, **args)


def launch(name, start, length, tid=1):
    """A launch at `start`, and its kernel, which runs long after."""
    kernel = span("kernel", name, 10**6 + 1000 * start, length, 7, correlation=start) | {"pid": 0}
    return [span("cuda_runtime", "cudaLaunchKernel", start, 1, tid, correlation=start), kernel]


def backward(name, forward_start, start, length, tid=2, forward_tid=1):
    """A step of autograd's engine, its operator in the first half, and the flow from the forward operator."""
    flow = {"cat": "fwdbwd", "name": "fwdbwd", "id": start, "pid": 9}
    return [
        span("cpu_op", f"autograd::engine::evaluate_function: {name}", start, length, tid),
        span("cpu_op", name, start + 1, length // 2, tid),
        flow | {"ph": "s", "tid": forward_tid, "ts": forward_start},
        flow | {"ph": "f", "bp": "e", "tid": tid, "ts": start + 1},
    ]


def trace(path, events, **metadata):
    path.write_text(json.dumps({"schemaVersion": 1, **metadata, "traceEvents": events}))
    return spanfold.read(path)
