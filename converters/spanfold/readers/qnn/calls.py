"""Turns calls and their events into trees in which no time is counted twice."""

from typing import Any

from spanfold.model.columns import Basis
from spanfold.model.tree import Node, TreeBuilder, group
from spanfold.readers.qnn import events, names
from spanfold.readers.qnn.events import Call, Event
from spanfold.readers.text.numbers import US, nanoseconds

WAIT, OVERLAP, WAIT_OVERLAP = "Wait (Scheduler) time", "Overlap time", "Overlap (wait) time"
NO_INFERENCE = ("qnn-no-inference", "the log holds no inference: none ran, or the file is cut short")

_INFERENCES = (events.EXECUTE, events.EXECUTE_ASYNC)
_BUILDING = (events.COMPOSE, events.FINALIZE)
_OVERLAPS = (OVERLAP.lower(), WAIT_OVERLAP.lower())


class CallTrees:
    """Adds the calls of one log to a builder, in the order given."""

    def __init__(self, builder: TreeBuilder) -> None:
        self.builder = builder
        self.inferences = 0
        self.added = False
        # The calls that this log's backend is known to close with a `QNN (...) time` row.
        self._closed: set[str] = set()

    def add(self, calls: list[Call]) -> None:
        at = 0
        while at < len(calls):
            if building := _included(calls, at):
                self._add_init(calls[at], building)
            else:
                self._put(self._tree(calls[at]), calls[at])
            at += 1 + len(building)

    def _put(self, tree: Node, call: Call) -> None:
        if tree.duration_ns is None and not tree.children:
            self.builder.notices.add("qnn-untimed-call", f"left out {call.name}: it has no time", call.place)
            return
        thread = "calls" if tree.relation == "part" else f"{tree.name} (restated)"
        self.builder.add(tree, self.builder.track(names.PROCESS, thread), call.place)
        self.added = True

    def _add_init(self, init: Call, building: list[Call]) -> None:
        """The viewer's INIT of a graph built at run time is context creation, compose and finalize."""
        whole, parts = self._tree(init), [self._tree(call) for call in building]
        if whole.start_ns is None or whole.duration_ns is None:
            whole.children += parts
            self._put(whole, init)
            return
        # With timestamps the three are apart in time, and INIT's is that of the context's creation.
        rest = whole.duration_ns - sum(part.duration_ns or 0 for part in parts)
        start = whole.start_ns + whole.duration_ns - rest
        args = {**init.args, "derived": "INIT less COMPOSE GRAPHS and FINALIZE"}
        context = Node(events.CONTEXT_CREATE, rest, start_ns=start, category="call", role="stage", args=args)
        whole.start_ns, whole.relation = None, "alternative"
        for tree, call in ((context, init), *zip(parts, building, strict=True), (whole, init)):
            self._put(tree, call)

    def _tree(self, call: Call) -> Node:
        args = dict(call.args)
        children = self._nested(call, args)
        name = f"{call.name} ({call.statistic})" if call.statistic else call.name
        if call.time_us is None:
            tree = group(name, children)
        else:
            start = None if call.start_us is None else nanoseconds(call.start_us, US)
            tree = Node(name, nanoseconds(call.time_us, US), children, start_ns=start)
        tree.category, tree.args = "call", args or None
        tree.role = "step" if call.name in _INFERENCES else "stage"
        if call.statistic:
            tree.relation = "alternative" if self.inferences or call.statistic != "Average" else "part"
            return tree
        tree.calls = 1
        if call.name in _INFERENCES:
            self.inferences += 1
            tree.step = self.inferences if call.number is None else call.number
        return tree

    def _nested(self, call: Call, args: dict[str, Any]) -> list[Node]:
        """The call's root events, each inside the one that contains it."""
        chain: dict[int, Node] = {}
        work: list[Node] = []
        unknown: list[Node] = []
        has_nodes = False
        for event in call.events:
            level = event.level
            if level is not None and level not in chain:
                basis: Basis = "device" if level >= events.FIRST_DEVICE_LEVEL else "wall"
                chain[level] = self._nodes(event, call, args, basis)[0]
            elif event.is_cycle_total:
                work += self._cycle_total(event, call, args, restated=has_nodes)
                has_nodes = has_nodes or bool(event.children)
            elif names.is_node(event.name):
                work += self._nodes(event, call, args, "device", operator=True)
            else:
                if level is not None:
                    cause = f"{call.name} has a second {event.name!r}, not counted; a row may be missing"
                    self.builder.notices.add("qnn-repeated-row", cause, call.place)
                unknown += self._nodes(event, call, args, "wall")
        if 0 in chain:
            self._closed.add(call.name)
        elif chain or call.name in self._closed:
            self.builder.notices.add(
                "qnn-incomplete-call",
                f"{call.name} lacks its closing 'QNN (...) time' row; the file may be cut short",
                call.place,
            )
        # Other backends' root events may contain one another too, so only the longest is counted.
        counted = None if chain or work else max(unknown, key=lambda n: n.duration_ns or 0, default=None)
        for node in unknown:
            node.relation = "part" if node is counted else "overlap"
        for level in sorted(chain, reverse=True):
            chain[level].children += work
            work = [chain[level]]
        return work + unknown

    def _cycle_total(self, event: Event, call: Call, args: dict[str, Any], restated: bool) -> list[Node]:
        nodes = self._nodes(event, call, args, "device")
        if event.amount is None:
            return nodes
        total = nodes[0]
        names.number_staged_layers(total.children)
        total.relation = "alternative" if restated else "part"
        parts = sum(child.cycles or 0 for child in total.children if child.relation == "part")
        if not total.children or total.cycles is None or parts == total.cycles:
            return nodes
        if not call.statistic and parts < total.cycles:
            self.builder.notices.add(
                "qnn-missing-nodes",
                f"the nodes hold {parts:,} of the inference's {total.cycles:,} cycles; "
                "rows are missing or the file is cut short",
                call.place,
            )
        elif call.statistic and (call.statistic != "Average" or parts > total.cycles):
            # Each node has its own slowest or fastest run, so the total is not the sum of these.
            summed = group("nodes", total.children, category="backend", relation=total.relation)
            total.children, total.relation = [], "alternative"
            return [summed, total]
        return nodes

    def _nodes(
        self, event: Event, call: Call, owner: dict[str, Any], basis: Basis, operator: bool = False
    ) -> list[Node]:
        """The event's node and those that go beside it. An event that is no time goes into `owner`."""
        amount = event.amount
        if amount is None:
            _keep(owner, event.name, event.value)
            return [node for child in event.children for node in self._nodes(child, call, owner, basis)]
        if operator:
            node = names.identified_operator(event.name, category="node")
        else:
            node = Node(event.name, category="backend", role="stage")
        if event.unit == events.CYCLES:
            node.cycles, basis = round(amount), "device"
        else:
            node.duration_ns = nanoseconds(amount, US)
        node.basis, node.calls = basis, None if call.statistic else 1
        args = {**(node.args or {}), **(event.args or {})}
        if event.name.lower() in _OVERLAPS:
            node.relation = "overlap"
            args |= {"ops": [child.name for child in event.children]} if event.children else {}
        else:
            holds_nodes = not operator and (call.name in _INFERENCES or event.is_cycle_total)
            for child in event.children:
                node.children += self._nodes(child, call, args, basis, holds_nodes and not _is_linting(child))
        node.args = args or None
        return _wait_first(node) if operator and node.children else [node]


def _is_linting(event: Event) -> bool:
    return event.name.lower() in (WAIT.lower(), *_OVERLAPS)


def _wait_first(node: Node) -> list[Node]:
    """Linting lists a node's wait under it, but the wait comes before the node's own cycles."""
    listed = {child.name.lower(): child for child in node.children}
    wait = listed.get(WAIT.lower())
    if wait is None:
        return [node]
    behind = listed.get(WAIT_OVERLAP.lower())
    node.children = [child for child in node.children if child is not wait and child is not behind]
    wait.children += [behind] if behind else []
    wait.role, wait.layer, wait.args = "sync", node.layer, {**(wait.args or {}), "node": node.name}
    return [wait, node]


def _keep(args: dict[str, Any], name: str, value: object) -> None:
    if name not in args:
        args[name] = value
    elif isinstance(args[name], list):
        args[name].append(value)
    else:
        args[name] = [args[name], value]


def _included(calls: list[Call], at: int) -> list[Call]:
    """The calls after `calls[at]` that the viewer added into it."""
    init, end = calls[at], at + 1
    if init.name != events.INIT or init.events:
        return []
    while end < len(calls) and calls[end].name in _BUILDING:
        end += 1
    building = calls[at + 1 : end]
    composed = any(call.name == events.COMPOSE for call in building)
    return building if composed and sum(call.time_us or 0 for call in building) <= (init.time_us or 0) else []


def add_log(builder: TreeBuilder, calls: list[Call]) -> None:
    """Add all the calls of a log, in time order if each has a time."""
    if any(call.start_us is not None for call in calls):
        builder.clock = events.STEADY_CLOCK
    made = [call for call in calls if call.happened]
    if all(call.start_us is not None for call in made):
        made.sort(key=lambda call: (call.start_us or 0) + (call.time_us or 0))
    trees = CallTrees(builder)
    trees.add(made)
    if made and not trees.inferences:
        builder.notices.add(*NO_INFERENCE)
