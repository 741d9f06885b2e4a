"""From the entries of either tree, in any of its layouts, to totals."""

from collections.abc import Iterable
from typing import Annotated

import msgspec

from spanfold.model.columns import Role
from spanfold.model.header import Notices
from spanfold.model.modules import LAYERWISE, OUTSIDE
from spanfold.model.tree import Node
from spanfold.readers.text.numbers import US, nanoseconds

PROCESS = "vLLM"

_Microseconds = Annotated[float, msgspec.Meta(ge=0, le=9e15)]


class Entry(msgspec.Struct):
    """The summary tree has `invocations`, and the model tree `cpu_time_us` and `trace`."""

    name: str
    cuda_time_us: _Microseconds
    pct_cuda_time: float | None = None
    invocations: Annotated[int, msgspec.Meta(ge=0)] | None = None
    cpu_time_us: _Microseconds | None = None
    trace: str | None = None


def totals(entries: Iterable[tuple[int, Entry]], notices: Notices, place: str) -> list[Node]:
    """The roots of a tree given depth first, each entry with its depth."""
    roots: list[Node] = []
    path: list[Node] = []
    summarised: set[str] = set()
    for depth, entry in entries:
        del path[depth:]
        node = _total(entry)
        if entry.name == "CUDAGraphRunner":
            notices.add(
                "graph-times",
                "vLLM times every kernel of a CUDA graph as the first with its name, so times under "
                "CUDAGraphRunner may be wrong; a torch trace with stacks has the true ones",
                place,
            )
        if path:
            path[-1].children.append(node)
            path[-1].role = "group" if path[-1].name == OUTSIDE else "module"
        elif entry.invocations is not None and entry.name in summarised:
            notices.add(
                "repeated-root",
                f"the summary lists {entry.name!r} for each call, always with the sum of all; read once",
                place,
            )
        else:
            roots.append(node)
            summarised.add(entry.name)
        path.append(node)
    return roots


def _total(entry: Entry) -> Node:
    kept = {name: getattr(entry, name) for name in ("pct_cuda_time", "cpu_time_us", "trace")}
    return Node(
        entry.name,
        nanoseconds(entry.cuda_time_us, US),
        calls=None if entry.name == OUTSIDE else 1 if entry.cpu_time_us is not None else entry.invocations,
        category=LAYERWISE,
        role=_childless_role(entry),
        basis="device",
        args={name: value for name, value in kept.items() if value is not None},
    )


def _childless_role(entry: Entry) -> Role:
    """No field gives an entry's kind. A module has host time, or no device time unless it has children."""
    if entry.name == OUTSIDE:
        return "group"
    if entry.cpu_time_us or (entry.cpu_time_us is None and not entry.cuda_time_us):
        return "module"
    return "copy" if entry.name.startswith(("Memcpy", "Memset")) else "kernel"
