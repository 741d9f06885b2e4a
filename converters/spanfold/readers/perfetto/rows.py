"""The timeline's track for each of the trace's. A slice is never the child of one on another track."""

import heapq
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from spanfold.model.arrays import INT64_MAX, Ints
from spanfold.readers.perfetto.trace import Trace
from spanfold.readers.perfetto.tracks import Place


def register(trace: Trace, places: Sequence[Place]) -> Ints:
    places, tracks = _apart(trace, places), np.zeros(len(places), np.int64)
    for number in sorted(range(len(places)), key=lambda each: places[each].process.startswith("GPU")):
        process, thread, pid, tid, source = places[number]
        tracks[number] = trace.timeline.track(process, thread, pid=pid, tid=tid, source=source)
    return tracks


def _apart(trace: Trace, places: Sequence[Place]) -> list[Place]:
    """Tracks of one name share a row only while they take turns.

    track  busy      row
    io     0 to 9    io
    io     2 to 4    io #2
    io     12 to 15  io
    """
    events, found, sharing = trace.events, list(places), defaultdict(list)
    for number, place in enumerate(places):
        sharing[place].append(number)
    rows = events.rows(lambda each: each.kind in ("span", "instant") and len(sharing[places[each.track]]) > 1)
    track, first, last = events.tracks(rows), np.full(len(places), INT64_MAX), np.full(len(places), 0)
    np.minimum.at(first, track, events.start[rows])
    np.maximum.at(last, track, events.start[rows] + np.maximum(events.duration[rows], 0))
    for place, numbers in sharing.items():
        busy: list[tuple[int, int]] = []
        free: list[int] = []
        for number in sorted((each for each in numbers if first[each] <= last[each]), key=first.item):
            while busy and busy[0][0] < first[number]:
                heapq.heappush(free, heapq.heappop(busy)[1])
            row = heapq.heappop(free) if free else len(busy)
            heapq.heappush(busy, (last[number], row))
            if row:
                found[number] = place._replace(thread=f"{place.thread or place.process} #{row + 1}")
    return found
