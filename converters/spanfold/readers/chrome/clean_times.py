"""Checks a trace's times and puts them right. An event with no usable time is kept as an `other` record."""

from functools import partial

import msgspec
import numpy as np

from spanfold.model.arrays import INT64_MAX, NULL, Ints, Mask
from spanfold.readers.chrome.trace import Trace
from spanfold.support.text import microseconds
from spanfold.timeline import Events

_HOUR_NS = 3600 * 10**9


def check_zero_starts(trace: Trace) -> None:
    """For producers that write 0 where the device gave no time. Such an event gets no start."""
    start = trace.events.start
    if len(zero := np.flatnonzero(start == 0)):
        modelled = _modelled(trace.events)[trace.events.code]
        zero, others = zero[modelled[zero]], (start != 0) & (start != NULL) & modelled
        if others.any() and start.min(initial=INT64_MAX, where=others) >= _HOUR_NS:
            start[zero] = NULL
            _demote(trace.events, zero, "zero-start", "`ts` is 0, hours before the other events")


def place_in_time(trace: Trace, base: int) -> None:
    """Add the base time. An event with no usable `ts` gets no start."""
    events, start, odd = trace.events, trace.events.start, trace.odd_starts
    outside = np.flatnonzero((start >= INT64_MAX - max(base, 0)) | (start <= NULL - min(base, 0)))
    for row in outside[start[outside] != NULL].tolist():
        odd[row] = microseconds(int(start[row])).encode()
    start += base
    start[outside] = NULL
    _demote(
        events, outside[_modelled(events)[events.code[outside]]], "no-start", "`ts` is missing or not a time"
    )
    _keep(events, "extra", "written ts", odd)


def check_durations(trace: Trace) -> None:
    """Only a span keeps a duration, and one that cannot be true becomes 0."""
    events, duration, odd = trace.events, trace.events.duration, trace.odd_durations
    complete = events.where(lambda each: each.phase == "X" and each.kind == "span")[events.code]
    written = duration != NULL
    written[list(odd)] = True
    _demote(events, np.flatnonzero(complete & ~written), "no-duration", "a complete event has no `dur`")
    longest = INT64_MAX - int(events.start.max(initial=0))
    doubted = np.flatnonzero(complete & written & ((duration < 0) | (duration >= longest)))
    impossible = doubted[(duration[doubted] < 0) | (events.start[doubted] >= INT64_MAX - duration[doubted])]
    events.warn(
        impossible,
        "bad-duration",
        "`dur` is negative, out of range or not a number; kept with duration 0 and the value in args",
    )
    stray = np.flatnonzero(written & ~complete)
    begins = events.where(lambda each: each.kind == "span")[events.code[stray]]
    for column, key, rows, value in (
        ("args", "written dur", impossible, 0),
        ("extra", "written dur", stray[begins], NULL),
        ("extra", "dur", stray[~begins], NULL),
    ):
        texts = {row: odd.get(row) or microseconds(int(duration[row])).encode() for row in rows.tolist()}
        _keep(events, column, key, texts)
        duration[rows] = value


def _modelled(events: Events) -> Mask:
    return events.where(lambda each: each.kind != "other" or each.edge)


def _demote(events: Events, rows: Ints, code: str, message: str) -> None:
    events.retype(rows, kind="other", edge=None)
    events.warn(rows, code, f"{message}; kept as an `other` record")


def _keep(events: Events, column: str, key: str, texts: dict[int, bytes]) -> None:
    edits = (partial(dict.update, **{key: msgspec.Raw(text)}) for text in texts.values())
    events.edit(column, np.array(list(texts), np.int64), edits)
