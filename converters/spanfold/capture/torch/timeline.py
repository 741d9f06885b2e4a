"""Feeds a profiler's activities to the timeline engine, with the meaning that Kineto's export gives them."""

import os
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from spanfold.capture.torch.activities import COUNTERS, Activities, Flow
from spanfold.model.arrays import NULL, Ints, valid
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


_ARGS, _TEXTS = msgspec.json.Decoder(list[_Args]), msgspec.json.Decoder(list[msgspec.Raw])


class LiveTimeline:
    def __init__(self, name: str, unfinished_step: int | None) -> None:
        self._unfinished_step = unfinished_step
        self._timeline = TimelineBuilder(name)
        self._host = os.getpid()
        self._types: dict[tuple[str, int, int], int] = {}
        self._device_tracks: set[int] = set()
        # Kineto's names for the tracks, so that Chrome output is what its export would be.
        self._declarations: dict[str, None] = {}
        # Counter samples whose numbers torch writes only to an export.
        self.empty_counters = 0

    def add(self, batch: Activities) -> None:
        events = self._timeline.events
        places = list(zip(batch.category, batch.pid, batch.tid, strict=True))
        for place in dict.fromkeys(places):
            if place not in self._types:
                self._types[place] = self._type(*place)
        types = np.array([self._types[place] for place in places])
        start, duration = np.array(batch.start_ns, np.int64), np.array(batch.duration_ns, np.int64)
        is_span = events.where(lambda each: each.kind == "span")[types]
        untimed, negative = start <= 0, is_span & (duration < 0)
        # A range on a device runs from its first kernel to its last. Kineto widens it so that it holds them.
        widened = events.where(lambda each: each.category == _DEVICE_RANGE)[types]
        start = np.where(untimed, NULL, start - widened)
        duration = np.where(is_span & ~untimed, np.maximum(duration, 0) + 2 * widened, NULL)
        texts, args = self._args(batch.members)
        chunk = Chunk(
            types,
            pa.array(batch.name, pa.string()),
            start,
            duration,
            args=pa.array(texts, pa.string()),
            correlation_id=pa.array([each.correlation for each in args], pa.int64(), mask=~is_span),
            bytes=pa.array([each.bytes for each in args], pa.int64(), mask=~is_span),
            shape=pa.array([bytes(each.shape) or None for each in args], pa.string()),
        )
        rows = self._timeline.add(chunk) + np.arange(len(start))
        empty = rows[events.where(lambda each: each.kind == "counter")[types] & ~valid(chunk.args)]
        self.empty_counters += len(empty)
        events.drop(empty)
        events.retype(rows[untimed], kind="other")
        events.warn(rows[untimed], "zero-start", "the device gave no time; kept as an `other` record")
        events.warn(rows[negative], "bad-duration", "the duration is negative; kept with duration 0")
        flows = {at: flow for at, flow in enumerate(batch.flow) if flow and not untimed[at]}
        self._add_flows(list(flows.values()), rows[list(flows)], start[list(flows)])

    def finish(self, start_ns: int, metadata: dict[str, Any]) -> Profile:
        events = self._timeline.events
        if self._unfinished_step is not None:
            unfinished = events.named(f"^ProfilerStep#{self._unfinished_step}$")
            events.drop(unfinished)
            # Under its own name it would still keep a server's annotations from being the steps.
            events.put("name", unfinished, pa.array([""] * len(unfinished), pa.string()))
        kineto.assign_roles(events)
        kineto.place_on_devices(events, self._device_tracks)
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
                metadata_events=tuple(self._declarations),
            )
        )

    def _add_flows(self, flows: Sequence[Flow], rows: Ints, start: Ints) -> None:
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

    def _args(self, members: Sequence[str]) -> tuple[list[bytes | None], list[_Args]]:
        """Each event's args as compact JSON, and those of them that have a column."""
        try:
            whole = msgspec.json.format(("[{" + "},{".join(members) + "}]").encode(), indent=-1)
            texts, args = _TEXTS.decode(whole), _ARGS.decode(whole)
            if len(args) == len(members):
                return [bytes(text) if len(text) > len("{}") else None for text in texts], args
        except msgspec.DecodeError:
            pass
        if half := len(members) // 2:
            first, second = self._args(members[:half]), self._args(members[half:])
            return first[0] + second[0], first[1] + second[1]
        message = "torch's attributes of an event are not the JSON expected; kept as text in its args"
        self._timeline.notices.add("bad-args", message)
        return [msgspec.json.encode({"text": members[0]})], [_Args()]

    def _type(self, category: str, pid: int, tid: int) -> int:
        timeline = self._timeline
        # In a container, the host's pid may be the number of a device.
        on_device = 0 <= pid != self._host or category == _DEVICE_RANGE
        on_device |= pid >= 0 and kineto.role_of(category) in ("kernel", "copy", "sync")
        label = f"GPU {pid}" if on_device else "Overhead" if pid < 0 else "CPU"
        thread = f"{'stream' if on_device else 'thread'} {tid}"
        track = timeline.track(
            "python" if label == "CPU" else label, thread, pid=str(pid), tid=str(tid), labels=label
        )
        for name, owner, args in (
            ("process_name", 0, {"name": "python" if pid >= 0 else label}),
            ("process_labels", 0, {"labels": label}),
            ("thread_name", tid, {"name": thread}),
        ):
            declaration = {"ph": "M", "name": name, "pid": pid, "tid": owner, "args": args}
            self._declarations[msgspec.json.encode(declaration).decode()] = None
        if on_device:
            self._device_tracks.add(track)
        if category in COUNTERS:
            return timeline.event_type("counter", track, category=category, phase="C")
        if category == "cpu_instant_event":
            return timeline.event_type("instant", track, category=category, phase="i", extra='{"s":"t"}')
        return timeline.event_type("span", track, category=category, phase="X")
