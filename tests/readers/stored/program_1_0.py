"""A user's program, written for release 1.0. Never adapt it to a later one.

`store FOLDER INPUT...` writes profiles in every lossless form, and `show FOLDER` prints what it finds there.
"""

import json
import sys
import warnings
from pathlib import Path

import msgspec

import spanfold

warnings.simplefilter("ignore", spanfold.SpanfoldWarning)
command, folder, *inputs = sys.argv[1], *map(Path, sys.argv[2:])


def built():
    builder = spanfold.Builder("engine", rank=1, clock="monotonic", metadata={"model": "tiny"})
    builder.span("aten::mm", 0, 1000, role="operator", shape="[[2, 3]]", step=4)
    call = builder.span("launch", 100, 50, role="runtime", step=4)
    builder.span("gemm", 200, 600, process="GPU 0", thread="stream 1", role="kernel", launch=call, step=4)
    builder.instant("first token", 850, args={"token": 42})
    builder.counter("queue length", 0, 3)
    builder.total("attention", 6000, calls=96, parent=builder.total("prefill", 9000, thread="totals"))
    builder.warning("late", "the clock was late", place="line 2")
    return builder.build()


def shown(path):
    profile = spanfold.read(path, strict=True)
    thread = min(profile.table["thread"].drop_null().to_pylist())
    return {
        "header": msgspec.to_builtins(profile.header),
        "columns": profile.table.to_pydict(),
        "problems": [problem.code for problem in spanfold.validate(path)],
        "self": {row["name"]: row["self"] for row in spanfold.summary(profile, "name").to_pylist()},
        "kept": spanfold.cut(profile, tracks=thread).table["name"].to_pylist(),
        "same": spanfold.merge([profile]).table == profile.table,
    }


if command == "store":
    for name, profile in {"built": built(), **{path.name: spanfold.read(path) for path in inputs}}.items():
        has_totals = "total" in profile.table["kind"].to_pylist()
        for suffix in ("parquet", "arrow", "spanfold", *["json"] * has_totals):
            profile.write(folder / f"{name}.{suffix}")
else:
    json.dump({path.name: shown(path) for path in folder.iterdir()}, sys.stdout)
