"""Roles, devices and steps, for the producers whose categories are known."""

import re

import numpy as np
import pyarrow.compute as pc

from spanfold.model.arrays import NULL, Ints, integers
from spanfold.model.columns import BATCH_ROWS, DEVICE_WORK, Role
from spanfold.readers.chrome.dialects import kineto
from spanfold.readers.events.columns import in_range, mapped
from spanfold.readers.events.device_like import report_device_like
from spanfold.readers.events.steps import mark_steps
from spanfold.readers.perfetto.trace import Trace
from spanfold.readers.perfetto.tracks import Place
from spanfold.readers.rocprof.records import agent_of_copy
from spanfold.timeline import Sparse

# Its category `kernel` tells it only in GPU packets, which have a role from the start.
_TORCH = {"cpu_op", "user_annotation", "python_function", "cuda_runtime", "cuda_driver", "gpu_memcpy"}
_ROCPROF: dict[str | None, Role] = {
    **dict.fromkeys(("hip_api", "hsa_api", "rccl_api", "rocdecode_api", "rocjpeg_api"), "runtime"),
    "marker_api": "annotation",
    "kernel_dispatch": "kernel",
    "memory_copy": "copy",
}
_AGENT = re.compile(r"(?i)^(?:COMPUTE |COPY to )?(agent|GPU)?[ \[-]*(\d+)")


def interpret(trace: Trace, places: list[Place]) -> str:
    """Returns the producer's name. `places`, by track number, may be added to."""
    categories = {each.category for each in trace.events.types}
    has_gpu_packets = any(each.role and each.category in {"kernel", *_TORCH} for each in trace.events.types)
    begins, ends = (Sparse(*trace.take(key, 2)) for key in ("begin_ns", "end_ns"))
    timed = begins[(begins.values != NULL) & (ends.at(begins.rows) != NULL)]
    if categories & _ROCPROF.keys() and len(timed):
        producer = "rocprofv3"
        _rocprof(trace, places, timed.rows, timed.values, ends.at(timed.rows))
    elif has_gpu_packets or categories & _TORCH:
        producer = "kineto"
        _torch(trace, places)
    else:
        report_device_like(trace.events, [(each.process, each.thread or "") for each in places])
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
    """Its slices repeat their times in args. Those are right even where slices of one track cross."""
    events = trace.events
    events.retype_all(lambda each: each._replace(role=_ROCPROF.get(each.category)))
    sound = in_range(end) & (end >= begin) & events.where(lambda each: each.kind == "span")[events.code[rows]]
    events.start[rows[sound]], events.duration[rows[sound]] = begin[sound], (end - begin)[sound]
    ranges = events.rows(lambda each: each.role == "annotation" and each.kind == "span")
    mark_steps(events, ranges)
    # A flow would make a range the launch of the work inside it, which began at some later time.
    flows = events.rows(lambda each: each.kind == "flow")
    events.drop(flows[np.isin(events.sparse("at").at(flows), ranges)])
    work = events.rows(lambda each: each.kind == "span" and each.role in DEVICE_WORK)
    for rows in np.split(work, range(BATCH_ROWS, len(work), BATCH_ROWS)):
        _place_on_gpus(trace, places, rows)


def _place_on_gpus(trace: Trace, places: list[Place], rows: Ints) -> None:
    """A track may be a stream that several GPUs share, or a copy's target, so the GPU is taken from args."""
    events, args, agents = trace.events, trace.events.args(rows), {"": 0}
    numbers = {place: number for number, place in reversed(list(enumerate(places)))}

    def arg(key: str) -> Ints:
        found = pc.struct_field(pc.extract_regex(args, rf'"{key}":"?(?P<agent>[\w -]+)'), "agent")
        coded = found.fill_null("").dictionary_encode()
        codes = [agents.setdefault(text, len(agents)) for text in coded.dictionary.to_pylist()]
        return np.array(codes, np.int64)[integers(coded.indices)]

    def track(old: int, agent: int) -> int:
        name = places[old].thread or places[old].process
        found = _AGENT.search(list(agents)[agent] or name)
        gpu = "GPU" if not found else f"GPU {found[2]}" if found[1] == "GPU" else f"GPU agent {found[2]}"
        if (place := Place(gpu, name)) not in numbers:
            numbers[place] = len(places)
            places.append(place)
        return numbers[place]

    own, copied = arg("agent"), agent_of_copy(events.names(rows), arg("src_agent"), arg("dst_agent"))
    agent = np.where(own > 0, own, copied)
    events.retype(rows[agent == NULL], role=None, relation="overlap")
    rows, agent = rows[agent != NULL], agent[agent != NULL]
    events.move(rows, mapped(track, events.tracks(rows), agent))
