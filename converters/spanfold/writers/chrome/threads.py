"""The `pid` and `tid` of each event, and the metadata events that name them."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import NULL, Ints, integers, is_any, nullable
from spanfold.model.header import Header, source_title
from spanfold.model.json_text import raw_members
from spanfold.support.text import microseconds
from spanfold.support.viewers import lane_stride
from spanfold.writers.slices.details import combinations, is_async
from spanfold.writers.slices.lanes import Lanes


class Placed(NamedTuple):
    batch: pa.RecordBatch
    # Each row's `,"pid":1,"tid":2`.
    owner: pa.StringArray


class WrittenThreads:
    """A Chrome trace's own."""

    def __init__(self, header: Header, base: int) -> None:
        self._header = header
        self._track_ids = pa.array([track.id for track in header.tracks], pa.int32())
        self._base = base
        self._owners = pa.array([_owner(track.pid, track.tid) for track in header.tracks], pa.string())

    def declarations(self) -> bytes:
        source = self._header.sources[0]
        shift = (source.base_time_ns or 0) + source.offset_ns - self._base
        events = list(map(raw_members, source.metadata_events))
        for event in events:
            if "ts" in event:
                whole, _, fraction = bytes(event["ts"]).partition(b".")
                # Many writers give these a time of 0, and Perfetto drops one whose time is negative.
                ns = max(0, int(whole + fraction.ljust(3, b"0")) + shift)
                event["ts"] = msgspec.Raw(microseconds(ns))
        return _lines(events)

    def place(self, batch: pa.RecordBatch) -> Placed:
        return Placed(batch, self._owners.take(pc.index_in(batch["track_id"], self._track_ids)))


class NumberedThreads:
    """Tracks by their number in the header. Viewers drop a span that crosses another, so it gets a lane.

    Of 25 tracks, the seventh has the `tid` 7, and its further lanes 107, 207 and so on.
    """

    def __init__(self, header: Header, never_crossing: Collection[int] = ()) -> None:
        self._header = header
        self._track_ids = pa.array([track.id for track in header.tracks], pa.int32())
        numbers = {track.id: number for number, track in enumerate(header.tracks, 1)}
        self._pids = [numbers.get(t.id if t.parent_id is None else t.parent_id, 0) for t in header.tracks]
        self._may_cross = np.array([*(track.id not in never_crossing for track in header.tracks), False])
        self._lanes, self._stride = Lanes(len(header.tracks)), lane_stride(len(header.tracks))
        self._lane_counts, self._lane_tids = Counter[int](), list[int]()

    def declarations(self) -> bytes:
        titles = {source.id: source_title(source) for source in self._header.sources}
        events: list[dict[str, Any]] = []
        for number, track in enumerate(self._header.tracks, 1):
            if track.parent_id is None:
                name = f"{titles.get(track.source_id)}: {track.name}" if len(titles) > 1 else track.name
                events += _declared("process", number, 0, name, number)
            else:
                events += _declared("thread", self._pids[number - 1], number, track.name, number)
        return _lines(events)

    def declarations_of_lanes(self) -> bytes:
        events: list[dict[str, Any]] = []
        for tid in self._lane_tids:
            lane, number = divmod(tid, self._stride)
            if lane:
                name = f"{self._header.tracks[number - 1].name} #{lane + 1}"
                events += _declared("thread", self._pids[number - 1], tid, name, number)
        return _lines(events)

    def place(self, batch: pa.RecordBatch) -> Placed:
        place = integers(pc.index_in(batch["track_id"], self._track_ids), -1)
        start = integers(batch["start_ns"])
        drawn = is_any(batch["kind"], "span") & ~is_async(batch) & (start != NULL) & self._may_cross[place]
        tid = place.astype(np.int64) + 1
        if drawn.any():
            rows, _, lane = self._lanes.assign(batch, drawn, place, start)
            for track in self._lanes.tracks[len(self._lane_tids) :]:
                self._lane_tids.append(track + 1 + self._lane_counts[track] * self._stride)
                self._lane_counts[track] += 1
            tid[rows] = np.array(self._lane_tids)[lane]
            _follow_spans(batch, tid, rows[tid[rows] > self._stride])
        codes, example = combinations(nullable(tid))
        owners = [
            _owner(self._pids[each % self._stride - 1], each) if each else ""
            for each in tid[example].tolist()
        ]
        return Placed(batch, pa.array(owners, pa.string()).take(codes))


def _follow_spans(batch: pa.RecordBatch, tid: Ints, moved: Ints) -> None:
    """Put each flow point on the lane of the span that it is at."""
    if len(moved) and len(points := np.flatnonzero(is_any(batch["kind"], "flow"))):
        span = integers(pc.index_in(batch["parent_id"].take(points), batch["id"].take(moved)), -1)
        points, span = points[span >= 0], moved[span[span >= 0]]
        same = integers(batch["track_id"])[points] == integers(batch["track_id"])[span]
        tid[points[same]] = tid[span[same]]


def _owner(pid: object, tid: object) -> str:
    return "".join(f',"{key}":{value}' for key, value in (("pid", pid), ("tid", tid)) if value != "")


def _declared(level: str, pid: int, tid: int, name: str, index: int) -> Iterator[dict[str, Any]]:
    for key, value in (("name", name), ("sort_index", index)):
        yield {"ph": "M", "name": f"{level}_{key}", "pid": pid, "tid": tid, "args": {key: value}}


def _lines(events: Iterable[dict[str, Any]]) -> bytes:
    return b"".join(b",\n" + msgspec.json.encode(event) for event in events)
