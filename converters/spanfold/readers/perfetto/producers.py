"""Roles, devices and steps, for the producers whose categories are known."""

import re

from spanfold.model.arrays import Ints
from spanfold.model.columns import DEVICE_WORK, Role
from spanfold.readers.chrome.dialects import kineto
from spanfold.readers.events.columns import in_range, mark_steps
from spanfold.readers.perfetto.trace import Trace
from spanfold.readers.perfetto.tracks import Place

_TORCH = {
    "cpu_op",
    "user_annotation",
    "python_function",
    "cuda_runtime",
    "cuda_driver",
    "kernel",
    "gpu_memcpy",
}
_ROCPROF: dict[str | None, Role] = {
    **dict.fromkeys(("hip_api", "hsa_api", "rccl_api", "rocdecode_api", "rocjpeg_api"), "runtime"),
    "marker_api": "annotation",
    "kernel_dispatch": "kernel",
    "memory_copy": "copy",
}
_AGENT = re.compile(r"AGENT \[(\d+)\]")


def interpret(trace: Trace, places: list[Place]) -> str:
    """Returns the producer's name. `places`, by track number, may be changed."""
    categories = {each.category for each in trace.events.types}
    has_gpu_packets = any(each.role and each.category in _TORCH for each in trace.events.types)
    stated = trace.take("stated", 3)
    if categories & _ROCPROF.keys() and len(stated[0]):
        producer = "rocprofv3"
        _rocprof(trace, places, *stated)
    elif has_gpu_packets or categories & _TORCH - {"kernel"}:
        producer = "kineto"
        _torch(trace, places)
    else:
        return "perfetto"
    calling = [places[each.track] for each in trace.events.used_types() if each.role == "runtime"]
    if len({(each.source, each.process, each.pid) for each in calling}) > len({e.source for e in calling}):
        trace.notices.add(
            "several-processes",
            "several processes call the device's runtime, and their correlation ids may collide; for exact "
            "launches, give a file for each",
        )
    return producer


def _torch(trace: Trace, places: list[Place]) -> None:
    events = trace.events
    devices = {places[each.track].process for each in events.types if each.role == "device"}
    kineto.assign_roles(events)
    devices |= {places[each.track].process for each in events.types if each.role in DEVICE_WORK}
    devices -= {places[each.track].process for each in events.types if each.role == "operator"}
    kineto.place_on_devices(
        events, {number for number, place in enumerate(places) if place.process in devices}
    )


def _rocprof(trace: Trace, places: list[Place], rows: Ints, begin: Ints, end: Ints) -> None:
    """Its slices repeat their times in args. Those are right even where overlapping kernels were cut."""
    events = trace.events
    events.retype_all(lambda each: each._replace(role=_ROCPROF.get(each.category)))
    sound = in_range(end) & (end >= begin) & events.where(lambda each: each.kind == "span")[events.code[rows]]
    events.start[rows[sound]], events.duration[rows[sound]] = begin[sound], (end - begin)[sound]
    ranges = events.rows(lambda each: each.role == "annotation" and each.kind == "span")
    mark_steps(events, ranges)
    for track in {each.track for each in events.types if each.role in DEVICE_WORK}:
        name = places[track].thread or places[track].process
        agent = _AGENT.search(name)
        places[track] = Place(f"GPU agent {agent[1]}" if agent else "GPU", name)
