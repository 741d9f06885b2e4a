"""Track descriptors, which may come late and in parts, and the processes and threads that they make."""

from collections import defaultdict
from typing import Any, NamedTuple

import pyarrow as pa

from spanfold.model.arrays import Ints
from spanfold.readers.binary.wire import NESTED, Messages
from spanfold.support.perfetto_fields import OWN, Descriptor, Packet

_DEEPEST = 100


class Place(NamedTuple):
    """The arguments of `TimelineBuilder.track`."""

    process: str
    thread: str | None
    pid: str = ""
    tid: str = ""
    source: int = 0


class Tracks:
    """A track is known by a number, in order of first use: that of a uuid, or of a place that has none."""

    def __init__(self) -> None:
        self.keys: dict[int | Place, int] = {}
        self._described: dict[int, dict[str, Any]] = defaultdict(dict)
        self._process_names: dict[int, str] = {}

    def number(self, key: int | Place) -> int:
        return self.keys.setdefault(key, len(self.keys))

    def described(self, key: int | Place) -> dict[str, Any]:
        return self._described.get(key, {}) if isinstance(key, int) else {}

    def names(self) -> list[str]:
        return [each["name"] for each in self._described.values() if "name" in each]

    def describe(self, packets: Messages) -> None:
        _, uuids, threads = old_threads(packets)
        ids = (threads.number(field).tolist() for field in (Descriptor.PID, Descriptor.TID))
        titles = threads.text(Descriptor.THREAD_NAME).to_pylist()
        for uuid, pid, tid, title in zip(uuids.tolist(), *ids, titles, strict=True):
            self._described[uuid].update({"pid": pid, "tid": tid} | ({"thread_name": title} if title else {}))
        _, tracks = packets.children(Packet.TRACK)
        process, thread = tracks.child(Descriptor.PROCESS), tracks.child(Descriptor.THREAD)
        counter, is_counter = tracks.child(Descriptor.COUNTER), tracks.has(Descriptor.COUNTER, NESTED)
        names = (Descriptor.NAME, Descriptor.STATIC_NAME, Descriptor.ATRACE_NAME)
        fields = [
            *(("name", tracks.text(field)) for field in reversed(names)),
            ("thread_name", thread.text(Descriptor.THREAD_NAME)),
            ("process_name", process.text(Descriptor.PROCESS_NAME)),
            ("parent", tracks.optional(Descriptor.PARENT)),
            ("merge_key", tracks.optional(Descriptor.MERGE_KEY)),
            ("own", tracks.optional(OWN)),
            *(("pid", each.optional(Descriptor.PID)) for each in (process, thread)),
            ("tid", thread.optional(Descriptor.TID)),
            ("is_counter", pa.array(is_counter, mask=~is_counter)),
            ("multiplier", counter.optional(Descriptor.MULTIPLIER)),
            ("is_incremental", counter.optional(Descriptor.INCREMENTAL)),
        ]
        fields = [(name, values.to_pylist()) for name, values in fields if values.null_count < tracks.rows]
        for row, uuid in enumerate(tracks.number(Descriptor.UUID).tolist()):
            known = self._described[uuid]
            known.update((name, values[row]) for name, values in fields if values[row] not in (None, ""))
            name = known.get("process_name", known.get("name"))
            if name and "pid" in known and "tid" not in known:
                self._process_names[known["pid"]] = name

    def place(self, key: int | Place) -> Place:
        """A track below a thread or process is named by its path. Any other is a thread of its parent."""
        if isinstance(key, Place):
            return key
        path: list[str] = []
        track = self.described(key)
        for _ in range(_DEEPEST):
            if "pid" in track:
                break
            if "name" in track and not track.get("is_counter") and path[:1] != [track["name"]]:
                path.insert(0, track["name"])
            if not track.get("parent"):
                break
            track = self.described(track["parent"])
        if "pid" not in track:
            unnamed = "global" if not key or track.get("is_counter") else f"track {key % 2**64}"
            *above, name = path or [unnamed]
            return Place(" / ".join(above), name) if above else Place(name, None)
        pid, tid = track["pid"], track.get("tid")
        if tid is not None:
            name = track.get("thread_name") or track.get("name") or f"thread {tid}"
            path = path if path[:1] == [name] else [name, *path]
        process = self._process_names.get(pid, f"process {pid}")
        return Place(process, " / ".join(path) or None, str(pid), "" if tid is None else str(tid))


def old_threads(packets: Messages) -> tuple[Ints, Ints, Messages]:
    """The packets that name their sequence's thread without a track, a uuid for each, and those threads."""
    rows, threads = packets.children(Packet.OLD_THREAD)
    return rows, threads.number(Descriptor.PID) << 32 ^ threads.number(Descriptor.TID) ^ 1 << 62, threads
