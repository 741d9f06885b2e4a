"""clang's `-ftime-trace`. Its "Total" events are sums of the others, each drawn from time 0."""

import numpy as np

from spanfold.model.arrays import NULL, valid
from spanfold.readers.chrome.trace import Trace
from spanfold.readers.events.columns import whole_numbers


def recognise(trace: Trace) -> bool:
    named = any(name.startswith("clang") for name in trace.tracks.process_names.values())
    return named or "beginningOfTime" in trace.metadata


def interpret(trace: Trace) -> None:
    events = trace.events
    # From version 19 the headers being parsed are async spans, over the thread's own.
    events.retype(events.rows(lambda each: each.phase == "b"), relation="overlap")
    sums = events.rows(lambda each: each.kind == "span", events.named("^Total "))
    [count] = trace.args(sums, "count")
    if not len(sums := sums[valid(count)]):
        return
    lane = trace.tracks.lane(trace.tracks.lanes[events.tracks(sums)[0]].pid, "totals")
    events.retype(sums, kind="total", relation="overlap", phase=None)
    events.move(sums, np.full(len(sums), lane))
    events.put("calls", sums, whole_numbers(count.drop_null(), r"^(?P<n>\d{1,18})$"))
    events.start[sums] = NULL
