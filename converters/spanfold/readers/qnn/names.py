"""What the names of QNN's graph nodes and hardware threads say."""

import re
from typing import Any

from spanfold.model.tree import Node

PROCESS = "QNN"

_OP_ID = re.compile(r"(?:^|[: ])OpId_(\d{1,18})(?: \((?:cycles|us)\))?$", re.IGNORECASE)
_LAYER = re.compile(r"(?<![a-z])(?:layers?|blocks?|blk)[._/](\d{1,6})(?![a-z\d])", re.IGNORECASE)
_STAGE = re.compile(r"stages?[._/]?\d", re.IGNORECASE)


def is_node(identifier: str) -> bool:
    return _OP_ID.search(identifier) is not None


def layer_of(name: str) -> int | None:
    """The layer number, unless there are several or the count starts again in each stage."""
    numbers = _LAYER.findall(name)
    return int(numbers[0]) if len(numbers) == 1 and not _STAGE.search(name) else None


def operator(name: str, **fields: Any) -> Node:
    """A graph node that ran on the accelerator."""
    return Node(name, **{"role": "operator", "basis": "device", "layer": layer_of(name), **fields})


def identified_operator(identifier: str, **fields: Any) -> Node:
    """The node of `conv:OpId_21 (cycles)`, named `conv` as the model and the HTP traces name it."""
    found = _OP_ID.search(identifier)
    if not found:
        return operator(identifier, **fields)
    node = operator(identifier[: found.start()] or f"OpId_{found[1]}", **fields)
    node.args = {"OpId": int(found[1]), **(node.args or {})}
    return node


def htp_thread(tid: int | str) -> str:
    if isinstance(tid, str) or tid < 256:
        return f"thread {tid}"
    return f"{'HMX' if tid < 512 else 'HVX'} {tid}"


def shape(dimensions: object) -> str | None:
    return f"[{', '.join(map(str, dimensions))}]" if isinstance(dimensions, list) and dimensions else None
