"""What needs the whole trace: times on one clock, the ends of slices, flows, and counters' names and sums."""

import numpy as np
import pyarrow as pa

from spanfold.model.arrays import NULL, Ints, Mask, combined, integers, labels, run_starts
from spanfold.model.columns import BATCH_ROWS
from spanfold.readers.events.columns import TIME_LIMIT, mapped
from spanfold.readers.perfetto.clocks import Clocks
from spanfold.readers.perfetto.trace import Trace
from spanfold.timeline import Chunk, Sparse
from spanfold.timeline.pairs import fold_args, matched


def _synchronise(clocks: Clocks, clock: Ints, time: Ints) -> int:
    """Move times to the trace's clock, in place. Returns how many had no way there."""
    adrift = 0
    for number in np.unique(clock[(clock != 0) & (clock != clocks.primary)]).tolist():
        rows = np.flatnonzero(clock == number)
        if (moved := clocks.on_primary(number, time[rows])) is None:
            adrift += len(rows)
        else:
            time[rows] = np.clip(moved, -TIME_LIMIT, TIME_LIMIT - 1)
    return adrift


def join_slices(trace: Trace, clocks: Clocks) -> Sparse:
    """Pair begins and ends by a stack for each track. Returns the begin of each end that has a row."""
    events = trace.events
    [clock] = trace.take("clocks", 1)
    if 0 < (adrift := _synchronise(clocks, clock, events.start)) < len(clock):
        message = "no clock snapshot relates an event's clock to the trace's; its time is kept as written"
        trace.notices.add("unrelated-clock", message, count=adrift)
    stack, time, clock, row = trace.take("edges", 4)
    _synchronise(clocks, clock, time)
    del clock
    order = np.argsort(time, kind="stable")
    stack, time, row = combined(stack[order]).astype(np.int32), time[order], row[order]
    opens, row = row & 1 == 1, (row >> 1).astype(np.int32)
    del order
    begins, ends = matched(_by_name(trace, stack, opens, row), opens)
    events.duration[row[begins]] = time[ends] - time[begins]

    unended = opens.copy()
    unended[begins] = False
    events.warn(
        np.sort(row[unended]), "begin-without-end", "a slice has no end; kept as a span of unknown duration"
    )
    strays = int((~opens).sum()) - len(ends)
    trace.notices.add("end-without-begin", "the end of a slice has no begin; left out", count=strays)
    events.drop(row[~opens & (row >= 0)])
    begins, ends = row[begins[row[ends] >= 0]], row[ends[row[ends] >= 0]]
    for first in range(0, len(ends), BATCH_ROWS):
        fold_args(events, begins[first : first + BATCH_ROWS], ends[first : first + BATCH_ROWS])
    for column in ("correlation_id", "bytes"):
        known = events.sparse(column)
        events.put(column, begins, np.where(known.at(begins) == NULL, known.at(ends), NULL))
    return Sparse(ends, begins)


def _by_name(trace: Trace, stack: Ints, opens: Mask, row: Ints) -> Ints:
    """Where every end of a track names a begin, each name gets its own stack, so that slices may cross."""
    if not (row[~opens] >= 0).any():
        return stack
    name = np.full(len(row), -1)
    name[row >= 0] = integers(trace.events.names(row[row >= 0]).indices, -1)
    named = combined(stack, name)
    name[np.isin(stack, stack[~opens & ((name < 0) | ~np.isin(named, named[opens]))])] = -1
    return combined(stack, name)


def link_flows(trace: Trace, begin_of: Sparse) -> None:
    """Slices that share an id are a chain in order of time, until one of them says that it is the last.

    In spanfold's own output each id is one arrow, and an odd one is a launch.
    """
    events = trace.events
    rows, ids, is_last = trace.take("flows", 3)
    time, begin = events.start[rows], begin_of.at(rows, -1)
    rows = np.where(begin < 0, rows, begin)
    order = np.lexsort((time, ids))
    order = order[~events.where(lambda each: each.kind == "other")[events.code[rows[order]]]]
    rows, ids, is_last, time = rows[order], ids[order], is_last[order] == 1, time[order]
    first = run_starts(ids) | np.roll(is_last, 1)
    if trace.is_own:
        heads = np.flatnonzero(~first & (ids & 1 == 1))
        on_device = events.where(lambda each: each.basis == "device")[events.code[rows]]
        backwards = on_device[heads - 1] & ~on_device[heads]  # the device's clock is ahead
        events.put("launch", rows[heads - backwards], rows[heads - 1 + backwards].astype(np.int64))
        rows, ids, is_last, time, first = (each[ids & 1 == 0] for each in (rows, ids, is_last, time, first))

    def type_code(track: int, first: int, last: int) -> int:
        return trace.timeline.event_type("flow", track, phase="s" if first else "f" if last else "t")

    is_span = events.where(lambda each: each.kind == "span")[events.code[rows]]
    types = mapped(type_code, events.tracks(rows), first, np.roll(first, -1))
    at = np.where(is_span, rows, NULL)
    trace.timeline.add(Chunk(types, "flow", time, flow_id=np.maximum(ids, NULL + 1), at=at))


def finish_counters(trace: Trace) -> None:
    """A counter's descriptor has its name and its unit, and says whether its values are steps."""
    rows, track, epoch, bits = trace.take("counters", 4)
    if not len(rows):
        return
    described, value = [trace.tracks.described(key) for key in trace.tracks.keys], bits.view(np.float64)
    steps = np.flatnonzero(np.array([bool(each.get("is_incremental")) for each in described])[track])
    steps = steps[np.lexsort((epoch[steps], track[steps]))]
    for run in np.split(steps, np.flatnonzero(run_starts(track[steps], epoch[steps]))):
        value[run] = np.cumsum(value[run])
    value = value * np.array([each.get("multiplier") or 1 for each in described], np.float64)[track]
    trace.events.put("value", rows, pa.array(value))
    trace.events.put("name", rows, labels(track, [each.get("name") for each in described]))
    # spanfold draws memory events as counters too.
    trace.events.drop(rows[np.array([each.get("own") == 0 for each in described])[track]])
