"""The output of qnn-profile-viewer's JSON reader."""

from typing import Any

import msgspec

from spanfold.model.tree import TreeBuilder
from spanfold.readers.input import Input
from spanfold.readers.qnn import events, names
from spanfold.readers.qnn.calls import OVERLAP, WAIT_OVERLAP, add_log
from spanfold.readers.qnn.events import Call, Event
from spanfold.readers.text.documents import Amount, convert, load

_METHODS = {
    "BACKEND_EXECUTE": events.EXECUTE,
    "BACKEND_EXECUTE_ASYNC": events.EXECUTE_ASYNC,
    "BACKEND_FINALIZE": events.FINALIZE,
    "BACKEND_CREATE_FROM_BINARY": events.INIT,
    "BACKEND_DEINIT": events.DEINIT,
    "APP_CONTEXT_CREATE": events.CONTEXT_CREATE,
    "APP_COMPOSE_GRAPHS": events.COMPOSE,
}
_THROUGHPUT = "APP_EXECUTE_IPS"


class _Event(msgspec.Struct):
    identifier: str
    value: Amount | str | None = None
    unit: int | str | None = None
    children: list["_Event"] = msgspec.field(default_factory=list, name="sub-events")


class _Metrics(msgspec.Struct, rename="camel"):
    start_time: Amount = 0
    stop_time: Amount = 0


class _Message(msgspec.Struct, rename="camel"):
    method: str
    app_metrics: _Metrics | None = None
    profiling_events: list[_Event] = []


class _Log(msgspec.Struct):
    messages: list[_Message]
    metadata: dict[str, Any] | None = None


def read(source: Input, builder: TreeBuilder) -> str:
    log = convert(load(source), _Log, source, "qnn-profile-viewer's JSON")
    builder.metadata |= log.metadata or {}
    calls = []
    for number, message in enumerate(log.messages, 1):
        call = Call(_METHODS.get(message.method, message.method), f"message {number}")
        call.events = [_event(listed, None, 0, source) for listed in message.profiling_events]
        if message.method == _THROUGHPUT:
            builder.metadata.setdefault("throughput", []).append({e.name: e.value for e in call.events})
            continue
        if (metrics := message.app_metrics) and metrics.stop_time:
            if metrics.stop_time < metrics.start_time:
                raise source.error("the call ends before it starts; export the file again", call.place)
            call.start_us, call.time_us = metrics.start_time, metrics.stop_time - metrics.start_time
        calls.append(call)
    add_log(builder, calls)
    return "viewer-json"


def _event(listed: _Event, parent: Event | None, depth: int, source: Input) -> Event:
    if depth > events.DEPTH:
        raise source.error(f"its events are nested over {events.DEPTH} deep; export it again")
    name = listed.identifier.replace("\xa0", " ").strip()
    event = Event(name, listed.value, _unit(name, listed.unit, parent))
    if isinstance(event.value, str) and event.value.isdecimal() and len(event.value) < 20:
        event.value = int(event.value)
    if name == "Resources" and isinstance(event.value, int):
        event.value = events.resources(event.value)
    elif parent and parent.name in (OVERLAP, WAIT_OVERLAP):
        event.value = None
    event.children = [_event(child, event, depth + 1, source) for child in listed.children]
    return event


def _unit(name: str, stated: int | str | None, parent: Event | None) -> str:
    """The stated unit or, without one, what the name implies. Anything else is kept as an attribute."""
    if isinstance(stated, str) and stated:
        unit = stated.lower()
        if "micro" in unit or unit == "us":
            return events.MICROSECONDS
        return events.CYCLES if "cycle" in unit else unit
    if name.endswith("(cycles)"):
        return events.CYCLES
    if name.endswith("(us)") or (parent is None and name.endswith(" time") and not names.is_node(name)):
        return events.MICROSECONDS
    return parent.unit if parent else ""
