"""Huawei Ascend's `trace_view.json` and `msprof_*.json`: Kineto's categories on the host, and NPU layers.

"Ascend Hardware" has the tasks that ran. "Communication" (once "HCCL") has each collective, and below it on
"Plane" lanes its hardware tasks again. Every other layer, such as "Overlap Analysis", is derived.
"""

import re

import numpy as np

from spanfold.readers.chrome.dialects import kineto
from spanfold.readers.chrome.trace import Trace, matching
from spanfold.readers.events.overlaps import mark_overlap, twins

_HARDWARE, _COMMUNICATION, _DERIVED = "Ascend Hardware", ("Communication", "HCCL"), "Overlap Analysis"
_DEVICE = re.compile(r"NPU(?: \d+)?")


def recognise(trace: Trace) -> bool:
    return bool({_HARDWARE, _DERIVED} & set(trace.tracks.process_names.values()))


def interpret(trace: Trace) -> None:
    events, tracks = trace.events, trace.tracks
    kineto.assign_roles(events)
    lanes: dict[str, set[int]] = {
        use: set() for use in ("tasks", "collectives", "planes", "derived", "calls")
    }
    for number, (process, thread) in enumerate(tracks.names()):
        label = next(filter(_DEVICE.fullmatch, tracks.labels[tracks.lanes[number].pid]), None)
        if process == _HARDWARE:
            use = "derived" if thread.startswith("Step Trace") else "tasks"
        elif process in _COMMUNICATION:
            use = "planes" if thread.startswith("Plane") else "collectives"
        elif process == _DERIVED or label:
            use = "derived"
        else:
            lanes["calls"] |= {number} if process == "CANN" else set()
            continue
        lanes[use].add(number)
        thread = thread or f"stream {tracks.lanes[number].tid}"
        tracks.placed[number] = label or "NPU", thread if process == _HARDWARE else f"{process}: {thread}"

    tasks, collectives, planes, derived, calls = map(trace.spans, lanes.values())
    [kind] = trace.args(tasks, "Task Type")
    events.retype(calls, role="runtime")
    events.retype(np.append(tasks, collectives), role="kernel")
    events.retype(
        tasks[matching(kind, "^(EVENT|NOTIFY|PROFIL|PLACE_HOLDER|WRITE_VALUE|LABEL|STREAM)")], role="device"
    )
    events.retype(tasks[matching(kind, "MEMCPY|MEMSET|DMA")], role="copy")
    events.retype(tasks[matching(kind, "WAIT|MODEL_EXECUTE")], role="sync")
    again = twins(events, tasks, np.append(planes, collectives)) if len(collectives) else tasks[:0]
    mark_overlap(events, np.concatenate([planes, derived, again]))
