"""What the nodes of a ggml graph have in common, whichever backend timed them."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from spanfold.model.tree import Node
from spanfold.readers.ggml.names import ends_layer, is_unnamed

# Far more than any graph has. An open tree is closed at this size, which bounds memory.
OPEN_ROWS = 1 << 15

GRAPH_END = "result_output"


@lru_cache(maxsize=1024)
def shape_of(dimensions: str) -> str:
    """`4096x2`, `4096:2` or `[ 4096, 2]` as `4096x2`, still in ggml's order."""
    return "x".join(re.findall("[0-9]+", dimensions))


def ends_graph(previous: str, name: str) -> bool:
    """Whether a graph ends between two tensors. The last tensor may have several rows."""
    return previous == GRAPH_END and name != GRAPH_END


def inherit_layers(nodes: Sequence[Node]) -> None:
    """Give each unnamed tensor the layer that is open, or else the one that opens next."""
    layer: int | None = None
    waiting: list[Node] = []
    for node in nodes:
        if not is_unnamed(node.name):
            for unnamed in waiting:
                unnamed.layer = node.layer
            waiting.clear()
            layer = None if ends_layer(node.name) else node.layer
        elif node.layer is None:
            node.layer = layer
            if layer is None:
                waiting.append(node)


def phased(name: str, nodes: Iterable[Node]) -> str:
    """`name` after `prefill` or `decode`, if a ROPE shows which: its shape is width x heads x tokens."""
    for node in nodes:
        for op in (node, *node.children[:1]):
            if op.op and op.shape and "rope" in op.op.lower() and op.shape.count("x") >= 2:
                return f"{'decode' if op.shape.split('x')[2] == '1' else 'prefill'} {name}"
    return name
