"""`ggml_graph_print` in GGML_PERF builds, and the ggllm.cpp fork of it."""

import re
from functools import lru_cache
from typing import Any

import msgspec

from spanfold.model.tree import Node, group
from spanfold.readers.ggml.dialect import COUNT, GgmlDialect, Precedence
from spanfold.readers.ggml.graphs import phased, shape_of
from spanfold.readers.text.layouts import Fields, by_layout, fields
from spanfold.readers.text.numbers import MS, NUMBER, nanoseconds

_DIMENSIONS = r"\[[\d,\s]{1,100}\]"
_NODE_START = re.compile(rf"(?<!\d)({COUNT}): +(?:({_DIMENSIONS})x({_DIMENSIONS})=)?({_DIMENSIONS})\s+(\w+)")
_NODE_TIMES = re.compile(
    rf"\s+(?:([xg])\s+)?\(\s*({COUNT})\)\s+cpu =\s*({NUMBER}) /\s*\S+ ms,"
    rf"\s+wall =\s*({NUMBER}) /\s*\S+ ms"
    rf"(?:\s+\[\s*(-?{COUNT}) ([^\]]*)\]\s*(\w*)\s*(\(Slow\))?)?",
    re.IGNORECASE,
)
_SIZE = re.compile(rf"\bn_nodes = +({COUNT})\s*$", re.IGNORECASE)
# The unit is milliseconds, whatever the label says.
_PER_OP = re.compile(rf"perf_total_per_op_us\[\s*(\w+)\] =\s*({NUMBER}) ms", re.IGNORECASE)


class GraphPrint(GgmlDialect):
    name = "graph-print"
    process = "ggml_graph_print"
    precedence = Precedence.GRAPH_OPS
    markers = ("n_nodes =", "cpu =", "perf_total_per_op_us")

    def start(self) -> None:
        self._size: int | None = None
        self._nodes: list[Node] = []
        self._ops: dict[str, Node] = {}
        self._index = -1
        self._opened = 0
        self._previous: list[Node] = []

    def feed(self, line: str, number: int) -> bool:
        cut, end = _node_layout(line)
        if cut:
            self._node(*_make_node(cut(line)), number)
        elif end:
            self._untimed(line[end:], number)
        elif op := _PER_OP.search(line):
            if op[1] in self._ops or self.is_full(len(self._ops), number):
                self.close()
            self._opened = self._opened or number
            self._ops[op[1]] = Node(op[1], nanoseconds(op[2], MS), op=op[1], role="operator")
        elif size := _SIZE.search(line):
            self.close()
            self._size, self._opened = int(size[1]), number
            # The first row shows whether this build prints times.
            return True
        elif "perf_total_per_op_us" in line:
            self.damaged(number)
        return False

    def _untimed(self, rest: str, number: int) -> None:
        if rest.strip() in ("", "x", "g"):
            self.no_timings = (
                "ggml_graph_print shows no timing data; it needs a GGML_PERF build from before mid-2024"
            )
        else:
            self.damaged(number)

    def _node(self, index: int, node: Node, number: int) -> None:
        if index <= self._index or self._ops or self.is_full(len(self._nodes), number):
            self.close()
        self._index, self._opened = index, self._opened or number
        self._nodes.append(node)

    def close(self) -> None:
        if self._nodes or self._ops:
            printed = [*self._nodes, *self._ops.values()]
            rows = _since(printed, self._previous) or printed
            self._previous = printed
            self.add(self._graph(rows[: len(self._nodes)], rows[len(self._nodes) :]), "graphs", self._opened)
        self._size, self._nodes, self._ops, self._index, self._opened = None, [], {}, -1, 0

    def _graph(self, nodes: list[Node], ops: list[Node]) -> Node:
        """The rows by node and by op are the same time: the fuller set counts, and the other restates it."""
        expected = self._size or self._index + 1
        complete = len(nodes) >= expected
        counted, restated = group("by node", nodes), group("by op", ops)
        if not nodes or (not complete and (restated.duration_ns or 0) > (counted.duration_ns or 0)):
            counted, restated = restated, counted
        if nodes and not complete:
            self.notice(
                "incomplete",
                f"a graph has only {len(nodes):,} of its {expected:,} node rows; "
                f"its time is the sum of the rows {counted.name}",
                self._opened,
            )
        restated.relation = "alternative"
        children = [*counted.children, restated] if restated.children else counted.children
        return group(
            phased("graph", nodes), children, args=None if self._size is None else {"n_nodes": self._size}
        )


@by_layout
def _node_layout(line: str) -> tuple[Fields | None, int]:
    """The fields of a node's row if it has times, and where its op ends, or 0 for another line."""
    if not (start := _NODE_START.search(line)):
        return None, 0
    times = _NODE_TIMES.match(line, start.end())
    return fields(start, times) if times else None, start.end()


def _make_node(row: tuple[str, ...]) -> tuple[int, Node]:
    """A node, after its index in the graph."""
    index, first, second, shape, op, flag, runs, cpu, wall, layer, name, device, slow = row
    args: dict[str, Any] = {"index": int(index), "cpu_ns": _nanoseconds(cpu)}
    if flag:
        args["flag"] = flag
    if device:
        args["device"] = device
    if first:
        args["input_shapes"] = [shape_of(first), shape_of(second)]
    if slow:
        args["slow"] = True
    return args["index"], Node(
        name.strip() or op,
        _nanoseconds(wall),
        calls=int(runs),
        # The fork counts layers from 1, and 0 is outside them.
        layer=int(layer) - 1 if layer and int(layer) > 0 else None,
        op=op,
        shape=shape_of(shape),
        role="operator",
        args=args,
    )


@lru_cache(maxsize=1 << 12)
def _nanoseconds(milliseconds: str) -> int:
    """Nodes are short and their times have three decimals, so the same few come again and again."""
    return nanoseconds(milliseconds, MS)


def _since(rows: list[Node], previous: list[Node]) -> list[Node] | None:
    """What the rows added since the last print, if they are the same graph after further runs."""
    if len(rows) != len(previous) or rows[0].calls is None:
        return None
    added = []
    for row, old in zip(rows, previous, strict=True):
        duration = (row.duration_ns or 0) - (old.duration_ns or 0)
        calls = None if row.calls is None else row.calls - (old.calls or 0)
        if (
            (row.name, row.shape) != (old.name, old.shape)
            or duration < 0
            or (calls is not None and calls < 1)
        ):
            return None
        args = {**(row.args or {}), "printed_ns": row.duration_ns}
        if old.args:
            args["cpu_ns"] -= old.args["cpu_ns"]
        added.append(msgspec.structs.replace(row, duration_ns=duration, calls=calls, args=args))
    return added
