"""Maps rocprofv3's lists of records to chunks. Each process is a source, as it has ids of its own."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from spanfold.model.arrays import NULL, Ints, integers, is_any
from spanfold.model.columns import BATCH_ROWS
from spanfold.model.header import Source
from spanfold.model.profile import Profile
from spanfold.readers.events.columns import (
    json_list,
    json_members,
    json_objects,
    mapped,
    mark_steps,
    named,
    with_sound_times,
)
from spanfold.readers.input import Input, content_id
from spanfold.readers.rocprof.document import Process, load
from spanfold.support.text import counted, listed
from spanfold.timeline import Chunk, TimelineBuilder

_GPU = 2
_HANDLE, _SIZE = {"handle": None}, dict.fromkeys("xyz")
# The fields that are read: None for an integer.
_RECORD = {
    **dict.fromkeys(("kind", "operation", "thread_id", "start_timestamp", "end_timestamp")),
    "correlation_id": {"internal": None},
}
_COPY = {"bytes": None, **dict.fromkeys(("src_agent_id", "dst_agent_id", "stream_id"), _HANDLE)}
_DISPATCH = {
    "stream_id": _HANDLE,
    "dispatch_info": {
        **dict.fromkeys(("kernel_id", "dispatch_id", "group_segment_size")),
        **dict.fromkeys(("agent_id", "queue_id"), _HANDLE),
        **dict.fromkeys(("grid_size", "workgroup_size"), _SIZE),
    },
}


def read_results(source: Input) -> Profile:
    timeline = TimelineBuilder(source.name)
    skipped = Counter[str]()
    sources = []
    processes = load(source, timeline.notices) or [Process({})]
    for number, process in enumerate(processes):
        skipped += _Records(source, process, number, timeline).add_all()
        gpus = [
            {"id": a.logical_node_type_id, "name": a.product_name} for a in process.agents if a.type == _GPU
        ]
        metadata = msgspec.json.encode({"pid": process.metadata.pid, "deviceProperties": gpus}).decode()
        own_id = content_id(f"{source.source_id} {number}".encode()) if number else source.source_id
        sources.append(Source(own_id, "rocprofv3", "json", "monotonic", metadata=metadata))
    del processes, process
    mark_steps(
        timeline.events, timeline.events.rows(lambda each: (each.kind, each.role) == ("span", "annotation"))
    )
    if skipped:
        lists = [f"{name[:60]} ({counted(count, 'record')})" for name, count in skipped.items()]
        timeline.notices.add("rocprof-lists-skipped", f"these lists are not read: {listed(lists)}")
    if not timeline.events.count:
        timeline.notices.add(
            "no-events", "the file holds no events; record with --kernel-trace or --runtime-trace"
        )
    return timeline.finish(*sources)


class _Records:
    def __init__(self, source: Input, process: Process, number: int, timeline: TimelineBuilder) -> None:
        self._source, self._process, self._number, self._timeline = source, process, number, timeline
        self._gpus = {agent.id.handle: agent for agent in process.agents if agent.type == _GPU}
        kinds = enumerate(process.strings.buffer_records)
        self._operations = {(k, n): name for k, kind in kinds for n, name in enumerate(kind.operations)}

    def add_all(self) -> Counter[str]:
        """Returns the sizes of the lists that are not read."""
        skipped = Counter({name: len(each) for name, each in self._process.callback_records.items()})
        for name in sorted(self._process.buffer_records, key=lambda name: not name.endswith("_api")):
            if name == "marker_api":
                self._markers(name)
            elif name.endswith("_api"):
                self._calls(name)
            elif name == "kernel_dispatch":
                self._kernels(name)
            elif name == "memory_copy":
                self._copies(name)
            else:
                skipped[name] += len(self._process.buffer_records[name])
        return skipped

    def _calls(self, category: str) -> None:
        code = self._timeline.event_type("span", category=category, role="runtime")
        for rows in self._batches(category, {}):
            self._add(
                rows, code, self._operation(rows), mapped(self._thread, integers(rows["thread_id"], 0)), {}
            )

    def _markers(self, category: str) -> None:
        messages = {each.key: each.value for each in self._process.strings.marker_api}

        def event_type(is_mark: int, is_apart: int) -> int:
            relation = "overlap" if is_apart else "part"
            kind: Any = "instant" if is_mark else "span"
            return self._timeline.event_type(kind, category=category, role="annotation", relation=relation)

        for rows in self._batches(category, {}):
            operation = self._operation(rows)
            message = pa.array(map(messages.get, rows["correlation_id.internal"].to_pylist()), pa.string())
            name = pc.coalesce(message, operation.cast(pa.string())).dictionary_encode()
            # These ranges may end on another thread, and need not nest.
            is_apart = is_any(operation, "roctxRangeStartA", "roctxProcessRangeA")
            is_mark = is_any(operation, "roctxMarkA")
            track = mapped(self._thread, integers(rows["thread_id"], 0), is_apart)
            code = mapped(event_type, is_mark, is_apart)
            duration = np.where(is_mark, NULL, integers(rows["end"]) - integers(rows["start"]))
            self._timeline.add(Chunk(code, name, rows["start"], duration, track))

    def _kernels(self, key: str) -> None:
        symbols = {
            each.kernel_id: each.formatted_kernel_name or each.kernel_name
            for each in self._process.kernel_symbols
        }
        code = self._timeline.event_type("span", category="kernel", role="kernel")
        for rows in self._batches(key, _DISPATCH):
            kernel, agent, queue = (
                integers(rows[f], 0) for f in ("kernel_id", "agent_id.handle", "queue_id.handle")
            )
            block = [rows[f"workgroup_size.{axis}"] for axis in "xyz"]
            # rocprofv3 counts a grid in work-items, and every other profiler in blocks.
            items = [rows[f"grid_size.{axis}"] for axis in "xyz"]
            sizes = [pc.max_element_wise(each, 1, skip_nulls=False) for each in block]
            grid = [
                pc.divide(pc.add(n, pc.subtract(size, 1)), size) for n, size in zip(items, sizes, strict=True)
            ]
            args = {
                "stream": rows["stream_id.handle"],
                "dispatch id": rows["dispatch_id"],
                "shared memory": rows["group_segment_size"],
                "grid": json_list(*grid),
                "block": json_list(*block),
            }
            name = named(lambda kernel: symbols.get(kernel) or f"kernel {kernel}", kernel)
            self._add(rows, code, name, mapped(self._queue, agent, queue), args)

    def _copies(self, key: str) -> None:
        def track(origin: int, target: int) -> int:
            return self._queue(target if target in self._gpus else origin, None)

        code = self._timeline.event_type("span", category="gpu_memcpy", role="copy")
        for rows in self._batches(key, _COPY):
            ends = (integers(rows[f"{end}_agent_id.handle"], 0) for end in ("src", "dst"))
            args = {"stream": rows["stream_id.handle"], "bytes": rows["bytes"]}
            self._add(rows, code, self._operation(rows), mapped(track, *ends), args)

    def _batches(self, key: str, fields: Mapping[str, Any]) -> Iterator[pa.RecordBatch]:
        """Nested fields are named `outer.inner`, but for those of `dispatch_info`."""
        records = self._process.buffer_records[key]
        parsing = pyarrow.json.ParseOptions(pa.schema(_struct({**_RECORD, **fields})), True, "ignore")
        for first in range(0, len(records), BATCH_ROWS):
            text = b"\n".join(records[first : first + BATCH_ROWS])
            try:
                reading = pyarrow.json.ReadOptions(
                    use_threads=False, block_size=min(len(text) + 1, 2**31 - 1)
                )
                table = pyarrow.json.read_json(pa.BufferReader(text), reading, parsing).flatten().flatten()
            except pa.ArrowException as error:
                cause = str(error).partition("\n")[0].removeprefix("JSON parse error: ")[:100]
                raise self._source.error(f"a record is damaged ({cause}); copy the file again", key) from None
            names = [
                name.removeprefix("dispatch_info.").removesuffix("_timestamp") for name in table.column_names
            ]
            for rows in table.rename_columns(names).to_batches():
                if (rows := with_sound_times(rows, self._timeline.notices, key)).num_rows:
                    yield rows

    def _operation(self, rows: pa.RecordBatch) -> pa.DictionaryArray:
        keys = integers(rows["kind"], 0), integers(rows["operation"], 0)
        return named(lambda *key: self._operations.get(key) or "kind {} operation {}".format(*key), *keys)

    def _thread(self, tid: int, is_apart: int = False) -> int:
        pid, suffix = self._process.metadata.pid, " ranges" * is_apart
        return self._timeline.track(
            f"process {pid}",
            f"thread {tid}{suffix}",
            pid=str(pid),
            tid=f'"{tid}{suffix}"' if is_apart else str(tid),
            source=self._number,
        )

    def _queue(self, handle: int, queue: int | None) -> int:
        agent = self._gpus.get(handle)
        device = f"GPU {agent.logical_node_type_id}" if agent else f"agent {handle}"
        return self._timeline.track(
            device,
            "copies" if queue is None else f"queue {queue}",
            pid=f'"{device}"',
            tid='"copies"' if queue is None else str(queue),
            labels=agent.product_name or agent.name if agent else "",
            source=self._number,
        )

    def _add(
        self, rows: pa.RecordBatch, code: int, name: pa.Array, track: Ints, args: dict[str, pa.Array]
    ) -> None:
        ids, duration = rows["correlation_id.internal"], pc.subtract(rows["end"], rows["start"])
        text = json_objects(json_members({"correlation": ids} | args))
        self._timeline.add(
            Chunk(
                code, name, rows["start"], duration, track, text, correlation_id=ids, bytes=args.get("bytes")
            )
        )


def _struct(fields: Mapping[str, Any]) -> pa.StructType:
    return pa.struct(
        {name: pa.int64() if inner is None else _struct(inner) for name, inner in fields.items()}
    )
