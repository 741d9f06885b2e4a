"""`qnn-profiling-data_N.log`. No schema is published: the slots below are those of SDK 2.8's files."""

from typing import Any

from spanfold.model.tree import TreeBuilder
from spanfold.readers.binary.flatbuffer import FlatBuffer, LayoutError
from spanfold.readers.input import Input
from spanfold.readers.qnn import events, signatures
from spanfold.readers.qnn.calls import add_log
from spanfold.readers.qnn.events import Call, Event

_MICROSECOND = 0x358637BD  # 1e-6 as a 32-bit float
_METHODS = {
    1: events.EXECUTE,
    2: events.FINALIZE,
    3: events.EXECUTE_ASYNC,
    4: events.INIT,
    5: events.DEINIT,
    6: events.CONTEXT_CREATE,
    7: events.COMPOSE,
    10: events.LIBRARY_LOAD,
}
_THROUGHPUT = 8
_UNITS = {1: events.MICROSECONDS, 2: "bytes", 3: events.CYCLES, 4: "count", 5: "object"}
# These event types claim to be in cycles, but hold a bit mask and the id of an overlapping node.
_RESOURCES, _OVERLAPPING = 5004, (5005, 5006)

_VIEWER = "run `qnn-profile-viewer --input_log FILE --output profile.csv` and convert profile.csv"


def read(source: Input, builder: TreeBuilder) -> str:
    data = source.whole()
    if link := signatures.LINK.fullmatch(data):
        raise source.error(f"this is a copy of a symbolic link, not the log; convert {link[1].decode()}")
    size = 4 + int.from_bytes(data[:4], "little")
    if size > len(data):
        raise source.error(
            f"the QNN log is cut short or damaged: it has {len(data):,} of its {size:,} bytes; "
            f"copy it again, or {_VIEWER}"
        )
    try:
        calls = _log(FlatBuffer(data[:size]), builder.metadata)
    except LayoutError as error:
        raise source.error(
            f"the QNN log is damaged, or from an SDK with another layout ({error}); {_VIEWER}"
        ) from error
    if size < len(data):
        cause = f"the last {len(data) - size:,} bytes are in an unknown layout and were not read; {_VIEWER}"
        builder.notices.add("qnn-unread-bytes", cause)
    elif not calls:
        raise source.error(
            f"the QNN log has a header (Unix time {builder.metadata['Epoch Timestamp']} us) and no timings; "
            "check that the run succeeded with --profiling_level set"
        )
    add_log(builder, calls)
    return "binary"


def _log(buffer: FlatBuffer, metadata: dict[str, Any]) -> list[Call]:
    header = buffer.child(buffer.root(), 0)
    versions = [buffer.text(header, 4), buffer.text(header, 5)]
    if buffer.scalar(header, 0, "<I") != _MICROSECOND or not all(v and v.isprintable() for v in versions):
        raise LayoutError("its header lacks the time scale or the versions")
    metadata["Epoch Timestamp"] = buffer.scalar(header, 1, "<Q")
    metadata["Steady Clock Timestamp"] = buffer.scalar(header, 2, "<Q")
    metadata["versions"] = versions
    calls = []
    for number, message in enumerate(buffer.tables(buffer.root(), 1), 1):
        method = buffer.scalar(message, 1, "<B")
        listed = _events(buffer, message, 0)
        if method == _THROUGHPUT:
            metadata.setdefault("throughput", []).append({event.name: event.value for event in listed})
            continue
        call = Call(_METHODS.get(method, f"METHOD {method}"), f"message {number}", events=listed)
        if times := buffer.child(message, 2):
            start, stop = buffer.scalar(times, 0, "<Q"), buffer.scalar(times, 1, "<Q")
            if stop < start:
                raise LayoutError(f"message {number} ends before it starts")
            if stop:
                call.start_us, call.time_us = start, stop - start
        calls.append(call)
    return calls


def _events(buffer: FlatBuffer, parent: int, depth: int) -> list[Event]:
    if depth > events.DEPTH:
        raise LayoutError(f"its events are nested over {events.DEPTH} deep")
    found = []
    for table in buffer.tables(parent, 4):
        kind, number = buffer.scalar(table, 1, "<I"), buffer.scalar(table, 2, "<Q")
        unit = _UNITS.get(buffer.scalar(table, 3, "<I"), "")
        event = Event(buffer.text(table, 0).strip(), number, unit, _events(buffer, table, depth + 1))
        if kind == _RESOURCES:
            event.value = events.resources(number)
        elif kind in _OVERLAPPING or unit == "object":
            event.value = None
        found.append(event)
    return found
