"""The `results.json` of AMD's first rocprof: a process for each API, for each GPU and for all copies."""

import re

import numpy as np

from spanfold.model.arrays import NULL, Ints, integers, valid
from spanfold.readers.chrome.trace import Trace
from spanfold.readers.events.columns import mapped, whole_numbers
from spanfold.readers.events.overlaps import mark_overlap
from spanfold.readers.events.steps import mark_steps
from spanfold.timeline.links import neighbours

_PROCESS = re.compile(
    r"(?:\d+ )?(?:GPU(?: Barriers)?(?P<gpu>\d+)|(?P<copies>COPY)|CPU (?P<api>\w+) API|Markers and Ranges)"
)


def recognise(trace: Trace) -> bool:
    found = [each for name in trace.tracks.process_names.values() if (each := _PROCESS.fullmatch(name))]
    uses = {each.lastgroup for each in found}
    return "api" in uses or {"gpu", "copies"} <= uses


def interpret(trace: Trace) -> None:
    events, tracks = trace.events, trace.tracks
    lanes: dict[str | None, set[int]] = {use: set() for use in ("gpu", "copies", "api", "HIP", None)}
    gpus = set()
    for number, (process, _) in enumerate(tracks.names()):
        if found := _PROCESS.fullmatch(process):
            lanes["HIP" if found["api"] == "HIP" else found.lastgroup].add(number)
            if found["gpu"]:
                gpus.add(int(found["gpu"]))
                tracks.placed[number] = f"GPU {found['gpu']}", f"stream {tracks.lanes[number].tid}"
    kernels, copies, other_calls, calls, ranges = map(trace.spans, lanes.values())

    events.retype(np.append(calls, other_calls), role="runtime")
    events.retype(ranges, role="annotation")
    mark_steps(events, ranges)
    # A thread's ranges, HIP calls and HSA calls are drawn apart, though each holds the next.
    events.retype(np.append(ranges, other_calls) if len(calls) else ranges, relation="overlap")
    events.retype(kernels, role="kernel")
    events.retype(events.named("<barrier packet>|^Marker$", kernels), role="sync")
    events.retype(copies, role="copy")
    for work in (kernels, copies):  # with both APIs traced it is there twice, and HIP's has a `dev-id`
        if (has_device := valid(trace.args(work, "dev-id")[0])).any():
            mark_overlap(events, work[~has_device])
    counted = events.rows(lambda each: each.relation is None, np.append(kernels, copies))
    _anchor_flows(trace, np.append(calls, other_calls), counted)

    def lane(old: int, gpu: int) -> int:
        name = f"GPU {min(gpus) if gpu == NULL else gpu}" if gpu != NULL or len(gpus) == 1 else "GPU"
        new = tracks.lane(tracks.lanes[old].pid, f"{name} copies")
        tracks.placed[new] = name, "copies"
        return new

    if len(copies):
        gpu = integers(whole_numbers(trace.args(copies, "dev-id")[0]))
        events.move(copies, mapped(lane, events.tracks(copies), gpu))

    # `ts` and `dur` are cut to whole microseconds.
    rows = np.concatenate([kernels, copies, other_calls, calls, ranges])
    begin, end = (integers(whole_numbers(each)) for each in trace.args(rows, "BeginNs", "EndNs"))
    exact = (begin >= 0) & (end >= begin)
    events.start[rows[exact]] += begin[exact] % 1000 - events.start[rows[exact]] % 1000
    events.duration[rows[exact]] = (end - begin)[exact]


def _anchor_flows(trace: Trace, calls: Ints, work: Ints) -> None:
    """A point is at the last span to start before it: of its thread on the host, or else of its process."""
    events = trace.events
    points = events.rows(lambda each: each.kind == "flow")
    for spans, group in ((work, trace.tracks.process_numbers()), (calls, np.arange(len(trace.tracks.lanes)))):
        rows = np.append(spans, points)
        order = np.argsort(events.start[rows] // 1000, kind="stable")
        rows, is_span, turn = rows[order], order < len(spans), np.arange(len(rows))
        key = group[events.tracks(rows)]
        span, _ = neighbours(key[is_span], turn[is_span], key[~is_span], turn[~is_span])
        events.put("at", rows[~is_span][span >= 0], rows[span[span >= 0]])
