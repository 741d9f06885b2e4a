"""HTP's runtrace: what the DSP did around each inference.

`ts` and `dur` are cycles in version 1.0 and ticks in 1.1. The arguments give both, in either version.
"""

from typing import Any

from spanfold.model.tree import Node, TreeBuilder
from spanfold.readers.input import Input
from spanfold.readers.qnn import names
from spanfold.readers.qnn.document import TraceEvent, count, load_trace, nest


def read(source: Input, builder: TreeBuilder) -> str:
    trace = load_trace(source, "an HTP runtrace")
    builder.clock = "the DSP's 19.2 MHz counter"
    builder.metadata["header"] = trace.header
    processes, threads = trace.labels("process_name"), trace.labels("thread_name")
    spans: dict[tuple[int | str, int | str], list[Node]] = {}
    for index, event in enumerate(trace.events):
        if event.ph == "M":
            continue
        if span := _span(event):
            spans.setdefault((event.pid, event.tid), []).append(span)
        else:
            cause = "skipped an event without a start and an end in ticks"
            builder.notices.add("qnn-bad-event", cause, f"event {index + 1}")
    for (pid, tid), listed in spans.items():
        track = builder.track(processes.get(pid) or names.PROCESS, threads.get((pid, tid)) or f"thread {tid}")
        for number, run in enumerate(nest(listed), 1):
            run.role, run.step = "step", number
            builder.add(run, track, f"inference {number}")
    return "runtrace"


def _span(event: TraceEvent) -> Node | None:
    ticks = _bounds(event.args, "ticks")
    if ticks is None:
        return None
    # Both ends are rounded, not the length, so that a slice stays inside its parent. A tick is 625/12 ns.
    start, end = ((tick * 625 + 6) // 12 for tick in ticks)
    span = Node(event.name, end - start, start_ns=start, basis="device", args=event.args)
    span.category, span.role = "run", "stage"
    if cycles := _bounds(event.args, "cycles"):
        span.cycles = cycles[1] - cycles[0]
    return span


def _bounds(args: dict[str, Any], unit: str) -> tuple[int, int] | None:
    start, end = (count(args.get(f"stat_{at}_{unit}", args.get(f"{at}_{unit}"))) for at in ("start", "end"))
    return None if start is None or end is None or end < start else (start, end)
