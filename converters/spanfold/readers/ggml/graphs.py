"""What the nodes of a ggml graph have in common, whichever backend timed them."""

import itertools
import operator
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from spanfold.model.tree import Node
from spanfold.readers.ggml.names import ends_layer, is_unnamed

# Far more than any graph has. An open tree is closed at this size, which bounds memory.
OPEN_ROWS = 1 << 15

GRAPH_END = "result_output"

_name = operator.attrgetter("name")


@lru_cache(maxsize=1024)
def shape_of(dimensions: str) -> str:
    """`4096x2`, `4096:2` or `[ 4096, 2]` as `4096x2`, still in ggml's order."""
    return "x".join(re.findall("[0-9]+", dimensions))


def ends_graph(previous: str, name: str) -> bool:
    """Whether a graph ends between two tensors. The last tensor may have several rows."""
    return previous == GRAPH_END and name != GRAPH_END


def inherit_layers(nodes: Sequence[Node]) -> None:
    """Give each unnamed tensor the layer that is open, or else the one that opens next."""
    unnamed = list(map(is_unnamed, map(_name, nodes)))
    layer: int | None = None
    waiting: list[Node] = []
    for at in itertools.compress(itertools.count(), unnamed):
        if not at or not unnamed[at - 1]:
            layer = nodes[at - 1].layer if at and not ends_layer(nodes[at - 1].name) else None
        if nodes[at].layer is None:
            waiting.append(nodes[at])
        if at + 1 == len(nodes) or not unnamed[at + 1]:
            if layer is None and at + 1 < len(nodes):
                layer = nodes[at + 1].layer
            while waiting:
                waiting.pop().layer = layer


def phased(name: str, nodes: Iterable[Node]) -> str:
    """`name` after `prefill` or `decode`, if a ROPE shows which: its shape is width x heads x tokens."""
    for node in nodes:
        for op in (node, *node.children[:1]):
            if op.op and op.shape and "rope" in op.op.lower() and op.shape.count("x") >= 2:
                return f"{'decode' if op.shape.split('x')[2] == '1' else 'prefill'} {name}"
    return name
