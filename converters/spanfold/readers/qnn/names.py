"""What the names of QNN's graph nodes and hardware threads say."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from spanfold.model.tree import Node
from spanfold.readers.qnn.op_types import op_type

PROCESS = "QNN"

_OP_ID = re.compile(r"(?:^|[: ])OpId_(\d{1,18})(?: \((?:cycles|us)\))?$", re.IGNORECASE)
_BLOCK = r"(?:(?<![a-z])(?:layers?|(?:res)?blocks?|blk)|(?<=[./_])h)[._/](\d{1,6})(?![a-z\d])"
_LAYER = re.compile(_BLOCK, re.IGNORECASE)
_STAGE = re.compile(r"stages?[._/]?\d", re.IGNORECASE)
# `stages.2/layers.0`, and torchvision's `layer3.0`.
_STAGED = re.compile(
    rf"stages?[._/]?(\d{{1,6}})\D.*?{_BLOCK}|(?<![a-z])layer(\d)[._](\d{{1,6}})(?![a-z\d])", re.IGNORECASE
)


def is_node(identifier: str) -> bool:
    return _OP_ID.search(identifier) is not None


@lru_cache(maxsize=1 << 14)
def layer_of(name: str) -> int | None:
    """The outermost layer number, unless the count starts again in each stage."""
    found = _LAYER.search(name)
    return int(found[1]) if found and not _STAGE.search(name) else None


def number_staged_layers(nodes: Sequence[Node]) -> None:
    """Count layers through a whole graph's stages: after `stages.0/layers.2`, `stages.1/layers.0` is 3."""
    places = [None if node.layer is not None else _stage_and_layer(node.name) for node in nodes]
    numbers = {place: number for number, place in enumerate(sorted(set(filter(None, places))))}
    for node, place in zip(nodes, places, strict=True):
        if place:
            node.layer = numbers[place]


@lru_cache(maxsize=1 << 14)
def _stage_and_layer(name: str) -> tuple[int, ...] | None:
    found = _STAGED.search(name[:1000])
    return tuple(int(number) for number in found.groups() if number) if found else None


def operator(name: str, **fields: Any) -> Node:
    """A graph node that ran on the accelerator."""
    return Node(name, **{"role": "operator", "basis": "device", "layer": layer_of(name), **fields})


def identified_operator(identifier: str, **fields: Any) -> Node:
    """The node of `conv:OpId_21 (cycles)`, named `conv` as the model and the HTP traces name it."""
    found = _OP_ID.search(identifier)
    name = (identifier[: found.start()] or f"OpId_{found[1]}") if found else identifier
    node = operator(name, **{"op": op_type(name), **fields})
    if found:
        node.args = {"OpId": int(found[1]), **(node.args or {})}
    return node


def htp_thread(tid: int | str) -> str:
    if isinstance(tid, str) or tid < 256:
        return f"thread {tid}"
    return f"{'HMX' if tid < 512 else 'HVX'} {tid}"


def shape(dimensions: object) -> str | None:
    return f"[{', '.join(map(str, dimensions))}]" if isinstance(dimensions, list) and dimensions else None
