"""Small Kineto traces, with times in microseconds."""

import json

import spanfold


def span(category, name, start, length, tid=1, **args):
    on_device = category in ("kernel", "gpu_memcpy", "gpu_user_annotation", "cuda_sync")
    place = {"pid": 0, "tid": tid + 6} if on_device else {"pid": 100, "tid": tid}
    return {
        "ph": "X",
        "cat": category,
        "name": name,
        "ts": 1000 + start,
        "dur": length,
        **place,
        "args": args,
    }


def write(path, events, rank=None):
    document = {"schemaVersion": 1, "traceEvents": events}
    if rank is not None:
        document["distributedInfo"] = {"rank": rank}
    path.write_text(json.dumps(document), encoding="utf-8")
    return path


def trace(folder, events, rank=None):
    return spanfold.read(write(folder / f"trace-{len(list(folder.iterdir()))}.json", events, rank))


def training_step(gemm=40, step=1):
    return [
        span("user_annotation", f"ProfilerStep#{step}", 0, 200),
        span("cpu_op", "aten::linear", 10, 50),
        span("cpu_op", "aten::addmm", 20, 30, **{"Input Dims": [[2, 3]]}),
        span("cuda_runtime", "cudaLaunchKernel", 25, 5, correlation=1),
        span("cpu_op", "aten::layer_norm", 70, 20),
        span("cuda_runtime", "cudaLaunchKernel", 75, 5, correlation=2),
        span("gpu_user_annotation", "forward", 29, 150),
        span("kernel", "sgemm", 30, gemm, correlation=1),
        span("kernel", "reduce", 100, 10, correlation=2),
        span("kernel", "ncclKernel_AllReduce", 105, 25, tid=2, correlation=3),
        span("gpu_memcpy", "Memcpy HtoD", 120, 20, correlation=4),
    ]


def steps_of(kernels, length=1000, name="ProfilerStep#{}"):
    """A step for each of the kernels' lengths, in which `aten::mm` launches it."""
    return [
        event
        for step, kernel in enumerate(kernels)
        for event in (
            span("user_annotation", name.format(step), step * length, length),
            span("cpu_op", "aten::mm", step * length + 1, 8),
            span("cuda_runtime", "cudaLaunchKernel", step * length + 2, 3, correlation=step + 1),
            span("kernel", "sgemm", step * length + 10, kernel, correlation=step + 1),
        )
    ]


def column(table, name, **where):
    """`name` by row name, in the rows that have the given values."""
    rows = [row for row in table.to_pylist() if all(row[key] == value for key, value in where.items())]
    assert len({row["name"] for row in rows}) == len(rows)
    return {row["name"]: row[name] for row in rows}
