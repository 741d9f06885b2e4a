"""Names and orders a trace's processes and threads, from its metadata events and from what ran on them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np

from spanfold.model.arrays import Ints
from spanfold.model.tracks import check_size
from spanfold.timeline import TimelineBuilder

Id = int | str | None


class Lane(NamedTuple):
    """A thread, or its async events. An id is the same whether it is written as a number or as text."""

    pid: str
    tid: str
    is_async: bool


class _Declaration(msgspec.Struct):
    name: Any = None
    pid: Any = None
    tid: Any = None
    args: Any = None


class Tracks:
    def __init__(self, name: str) -> None:
        self.lanes: list[Lane] = []
        # By pid and by (pid, tid): the names that the trace declares. A dialect may change them.
        self.process_names: dict[str, str] = {}
        self.thread_names: dict[tuple[str, str], str] = {}
        self.labels: dict[str, dict[str, None]] = defaultdict(dict)
        # By lane: the process and thread to show it as. Lanes so placed share a process by its name alone.
        self.placed: dict[int, tuple[str, str]] = {}
        self._name = name
        self._numbers: dict[Lane, int] = {}
        self._written: list[tuple[Id, Id]] = []
        self._sort_indexes: dict[str | tuple[str, str], Any] = {}

    def lane(self, pid: Id, tid: Id, is_async: bool = False) -> int:
        lane = Lane(str(pid), str(tid), is_async)
        if (number := self._numbers.setdefault(lane, len(self.lanes))) == len(self.lanes):
            check_size(self._name, number, 0)
            self.lanes.append(lane)
            self._written.append((pid, tid))
        return number

    def beside(self, number: int) -> int:
        """The async lane of the same thread."""
        return self.lane(*self._written[number], is_async=True)

    def process_numbers(self) -> Ints:
        """For each lane, a number that those of its process share."""
        numbers: dict[str, int] = {}
        return np.array([numbers.setdefault(lane.pid, len(numbers)) for lane in self.lanes], np.int64)

    def names(self) -> Iterator[tuple[str, str]]:
        """The declared names of each lane's process and thread."""
        for pid, tid, _ in self.lanes:
            yield self.process_names.get(pid, ""), self.thread_names.get((pid, tid), "")

    def declare(self, text: bytes) -> None:
        try:
            event = msgspec.json.decode(text, type=_Declaration)
        except msgspec.ValidationError:
            return  # a number beyond a float's range names nothing; the event itself stays in the header
        if not isinstance(event.args, dict):
            return
        pid, tid, name = str(event.pid), str(event.tid), str(event.args.get("name") or "").strip()
        match event.name:
            case "process_name":
                self.process_names[pid] = name
            case "thread_name":
                self.thread_names[pid, tid] = name
            case "process_labels":
                self.labels[pid][str(event.args.get("labels", ""))] = None
            case "process_sort_index":
                self._sort_indexes[pid] = event.args.get("sort_index")
            case "thread_sort_index":
                self._sort_indexes[pid, tid] = event.args.get("sort_index")

    def register(self, timeline: TimelineBuilder) -> None:
        """Make each lane a track, and give the types their tracks in place of their lanes."""
        events, tracks = timeline.events, {}
        streams = {self.lanes[each.track][:2] for each in events.types if each.role in ("kernel", "copy")}
        spelled = {
            lane.pid: pid for lane, (pid, _) in zip(self.lanes[::-1], self._written[::-1], strict=True)
        }
        # Kineto gives no pid to its global markers.
        owned = {each.track for each in events.types if each.phase != "M" and each.extra != '{"s":"g"}'}
        for lane in sorted(self.lanes, key=self._rank):
            number = self._numbers[lane]
            pid, tid = spelled[lane.pid], self._written[number][1]
            process = self.process_names.get(lane.pid) or named("process", pid)
            thread = self.thread_names.get(lane[:2]) or named(
                "stream" if lane[:2] in streams else "thread", tid
            )
            if pid in (None, "") and tid in (None, "") and number not in owned:
                process, thread = "Whole trace", "markers"
            process, thread = self.placed.get(number, (process, thread))
            tracks[number] = timeline.track(
                process,
                thread + " (async)" * lane.is_async,
                pid=_json(pid),
                tid=_json(tid),
                labels="" if number in self.placed else ", ".join(self.labels[lane.pid]),
                by_name=number in self.placed,
            )
        events.retype_all(lambda each: each._replace(track=tracks.get(each.track, 0)))

    def _rank(self, lane: Lane) -> list[object]:
        """Those with a sort index come first, and the rest by their ids."""
        rank: list[object] = []
        for index, own in (
            (self._sort_indexes.get(lane.pid), lane.pid),
            (self._sort_indexes.get(lane[:2]), lane.tid),
        ):
            known = isinstance(index, int | float)
            rank += not known, index if known else 0, len(own) or 1 << 30, own
        return [*rank, lane.is_async]


def named(noun: str, number: Id) -> str:
    if number is None or number == "":
        return f"(no {noun})"
    return f"{noun} {number}" if isinstance(number, int) or number.removeprefix("-").isdecimal() else number


def _json(value: Id) -> str:
    return "" if value is None else msgspec.json.encode(value).decode()
