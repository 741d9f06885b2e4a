"""HTP's linting trace: average cycles, which the viewer lays end to end. It is not a timeline."""

from spanfold.model.tree import Node, TreeBuilder, group
from spanfold.readers.input import Input
from spanfold.readers.qnn import names
from spanfold.readers.qnn.calls import OVERLAP, WAIT_OVERLAP
from spanfold.readers.qnn.document import TraceEvent, load_trace


def read(source: Input, builder: TreeBuilder) -> str:
    graphs: dict[int | str, list[TraceEvent]] = {}
    for index, event in enumerate(load_trace(source, "an HTP linting trace").events):
        event.tid = str(event.tid).strip().title()
        if event.tid in ("Foreground", "Background") and event.ts is not None and event.dur is not None:
            graphs.setdefault(event.pid, []).append(event)
        elif event.ph != "M":
            cause = "skipped an event that has no time or is in neither Foreground nor Background"
            builder.notices.add("qnn-bad-event", cause, f"event {index + 1}")
    for slices in graphs.values():
        builder.add(_critical_path(slices), builder.track(names.PROCESS, "critical path"))
    return "linting-trace"


def _critical_path(slices: list[TraceEvent]) -> Node:
    path: list[Node] = []
    starting: dict[float | None, Node] = {}
    for event in sorted((e for e in slices if e.tid == "Foreground"), key=lambda e: e.ts or 0):
        fields = {"cycles": round(event.dur or 0), "args": event.args or None}
        if event.name == "Wait":
            path.append(names.operator(event.name, role="sync", category="backend", **fields))
        else:
            path.append(names.identified_operator(event.name, category="node", **fields))
        # Of slices that start together, only the last can have any length.
        starting[event.ts] = path[-1]
    for event in (e for e in slices if e.tid == "Background"):
        behind = starting.get(event.ts)
        ops = [name.strip() for name in event.name.split(" , ") if name.strip()]
        overlap = Node(WAIT_OVERLAP if behind and behind.role == "sync" else OVERLAP, basis="device")
        overlap.cycles, overlap.args = round(event.dur or 0), {**event.args, "ops": ops}
        overlap.relation, overlap.role, overlap.category = "overlap", "stage", "backend"
        (behind.children if behind else path).append(overlap)
    return group("Foreground", path, role="step", category="call", basis="device")
