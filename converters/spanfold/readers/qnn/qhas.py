"""QHAS, the HTP analysis summary: one inference's ops, and tables that regroup the same cycles."""

from typing import Any, Generic, TypeVar

import msgspec

from spanfold.model.tree import Node, TreeBuilder, group
from spanfold.readers.input import Input
from spanfold.readers.qnn import names
from spanfold.readers.qnn.op_types import op_type
from spanfold.readers.text.documents import Amount, Count, convert, load

T = TypeVar("T")
Row = dict[str, Any]

_WHAT = "a QHAS summary"


class _Table(msgspec.Struct, Generic[T]):
    data: list[T] = []


class _Thread(msgspec.Struct):
    tid: int
    cycles_used: Count


class _Core(msgspec.Struct):
    timeline_cycles: Count
    graph_execute_us: Amount = 0
    htp_resources: _Table[_Thread] = msgspec.field(default_factory=_Table)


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


class _Tables(msgspec.Struct):
    htp_overall_summary: _Table[_Core] = msgspec.field(default_factory=_Table)
    htp_op_instances: _Table[_Instance] = msgspec.field(default_factory=_Table)
    qnn_op_instances_nodes: _Table[_Node] = msgspec.field(default_factory=_Table)
    qnn_op_types: _Table[_Type] = msgspec.field(default_factory=_Table)
    htp_op_types: _Table[_Type] = msgspec.field(default_factory=_Table)


class _Summary(msgspec.Struct):
    data: _Tables


def read(source: Input, builder: TreeBuilder) -> str:
    document = load(source)
    tables = convert(document, _Summary, source, _WHAT).data
    builder.metadata |= {key: value for key, value in document.items() if key != "data"}
    raw: dict[str, list[Row]] = {
        name: table["data"]
        for name, table in document["data"].items()
        if isinstance(table, dict) and isinstance(table.get("data"), list)
    }
    # Among these is the dominant path, whose cycles each instance also carries.
    if left_out := {n: len(rows) for n, rows in raw.items() if rows and n not in _Tables.__struct_fields__}:
        builder.metadata["left_out"] = left_out
    _add_instances(tables, raw.get("htp_op_instances", []), builder)
    _add_regroupings(tables, raw, builder)
    for core, row in zip(tables.htp_overall_summary.data, raw.get("htp_overall_summary", []), strict=True):
        builder.add(_core(core, row), builder.track(names.PROCESS, "htp_overall_summary (restated)"))
    _check_whole(tables, builder)
    return "qhas"


def _add_instances(tables: _Tables, rows: list[Row], builder: TreeBuilder) -> None:
    instances = tables.htp_op_instances.data
    types = {
        node.qnn_op: node.qnn_op_type or op_type(node.qnn_op) for node in tables.qnn_op_instances_nodes.data
    }
    tracks = {
        (htp, tid): builder.track(f"Core {htp}", names.htp_thread(tid))
        for htp, tid in sorted({(op.htp, op.tid) for op in instances})
    }
    for op, row in sorted(zip(instances, rows, strict=True), key=lambda pair: pair[0].start_cycle):
        span = names.operator(op.htp_op, start_cycle=op.start_cycle, cycles=op.cycles, args=row, step=1)
        span.category, span.op, span.layer = "htp op", types.get(op.qnn_op), names.layer_of(op.qnn_op)
        span.shape = names.shape(row.get("dims"))
        builder.add(span, tracks[op.htp, op.tid])


def _add_regroupings(tables: _Tables, raw: dict[str, list[Row]], builder: TreeBuilder) -> None:
    """Only the finest table that has rows is counted."""
    regroupings = {
        "qnn_op_instances_nodes": [
            names.operator(
                node.qnn_op, cycles=node.cycles, op=node.qnn_op_type or op_type(node.qnn_op), category="node"
            )
            for node in tables.qnn_op_instances_nodes.data
        ],
        "qnn_op_types": [_type_row(kind) for kind in tables.qnn_op_types.data],
        "htp_op_types": [_type_row(kind) for kind in tables.htp_op_types.data],
    }
    for name, nodes in regroupings.items():
        for node, row in zip(nodes, raw.get(name, []), strict=True):
            node.args = row
        if nodes:
            table = group(name, nodes, category="table", step=1)
            table.relation = "alternative" if builder.rows else "part"
            builder.add(table, builder.track(names.PROCESS, f"{name} (restated)" if builder.rows else name))


def _type_row(kind: _Type) -> Node:
    return names.operator(kind.op, cycles=kind.cycles, calls=kind.instances, op=kind.op, category="op type")


def _core(core: _Core, row: Row) -> Node:
    """The cycles that went by, and how many of them each thread used."""
    listed = row.get("htp_resources", {}).get("data", [])
    threads = [
        Node(names.htp_thread(thread.tid), cycles=thread.cycles_used, relation="parallel", args=args)
        for thread, args in zip(core.htp_resources.data, listed, strict=True)
    ]
    for thread in threads:
        thread.role, thread.basis = "stage", "device"
    args = {key: value for key, value in row.items() if key != "htp_resources"}
    if core.graph_execute_us:
        args["estimated_clock_mhz"] = round(core.timeline_cycles / core.graph_execute_us, 1)
    timeline = Node("timeline", children=threads, cycles=core.timeline_cycles, calls=1, step=1, args=args)
    timeline.role, timeline.category = "step", "table"
    timeline.relation, timeline.basis = "alternative", "device"
    return timeline


def _check_whole(tables: _Tables, builder: TreeBuilder) -> None:
    cores = tables.htp_overall_summary.data
    used = sum(thread.cycles_used for core in cores for thread in core.htp_resources.data)
    counted = tables.htp_op_instances.data or tables.qnn_op_instances_nodes.data
    if (listed := sum(row.cycles for row in counted)) < used:
        builder.notices.add(
            "qnn-missing-nodes",
            f"the listed ops hold {listed:,} of the {used:,} cycles that the threads used; rows are missing",
        )
