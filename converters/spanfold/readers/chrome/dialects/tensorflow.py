"""TensorFlow's `timeline.Timeline`: a process for each device's executor, and one for each GPU stream."""

import re

import numpy as np

from spanfold.model.arrays import Ints
from spanfold.readers.chrome.trace import Trace
from spanfold.readers.events.overlaps import mark_overlap, twins
from spanfold.timeline import Events

_PROCESS = re.compile(r"/.* Compute")
_STREAM = re.compile(
    r"/(?:device:)?gpu:(\d+)(?: \(.*\)/context#\d+)?/(stream[:#].*|memcpy) Compute", re.IGNORECASE
)


def recognise(trace: Trace) -> bool:
    return "Op" in trace.categories() and any(map(_PROCESS.fullmatch, trace.tracks.process_names.values()))


def interpret(trace: Trace) -> None:
    events, tracks = trace.events, trace.tracks
    lanes: dict[str, set[int]] = {use: set() for use in ("streams", "gathered", "executors", "host tracer")}
    for number, (process, _) in enumerate(tracks.names()):
        if stream := _STREAM.search(process):
            lanes["gathered" if stream[2] in ("stream:all", "memcpy") else "streams"].add(number)
            row = f" ({tid})" if (tid := tracks.lanes[number].tid) != "0" else ""
            tracks.placed[number] = f"GPU {stream[1]}", stream[2].replace(":", " ") + row
        else:
            lanes["host tracer" if process.startswith("/host:") else "executors"].add(number)

    streams, gathered, operators, traced = map(trace.spans, lanes.values())
    work = np.sort(np.append(streams, gathered))
    (node, op), [launched] = trace.args(operators, "name", "op"), trace.args(work, "name")
    events.retype(operators, role="operator")
    events.put("op", operators, op)
    events.retype(work, role="kernel")
    events.retype(events.named("(?i)memcpy|memset", work), role="copy")
    _link(events, *trace.calls_by_name(work, launched, operators, node, by_time=True))
    # `stream:all` and `memcpy` repeat the numbered streams, where the trace has those.
    mark_overlap(events, twins(events, gathered, streams))
    if len(operators):  # the host's tracer times the executors' operators again
        events.retype(traced, relation="overlap")


def _link(events: Events, work: Ints, operators: Ints) -> None:
    """An operator stands for a launch somewhere in it, unless earlier work ended while it ran.

    Then it is unknown whether the device had to wait for the launch, and the work gets only its name.
    """
    start, duration = events.start, np.maximum(events.duration, 0)
    ends = np.sort(start[work] + duration[work])
    latest = np.minimum(start[work], start[operators] + duration[operators])
    sure = np.searchsorted(ends, start[operators]) == np.searchsorted(ends, latest)
    events.put("launch", work[sure], operators[sure])
    events.put("launch_op", work[~sure], events.names(operators[~sure]))
