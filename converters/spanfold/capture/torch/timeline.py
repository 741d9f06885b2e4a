"""Feeds a profiler's activities to the timeline engine, with the meaning that Kineto's export gives them."""

import itertools
import os
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from spanfold.capture.torch.activities import COUNTERS, Activity
from spanfold.model.arrays import NULL, Ints
from spanfold.model.columns import BATCH_ROWS
from spanfold.model.header import Source
from spanfold.model.profile import Profile
from spanfold.readers.chrome.dialects import kineto
from spanfold.timeline import Chunk, TimelineBuilder

# Kineto counts the times of its export from a multiple of this.
_BASE_UNIT_NS = 7_889_238 * 10**9
_DEVICE_RANGE = "gpu_user_annotation"


class _Args(msgspec.Struct, gc=False):
    """The args that have a column."""

    correlation: int | None = None
    bytes: int | None = None
    shape: msgspec.Raw = msgspec.field(default=msgspec.Raw(), name="Input Dims")


_ARGS = msgspec.json.Decoder(_Args)


class LiveTimeline:
    def __init__(self, name: str) -> None:
        self._timeline = TimelineBuilder(name)
        self._host = os.getpid()
        self._types: dict[tuple[str, int, int], int] = {}
        self._device_tracks: set[int] = set()
        # Counter samples whose numbers torch writes only to an export.
        self.empty_counters = 0

    def add(self, activities: Iterable[Activity]) -> None:
        remaining = filter(self._has_content, activities)
        while batch := list(itertools.islice(remaining, BATCH_ROWS)):
            self._add(batch)

    def finish(self, start_ns: int, metadata: dict[str, Any]) -> Profile:
        kineto.assign_roles(self._timeline.events)
        kineto.place_on_devices(self._timeline.events, self._device_tracks)
        if self.empty_counters:
            message = "left out a counter sample, whose value torch gives only to its first export"
            self._timeline.notices.add("empty-counter", message, count=self.empty_counters)
        described = msgspec.json.encode(metadata)
        distributed = msgspec.json.decode(described).get("distributedInfo")
        return self._timeline.finish(
            Source(
                id=xxhash.xxh3_64_hexdigest(b"%d %d %b" % (self._host, start_ns, described)),
                producer="kineto",
                dialect="object",
                clock="unix",
                rank=distributed.get("rank") if isinstance(distributed, dict) else None,
                base_time_ns=start_ns // _BASE_UNIT_NS * _BASE_UNIT_NS,
                metadata=described.decode(),
            )
        )

    def _has_content(self, activity: Activity) -> bool:
        empty = activity.category in COUNTERS and not activity.members.strip()
        self.empty_counters += empty
        return not empty

    def _add(self, batch: Sequence[Activity]) -> None:
        events = self._timeline.events
        categories, names, pids, tids, starts, durations, members, flows = zip(*batch, strict=True)
        places = list(zip(categories, pids, tids, strict=True))
        for place in dict.fromkeys(places):
            if place not in self._types:
                self._types[place] = self._type(*place)
        types = np.array([self._types[place] for place in places])
        start, duration = np.array(starts, np.int64), np.array(durations, np.int64)
        is_span = events.where(lambda each: each.kind == "span")[types]
        untimed, negative = start <= 0, is_span & (duration < 0)
        # A range on a device runs from its first kernel to its last. Kineto widens it so that it holds them.
        widened = events.where(lambda each: each.category == _DEVICE_RANGE)[types]
        start = np.where(untimed, NULL, start - widened)
        duration = np.where(is_span & ~untimed, np.maximum(duration, 0) + 2 * widened, NULL)
        texts, args = zip(*map(self._args, members), strict=True)
        chunk = Chunk(
            types,
            pa.array(names, pa.string()),
            start,
            duration,
            args=pa.array(texts, pa.string()),
            correlation_id=pa.array([each.correlation for each in args], pa.int64(), mask=~is_span),
            bytes=pa.array([each.bytes for each in args], pa.int64(), mask=~is_span),
            shape=pa.array([bytes(each.shape) or None for each in args], pa.string()),
        )
        rows = self._timeline.add(chunk) + np.arange(len(batch))
        events.retype(rows[untimed], kind="other")
        events.warn(rows[untimed], "zero-start", "the device gave no time; kept as an `other` record")
        events.warn(rows[negative], "bad-duration", "the duration is negative; kept with duration 0")
        linked = [at for at, flow in enumerate(flows) if flow and not untimed[at]]
        self._add_flows([flows[at] for at in linked], rows[linked], start[linked])

    def _add_flows(self, flows: Sequence[tuple[str, int, bool]], rows: Ints, start: Ints) -> None:
        if not flows:
            return
        families, numbers, starts = zip(*flows, strict=True)
        sorts = list(zip(families, starts, strict=True))
        types = {
            (family, begins): self._timeline.event_type(
                "flow", category=family, phase="s" if begins else "f", extra=None if begins else '{"bp":"e"}'
            )
            for family, begins in dict.fromkeys(sorts)
        }
        codes, tracks = np.array([types[each] for each in sorts]), self._timeline.events.tracks(rows)
        self._timeline.add(
            Chunk(codes, pa.array(families), start, track=tracks, flow_id=np.array(numbers), at=rows)
        )

    def _args(self, members: str) -> tuple[str | None, _Args]:
        if not members:
            return None, _Args()
        try:
            text = msgspec.json.format(f"{{{members}}}", indent=-1)
            return text, _ARGS.decode(text)
        except msgspec.DecodeError:
            message = "torch's attributes of an event are not the JSON expected; kept as text in its args"
            self._timeline.notices.add("bad-args", message)
            return msgspec.json.encode({"text": members}).decode(), _Args()

    def _type(self, category: str, pid: int, tid: int) -> int:
        timeline = self._timeline
        # In a container, the host's pid may be the number of a device.
        on_device = 0 <= pid != self._host or category == _DEVICE_RANGE
        on_device |= pid >= 0 and kineto.role_of(category) in ("kernel", "copy", "sync")
        label = f"GPU {pid}" if on_device else "Overhead" if pid < 0 else "CPU"
        track = timeline.track(
            "python" if label == "CPU" else label,
            f"{'stream' if on_device else 'thread'} {tid}",
            pid=str(pid),
            tid=str(tid),
            labels=label,
        )
        if on_device:
            self._device_tracks.add(track)
        if category in COUNTERS:
            return timeline.event_type("counter", track, category=category, phase="C")
        if category == "cpu_instant_event":
            return timeline.event_type("instant", track, category=category, phase="i", extra='{"s":"t"}')
        return timeline.event_type("span", track, category=category, phase="X")
