"""Everything that spanfold takes from torch's private profiler API, handed on as plain data."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec

from spanfold.errors import SpanfoldError

_PROFILERS = ("torch.profiler.profiler", "torch.autograd.profiler")
_EXPORT = "call export_chrome_trace(PATH) and read that file"
_FLOWS = {1: "fwdbwd", 2: "ac2g"}
_WAITS = ("Context Sync", "Stream Sync", "Event Sync", "Stream Wait Event")


class Activity(NamedTuple):
    """One event of Kineto's trace. `members` is its `args` as JSON text, without the braces."""

    category: str
    name: str
    pid: int
    tid: int
    start_ns: int
    duration_ns: int
    members: str = ""
    # The flow's category and id, and whether it starts here.
    flow: tuple[str, int, bool] | None = None


class ModuleCall(NamedTuple):
    name: str
    start_ns: int
    # `id()` of the module.
    address: int
    parameters: dict[str, dict[str, Any]]


@contextlib.contextmanager
def _private_api() -> Iterator[None]:
    try:
        yield
    except (AttributeError, TypeError, ValueError, RuntimeError) as error:
        version = getattr(sys.modules.get("torch"), "__version__", "")
        cause = str(error).partition("\n")[0]
        raise SpanfoldError(
            f"torch {version} does not give its results as expected ({cause}); {_EXPORT}"
        ) from error


class Results:
    """What a finished profiler holds."""

    def __init__(self, source: object) -> None:
        self._profiler: Any = source
        self._results = self._unwrapped()

    def _unwrapped(self) -> Any:
        source, classes = self._profiler, type(self._profiler).__mro__
        if any(
            each.__module__.startswith("torch.") and each.__name__ == "_ProfilerResult" for each in classes
        ):
            return source
        if not any(each.__module__ in _PROFILERS and each.__name__.endswith("rofile") for each in classes):
            raise SpanfoldError(
                f"cannot read an object of type {type(source).__name__}; "
                "give a path, a finished torch.profiler.profile or KTransformers stats"
            )
        if getattr(source, "_use_cupti_monitor", False):
            raise SpanfoldError(
                f"the CUPTI monitor keeps device work out of the profiler's results; {_EXPORT}"
            )
        with _private_api():
            inner = getattr(source, "profiler", source)
            results = None if inner is None else inner.kineto_results
        if results is None:
            raise SpanfoldError(
                "the torch profiler has no results yet; read it after its `with` block, or in on_trace_ready"
            )
        return results

    def save(self, path: str) -> bool:
        """Have Kineto write its own file, which it does only once. False if it has done so before."""
        with _private_api():
            try:
                self._results.save(path)
            except RuntimeError as error:
                if "already saved" in str(error):
                    return False
                raise
        return True

    def metadata(self) -> dict[str, str]:
        """The trace's top-level keys, each with its value as JSON text."""
        return dict(getattr(self._profiler, "_trace_metadata", {}))

    @property
    def complete(self) -> bool:
        """Whether `activities` has all that an export has. An older torch keeps some of it to itself."""
        return hasattr(self._results, "trace_activities")

    def start_ns(self) -> int:
        with _private_api():
            return int(self._results.trace_start_ns())

    def activities(self, pid: int) -> Iterator[Activity]:
        with _private_api():
            if self.complete:
                yield from map(_activity, self._results.trace_activities())
            else:
                yield from self._rebuilt(pid)

    def module_calls(self) -> Iterator[ModuleCall]:
        with _private_api():
            for event in self._tree():
                if event.tag.name == "PyCall" and (module := event.typed[1].module) is not None:
                    parameters = {
                        name: {"dtype": str(tensor.dtype).removeprefix("torch."), "shape": list(tensor.sizes)}
                        for name, tensor, _ in module.parameters
                    }
                    yield ModuleCall(event.name, event.start_time_ns, module.self_ptr, parameters)

    def _tree(self) -> Iterator[Any]:
        pending = self._results.experimental_event_tree()[::-1]
        while pending:
            yield (event := pending.pop())
            pending += event.children[::-1]

    def _rebuilt(self, pid: int) -> Iterator[Activity]:
        """The activities, from the flat events and, for Python frames and memory, from the event tree."""
        nodes = list(self._tree())
        frames = {
            (_name(node), node.start_time_ns) for node in nodes if node.tag.name in ("PyCall", "PyCCall")
        }
        operators = {node.correlation_id for node in nodes if node.tag.name == "TorchOp"}
        operator_starts = {(_name(node), node.start_time_ns) for node in nodes if node.tag.name == "TorchOp"}
        events = self._results.events()
        # The tree numbers threads in its own way; a flat event has both numbers.
        threads: dict[int, int] = {}
        host_operators = []
        for event in events:
            key = (_text(event.name), event.start_ns())
            if key in operator_starts and event.correlation_id() in operators:
                threads[event.start_thread_id()] = event.device_resource_id()
                host_operators.append(event)
            elif key not in frames and _text(event.name) != "[memory]":
                yield _device_or_runtime(event, pid)
        yield from _operators(host_operators, pid)
        for node in nodes:
            place = (pid, threads.get(node.start_tid, node.start_tid), node.start_time_ns)
            if node.tag.name in ("PyCall", "PyCCall"):
                yield Activity("python_function", _name(node), *place, node.duration_time_ns)
            elif node.tag.name == "Allocation":
                yield Activity("cpu_instant_event", _name(node), *place, 0, _allocation(node.typed[1]))


def _text(getter: Callable[[], str]) -> str:
    """The profiler's strings are not always UTF-8, and its bindings raise on those."""
    try:
        return getter()
    except UnicodeDecodeError as error:
        return error.object.decode("utf-8", "replace")


def _name(node: Any) -> str:
    return _text(lambda: node.name)


def _members(fields: dict[str, Any]) -> str:
    return msgspec.json.encode(fields)[1:-1].decode()


def _activity(activity: Any) -> Activity:
    category, members = activity.type(), [_text(activity.metadata_json)]
    # Device work and API calls are numbered by the driver, so only a link gives their operator's id.
    numbered_by_driver = category.endswith(("_runtime", "_driver", "kernel", "_memcpy", "_memset"))
    if external := activity.linked_correlation_id() or (
        0 if numbered_by_driver else activity.correlation_id()
    ):
        members.insert(0, f'"External id":{external}')
    if category == "kernel" and (launcher := activity.linked_activity()) is not None:
        members += [_text(launcher.metadata_json)] if _text(launcher.name) == "record_param_comms" else []
    flow = (_FLOWS.get(activity.flow_type(), "ac2g"), activity.flow_id(), activity.flow_start())
    return Activity(
        *(category, _text(activity.name), activity.device_id(), abs(activity.resource_id())),
        *(activity.timestamp(), activity.duration(), ",".join(filter(None, members))),
        flow if flow[1] > 0 else None,
    )


def _flat(event: Any, category: str, pid: int, fields: dict[str, Any], flow: Any) -> Activity:
    place = (pid, event.device_resource_id(), event.start_ns(), event.duration_ns())
    return Activity(category, _text(event.name), *place, _members(fields), flow)


def _device_or_runtime(event: Any, pid: int) -> Activity:
    name, on_host, correlation = _text(event.name), event.device_type().name == "CPU", event.correlation_id()
    if on_host:
        category = "cuda_runtime" if correlation else "overhead"
    elif event.is_user_annotation():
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
    flows: dict[int, tuple[str, int, bool]] = {}
    events = sorted(events, key=lambda event: event.start_ns())
    for index, event in enumerate(events):
        if (sequence := event.sequence_nr()) < 0 or _text(event.name).startswith("autograd::engine::"):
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
        category = "user_annotation" if event.is_user_annotation() else "cpu_op"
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
