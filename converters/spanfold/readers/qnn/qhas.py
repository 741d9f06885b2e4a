"""QHAS, the HTP analysis summary: one inference's ops, and tables that regroup the same cycles."""

from typing import Any, TypeVar

import msgspec

from spanfold.model.tree import Node, TreeBuilder, group
from spanfold.readers.input import Input
from spanfold.readers.qnn import names
from spanfold.readers.qnn.op_types import op_type
from spanfold.readers.text.documents import Amount, Count, convert, load

T = TypeVar("T")
Row = dict[str, Any]

_WHAT = "a QHAS summary"


class _Summary(msgspec.Struct):
    data: dict[str, Any]


class _Table(msgspec.Struct):
    data: list[Any] = []


class _Thread(msgspec.Struct):
    tid: int
    cycles_used: Count


class _Core(msgspec.Struct):
    timeline_cycles: Count
    graph_execute_us: Amount = 0


class _Instance(msgspec.Struct, gc=False):
    tid: int
    start_cycle: Count
    cycles: Count
    htp_op: str
    qnn_op: str = ""
    htp: int = 0


class _Node(msgspec.Struct):
    qnn_op: str
    cycles: Count
    qnn_op_type: str | None = None


class _Type(msgspec.Struct):
    op: str
    cycles: Count
    instances: Count | None = None


def read(source: Input, builder: TreeBuilder) -> str:
    document = load(source)
    tables = convert(document, _Summary, source, _WHAT).data
    builder.metadata |= {key: value for key, value in document.items() if key != "data"}
    timelines = [_timeline(*row, source) for row in _take(tables, "htp_overall_summary", _Core, source)]
    instances = _take(tables, "htp_op_instances", _Instance, source)
    nodes = [_node(*row) for row in _take(tables, "qnn_op_instances_nodes", _Node, source)]
    _add_instances(instances, {node.name: node.op for node in nodes}, builder)
    _add_regrouping("qnn_op_instances_nodes", nodes, builder)
    for name in ("qnn_op_types", "htp_op_types"):
        _add_regrouping(name, [_type(*row) for row in _take(tables, name, _Type, source)], builder)
    for timeline in timelines:
        builder.add(timeline, builder.track(names.PROCESS, "htp_overall_summary (restated)"))
    # Among these is the dominant path, whose cycles each instance also carries.
    unread = {name: table.get("data") for name, table in tables.items() if isinstance(table, dict)}
    if left_out := {name: len(rows) for name, rows in unread.items() if rows and isinstance(rows, list)}:
        builder.metadata["left_out"] = left_out

    used = sum(thread.cycles or 0 for timeline in timelines for thread in timeline.children)
    listed = sum(op.cycles for op, _ in instances) if instances else sum(node.cycles or 0 for node in nodes)
    if listed < used:
        builder.notices.add(
            "qnn-missing-nodes",
            f"the listed ops hold {listed:,} of the {used:,} cycles that the threads used; rows are missing",
        )
    return "qhas"


def _take(holder: Row, name: str, shape: type[T], source: Input) -> list[tuple[T, Row]]:
    """Remove a table from `holder`. Each of its rows comes as a `shape`, and with all its fields."""
    what = f"the table {name} of {_WHAT}"
    rows = convert(holder.pop(name, {}), _Table, source, what).data
    return list(zip(convert(rows, list[shape], source, what), rows, strict=True))  # type: ignore[valid-type]


def _add_instances(
    instances: list[tuple[_Instance, Row]], types: dict[str, str | None], builder: TreeBuilder
) -> None:
    tracks = {
        (htp, tid): builder.track(f"Core {htp}", names.htp_thread(tid))
        for htp, tid in sorted({(op.htp, op.tid) for op, _ in instances})
    }
    for op, row in sorted(instances, key=lambda pair: pair[0].start_cycle):
        span = names.operator(op.htp_op, start_cycle=op.start_cycle, cycles=op.cycles, args=row, step=1)
        span.category, span.op, span.layer = "htp op", types.get(op.qnn_op), names.layer_of(op.qnn_op)
        span.shape = names.shape(row.get("dims"))
        builder.add(span, tracks[op.htp, op.tid])


def _add_regrouping(name: str, nodes: list[Node], builder: TreeBuilder) -> None:
    """Only the first table that has rows is counted, so the finest comes first."""
    if nodes:
        table = group(name, nodes, category="table", step=1)
        table.relation = "alternative" if builder.rows else "part"
        builder.add(table, builder.track(names.PROCESS, f"{name} (restated)" if builder.rows else name))


def _node(node: _Node, row: Row) -> Node:
    op = node.qnn_op_type or op_type(node.qnn_op)
    return names.operator(node.qnn_op, cycles=node.cycles, op=op, category="node", args=row)


def _type(kind: _Type, row: Row) -> Node:
    return names.operator(
        kind.op, cycles=kind.cycles, calls=kind.instances, op=kind.op, category="op type", args=row
    )


def _timeline(core: _Core, row: Row, source: Input) -> Node:
    """The cycles that went by, and how many of them each thread used."""
    timeline = Node("timeline", cycles=core.timeline_cycles, calls=1, step=1, args=row)
    timeline.role, timeline.category = "step", "table"
    timeline.relation, timeline.basis = "alternative", "device"
    for thread, args in _take(row, "htp_resources", _Thread, source):
        used = Node(names.htp_thread(thread.tid), cycles=thread.cycles_used, args=args)
        used.role, used.relation, used.basis = "stage", "parallel", "device"
        timeline.children.append(used)
    if core.graph_execute_us:
        row["estimated_clock_mhz"] = round(core.timeline_cycles / core.graph_execute_us, 1)
    return timeline
