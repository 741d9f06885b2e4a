"""ONNX Runtime's `enable_profiling`: a session's stages and runs, their nodes, and with a GPU, kernels."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import Ints, integers, is_true, valid
from spanfold.model.columns import Role
from spanfold.readers.chrome.trace import Trace
from spanfold.readers.events.columns import whole_numbers

_ROLES: dict[str | None, Role] = {
    "Session": "annotation",  # loading, initialisation and the executor: a stage would pass for an operator
    "Node": "operator",
    "Kernel": "kernel",
    "Api": "runtime",
}
_OWN_NAMES = r"^(model_run|session_initialization|model_loading_\w+)$|_kernel_time$"
_LAYER = r"(?i)(?:^|[^a-z])(?:layers?|blocks?|blk|h)[._/](?P<n>\d{1,6})(?:[^a-z\d]|$)"
_MOST_EVENTS = 1_000_000


def recognise(trace: Trace) -> bool:
    return bool(trace.categories() & {"Session", "Node"}) and len(trace.events.named(_OWN_NAMES)) > 0


def interpret(trace: Trace) -> None:
    events = trace.events
    events.retype_all(lambda each: each._replace(role=_ROLES.get(each.category)))
    events.retype(events.named("^model_run$"), role="step")
    # A fence has its node's `op_name`, but is no call of the operator.
    events.retype(events.named("_fence_(before|after)$"), role="overhead")

    nodes = events.rows(lambda each: each.role == "operator")
    names = _node(events.strings("name", nodes))
    op, shape = trace.args(nodes, "op_name", "input_type_shape")
    events.put("name", nodes, names)
    events.put("op", nodes, op)
    events.put("shape", nodes, shape)
    events.put("layer", nodes, whole_numbers(names, _LAYER))

    # Kernels have no pid, no thread and no correlation id. Each is written after the node that it names.
    work = events.rows(lambda each: each.role == "kernel")
    node, stream = trace.args(work, "parent_name", "stream")
    events.put("launch", *trace.calls_by_name(work, _node(node), nodes, names, by_time=False))
    _link_after_fences(trace, work[~valid(node)], nodes)
    streams = stream.fill_null("0").dictionary_encode()
    lanes = {
        trace.tracks.lane(-1, each): ("GPU", f"stream {each}") for each in streams.dictionary.to_pylist()
    }
    trace.tracks.placed |= lanes
    events.move(work, np.array(list(lanes), np.int64)[integers(streams.indices)])
    events.retype(events.named("(?i)^mem(cpy|set)", work), role="copy")
    if events.count >= _MOST_EVENTS:
        message = (
            "ONNX Runtime stops recording at a million events, so this may lack the end; profile fewer runs"
        )
        events.notices.add("event-cap", message)


def _link_after_fences(trace: Trace, work: Ints, nodes: Ints) -> None:
    """The first CUDA profiler names only the operator, and writes a kernel before or after its node."""
    if not len(work) or not len(nodes):
        return
    events, after = trace.events, np.searchsorted(nodes, work)
    # Between a node's first fence and the node itself, the kernel is the next node's.
    fences = events.named("_fence_before$")
    fence = np.append(fences, -1)[np.searchsorted(fences, work) - 1]
    node = nodes.take(np.where(fence > np.append(nodes, -1)[after - 1], after, after - 1), mode="clip")
    same = is_true(pc.equal(trace.args(work, "op_name")[0], events.strings("op", node)))
    events.put("launch", work[same], node[same])


def _node(event_names: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(event_names, "_kernel_time$", "")
