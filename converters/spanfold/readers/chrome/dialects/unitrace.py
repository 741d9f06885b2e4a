"""Intel's unitrace: `cpu_op` for the host's calls and ranges, `gpu_op` for a device's commands, and flows."""

import re

from spanfold.readers.chrome.trace import Trace
from spanfold.readers.events.steps import mark_steps

_PROCESS = re.compile(r"(?:RANK \d+ )?(?:HOST|DEVICE)<")
_CALL = r"^(ze[st]?|cl|ur|pi)[A-Z]"
_COMMAND = r"^(zeCommandListAppend|clEnqueue)"


def recognise(trace: Trace) -> bool:
    named = any(map(_PROCESS.match, trace.tracks.process_names.values()))
    # The names come last, so a file that is cut short has none.
    categories = {each or "" for each in trace.categories()}
    has_flows = any(each.startswith("Flow_H2D_") for each in categories)
    return has_flows or (named and bool(categories & {"cpu_op", "gpu_op"}))


def interpret(trace: Trace) -> None:
    events = trace.events
    host = events.rows(lambda each: each.category == "cpu_op")
    work = events.rows(lambda each: each.category == "gpu_op")
    events.retype(host, role="annotation")
    events.retype(events.named("aten::", host), role="operator")
    events.retype(events.named(_CALL, host), role="runtime")
    mark_steps(events, events.rows(lambda each: each.kind == "span", host))
    events.retype(work, role="kernel")
    commands = events.named(_COMMAND, work)
    events.retype(commands, role="device")
    events.retype(events.named("Copy|Fill|Read|WriteBuffer|Mem(cpy|set)", commands), role="copy")
    events.retype(events.named("Barrier|Wait|Marker", commands), role="sync")
