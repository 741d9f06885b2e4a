"""The `trace.json.gz` that JAX, XLA and TensorFlow 2 derive from an XPlane: a process for each plane."""

import re

import pyarrow.compute as pc

from spanfold.model.arrays import valid
from spanfold.readers.chrome.trace import Trace, whole_numbers
from spanfold.readers.redrawn import nested, redraw

_PLANE = re.compile(r"/(?:host:|device:([A-Z]+):(\d+))")
_MOST_EVENTS = 1_000_000


def recognise(trace: Trace) -> bool:
    return any(map(_PLANE.search, trace.tracks.process_names.values()))


def interpret(trace: Trace) -> None:
    events, tracks = trace.events, trace.tracks
    lanes: dict[str, set[int]] = {use: set() for use in ("host", "GPU", "TPU", "derived")}
    for number, (process, thread) in enumerate(tracks.names()):
        plane = _PLANE.search(process)
        if not plane or plane[1] in (None, "CPU"):
            lanes["host"].add(number)
            continue
        # A TPU's "XLA Ops" are its work. A GPU's are drawn again from its streams.
        works = thread.startswith("XLA Ops" if plane[1] == "TPU" else "Stream")
        lanes[("TPU" if plane[1] == "TPU" else "GPU") if works else "derived"].add(number)
    host, gpu, tpu, derived = map(trace.spans, lanes.values())

    call, step = trace.args(host, "correlation_id", "step_num")
    events.retype(events.named(r"^\$", host), role="function")
    events.retype(host[valid(call)], role="runtime")
    events.retype(host[valid(step)], role="step")
    events.put("correlation_id", host, whole_numbers(call))
    events.put("step", host, whole_numbers(step))

    call, op, copy, fill = trace.args(gpu, "correlation_id", "hlo_op", "memcpy_details", "memset_details")
    events.retype(gpu, role="kernel")
    events.retype(gpu[valid(copy) | valid(fill)], role="copy")
    events.put("correlation_id", gpu, whole_numbers(call))
    events.put("op", gpu, op)
    events.put("bytes", gpu, whole_numbers(pc.coalesce(copy, fill), r"(?:size|num_bytes):(?P<n>\d{1,18})"))

    events.retype(tpu, role="kernel")
    redraw(events, nested(events, tpu, events.tracks(tpu))[1])  # a loop is drawn around its body
    redraw(events, derived)
    if sum(map(len, (host, gpu, tpu, derived))) >= _MOST_EVENTS:
        message = "XLA stops writing JSON at a million events, so this may lack the end; read the .xplane.pb"
        events.notices.add("event-cap", message)
