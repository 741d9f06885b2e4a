"""`cl_trace.json`: Chrome events in a list that is never closed, four for each kernel launch."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Literal

import msgspec

from spanfold.model.tree import Node, TreeBuilder
from spanfold.readers.input import Input
from spanfold.readers.text.numbers import US, nanoseconds

# An event, or what is left of a damaged one.
_OBJECT = re.compile(r"\{[^{}]*\}?")
_LONGEST_EVENT = 1 << 16


class _Event(msgspec.Struct, gc=False):
    name: str
    ph: Literal["B", "E"]
    ts: Decimal
    tid: Literal["Host", "Device"]


_decode = msgspec.json.Decoder(_Event).decode


def read(source: Input, builder: TreeBuilder) -> str:
    builder.clock = "device"
    # Host intervals overlap without nesting, so an end belongs to the begin just before it.
    begun: dict[str, tuple[_Event, str]] = {}
    for event, place in _events(source, builder):
        begin, begin_place = begun.pop(event.tid, (None, place))
        if begin and event.ph == "E" and event.name == begin.name and event.ts >= begin.ts:
            builder.add(_span(begin, event), builder.track("OpenCL", event.tid))
            continue
        if begin or event.ph == "E":
            _unpaired(builder, begin_place)
        if event.ph == "B":
            begun[event.tid] = event, place
    for _, place in begun.values():
        _unpaired(builder, place)
    return "opencl-trace"


def _span(begin: _Event, end: _Event) -> Node:
    start = nanoseconds(str(begin.ts), US)
    span = Node(begin.name, nanoseconds(str(end.ts), US) - start, start_ns=start, category="opencl")
    if begin.tid == "Device":
        span.role, span.basis, span.op = "kernel", "device", span.name
    else:
        # From queued to submitted, which is waiting and not work.
        span.role, span.relation = "runtime", "overlap"
    return span


def _unpaired(builder: TreeBuilder, place: str) -> None:
    message = "skipped an OpenCL event with no matching begin or end; the file is cut short or damaged"
    builder.notices.add("opencl-unpaired", message, place)


def _events(source: Input, builder: TreeBuilder) -> Iterator[tuple[_Event, str]]:
    for count, text in enumerate(_objects(source), 1):
        try:
            event = _decode(text)
        except (msgspec.DecodeError, RecursionError):
            event = None
        if event and event.ts.is_finite() and event.ts.adjusted() < 20:
            yield event, f"event {count}"
        else:
            message = "skipped an OpenCL event that is cut short or damaged"
            builder.notices.add("opencl-damaged", message, f"event {count}")


def _objects(source: Input) -> Iterator[str]:
    unfinished = ""
    for chunk in source.text_chunks():
        objects = _OBJECT.findall(unfinished + chunk)
        is_open = objects and not objects[-1].endswith("}") and len(objects[-1]) < _LONGEST_EVENT
        unfinished = objects.pop() if is_open else ""
        yield from objects
    if unfinished:
        yield unfinished
