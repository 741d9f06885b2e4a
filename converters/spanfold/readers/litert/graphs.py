"""One tree from the graphs of a section, in which each duration counts once."""

import re

from spanfold.model.tree import Node

PRODUCER = "litert"
DELEGATE_INTERNAL = "Delegate internal"

RUNS_SUBGRAPHS = re.compile(r"(?:STABLEHLO_)?(?:WHILE|IF|CASE|COMPOSITE)|CALL_ONCE")
_DELEGATED = re.compile(r"Delegate/(.+?)(?::\d+)?")


def operator(kind: str, name: str, duration_ns: int, calls: int | None) -> Node:
    delegated = _DELEGATED.fullmatch(name if kind == "DelegateOpInvoke" else kind)
    return Node(name, duration_ns, calls=calls, role="operator", op=delegated[1] if delegated else kind)


def section(primary: Node, others: list[Node], *, is_init: bool) -> Node:
    """`primary` as the root. Its nodes include the time of `others`, and the file does not say which do."""
    owners = [
        node
        for graph in (primary, *others)
        for node in graph.children
        if RUNS_SUBGRAPHS.fullmatch(node.op or "")
    ]
    subgraphs = [graph for graph in others if graph.name != DELEGATE_INTERNAL]
    inside = sum(graph.duration_ns or 0 for graph in subgraphs)
    if len(owners) == 1 and owners[0] in primary.children and inside <= (owners[0].duration_ns or 0):
        owners[0].children += subgraphs
        others = [graph for graph in others if graph.name == DELEGATE_INTERNAL]
    for graph in others:
        graph.relation = "alternative"
    if is_init:
        primary.name, primary.role = "initialization", "stage"
        for node in primary.children:
            node.role, node.op = "stage", None
    elif primary.calls:
        primary.name, primary.role = "inference", "step"
    primary.children += others
    return primary
