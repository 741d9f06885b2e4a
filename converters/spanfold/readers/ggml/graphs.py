"""What the nodes of a ggml graph have in common, whichever backend timed them."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from spanfold.model.arrays import NULL, Ints, Mask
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


def layers_by_neighbours(layer: Ints, unnamed: Mask, ends: Mask, graph: Ints) -> Ints:
    """Give each unnamed tensor the layer that is open in its graph, or else the one that opens next.

    tensor  Qcur-0  node_7  l_out-0  node_9  Qcur-1
    layer        0    NULL        0    NULL       1    gives 0, 0, 0, 1, 1
    """
    at = np.arange(len(layer))
    before = np.maximum.accumulate(np.where(unnamed, 0, at))
    after = np.minimum.accumulate(np.where(unnamed, len(at) - 1, at)[::-1])[::-1]
    is_open = ~unnamed[before] & ~ends[before] & (graph[before] == graph) & (layer[before] != NULL)
    following = np.where(~unnamed[after] & (graph[after] == graph), layer[after], NULL)
    return np.where(unnamed & (layer == NULL), np.where(is_open, layer[before], following), layer)


def inherit_layers(nodes: Sequence[Node]) -> None:
    """`layers_by_neighbours`, for the nodes of one graph."""
    if not any(node.layer is None and is_unnamed(node.name) for node in nodes):
        return
    layer = np.array([NULL if node.layer is None else node.layer for node in nodes])
    unnamed, ends = (np.array([test(node.name) for node in nodes]) for test in (is_unnamed, ends_layer))
    for node, found in zip(
        nodes, layers_by_neighbours(layer, unnamed, ends, 0 * layer).tolist(), strict=True
    ):
        node.layer = None if found == NULL else found


def phased(name: str, nodes: Iterable[Node]) -> str:
    """`name` after `prefill` or `decode`, if a ROPE shows which: its shape is width x heads x tokens."""
    for node in nodes:
        for op in (node, *node.children[:1]):
            if op.op and op.shape and "rope" in op.op.lower() and op.shape.count("x") >= 2:
                return f"{'decode' if op.shape.split('x')[2] == '1' else 'prefill'} {name}"
    return name
