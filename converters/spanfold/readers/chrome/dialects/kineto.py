"""PyTorch's profiler: Kineto's categories, old and new, in spanfold's words.

`assign_roles` and `place_on_devices` need no JSON, so live capture uses them too.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Container

from spanfold.model.columns import Role
from spanfold.producers.steps import PROFILER_STEP
from spanfold.readers.chrome.json.decode import SPAN_PHASES
from spanfold.readers.chrome.trace import Trace
from spanfold.readers.chrome.tracks import named
from spanfold.readers.events.columns import mapped, whole_numbers
from spanfold.readers.events.steps import count_on, mark_server_steps
from spanfold.timeline import Events, EventType

_KEYS = {"schemaVersion", "deviceProperties", "distributedInfo"}
# Kineto does not time these. It gives each an equal part of the recording, to hang its counters on.
_COUNTER_RANGE = "cuda_profiler_range"
_DEVICE_ANNOTATIONS = ("gpu_user_annotation", "user", _COUNTER_RANGE)
_ROLES: dict[str, Role] = {
    "cpu_op": "operator",
    "operator": "operator",
    "user_annotation": "annotation",
    **dict.fromkeys(_DEVICE_ANNOTATIONS, "annotation"),
    "python_function": "function",
    "runtime": "runtime",
    "kernel": "kernel",
    **dict.fromkeys(("gpu_memcpy", "gpu_memset", "memcpy", "memset"), "copy"),
    **dict.fromkeys(("cuda_sync", "cuda_event", "xpu_sync"), "sync"),
    # Intel's is the host's call of a collective, and MTIA's the collective on the device.
    "collective_comm": "operator",
    "overhead": "overhead",
    "trace": "recording",
}
_DEVICE_LABEL = re.compile(r"(?!CPU)(?:[A-Z]PU|MTIA|MLU|MUSA) \d+")


def recognise(trace: Trace) -> bool:
    return bool(trace.metadata.keys() & _KEYS) or any(
        (each or "").lower() in ("cpu_op", "operator") for each in trace.categories()
    )


def interpret(trace: Trace) -> None:
    events, tracks = trace.events, trace.tracks
    assign_roles(events)
    devices = device_processes(trace)
    place_on_devices(events, {number for number, lane in enumerate(tracks.lanes) if lane.pid in devices})
    # A callback gets a lane beside its stream, or a kernel of another branch of the graph would be its part.
    if len(callbacks := events.rows(lambda each: each.category == "graph_host_node")):
        events.move(callbacks, mapped(tracks.beside, events.tracks(callbacks)))
    events.notices.add(
        "untimed-ranges",
        "the times of counter ranges are not measured, and are not counted; to time the kernels, record "
        "without hardware counters",
        count=len(events.rows(lambda each: each.category == _COUNTER_RANGE)),
    )
    for pid in devices:  # Kineto names a device after the host's program
        declared = tracks.process_names.get(pid, "")
        unlabelled = declared if _DEVICE_LABEL.search(declared) else named("GPU", pid)
        tracks.process_names[pid] = next(filter(_DEVICE_LABEL.fullmatch, tracks.labels[pid]), unlabelled)


def role_of(category: str | None) -> Role | None:
    category = (category or "").lower()
    return "runtime" if category.endswith(("_runtime", "_driver")) else _ROLES.get(category)


def assign_roles(events: Events) -> None:
    """Roles by category and by name, and the numbers of steps."""
    events.retype_all(lambda each: each._replace(role=role_of(each.category)))
    events.retype(events.named(r"^nn\.Module: ", events.rows(_is_frame)), role="module")
    events.retype(events.rows(lambda each: not _is_frame(each), events.named(r"^\[memory\]$")), role="memory")
    on_mtia = events.rows(lambda each: each.category == "mtia_ccp_events")
    events.retype(events.named("^event_(wait|record)$", on_mtia), role="sync")
    find_steps(events, lambda each: not (_is_frame(each) or _is_overlap(each)))
    mark_server_steps(events, events.rows(_is_host_range))


def find_steps(events: Events, on_host: Callable[[EventType], bool]) -> None:
    if not len(steps := events.named(PROFILER_STEP)):
        return
    events.put("step", steps, whole_numbers(events.strings("name", steps), PROFILER_STEP))
    count_on(events, steps)
    events.retype(events.rows(on_host, steps), role="step")


def place_on_devices(events: Events, device_tracks: Container[int]) -> None:
    """Any other span on a device is its work. Annotations and runtime calls there only redraw that work."""

    def placed(each: EventType) -> EventType:
        on_device = each.track in device_tracks
        if each.category == "graph_host_node":  # a host's callback, drawn on the stream that waits for it
            return each
        if on_device and each.category == "collective_comm":
            return each._replace(role="kernel")
        if each.kind == "span" and on_device and each.role is None:
            return each._replace(role="device")
        if (_is_overlap(each) and (on_device or each.category != "User")) or (
            on_device and each.role == "runtime"
        ):
            return each._replace(basis="device", relation="overlap")
        return each

    events.retype_all(placed)


def device_processes(trace: Trace) -> set[str]:
    """The pids that stand for devices. In a container, host and device can share one."""
    roles: dict[str, set[str | None]] = defaultdict(set)
    for each in trace.events.used_types():
        if each.phase in SPAN_PHASES and each.category not in ("graph_host_node", "collective_comm"):
            roles[trace.tracks.lanes[each.track].pid].add(each.role)

    def is_device(pid: str) -> bool:
        labels, found = trace.tracks.labels[pid], roles[pid]
        if "CPU" in labels or found & {"operator", "step"}:
            return False
        only_work = bool(found & {"kernel", "copy"}) and found <= {"kernel", "copy", "annotation", "sync"}
        return only_work or any(map(_DEVICE_LABEL.fullmatch, labels))

    return set(filter(is_device, {lane.pid for lane in trace.tracks.lanes}))


def _is_host_range(each: EventType) -> bool:
    return each.kind == "span" and each.role in ("annotation", None) and not _is_overlap(each)


def _is_frame(each: EventType) -> bool:
    return each.role in ("function", "module")


def _is_overlap(each: EventType) -> bool:
    return (each.category or "").lower() in _DEVICE_ANNOTATIONS
