"""Adds rocprofv3's records to a timeline, whichever of its formats held them.

Records have `start`, `end` and `id`, which joins work to its launch. What a format lacks is null.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import NULL, Ints, Mask, booleans, integers, is_any, is_true
from spanfold.model.header import Source
from spanfold.model.profile import Profile
from spanfold.readers.events.columns import json_list, json_members, json_objects, mapped, with_sound_times
from spanfold.readers.events.steps import mark_steps
from spanfold.readers.input import content_id
from spanfold.support.text import counted, listed
from spanfold.timeline import Chunk, TimelineBuilder

MARKERS = "marker_api"
SIZES = tuple(f"{size}_size_{axis}" for size in ("grid", "workgroup") for axis in "xyz")

Columns = dict[str, pa.Array]


class Gpu(NamedTuple):
    number: int
    product: str


class Recording:
    def __init__(self, name: str) -> None:
        self.timeline = TimelineBuilder(name)
        self.processes: list[Process] = []
        # The sizes of the lists or tables that are not read.
        self.skipped = Counter[str]()

    def finish(self, source_id: str, dialect: str) -> Profile:
        events, notices = self.timeline.events, self.timeline.notices
        mark_steps(events, events.rows(lambda each: (each.kind, each.role) == ("span", "annotation")))
        if skipped := [f"{name[:60]} ({counted(n, 'record')})" for name, n in self.skipped.items() if n]:
            notices.add("rocprof-lists-skipped", f"these records are not read: {listed(skipped)}")
        if not events.count:
            cause = "the file holds no events; record with --kernel-trace or --runtime-trace"
            notices.add("no-events", cause)
        sources = []
        for number, each in enumerate(self.processes or [Process(self, 0, {})]):
            id = content_id(f"{source_id} {number}".encode()) if number else source_id
            sources.append(Source(id, "rocprofv3", dialect, "monotonic", each.name, metadata=each.metadata()))
        return self.timeline.finish(*sources)


class Process:
    """A source, as it has ids of its own. `gpus` are by the number that records give as their agent."""

    def __init__(self, recording: Recording, pid: int, gpus: Mapping[int, Gpu], name: str = "") -> None:
        self.pid, self.gpus, self.name = pid, dict(gpus), name
        self._timeline, self._skipped = recording.timeline, recording.skipped
        self._source = len(recording.processes)
        recording.processes.append(self)

    def metadata(self) -> str:
        gpus = [{"id": each.number, "name": each.product} for each in self.gpus.values()]
        return msgspec.json.encode({"pid": self.pid or None, "deviceProperties": gpus}).decode()

    def add_regions(self, columns: Columns) -> None:
        """Calls and markers. They have a `name`, an `operation`, a `domain` and a `thread`."""
        domains = [*columns["domain"].dictionary.to_pylist(), "regions of no category"]
        codes = integers(columns["domain"].indices, len(domains) - 1)
        categories = list(map(category_of, domains))
        unread = np.array([each is None for each in categories])[codes]
        for code, count in zip(*np.unique(codes[unread], return_counts=True), strict=True):
            self._skipped[domains[code]] += int(count)
        rows = pa.record_batch(columns).filter(booleans(~unread))
        rows = with_sound_times(rows, self._timeline.notices, "calls and markers")
        codes = integers(rows["domain"].indices)
        is_mark = is_any(rows["operation"], "roctxMarkA") | (integers(rows["end"]) == integers(rows["start"]))
        is_mark &= np.array([each == MARKERS for each in categories])[codes]
        # These ranges may end on another thread, and need not nest.
        is_apart = is_any(rows["operation"], "roctxRangeStartA", "roctxProcessRangeA")

        def event_type(code: int, thread: int, is_mark: int, is_apart: int) -> int:
            kind: Any = "instant" if is_mark else "span"
            return self._timeline.event_type(
                kind,
                self.thread(thread, " ranges" * is_apart),
                category=categories[code],
                role="annotation" if categories[code] == MARKERS else "runtime",
                relation="overlap" if is_apart else "part",
            )

        types = mapped(event_type, codes, integers(rows["thread"], 0), is_mark, is_apart)
        self._add(rows, types, {}, is_mark)

    def add_kernels(self, columns: Columns) -> None:
        """They have `name`, `agent`, `queue`, `stream`, `dispatch`, `shared` and `SIZES`."""
        rows = with_sound_times(pa.record_batch(columns), self._timeline.notices, "kernels")
        block = [rows[name] for name in SIZES[3:]]
        grid = map(_in_blocks, [rows[name] for name in SIZES[:3]], block)
        args = {"stream": rows["stream"], "dispatch id": rows["dispatch"], "shared memory": rows["shared"]}

        def event_type(agent: int, queue: int) -> int:
            track = self._device(agent, f"queue {queue}", str(queue))
            return self._timeline.event_type("span", track, category="kernel", role="kernel")

        types = mapped(event_type, integers(rows["agent"], 0), integers(rows["queue"], 0))
        self._add(rows, types, args | {"grid": json_list(*grid), "block": json_list(*block)})

    def add_copies(self, columns: Columns) -> None:
        """They have a `name`, the agents `origin` and `target`, a `stream` and `bytes`."""
        rows = with_sound_times(pa.record_batch(columns), self._timeline.notices, "copies")

        def event_type(agent: int) -> int:
            if agent == NULL:
                return self._timeline.event_type("span", self.thread(0, " copies"), relation="overlap")
            track = self._device(agent, "copies", '"copies"')
            return self._timeline.event_type("span", track, category="gpu_memcpy", role="copy")

        agent = agent_of_copy(rows["name"], integers(rows["origin"], 0), integers(rows["target"], 0))
        self._add(rows, mapped(event_type, agent), {"stream": rows["stream"], "bytes": rows["bytes"]})

    def thread(self, tid: int, suffix: str = "") -> int:
        return self._timeline.track(
            f"process {self.pid}",
            f"thread {tid}{suffix}",
            pid=str(self.pid),
            tid=f'"{tid}{suffix}"' if suffix else str(tid),
            source=self._source,
        )

    def whole(self, name: str) -> int:
        """A track for totals, which are of no one thread or GPU."""
        return self._timeline.track(name, None, source=self._source)

    def _device(self, agent: int, thread: str, tid: str) -> int:
        gpu = self.gpus.get(agent)
        name, labels = (f"GPU {gpu.number}", gpu.product) if gpu else (f"GPU agent {agent}", "")
        return self._timeline.track(
            name, thread, pid=f'"{name}"', tid=tid, labels=labels, source=self._source
        )

    def _add(self, rows: pa.RecordBatch, types: Ints, args: Columns, is_mark: Mask | bool = False) -> None:
        length = np.where(is_mark, NULL, integers(rows["end"]) - integers(rows["start"]))
        text = json_objects(json_members({"correlation": rows["id"]} | args))
        more: Any = {"args": text, "correlation_id": rows["id"], "bytes": args.get("bytes")}
        self._timeline.add(Chunk(types, rows["name"], rows["start"], length, **more))


def category_of(domain: str) -> str | None:
    """`hip_api` for `HIP_RUNTIME_API_EXT`, as the JSON calls it, and None for what is no call or marker."""
    words = domain.lower().removeprefix("rocm_").split("_")
    return f"{words[0]}_api" if "api" in words else None


def agent_of_copy(name: pa.DictionaryArray, origin: Ints, target: Ints) -> Ints:
    """The GPU that receives it, or else the one that sends it, or NULL for a copy within the host."""

    def named(pattern: str) -> Mask:
        hits = is_true(pc.match_substring(name.dictionary, pattern, ignore_case=True))
        return np.append(hits, False)[integers(name.indices, -1)]

    return np.select([named("HOST_TO_HOST"), named("TO_HOST")], [NULL, origin], target)


def _in_blocks(items: pa.Array, block: pa.Array) -> pa.Array:
    """rocprofv3 counts a grid in work-items, and every other profiler in blocks."""
    size = pc.max_element_wise(block, 1, skip_nulls=False)
    return pc.divide(pc.add(items, pc.subtract(size, 1)), size)
