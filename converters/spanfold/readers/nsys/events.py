"""Maps an export's tables of events to chunks, with the names and args that Kineto gives the same things."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import Ints, booleans, find, integers, is_true, labels
from spanfold.model.profile import Profile
from spanfold.readers import NotAProfileError
from spanfold.readers.binary.sqlite import Database, opened
from spanfold.readers.events.columns import (
    json_list,
    json_members,
    json_objects,
    mapped,
    named,
    report_graph_runs,
    with_sound_times,
)
from spanfold.readers.input import Input
from spanfold.readers.nsys import nvtx
from spanfold.readers.nsys.places import CUPTI, ID_BITS, Places
from spanfold.support.text import counted, listed
from spanfold.timeline import Chunk, TimelineBuilder

_Args = dict[str, pa.Array]

_ON_DEVICE = "globalPid deviceId contextId streamId correlationId graphNodeId"
_OTHER_HOST_TABLES = {
    "OSRT_API": ("os_runtime", None),
    "PROFILER_OVERHEAD": ("overhead", "overhead"),
    f"{CUPTI}OVERHEAD": ("overhead", "overhead"),
}
# A row of this `eventClass` repeats a call, to hold its backtrace.
_BACKTRACE = 67
_DIAGNOSTICS, _MOST_DIAGNOSTICS = "DIAGNOSTIC_EVENT", 5
_KINDS_OF_COPY = ("HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH", "PtoP")
_DIRECTIONS = dict(enumerate(_KINDS_OF_COPY, 1)) | {11: "HtoD", 12: "DtoH", 13: "DtoD"}  # of unified memory
_MEMORIES = dict(
    enumerate(("Pageable", "Pinned", "Device", "Array", "Managed", "Device Static", "Managed Static"))
)
# `syncType` changes its meaning between versions, so a wait is named after its call.
_WAITS = {
    "Stream Sync": "Stream(Synchronize|Query)",
    "Event Sync": "Event(Synchronize|Query)",
    "Stream Wait Event": "StreamWaitEvent",
    "Context Sync": "(Device|Ctx|Thread)Synchronize",
}


def read_export(source: Input) -> Profile:
    with opened(source) as export:
        if "StringIds" not in export.tables:
            raise NotAProfileError(
                f"{source.name}: this SQLite database is no export of Nsight Systems or rocprofv3; "
                "spanfold reads no other"
            )
        timeline = TimelineBuilder(source.name)
        places = Places(export, timeline)
        nvtx.add_nvtx(export, places, timeline)
        _Tables(export, places, timeline).add_all()
        sources = places.sources(source)
    return timeline.finish(*sources)


class _Tables:
    def __init__(self, export: Database, places: Places, timeline: TimelineBuilder) -> None:
        self._export, self._places, self._timeline = export, places, timeline
        self._read = {nvtx.TABLE, _DIAGNOSTICS}
        # For each call that waits: its key, and its place in `_WAITS`.
        self._waits = [np.empty((2, 0), np.int64)]

    def add_all(self) -> None:
        self._calls()
        for table, (category, role) in _OTHER_HOST_TABLES.items():
            for rows in self._batches(table, "globalTid nameId"):
                code = self._timeline.event_type("span", category=category, role=role)
                track = mapped(self._places.thread, integers(rows["globalTid"], 0))
                self._add(rows, code, self._places.strings(rows["nameId"]), {}, track=track)
        self._kernels()
        self._copies()
        self._graph_runs()
        self._syncs()
        self._report_the_rest()

    def _calls(self) -> None:
        def event_type(thread: int, is_driver: int) -> int:
            track, category = self._places.thread(thread), "cuda_driver" if is_driver else "cuda_runtime"
            return self._timeline.event_type("span", track, category=category, role="runtime")

        for rows in self._batches(f"{CUPTI}RUNTIME", "globalTid nameId eventClass correlationId returnValue"):
            if (repeats := integers(rows["eventClass"]) == _BACKTRACE).any():
                cause = "a call's backtrace is not read"
                self._timeline.notices.add("nsys-backtraces", cause, count=int(repeats.sum()))
                rows = rows.filter(booleans(~repeats))
            thread, ids = integers(rows["globalTid"], 0), integers(rows["correlationId"])
            names = self._places.strings(rows["nameId"])
            codes, texts = integers(names.indices, -1), names.dictionary.to_pylist()
            waits = [is_true(pc.match_substring_regex(names.dictionary, call)) for call in _WAITS.values()]
            wait = np.append(np.select(waits, range(len(waits)), -1), -1)[codes]
            self._waits.append(np.stack([_keys(thread, ids), wait])[:, wait >= 0])
            failure = pc.if_else(pc.equal(rows["returnValue"], 0), None, rows["returnValue"])
            members = {"correlation": rows["correlationId"], "return value": failure}
            types = mapped(event_type, thread, integers(rows["eventClass"]) == 1)
            names = labels(codes, [re.sub(r"_v\d{4,6}$", "", text) for text in texts])
            ids = self._places.own_ids(thread >> ID_BITS, ids)
            self._add(rows, types, names, members, correlation_id=ids)

    def _kernels(self) -> None:
        sizes = "gridX gridY gridZ blockX blockY blockZ"
        needs = "registersPerThread staticSharedMemory dynamicSharedMemory"
        for rows in self._batches(f"{CUPTI}KERNEL", f"{_ON_DEVICE} {sizes} {needs} demangledName|shortName"):
            args = {
                "registers per thread": rows["registersPerThread"],
                "shared memory": pc.add(rows["staticSharedMemory"], rows["dynamicSharedMemory"]),
                **{key: json_list(*(rows[key + axis] for axis in "XYZ")) for key in ("grid", "block")},
            }
            self._add_on_device(rows, "kernel", "kernel", self._places.strings(rows["demangledName"]), args)

    def _copies(self) -> None:
        def copy(kind: int, *ends: int) -> str:
            route = " -> ".join(_MEMORIES.get(each, "Unknown") for each in ends)
            return f"Memcpy {_DIRECTIONS.get(kind, 'Unknown')} ({route})"

        for rows in self._batches(f"{CUPTI}MEMCPY", f"{_ON_DEVICE} bytes copyKind srcKind dstKind"):
            name = named(copy, *(integers(rows[key]) for key in ("copyKind", "srcKind", "dstKind")))
            self._add_on_device(rows, "gpu_memcpy", "copy", name, {"bytes": rows["bytes"]})
        for rows in self._batches(f"{CUPTI}MEMSET", f"{_ON_DEVICE} bytes value memKind"):
            name = named(lambda kind: f"Memset ({_MEMORIES.get(kind, 'Unknown')})", integers(rows["memKind"]))
            args = {"bytes": rows["bytes"], "value": rows["value"]}
            self._add_on_device(rows, "gpu_memset", "copy", name, args)

    def _graph_runs(self) -> None:
        for rows in self._batches(f"{CUPTI}GRAPH_TRACE", f"{_ON_DEVICE} graphId graphExecId"):
            args = {"graph id": rows["graphId"], "graph exec id": rows["graphExecId"]}
            self._add_on_device(rows, "cuda_graph", "device", "CUDA graph", args)
            report_graph_runs(self._timeline.notices, rows.num_rows, "--cuda-graph-trace=node")

    def _syncs(self) -> None:
        waits = np.concatenate(self._waits, axis=1)
        keys, kinds = waits[:, np.argsort(waits[0])]
        for rows in self._batches(f"{CUPTI}SYNCHRONIZATION", _ON_DEVICE):
            call = find(keys, _keys(integers(rows["globalPid"], 0), integers(rows["correlationId"])))
            name = labels(np.append(kinds, len(_WAITS))[call], [*_WAITS, "Sync"])
            self._add_on_device(rows, "cuda_sync", "sync", name, {})

    def _report_the_rest(self) -> None:
        export, notices = self._export, self._timeline.notices
        timed = (name for name, columns in export.tables.items() if columns & {"start", "timestamp"})
        counts = {table: export.count(table) for table in timed if table not in self._read}
        if skipped := [f"{table} ({counted(rows, 'row')})" for table, rows in counts.items() if rows]:
            notices.add("nsys-tables-skipped", f"these tables are not read: {listed(skipped)}")
        diagnostics = export.rows(_DIAGNOSTICS, "severity", "text")
        stated = (text for severity, text in diagnostics if severity in (2, 3))
        # That a process made no use of CUDA or NVTX is no fault of the recording.
        news = [text.partition("\n")[0][:300] for text in stated if "Does the process use" not in text]
        codes = {text: min(number, _MOST_DIAGNOSTICS) for number, text in enumerate(dict.fromkeys(news), 1)}
        for text in news:
            notices.add(f"nsys-diagnostic-{codes[text]}", f"Nsight Systems reported: {text}")
        if not self._timeline.events.count:
            cause = "the export holds no events; check what `nsys profile --trace` was given"
            notices.add("no-events", cause)

    def _batches(self, table: str, columns: str) -> Iterator[pa.RecordBatch]:
        self._read.add(table)
        for rows in self._export.batches(table, f"start end {columns}"):
            if (rows := with_sound_times(rows, self._timeline.notices, table)).num_rows:
                yield rows

    def _add_on_device(
        self, rows: pa.RecordBatch, category: str, role: str, name: pa.Array | str, args: _Args
    ) -> None:
        process, device = integers(rows["globalPid"], 0) >> ID_BITS, integers(rows["deviceId"], 0)
        stream = integers(rows["streamId"])
        ids = self._places.own_ids(process, integers(rows["correlationId"]))
        if role == "sync":
            track = mapped(self._places.waiting_stream, process, device, stream, integers(rows["contextId"]))
        else:
            track = mapped(self._places.stream, process, device, stream)
        shared = {"context": "contextId", "stream": "streamId", "correlation": "correlationId"}
        members = {key: rows[column] for key, column in shared.items()} | args
        members["graph node id"] = rows["graphNodeId"]
        code = self._timeline.event_type("span", category=category, role=role)
        self._add(rows, code, name, members, track=track, correlation_id=ids, bytes=args.get("bytes"))

    def _add(
        self, rows: pa.RecordBatch, code: Ints | int, name: pa.Array | str, args: _Args, **more: Any
    ) -> None:
        start, end, text = integers(rows["start"]), integers(rows["end"]), json_objects(json_members(args))
        self._timeline.add(Chunk(code, name, self._places.on_clock(start), end - start, args=text, **more))


def _keys(global_ids: Ints, correlation_ids: Ints) -> Ints:
    """One number for a process and a correlation id, which has 32 bits."""
    return (global_ids >> ID_BITS << 32) + (correlation_ids & 0xFFFFFFFF)
