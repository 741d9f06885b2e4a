"""Kineto's activities, pieced together for a torch up to 2.12, which does not hand them over."""

import itertools
from collections.abc import Container, Iterator
from typing import Any, NamedTuple

import msgspec

from spanfold.capture.torch.activities import Activities, Flow, text, tree
from spanfold.model.columns import BATCH_ROWS

_WAITS = ("Context Sync", "Stream Sync", "Event Sync", "Stream Wait Event")
_USER_SCOPE = 7
_OVERHEAD_PID = -1


class Activity(NamedTuple):
    """A row of `Activities`."""

    category: str
    name: str
    pid: int
    tid: int
    start_ns: int
    duration_ns: int
    members: str = ""
    flow: Flow | None = None


def rebuilt(results: Any, pid: int) -> Iterator[Activities]:
    remaining = _activities(results, pid)
    while batch := list(itertools.islice(remaining, BATCH_ROWS)):
        yield Activities(*zip(*batch, strict=True))


def _activities(results: Any, pid: int) -> Iterator[Activity]:
    """The activities, from the flat events and, for Python frames and memory, from the event tree."""
    nodes = list(tree(results))
    frames = {(_name(node), node.start_time_ns) for node in nodes if node.tag.name in ("PyCall", "PyCCall")}
    operators = {node.correlation_id for node in nodes if node.tag.name == "TorchOp"}
    operator_starts = {(_name(node), node.start_time_ns) for node in nodes if node.tag.name == "TorchOp"}
    events = results.events()
    # The tree numbers threads in its own way; a flat event has both numbers.
    threads: dict[int, int] = {}
    host_operators, others = [], []
    for event in events:
        key = (text(event.name), event.start_ns())
        if key in operator_starts and event.correlation_id() in operators and _on_host(event):
            threads[event.start_thread_id()] = event.device_resource_id()
            host_operators.append(event)
        elif key not in frames and text(event.name) != "[memory]":
            others.append(event)
    ranges = {(text(each.name), each.correlation_id()) for each in host_operators if _is_annotation(each)}
    yield from (_device_or_runtime(event, pid, ranges) for event in others)
    yield from _operators(host_operators, pid)
    for node in nodes:
        place = (pid, threads.get(node.start_tid, node.start_tid), node.start_time_ns)
        if node.tag.name in ("PyCall", "PyCCall"):
            yield Activity("python_function", _name(node), *place, node.duration_time_ns)
        elif node.tag.name == "Allocation":
            yield Activity("cpu_instant_event", _name(node), *place, 0, _allocation(node.typed[1]))


def _name(node: Any) -> str:
    return text(lambda: node.name)


def _members(fields: dict[str, Any]) -> str:
    return msgspec.json.encode(fields)[1:-1].decode()


def _flat(event: Any, category: str, pid: int, fields: dict[str, Any], flow: Any) -> Activity:
    place = (pid, event.device_resource_id(), event.start_ns(), event.duration_ns())
    return Activity(category, text(event.name), *place, _members(fields), flow)


def _on_host(event: Any) -> bool:
    return bool(event.device_type().name == "CPU")


def _is_annotation(event: Any) -> bool:
    """torch 2.4 has no `is_user_annotation`, and gives a scope only to events on the host."""
    return bool(
        event.is_user_annotation() if hasattr(event, "is_user_annotation") else event.scope() == _USER_SCOPE
    )


def _device_or_runtime(event: Any, pid: int, ranges: Container[tuple[str, int]]) -> Activity:
    """`ranges` has the name and id of each annotation on the host, which its copy on a device shares."""
    name, on_host, correlation = text(event.name), _on_host(event), event.correlation_id()
    # torch gives an event with no id that of the operator around it, which may be a kernel's id as well. The
    # profiler's overhead has no process, and is named in words, as in "Lazy Function Loading".
    if on_host and (not correlation or event.device_index() < 0 or name[:1].isupper()):
        return _flat(event, "overhead", _OVERHEAD_PID, {}, None)
    if on_host:
        category = "cuda_runtime"
    elif _is_annotation(event) or (name, correlation) in ranges:
        category, correlation = "gpu_user_annotation", 0
    elif name.startswith(("Memcpy", "Memset")):
        category = f"gpu_{name[:6].lower()}"
    else:
        category = "cuda_sync" if name in _WAITS else "kernel"
    fields = {"External id": event.linked_correlation_id(), "correlation": correlation}
    flow = ("ac2g", correlation, on_host) if correlation else None
    return _flat(event, category, pid if on_host else event.device_index(), fields, flow)


def _operators(events: list[Any], pid: int) -> Iterator[Activity]:
    """Operators and annotations, with a flow from each forward operator to its backward one."""
    forward: dict[tuple[int, int], int] = {}
    flows: dict[int, Flow] = {}
    events = sorted(events, key=lambda event: event.start_ns())
    for index, event in enumerate(events):
        if (sequence := event.sequence_nr()) < 0 or text(event.name).startswith("autograd::engine::"):
            continue
        # Operators share a sequence number until one of them makes an autograd node: the last.
        if not event.fwd_thread_id():
            forward[event.start_thread_id(), sequence] = index
        elif (origin := forward.pop((event.fwd_thread_id(), sequence), None)) is not None:
            flows[origin], flows[index] = ("fwdbwd", index, True), ("fwdbwd", index, False)
    for index, event in enumerate(events):
        fields = {"External id": event.correlation_id()}
        if types := event.dtypes():
            values = ["" if value is None else str(value) for value in event.concrete_inputs()]
            fields |= {"Concrete Inputs": values, "Input type": types, "Input Dims": event.shapes()}
        category = "user_annotation" if _is_annotation(event) else "cpu_op"
        yield _flat(event, category, pid, fields, flows.get(index))


def _allocation(fields: Any) -> str:
    device = fields.device
    return _members(
        {
            "Total Reserved": fields.total_reserved,
            "Total Allocated": fields.total_allocated,
            "Bytes": fields.alloc_size,
            "Addr": fields.ptr,
            "Device Id": -1 if device.index is None else device.index,
            "Device Type": {"cpu": 0, "cuda": 1, "hip": 6, "xpu": 12, "mps": 13}.get(device.type),
        }
    )
