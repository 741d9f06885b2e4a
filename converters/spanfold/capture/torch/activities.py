"""The events of a recording, from torch's private profiler API, as plain data."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

COUNTERS = ("hardware_counters", "xpu_scope_profiler", "mtia_counters")

_FLOWS = {1: "fwdbwd", 2: "ac2g"}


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


def listed(results: Any) -> Iterator[Activity]:
    """From a torch that hands over Kineto's own activities, as 2.13 does."""
    return map(_activity, results.trace_activities())


def module_calls(results: Any) -> Iterator[ModuleCall]:
    for event in tree(results):
        if event.tag.name == "PyCall" and (module := event.typed[1].module) is not None:
            parameters = {
                name: {"dtype": str(tensor.dtype).removeprefix("torch."), "shape": list(tensor.sizes)}
                for name, tensor, _ in module.parameters
            }
            yield ModuleCall(event.name, event.start_time_ns, module.self_ptr, parameters)


def tree(results: Any) -> Iterator[Any]:
    pending = results.experimental_event_tree()[::-1]
    while pending:
        yield (event := pending.pop())
        pending += event.children[::-1]


def text(getter: Callable[[], str]) -> str:
    """The profiler's strings are not always UTF-8, and its bindings raise on those."""
    try:
        return getter()
    except UnicodeDecodeError as error:
        return error.object.decode("utf-8", "replace")


def _activity(activity: Any) -> Activity:
    category, members = activity.type(), [text(activity.metadata_json)]
    # Device work and API calls are numbered by the driver, so only a link gives their operator's id.
    numbered_by_driver = category.endswith(("_runtime", "_driver", "kernel", "_memcpy", "_memset"))
    external = activity.linked_correlation_id() or (0 if numbered_by_driver else activity.correlation_id())
    if external and category not in COUNTERS:
        members.insert(0, f'"External id":{external}')
    if category == "kernel" and (launcher := activity.linked_activity()) is not None:
        members += [text(launcher.metadata_json)] if text(launcher.name) == "record_param_comms" else []
    flow = (_FLOWS.get(activity.flow_type(), "ac2g"), activity.flow_id(), activity.flow_start())
    return Activity(
        *(category, text(activity.name), activity.device_id(), abs(activity.resource_id())),
        *(activity.timestamp(), activity.duration(), ",".join(filter(None, members))),
        flow if flow[1] > 0 else None,
    )
