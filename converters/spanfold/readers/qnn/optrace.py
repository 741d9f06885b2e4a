"""HTP's optrace: Chrome trace syntax, in cycles, with every op listed twice."""

from collections import Counter

from spanfold.model.tree import Node, TreeBuilder, group
from spanfold.readers.input import Input
from spanfold.readers.qnn import names
from spanfold.readers.qnn.document import TraceEvent, count, load_trace

_NON_EXECUTED_TID = 1


def read(source: Input, builder: TreeBuilder) -> str:
    trace = load_trace(source, "an HTP optrace")
    processes = trace.labels("process_name")
    left_out: Counter[str] = Counter()
    slices: list[TraceEvent] = []
    counters: list[TraceEvent] = []
    for index, event in enumerate(trace.events):
        if event.ph in ("s", "t", "f"):
            left_out["flows"] += 1
        elif event.ph == "C" and event.ts is not None:
            counters.append(event)
        elif event.ph == "X" and event.tid == _NON_EXECUTED_TID and "Duration (cycles)" not in event.args:
            left_out["non-executed tensors"] += 1
        elif event.ph == "X" and event.ts is not None and event.dur is not None:
            slices.append(event)
        elif event.ph != "M":
            cause = "skipped an event that has no time or is not an op, a counter or a flow"
            builder.notices.add("qnn-bad-event", cause, f"event {index + 1}")
    ops = _once(slices, processes)
    if not ops:
        return "optrace"
    left_out["second copies"] = len(slices) - len(ops)
    builder.metadata |= {"header": trace.header, "left_out": dict(+left_out)}

    def process(event: TraceEvent) -> str:
        return processes.get(event.pid) or "Core 0 Overview"

    for name, tid in sorted({(process(op), op.tid) for op in ops}, key=str):
        builder.track(name, names.htp_thread(tid))
    nodes: dict[str, Node] = {}
    for op in sorted(ops, key=lambda op: op.ts or 0):
        span = _span(op)
        builder.add(span, builder.track(process(op), names.htp_thread(op.tid)))
        owner = str(op.args.get("QNN Op Name", op.name))
        node = nodes.get(owner) or nodes.setdefault(owner, names.operator(owner, op=span.op, cycles=0))
        node.cycles = (node.cycles or 0) + (span.cycles or 0)
    for counter in counters:
        _add_counter(counter, builder, process(counter))
    by_node = group("QNN nodes", list(nodes.values()), relation="alternative", category="node", step=1)
    builder.add(by_node, builder.track(names.PROCESS, "QNN nodes (restated)"))
    return "optrace"


def _once(slices: list[TraceEvent], processes: dict[int | str, str]) -> list[TraceEvent]:
    """The ops of each core's overview, and any that only a node's own process lists."""

    def in_overview(event: TraceEvent) -> bool:
        return event.pid == 0 or processes.get(event.pid, "").endswith(" Overview")

    def key(event: TraceEvent) -> tuple[object, ...]:
        return event.tid, event.ts, event.dur, event.name, str(event.args.get("ID"))

    ops = list(filter(in_overview, slices))
    listed = set(map(key, ops))
    return ops + [event for event in slices if key(event) not in listed]


def _span(event: TraceEvent) -> Node:
    kind = event.args.get("QNN Op Type")
    return names.operator(
        event.name,
        start_cycle=round(event.ts or 0),
        cycles=round(event.dur or 0),
        category="htp op",
        step=1,
        op=None if kind is None else str(kind),
        shape=names.shape(event.args.get("Dims")),
        layer=names.layer_of(str(event.args.get("QNN Op Name", ""))),
        args=event.args,
    )


def _add_counter(event: TraceEvent, builder: TreeBuilder, process: str) -> None:
    for key, listed in event.args.items():
        value = listed if isinstance(listed, float) else count(listed)
        if value is None:
            builder.notices.add("qnn-bad-counter", f"skipped a value of {event.name!r} that is not a number")
            continue
        name = f"{event.name} {key}".rstrip()
        start = round(event.ts or 0)
        sample = Node(name, kind="counter", start_cycle=start, value=float(value), basis="device")
        sample.category, sample.role, sample.step = "counter", "memory", 1
        builder.add(sample, builder.track(process, None))
