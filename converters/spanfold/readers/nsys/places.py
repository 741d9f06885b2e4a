"""An export's sources and tracks. A process with GPU work or a rank is a source: it has ids of its own."""

from collections import defaultdict
from pathlib import PurePath

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from spanfold.model.arrays import NULL, Ints
from spanfold.model.header import Source
from spanfold.producers.runs import RANKS_NUMBERED
from spanfold.readers.binary.sqlite import Database, Lookup
from spanfold.readers.events.columns import EPOCH_NS, TIME_LIMIT
from spanfold.readers.input import Input, content_id
from spanfold.timeline import TimelineBuilder

CUPTI = "CUPTI_ACTIVITY_KIND_"
# A global id has the thread in its low bits. Those above are the process, and above that the machine.
ID_BITS = 24

_ID = (1 << ID_BITS) - 1
_MOST_RANKS = 2**31
_NO_STREAM = (NULL, 0xFFFFFFFF)
_WORK = ("KERNEL", "MEMCPY", "MEMSET", "GRAPH_TRACE")
# An export also holds the environment and the program's output, so only these are copied.
_METADATA = ("EXPORT_PRODUCT_VERSION", "EXPORT_SCHEMA_VERSION")


class Places:
    def __init__(self, export: Database, timeline: TimelineBuilder) -> None:
        self._export, self._timeline = export, timeline
        self.strings = Lookup(export, "StringIds", texts="value").text
        starts = export.rows("TARGET_INFO_SESSION_START_TIME", "utcEpochNs")
        self._base_ns: int | None = min((ns for (ns,) in starts if ns and 0 < ns < TIME_LIMIT), default=None)
        self._is_unix = bool(self._base_ns)
        self._gpus = dict(export.rows("TARGET_INFO_GPU", "id", "name"))
        self._uuids = dict(export.rows("TARGET_INFO_GPU", "id", "uuid"))
        ordinals = export.rows("TARGET_INFO_CUDA_DEVICE", "pid cudaId gpuId")
        self._ordinals = {(pid, device): gpu for pid, device, gpu in ordinals}
        self._processes = dict(export.rows("PROCESSES", "globalPid", "name"))
        self._threads: dict[int, str | None] = {}
        for threads, names in (each.columns for each in export.batches("ThreadNames", "globalTid nameId")):
            self._threads.update(zip(threads.to_pylist(), self.strings(names).to_pylist(), strict=True))
        # A sync row's own device is not to be trusted, but its context is.
        self._devices: dict[tuple[int, int], int] = {}
        used: dict[int, set[int]] = defaultdict(set)
        kernels: dict[int, set[int]] = defaultdict(set)
        for kind in _WORK:
            found = export.distinct(CUPTI + kind, "globalPid contextId deviceId demangledName")
            for owner, context, device, name in found:
                process = (owner or 0) >> ID_BITS
                self._devices[process, context] = device or 0
                used[process].add(device or 0)
                kernels[process].add(name or 0)
        # A launcher gives rank N the Nth GPU that the process sees, or lets each process see only its own.
        order = {p: (p >> ID_BITS, min(own), self._gpu(p, min(own)), p) for p, own in used.items()}
        self._ranks = self._find_ranks(sorted(order, key=order.__getitem__), kernels)
        self._owners = sorted({*used, *self._ranks}, key=lambda p: (self._ranks.get(p, _MOST_RANKS), p))
        self._sources = {process: number for number, process in enumerate(self._owners)}
        self._has_others = False

    def on_clock(self, start: Ints) -> Ints:
        """Times count from the session's start, but after `nsys export --ts-normalize` they are Unix time."""
        is_unix = start >= EPOCH_NS
        self._is_unix |= bool(is_unix.any())
        return np.where(is_unix, start, start + (self._base_ns or 0))

    def own_ids(self, process: Ints, ids: Ints) -> Ints:
        """A process that is no source may share one with a process that has the same correlation ids."""
        return np.where(np.isin(process, self._owners), ids, NULL)

    def thread(self, global_id: int, suffix: str = "") -> int:
        process, tid = global_id >> ID_BITS, global_id & _ID
        name, pid = self._threads.get(global_id), process & _ID
        return self._timeline.track(
            self._title(process),
            (f"thread {tid} ({name})" if name else f"thread {tid}") + suffix,
            pid=str(pid),
            tid=f'"{tid}{suffix}"' if suffix else str(tid),
            source=self._source(process),
        )

    def stream(self, process: int, device: int, stream: int) -> int:
        gpu = self._gpu(process, device)
        return self._timeline.track(
            f"GPU {gpu}",
            "all streams" if stream in _NO_STREAM else f"stream {stream}",
            pid=f'"GPU {gpu}"',
            tid=str(-1 if stream in _NO_STREAM else stream),
            labels=", ".join(filter(None, [f"uuid={self._identity(process, gpu)}", self._gpus.get(gpu)])),
            source=self._source(process),
        )

    def waiting_stream(self, process: int, device: int, stream: int, context: int) -> int:
        return self.stream(process, self._devices.get((process, context), device), stream)

    def sources(self, source: Input) -> list[Source]:
        """Ask once every event has its track."""
        tables = ("META_DATA_EXPORT", "EXPORT_META_DATA")
        stated = {key: text for table in tables for key, text in self._export.rows(table, "", "name value")}
        metadata: dict[str, object] = {key: stated[key] for key in _METADATA if key in stated}
        if self._gpus:
            metadata["deviceProperties"] = [{"id": gpu, "name": name} for gpu, name in self._gpus.items()]
        whole = Source(
            self._export.source_id,
            "nsys",
            "sqlite",
            "unix" if self._is_unix else "",
            base_time_ns=self._base_ns,
            metadata=msgspec.json.encode(metadata).decode() if metadata else "",
        )
        if len(self._owners) < 2:
            return [replace(whole, rank=next(map(self._ranks.get, self._owners), None))]
        file = PurePath(source.name).name.encode(errors="replace").decode()
        parts = [(self._title(process), self._ranks.get(process)) for process in self._owners]
        return [
            replace(whole, id=content_id(f"{whole.id} {number}".encode()), name=f"{file}: {title}", rank=rank)
            for number, (title, rank) in enumerate(parts + [("other processes", None)] * self._has_others)
        ]

    def _find_ranks(self, processes: list[int], kernels: dict[int, set[int]]) -> dict[int, int]:
        recorded = self._export.rows("MPI_RANKS", "globalTid rank")
        stated = ((thread or 0, rank) for thread, rank in recorded if rank is not None)
        if ranks := {thread >> ID_BITS: rank for thread, rank in stated if 0 <= rank < _MOST_RANKS}:
            return ranks
        names = {p: self.strings(pa.array(kernels[p])).dictionary.to_pylist() for p in processes}
        peers = [p for p in processes if any(name.startswith("nccl") for name in names[p])]
        if len(peers) < 2:
            return {}
        self._timeline.notices.add(
            RANKS_NUMBERED,
            f"the export has no rank numbers; its {len(peers)} processes that run NCCL are numbered "
            "as ranks in the order of their GPUs",
        )
        return {process: rank for rank, process in enumerate(peers)}

    def _source(self, process: int) -> int:
        if len(self._sources) < 2:
            return 0
        self._has_others |= process not in self._sources
        return self._sources.get(process, len(self._sources))

    def _title(self, process: int) -> str:
        program = self._processes.get(process << ID_BITS, "").rpartition("/")[2]
        return f"{program or 'process'} {process & _ID}"

    def _identity(self, process: int, gpu: int) -> str:
        """Equal for processes that share a GPU. It is a hash, so that no serial number is copied."""
        if process in self._ranks and not self._ordinals:  # each may call a GPU of its own 0
            return content_id(f"{self._export.source_id} {process} {gpu}".encode())
        identity = self._uuids.get(gpu) or f"{self._export.source_id} {process >> ID_BITS} {gpu}"
        return content_id(identity.encode())

    def _gpu(self, process: int, device: int) -> int:
        """The machine's number for what the process calls `device`."""
        gpu = self._ordinals.get((process & _ID, device))
        return device if gpu is None else int(gpu)
