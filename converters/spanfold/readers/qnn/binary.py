"""`qnn-profiling-data_N.log`. No schema is published: the slots below are those of SDK 2.8's files."""

from typing import Any

from spanfold.model.arrays import Ints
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
    header = buffer.children(buffer.root, 0)
    versions = _texts(buffer, header, 4) + _texts(buffer, header, 5)
    if buffer.scalars(header, 0, "<u4") != _MICROSECOND or not all(v and v.isprintable() for v in versions):
        raise LayoutError("its header lacks the time scale or the versions")
    metadata["Epoch Timestamp"] = buffer.scalars(header, 1, "<u8").item()
    metadata["Steady Clock Timestamp"] = buffer.scalars(header, 2, "<u8").item()
    metadata["versions"] = versions
    _, messages = buffer.tables(buffer.root, 1)
    times = buffer.children(messages, 2)
    methods, listed = buffer.scalars(messages, 1, "u1").tolist(), _events(buffer, messages, 0)
    starts, stops = (buffer.scalars(times, slot, "<u8").tolist() for slot in (0, 1))
    calls = []
    for at, (method, start, stop) in enumerate(zip(methods, starts, stops, strict=True)):
        call = Call(_METHODS.get(method, f"METHOD {method}"), f"message {at + 1}", events=listed[at])
        if method == _THROUGHPUT:
            metadata.setdefault("throughput", []).append({event.name: event.value for event in call.events})
            continue
        if stop < start:
            raise LayoutError(f"{call.place} ends before it starts")
        if stop:
            call.start_us, call.time_us = start, stop - start
        calls.append(call)
    return calls


def _events(buffer: FlatBuffer, parents: Ints, depth: int) -> list[list[Event]]:
    """The events under each of `parents`."""
    if not len(parents):
        return []
    if depth > events.DEPTH:
        raise LayoutError(f"its events are nested over {events.DEPTH} deep")
    rows, tables = buffer.tables(parents, 4)
    children, names = _events(buffer, tables, depth + 1), _texts(buffer, tables, 0)
    kinds, units = (buffer.scalars(tables, slot, "<u4").tolist() for slot in (1, 3))
    found: list[list[Event]] = [[] for _ in parents]
    for at, number in enumerate(buffer.scalars(tables, 2, "<u8").tolist()):
        event = Event(names[at].strip(), number, _UNITS.get(units[at], ""), children[at])
        if kinds[at] == _RESOURCES:
            event.value = events.resources(number)
        elif kinds[at] in _OVERLAPPING or event.unit == "object":
            event.value = None
        found[rows[at]].append(event)
    return found


def _texts(buffer: FlatBuffer, tables: Ints, slot: int) -> list[str]:
    try:
        return [text.decode() for text in buffer.strings(tables, slot).to_pylist()]
    except UnicodeDecodeError as error:
        raise LayoutError("a name is not text") from error
