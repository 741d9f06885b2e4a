"""The profile of Genie, Qualcomm's LLM runtime (`genie-t2t-run --profile`)."""

from typing import Any

import msgspec

from spanfold.model.tree import Node, TreeBuilder
from spanfold.readers.input import Input
from spanfold.readers.qnn.document import Trace, TraceEvent, nest
from spanfold.readers.qnn.events import STEADY_CLOCK
from spanfold.readers.text.documents import Amount, Count, convert, load
from spanfold.readers.text.numbers import US, nanoseconds

_PROCESS, _WHAT = "Genie", "a Genie profile"
# The times that follow one another inside a call, each with the metric that counts its tokens.
_PHASES = {
    "init-time": None,
    "time-to-first-token": "num-prompt-tokens",
    "token-generation-time": "num-generated-tokens",
}


class _Call(msgspec.Struct):
    type: str
    start: Amount
    duration: Amount


class _Time(msgspec.Struct):
    value: Amount
    unit: str = "us"


class _Tokens(msgspec.Struct):
    value: Count


class _Component(msgspec.Struct):
    name: str = ""
    events: list[dict[str, Any]] = []


class _Profile(msgspec.Struct):
    components: list[_Component]


def read(source: Input, builder: TreeBuilder) -> str:
    document = load(source)
    components = convert(document, _Profile, source, _WHAT).components
    builder.clock = STEADY_CLOCK
    builder.metadata |= {
        key: item for key, item in document.items() if key not in ("components", "traceEvents")
    }
    for component in components:
        queries = 0
        for event in component.events:
            call = _call(event, source)
            if call.name.endswith("_query"):
                queries += 1
                call.role, call.step = "step", queries
            builder.add(call, builder.track(_PROCESS, component.name or "calls"), component.name)
    if document.get("traceEvents"):
        _add_trace(convert(document, Trace, source, _WHAT), builder)
    return "genie"


def _call(event: dict[str, Any], source: Input) -> Node:
    call = convert(event, _Call, source, _WHAT)
    phases = []
    for name, counter in _PHASES.items():
        if name in event and (time := convert(event[name], _Time, source, _WHAT)).unit == "us":
            phase = Node(name, nanoseconds(time.value, US), calls=1, category="metric", role="stage")
            if counter is not None and counter in event:
                phase.tokens = convert(event[counter], _Tokens, source, _WHAT).value
            phases.append(phase)
    return Node(
        call.type,
        nanoseconds(call.duration, US),
        phases,
        start_ns=nanoseconds(call.start, US),
        category="call",
        role="stage",
        args={key: value for key, value in event.items() if key not in ("type", "start", "duration")} or None,
    )


def _add_trace(trace: Trace, builder: TreeBuilder) -> None:
    """Slices happen during the calls that are already counted, so each thread's are an overlap."""
    spans: dict[tuple[int | str, int | str], list[Node]] = {}
    begun: dict[tuple[int | str, int | str], list[TraceEvent]] = {}
    skipped = 0
    for event in trace.events:
        thread = event.pid, event.tid
        if event.ph == "B":
            begun.setdefault(thread, []).append(event)
            continue
        first = begun[thread].pop() if event.ph == "E" and begun.get(thread) else event
        if span := _span(first, event):
            spans.setdefault(thread, []).append(span)
        elif event.ph != "M":
            skipped += 1
    if skipped := skipped + sum(map(len, begun.values())):
        builder.notices.add("qnn-bad-event", "skipped a trace event that is not a whole slice", count=skipped)
    threads = trace.labels("thread_name")
    for (pid, tid), listed in spans.items():
        track = builder.track(f"{_PROCESS} trace {pid}", threads.get((pid, tid)) or f"thread {tid}")
        for root in nest(listed):
            root.relation = "overlap"
            builder.add(root, track)


def _span(first: TraceEvent, last: TraceEvent) -> Node | None:
    if first.ts is None:
        return None
    start = nanoseconds(first.ts, US)
    if first.ph == "X" and first.dur is not None:
        length = nanoseconds(first.dur, US)
    elif first.ph == "B" and last.ts is not None and last.ts >= first.ts:
        length = nanoseconds(last.ts, US) - start
    else:
        return None
    args = first.args | last.args
    return Node(first.name, length, start_ns=start, category="trace", role="stage", args=args or None)
