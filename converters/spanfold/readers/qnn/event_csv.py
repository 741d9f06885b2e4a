"""The CSV of qnn-profile-viewer and that of ONNX Runtime, which have the same seven columns."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from spanfold.model.tree import TreeBuilder
from spanfold.readers.input import Input
from spanfold.readers.qnn import events
from spanfold.readers.qnn.calls import add_log
from spanfold.readers.qnn.events import Call, Event
from spanfold.readers.qnn.signatures import CSV_COLUMNS, event_table
from spanfold.readers.text.csv_table import Table
from spanfold.readers.text.numbers import NUMBER, decimal

_CLOSING = (events.INIT, events.FINALIZE, events.EXECUTE, events.DEINIT)
_LEVEL = re.compile(r"ROOT|(?:SUB-)+EVENT")
_WHOLE = re.compile(r"(\d{1,30})(?:[.,]0{1,2})?", re.ASCII)
_NUMBER = re.compile(NUMBER, re.ASCII)
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:[.,'\u2019\s]\d{2,3})*[.,'\u2019\s]\d{3}(?:[.,]\d+)?")


class _Row(NamedTuple):
    place: str
    timestamp: str
    message: str
    from_application: bool
    depth: int
    event: Event


def read(source: Input, builder: TreeBuilder) -> str:
    text = source.text()
    table = event_table(text)
    assert table is not None
    for title in table.titles:
        key, _, value = title.replace('"', "").partition(table.separator)
        if value := value.strip(f"{table.separator} "):
            builder.metadata[key.strip()] = value
    rows = list(_rows(table, text, source, builder))
    if any(row.from_application for row in rows):
        add_log(builder, _viewer_calls(rows, builder))
        return "viewer-csv"
    add_log(builder, _runtime_calls(rows))
    return "onnxruntime-csv"


def _rows(table: Table, text: str, source: Input, builder: TreeBuilder) -> Iterator[_Row]:
    positions = [table.columns[name] for name in CSV_COLUMNS]
    others = {name: at for name, at in table.columns.items() if name not in CSV_COLUMNS}
    titles = {title.replace('"', "").partition(table.separator)[0].strip() for title in table.titles}
    for number, listed in table.cells(text, source):
        place = f"line {number}"
        cells = _rejoined(listed, table)
        stamp, message, time, unit, origin, level, name = (cells[at].strip() for at in positions)
        if not (_LEVEL.fullmatch(level.upper()) and message and unit and name):
            if listed[0].strip() not in titles:
                cause = "skipped a row that is cut short or is not a QNN event"
                builder.notices.add("qnn-bad-row", cause, place)
            continue
        event = Event(name.replace("\xa0", " "), _value(time), unit.lower())
        event.args = {key: cells[at].strip() for key, at in others.items() if cells[at].strip()} or None
        if event.unit in (events.MICROSECONDS, events.CYCLES):
            if _GROUPED.fullmatch(time):
                raise source.error(
                    f"the time {time!r} may have thousands separators; save the column as plain numbers",
                    place,
                )
            if isinstance(event.value, str) and _needs_time(event):
                cause = f"{name!r} has {time!r} for a time, which is kept as an attribute"
                builder.notices.add("qnn-bad-time", cause, place)
        depth = level.upper().count("SUB-")
        yield _Row(place, stamp, message.upper(), origin.upper() == "NETRUN", depth, event)


def _needs_time(event: Event) -> bool:
    """Linting's `Resources`, and the nodes listed under an overlap, claim cycles and have none."""
    listed = event.value == "" and event.unit == events.CYCLES and not event.name.endswith(")")
    return not listed and event.name.lower() != "resources"


def _rejoined(cells: list[str], table: Table) -> list[str]:
    """Names are not quoted, so one that holds the separator spills into further cells."""
    at = table.columns[CSV_COLUMNS[-1]]
    end = len(cells) if at == max(table.columns.values()) else at + 1 + len(cells) - table.width
    if end > at + 1:
        name = table.separator.join(cells[at:end]).rstrip(f"{table.separator} ")
        cells = [*cells[:at], name, *cells[end:]]
    return cells + [""] * (table.width - len(cells))


def _value(text: str) -> float | str:
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1])
    return float(decimal(text)) if _NUMBER.fullmatch(text) else text


def _viewer_calls(rows: list[_Row], builder: TreeBuilder) -> list[Call]:
    """A NETRUN row opens a call, whose rows all have its message and timestamp."""
    calls: list[Call] = []
    opened = None
    for row in rows:
        if row.from_application and row.event.unit != events.MICROSECONDS:
            builder.metadata[row.message] = f"{row.event.value} {row.event.unit}"
            continue
        if row.from_application or opened != (row.message, row.timestamp):
            calls.append(Call(row.message, row.place))
            opened = (row.message, row.timestamp)
        if row.from_application:
            _time_call(calls[-1], row, builder)
        else:
            calls[-1].attach(row.event, row.depth)
    return calls


def _time_call(call: Call, row: _Row, builder: TreeBuilder) -> None:
    call.time_us = row.event.amount
    if row.event.name.lower() != "null":
        call.args["label"] = row.event.name
    stamp = _WHOLE.fullmatch(row.timestamp)
    if not stamp:
        cause = f"the timestamp {row.timestamp!r} is not a plain whole number, so the call is kept as a total"
        builder.notices.add("qnn-bad-timestamp", cause, row.place)
    elif call.time_us is not None and (end := int(stamp[1])) > call.time_us:
        # The stamp is taken just after the call, so the call is placed a little late.
        call.start_us = end - call.time_us
        call.args["start"] = "Msg Timestamp less Time"


def _runtime_calls(rows: list[_Row]) -> list[Call]:
    """ONNX Runtime marks no calls. A root row of the call's own type closes one, ahead of its sub-events."""
    calls: list[Call] = []
    closed = True
    for row in rows:
        if closed and not (row.depth and calls):
            calls.append(Call("UNKNOWN", row.place))
            closed = False
        call = calls[-1]
        if row.timestamp.upper() not in ("0", "UNKNOWN", ""):
            row.event.args = {**(row.event.args or {}), "Msg Timestamp": _value(row.timestamp)}
        call.attach(row.event, row.depth)
        if not row.depth:
            call.name = row.event.call or call.name
            # Inner rows never close a call, whatever type they are given.
            if row.message in _CLOSING and not row.event.level and not row.event.is_cycle_total:
                call.name, closed = row.message, True
    return calls
