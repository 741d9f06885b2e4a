"""The events of a recording, from torch's private profiler API, as plain data."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import methodcaller
from typing import Any, NamedTuple

from spanfold.model.columns import BATCH_ROWS
from spanfold.model.modules import PARAMETERS, PATH

COUNTERS = ("hardware_counters", "xpu_scope_profiler", "mtia_counters")

_DRIVERS = ("_runtime", "_driver", "kernel", "_memcpy", "_memset")
_FLOWS = {1: "fwdbwd", 2: "ac2g"}


# A flow's category and id, and whether it starts here.
Flow = tuple[str, int, bool]
# The args to add to a module's span, by its name and start.
ModuleDetails = dict[tuple[str, int], dict[str, Any]]


class Activities(NamedTuple):
    """Some events of Kineto's trace, as columns. `members` is the JSON of `args`, without the braces."""

    category: Sequence[str]
    name: Sequence[str]
    pid: Sequence[int]
    tid: Sequence[int]
    start_ns: Sequence[int]
    duration_ns: Sequence[int]
    members: Sequence[str]
    flow: Sequence[Flow | None]


def listed(results: Any) -> Iterator[Activities]:
    """From a torch that hands over Kineto's own activities, as 2.13 does."""
    found = results.trace_activities()
    return (_columns(found[first : first + BATCH_ROWS]) for first in range(0, len(found), BATCH_ROWS))


def module_details(results: Any, paths: Mapping[int, str]) -> ModuleDetails:
    """`paths` has the attribute path of each module by its `id()`."""
    found: ModuleDetails = {}
    for event in tree(results):
        if event.tag.name == "PyCall" and (module := event.typed[1].module) is not None:
            details = found[event.name, event.start_time_ns] = {}
            if module.self_ptr in paths:
                details[PATH] = paths[module.self_ptr]
            for name, tensor, _ in module.parameters:
                described = {"dtype": str(tensor.dtype).removeprefix("torch."), "shape": list(tensor.sizes)}
                details.setdefault(PARAMETERS, {})[name] = described
    return found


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


def _columns(activities: Sequence[Any]) -> Activities:
    def column(method: str) -> list[Any]:
        try:
            return list(map(methodcaller(method), activities))
        except UnicodeDecodeError:
            return [text(getattr(each, method)) for each in activities]

    categories, flows = column("type"), column("flow_id")
    # Device work and API calls are numbered by the driver, so only a link gives their operator's id.
    numbered = {each for each in set(categories) if not each.endswith(_DRIVERS) and each not in COUNTERS}
    ids = zip(column("linked_correlation_id"), column("correlation_id"), categories, strict=True)
    external = [linked or (category in numbered and own) for linked, own, category in ids]
    members = [
        f'"External id":{number}{given and ","}{given}' if number else given
        for number, given in zip(external, map(str.strip, column("metadata_json")), strict=True)
    ]
    for at in (at for at, category in enumerate(categories) if category == "kernel" and external[at]):
        if (launcher := activities[at].linked_activity()) and text(launcher.name) == "record_param_comms":
            members[at] = ",".join(filter(None, [members[at], text(launcher.metadata_json)]))
    return Activities(
        *(categories, column("name"), column("device_id"), list(map(abs, column("resource_id")))),
        *(column("timestamp"), column("duration"), members),
        [
            (_FLOWS.get(each.flow_type(), "ac2g"), number, each.flow_start()) if number > 0 else None
            for each, number in zip(activities, flows, strict=True)
        ],
    )
