"""A profiler's results as the Chrome JSON that Kineto would write, since Kineto writes it only once."""

import os
import sys
from collections.abc import Iterator
from typing import Any

import msgspec

from spanfold.capture.torch.private import Activity, Results
from spanfold.support.text import microseconds

# Kineto counts `ts` from a multiple of this.
_BASE_UNIT_NS = 7_889_238 * 10**9


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def chrome_trace(results: Results) -> Iterator[str]:
    """The text of the trace, in pieces."""
    base, host = results.start_ns() // _BASE_UNIT_NS * _BASE_UNIT_NS, os.getpid()
    metadata = {
        "schemaVersion": "1",
        **_distributed(),
        **results.metadata(),
        "baseTimeNanoseconds": str(base),
    }
    yield "{" + "".join(f"{_json(key)}:{value},\n" for key, value in metadata.items()) + '"traceEvents":[\n'
    tracks: dict[tuple[int, int], None] = {}
    for activity in results.activities(host):
        tracks[activity.pid, activity.tid] = None
        yield from _events(activity, base)
    yield ",\n".join(map(_json, _track_names(sorted(tracks), host))) + "\n]}\n"


def _distributed() -> dict[str, str]:
    distributed: Any = sys.modules.get("torch.distributed")
    if not (distributed and distributed.is_available() and distributed.is_initialized()):
        return {}
    return {
        "distributedInfo": _json({"rank": distributed.get_rank(), "world_size": distributed.get_world_size()})
    }


def _events(activity: Activity, base: int) -> Iterator[str]:
    category, name, pid, tid, start, duration, members, flow = activity
    # A device that gave no time has 0, which the reader knows for what it is.
    place = f'"pid":{pid},"tid":{tid},"ts":{microseconds(max(start - base, 0))}'
    phase = (
        '"ph":"i","s":"t"' if category == "cpu_instant_event" else f'"ph":"X","dur":{microseconds(duration)}'
    )
    args = f',"args":{{{members}}}' if members else ""
    yield f'{{{phase},"cat":{_json(category)},"name":{_json(name)},{place}{args}}},\n'
    if flow:
        family, number, starts = flow
        phase = '"ph":"s"' if starts else '"ph":"f","bp":"e"'
        yield f'{{{phase},"id":{number},"cat":"{family}","name":"{family}",{place}}},\n'


def _track_names(tracks: list[tuple[int, int]], host: int) -> Iterator[dict[str, Any]]:
    def event(name: str, pid: int, tid: int, /, **args: object) -> dict[str, Any]:
        return {"ph": "M", "name": name, "pid": pid, "tid": tid, "args": args}

    for order, pid in enumerate(dict.fromkeys([host, *(pid for pid, _ in tracks)])):
        label = "CPU" if pid == host else "Overhead" if pid < 0 else f"GPU {pid}"
        yield event("process_name", pid, 0, name="python")
        yield event("process_labels", pid, 0, labels=label)
        yield event("process_sort_index", pid, 0, sort_index=order)
    for pid, tid in tracks:
        yield event("thread_name", pid, tid, name=f"{'thread' if pid == host or pid < 0 else 'stream'} {tid}")
