"""The `trace.json.gz` that JAX, XLA and TensorFlow 2 derive from an XPlane: a process for each plane."""

import re

import numpy as np
import pyarrow.compute as pc

from spanfold.model.arrays import is_any, valid
from spanfold.readers.chrome.trace import Trace
from spanfold.readers.events.columns import whole_numbers
from spanfold.readers.events.overlaps import mark_overlap, nested
from spanfold.readers.events.steps import count_on
from spanfold.readers.xplane.lines import (
    CONTROL_FLOW,
    OVERHEAD_LINE,
    check_streams,
    holds_work,
    report_no_work,
)

_PLANE = re.compile(r"/(?:host:|device:([A-Z]+):)")
_MOST_EVENTS = 1_000_000


def recognise(trace: Trace) -> bool:
    return any(map(_PLANE.search, trace.tracks.process_names.values()))


def interpret(trace: Trace) -> None:
    events, tracks = trace.events, trace.tracks
    lanes: dict[str, set[int]] = {use: set() for use in ("host", "GPU", "TPU", "derived")}
    works: dict[str, bool] = {}
    for number, (process, thread) in enumerate(tracks.names()):
        plane = _PLANE.search(process)
        if not plane or plane[1] in (None, "CPU"):
            lanes["host"].add(number)
        elif holds_work(
            plane[1], thread, int(tid) if (tid := tracks.lanes[number].tid[:20]).isdecimal() else -1
        ):
            lanes[plane[1]].add(number)
            works[process] = True
        else:
            lanes["derived"].add(number)
            works.setdefault(process, False)
    for process in (process for process, found in works.items() if not found):
        report_no_work(events.notices, process)
    host, gpu, tpu, derived = map(trace.spans, lanes.values())

    call, step = trace.args(host, "correlation_id", "step_num")
    events.retype(events.named(r"^\$", host), role="function")
    events.retype(host[valid(call)], role="runtime")
    events.retype(host[valid(step)], role="step")
    events.put("correlation_id", host, whole_numbers(call))
    events.put("step", host, whole_numbers(step))
    count_on(events, host[valid(step)])

    call, op, copy, fill = trace.args(gpu, "correlation_id", "hlo_op", "memcpy_details", "memset_details")
    events.retype(gpu, role="kernel")
    events.retype(gpu[valid(copy) | valid(fill)], role="copy")
    renamed = {number for number, (_, thread) in enumerate(tracks.names()) if thread == OVERHEAD_LINE}
    events.retype(events.rows(lambda each: each.track in renamed, gpu[~valid(call)]), role="device")
    check_streams(events, renamed)
    events.put("correlation_id", gpu, whole_numbers(call))
    events.put("op", gpu, op)
    events.put("bytes", gpu, whole_numbers(pc.coalesce(copy, fill), r"(?:size|num_bytes):(?P<n>\d{1,18})"))

    events.retype(tpu, role="kernel")
    # A loop is drawn around its body. Where no category says so, it is what has time inside it.
    [category], lasting = trace.args(tpu, "hlo_category"), tpu[events.duration[tpu] > 0]
    around = np.isin(tpu, nested(events, lasting, events.tracks(lasting))[1])
    is_loop = np.where(valid(category), is_any(category.dictionary_encode(), *CONTROL_FLOW), around)
    mark_overlap(events, np.append(derived, tpu[is_loop]))
    if sum(map(len, (host, gpu, tpu, derived))) >= _MOST_EVENTS:
        message = "XLA stops writing JSON at a million events, so this may lack the end; read the .xplane.pb"
        events.notices.add("event-cap", message)
