"""Which of a device's lines hold its work. XLA's JSON is made from an XPlane, and follows the same rules."""

import re
from collections.abc import Container

import numpy as np

from spanfold.model.columns import DEVICE_WORK
from spanfold.model.header import Notices
from spanfold.readers.events.columns import report_graph_runs
from spanfold.timeline import Events

# These operations of a TPU span others of their line.
CONTROL_FLOW = ("while", "conditional", "call")

# XLA calls a stream this too, once it has a record of overhead. Derived lines have higher ids.
OVERHEAD_LINE = "CUPTI overhead"
_FIRST_DERIVED_ID = 0xDEADBEEF
_WORK_LINES = {"GPU": re.compile("Stream"), "TPU": re.compile("(XLA|Sparse Core) Ops$")}


def holds_work(device: str | None, line: str, line_id: int) -> bool:
    """Every other line redraws the work: on a GPU even "XLA Ops" does."""
    if line == OVERHEAD_LINE:
        return 0 <= line_id < _FIRST_DERIVED_ID
    return device in _WORK_LINES and bool(_WORK_LINES[device].match(line))


def report_no_work(notices: Notices, plane: str) -> None:
    """For a device that has events, but no line that holds work."""
    cause = "a device has no line that is known to hold its work, so its spans are drawn but not counted"
    notices.add("xla-no-work-lines", cause, plane)


def check_streams(events: Events, overhead_tracks: Container[int]) -> None:
    """What is no kernel or copy may be a whole graph or, on a line of overhead, CUPTI's own record."""
    graphs = events.rows(lambda each: each.role in DEVICE_WORK, events.named("^CudaGraphExec"))
    events.retype(graphs, role="device")
    report_graph_runs(events.notices, len(graphs), "gpu_enable_cupti_activity_graph_trace off")
    others = events.rows(lambda each: each.role == "device" and each.track in overhead_tracks)
    events.retype(np.setdiff1d(others, graphs), role="overhead", basis="device", relation="overlap")
