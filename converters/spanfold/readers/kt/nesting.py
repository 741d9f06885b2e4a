"""One layer's counters as trees of totals."""

from spanfold.model.columns import Relation
from spanfold.model.tree import Node, TreeBuilder
from spanfold.readers.kt import stages
from spanfold.readers.kt.counters import Layer
from spanfold.readers.kt.stages import REPACK, WEIGHT_GRAD, WORKER_CPU, WRAPPER

PROCESS = "KTransformers"

# Scope and stage.
Timer = tuple[str, str]


def trees(layer: Layer, builder: TreeBuilder, place: str) -> list[Node]:
    """The outermost stages that ran, in execution order, with the others inside them."""
    ran = {(scope, stage) for (scope, stage, _), count in layer.sums.items() if count and stage}
    for scope in sorted({scope for scope, _ in ran}, key=_partition):
        builder.track(PROCESS, scope)
    ordered = sorted(ran, key=lambda timer: (stages.position(timer[1]), _partition(timer[0]), timer))
    nodes = {timer: _node(timer, layer, builder) for timer in ordered}
    roots: list[Node] = []
    for timer, node in nodes.items():
        scope, stage = timer
        if not stages.is_known(scope, stage):
            builder.notices.add(
                "kt-unknown-stage",
                f"stage {stage!r} of {scope} is new to this release of spanfold; it is nested by its name",
                place,
            )
        parent, node.relation = _place(timer, nodes)
        if parent is not None and parent not in nodes:
            builder.notices.add(
                "kt-missing-parent",
                f"{stage!r} of {scope} has time, but {parent[1]!r} around it has none; "
                "the data is cut short or was taken in the middle of a call",
                place,
            )
        while parent is not None and parent not in nodes:
            parent, skipped = _place(parent, nodes)
            if node.relation == "part":
                node.relation = skipped
        if stage.startswith(WORKER_CPU) and not _is_wall_store(timer, nodes):
            node.basis = "cpu"
        if stage == REPACK and scope != WRAPPER and parent is None:
            background = layer.sums.get((WRAPPER, REPACK, "calls"), 0)
            node.args = {**(node.args or {}), "inline_calls": (node.calls or 0) - background}
        (roots if parent is None else nodes[parent].children).append(node)
    return roots


def _partition(scope: str) -> int:
    return -1 if scope == WRAPPER else int(scope.removeprefix("tp."))


def _node(timer: Timer, layer: Layer, builder: TreeBuilder) -> Node:
    scope, stage = timer
    partitions = layer.facts.get("tp_count")
    # KT's own table gives no tokens to a partition beyond `tp_count`.
    counted = not isinstance(partitions, int) or _partition(scope) < partitions
    return Node(
        stage,
        layer.sums.get((scope, stage, "total_ns")),
        calls=layer.sums.get((scope, stage, "calls")),
        # Most stages do not count bytes, and report 0.
        bytes=layer.sums.get((scope, stage, "bytes")) or None,
        tokens=layer.row_tokens.get(timer, layer.sums.get((scope, "", "tokens")) if counted else None),
        category=scope,
        role="stage",
        args=layer.printed.get(timer),
        track=builder.track(PROCESS, scope),
    )


def _place(timer: Timer, nodes: dict[Timer, Node]) -> tuple[Timer | None, Relation]:
    """The stage that `timer` ran in, and how it counts toward that."""
    scope, stage = timer
    if stage == REPACK:
        return (None, "overlap") if scope == WRAPPER else _place_repack(timer, nodes)
    if scope != WRAPPER and stage in stages.FORKED_BY:
        return (WRAPPER, stages.FORKED_BY[stage]), "parallel"
    if _is_wall_store(timer, nodes):
        return (scope, WEIGHT_GRAD), "part"
    parent = stages.parent(scope, stage)
    if parent is None:
        # An unknown outermost stage may run inside or beside any other, so it is not added to them.
        return None, "part" if stages.is_known(scope, stage) else "overlap"
    restates = stage in stages.SECOND_SPLIT or stage.startswith(WORKER_CPU)
    return (scope, parent), "alternative" if restates else "part"


def _place_repack(timer: Timer, nodes: dict[Timer, Node]) -> tuple[Timer | None, Relation]:
    """A partition repacks on the wrapper's background thread, or else inside its own `backward.setup`."""
    repack, background = nodes[timer], nodes.get((WRAPPER, REPACK))
    setup = nodes.get((timer[0], "backward.setup"))
    if background and (repack.calls or 0) <= (background.calls or 0):
        return (WRAPPER, REPACK), "parallel"
    if not background and setup and (repack.duration_ns or 0) <= (setup.duration_ns or 0):
        return (timer[0], "backward.setup"), "part"
    # Calls of both kinds share the counter, and their time cannot be told apart.
    return None, "overlap"


def _is_wall_store(timer: Timer, nodes: dict[Timer, Node]) -> bool:
    """When gradients are computed an expert at a time, `worker_cpu.store` is a plain step of that."""
    scope, stage = timer
    return (
        stage == f"{WORKER_CPU}store"
        and (scope, f"{WEIGHT_GRAD}.matmat") not in nodes
        and any((scope, f"{WEIGHT_GRAD}.{step}") in nodes for step in ("zero", "gate_up", "down"))
    )
