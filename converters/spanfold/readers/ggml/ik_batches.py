"""How IK_PRINT_TIMING lines nest. Each is printed after the work inside it, so a parent comes later.

row  line                 parent  batch
0    prelude(...)              -      0
1    quantize(Qcur-0)          2      0    inside the next op
2    MUL_MAT(Qcur-0)           3      0    inside the next phase
3    graph_compute(...)        -      0
4    prelude(...)              -      1
"""

from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from spanfold.model.arrays import NULL, Ints, Mask, run_starts
from spanfold.model.tree import Node
from spanfold.readers.ggml.graphs import GRAPH_END, layers_by_neighbours
from spanfold.readers.ggml.names import ends_layer, is_unnamed

COMPUTE = "graph_compute"
PHASES = (
    *("prelude", "sched_reset", "build_graph", "sched_alloc_graph", "set_inputs"),
    *(COMPUTE, "get_result", "get_embedding"),
)


class Lines:
    """Lines as the few distinct rows that they are like."""

    def __init__(self, likes: list[Node], like: Ints) -> None:
        self.likes, self.like = likes, like
        self.is_op = self.where(lambda row: row.role == "operator")
        self.is_phase = self.where(lambda row: row.role == "stage" and row.name.startswith(PHASES))

    def where(self, test: Callable[[Node], bool]) -> Mask:
        found: Mask = np.fromiter(map(test, self.likes), np.bool_)[self.like]
        return found

    def is_named(self, name: str) -> Mask:
        return self.where(lambda row: row.name == name and not row.op)

    @property
    def is_part(self) -> Mask:
        return self.where(lambda row: row.relation == "part")

    def set_aside_compute(self) -> bool:
        """Make the first graph_compute, if any, an overlap: an earlier tree has some of its ops."""
        for at in np.flatnonzero(self.is_named(COMPUTE))[:1]:
            self.likes.append(replace(self.likes[self.like[at]], relation="overlap"))
            self.like[at] = len(self.likes) - 1
            return True
        return False


def nest(lines: Lines, had_phases: bool) -> tuple[Ints, Ints]:
    """Each line's parent, or -1 directly under its batch, and the number of its batch."""
    rows = len(lines.like)
    next_phase, next_op = _next(lines.is_phase), _next(lines.is_op)
    starts = _phase_starts(lines)
    if not had_phases:
        # A build may print ops alone. Then the output tensor ends a batch.
        ops = np.flatnonzero(lines.is_op[: next_phase[0]])
        is_end = lines.where(lambda row: row.name == GRAPH_END)[ops]
        after_end = ops[1:][is_end[:-1] & ~is_end[1:]]
        starts[after_end] = True
        next_phase[: after_end.max(initial=0)] = rows
    # Ops in front of another phase than graph_compute are of a graph that none times, such as a cache shift.
    holds_ops = np.append(lines.is_named(COMPUTE) & lines.is_part, False)
    next_work = _next(lines.is_op | lines.where(lambda row: row.role == "sync"))
    is_inside = ~lines.is_phase & (holds_ops[next_phase] | (next_work > next_phase))
    parent = np.where(is_inside, next_phase, -1)
    parent = np.where(lines.is_named("quantize") & (next_op < next_phase), next_op, parent)

    above = np.where(parent < 0, np.arange(rows), parent)
    batch = np.maximum.accumulate(np.cumsum(starts)[above[above]])
    return parent, batch - batch[0]


def _phase_starts(lines: Lines) -> Mask:
    """The phases that begin a batch: `prelude`, or one that the open batch has had."""
    starts = np.zeros(len(lines.like), np.bool_)
    phases = np.flatnonzero(lines.is_phase)
    seen: set[str] = set()
    for at, like in zip(phases.tolist(), lines.like[phases].tolist(), strict=True):
        name = lines.likes[like].name
        if name == "prelude" or name in seen:
            starts[at], seen = True, set()
        if name != "sched_reset":
            seen.add(name)
    return starts


def _next(wanted: Mask) -> Ints:
    """For each row, the first wanted one from there on, or the number of rows."""
    rows = len(wanted)
    return np.minimum.accumulate(np.where(wanted, np.arange(rows), rows)[::-1])[::-1]


def layers(lines: Lines, parent: Ints, batch: Ints) -> Ints:
    """The layer, or NULL, of each line in `parent`. An unnamed op takes that of its siblings."""
    layer: Ints = np.array([NULL if row.layer is None else row.layer for row in lines.likes])[
        lines.like[: len(parent)]
    ]
    ops = np.flatnonzero(lines.is_op[: len(parent)])
    unnamed = lines.where(lambda row: is_unnamed(row.name))[ops]
    ends = lines.where(lambda row: ends_layer(row.name))[ops]
    layer[ops] = layers_by_neighbours(
        layer[ops], unnamed, ends, np.cumsum(run_starts(parent[ops], batch[ops]))
    )
    return layer
