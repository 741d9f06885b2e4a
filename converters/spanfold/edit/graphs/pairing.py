"""Chooses the captured graph for each replay, and pairs its nodes with the work. It never guesses."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from spanfold.edit.graphs.traces import COPY, FILL, KERNEL, Graph, Node, Replay

# How a pairing was checked.
BY_NAME, BY_NAME_ACROSS_STREAMS, BY_KIND = "name", "name across streams", "kind"
# Why there is none.
NO_GRAPH = "no captured graph has their kernels"
TOO_SMALL = "their batch is larger than any captured graph that has their kernels"
AMBIGUOUS = "several captured graphs have their kernels, and no batch size or order tells which ran"
BESIDE_LOST = "a kernel like them is missing from the launch, and nothing tells which"

# A replay may lack one of its graph's kernels, or one in this many.
_ONE_LOST_IN = 100


class Fit(NamedTuple):
    """A graph that a replay could be, with the node of each piece of the replay's work, if that is known."""

    graph: int
    nodes: list[Node | None]
    check: str
    has_shapes: bool = True


def pair(graphs: Sequence[Graph], replays: Sequence[Replay]) -> Iterator[tuple[Replay, Fit | str]]:
    """Each replay with its graph, or with the reason why it has none."""
    runs = dict.fromkeys((replay.kernels, replay.one_stream) for replay in replays)
    whole = {run: list(_whole_fits(graphs, *run)) for run in runs}
    # CUDA's calls name no kernels, but a whole replay of their graph does.
    spelled = {
        (number, tuple(node.kernel for node in each.nodes)): BY_NAME for number, each in enumerate(graphs)
    }
    spelled |= {(fit.graph, run[0]): BY_KIND for run in runs for fit in whole[run] if fit.check == BY_KIND}
    known = {run: whole[run] or list(_partial_fits(graphs, spelled, *run)) for run in runs}

    @cache
    def sized(run: tuple[tuple[str, ...], bool], batch: int | None) -> list[Fit]:
        fits = _of_size(graphs, known[run], batch)
        return [fit if graphs[fit.graph].size == batch else _without_shapes(fit) for fit in fits]

    tied: dict[tuple[int, tuple[int, ...]], list[tuple[Replay, list[Fit]]]] = {}
    for replay in replays:
        if fits := sized(run := (replay.kernels, replay.one_stream), replay.size):
            tied.setdefault((replay.group, tuple(fit.graph for fit in fits)), []).append((replay, fits))
        else:
            yield replay, TOO_SMALL if known[run] else NO_GRAPH
    for members in tied.values():
        chosen = _choose(graphs, [fits for _, fits in members])
        for place, (replay, _) in enumerate(members):
            yield replay, chosen[place] if chosen else AMBIGUOUS


def _whole_fits(graphs: Sequence[Graph], kernels: tuple[str, ...], one_stream: bool) -> Iterator[Fit]:
    kinds = [kernel if kernel in (COPY, FILL) else KERNEL for kernel in kernels]
    for number, graph in enumerate(graphs):
        names = [node.kernel for node in graph.nodes]
        if len(names) != len(kernels):
            continue
        if one_stream and all(name in seen for name, *seen in zip(names, kernels, kinds, strict=True)):
            yield Fit(number, list(graph.nodes), BY_KIND if KERNEL in names else BY_NAME)
        elif not one_stream and (nodes := _within_names(graph.nodes, names, kernels)):
            yield Fit(number, nodes, BY_NAME_ACROSS_STREAMS)


def _partial_fits(
    graphs: Sequence[Graph],
    spelled: dict[tuple[int, tuple[str, ...]], str],
    kernels: tuple[str, ...],
    one_stream: bool,
) -> Iterator[Fit]:
    """The graphs that have a few more kernels than the replay, whose records the profiler may have lost."""
    for (number, names), check in spelled.items():
        if len(kernels) > 1 and 0 < len(names) - len(kernels) <= max(1, len(names) // _ONE_LOST_IN):
            place = _in_order if one_stream else _within_names
            if nodes := place(graphs[number].nodes, names, kernels):
                yield Fit(number, nodes, check if one_stream else BY_NAME_ACROSS_STREAMS)


def _in_order(nodes: list[Node], names: Sequence[str], kernels: Sequence[str]) -> list[Node | None]:
    """A kernel's node is known if its earliest and its latest possible place have the same."""

    def places(step: int) -> list[int]:
        rest = iter(range(len(names))[::step])
        found = [next((place for place in rest if names[place] == kernel), -1) for kernel in kernels[::step]]
        return found[::step]

    if -1 in (earliest := places(1)):
        return []
    pairs = zip(earliest, places(-1), strict=True)
    return [nodes[first] if nodes[first] == nodes[last] else None for first, last in pairs]


def _within_names(nodes: list[Node], names: Sequence[str], kernels: Sequence[str]) -> list[Node | None]:
    """Branches run in any order, so the nth kernel of a name goes with the nth call of that name."""
    called, ran = Counter(names), Counter(kernels)
    if ran - called:
        return []
    waiting: dict[str, list[Node]] = {}
    for name, node in zip(reversed(names), reversed(nodes), strict=True):
        waiting.setdefault(name, []).append(node)
    return [waiting[kernel].pop() if ran[kernel] == called[kernel] else None for kernel in kernels]


def _without_shapes(fit: Fit) -> Fit:
    """A larger graph has the same operators, but the one that really ran may not be among those given."""
    if not any(node and node.call.shape for node in fit.nodes):
        return fit
    nodes = [node and node._replace(call=replace(node.call, shape=None)) for node in fit.nodes]
    return fit._replace(nodes=nodes, has_shapes=False)


def _of_size(graphs: Sequence[Graph], fits: list[Fit], batch: int | None) -> list[Fit]:
    """A server pads a batch up to the next size that it captured."""
    if batch is None:
        return fits
    sizes = [graphs[fit.graph].size for fit in fits]
    padded = min((size for size in sizes if size is not None and size >= batch), default=None)
    return [fit for fit, size in zip(fits, sizes, strict=True) if size in (padded, None)]


def _choose(graphs: Sequence[Graph], tied: list[list[Fit]]) -> list[Fit] | None:
    """A fit for each of one step's replays, all of which could be any of the same graphs.

    Graphs that were captured in one pass, as a model's layers are, replay in that order. Any other choice
    is made only if it changes nothing.
    """
    passes: dict[object, list[int]] = {}
    for place, fit in enumerate(tied[0]):
        passes.setdefault(graphs[fit.graph].group, []).append(place)
    choices = []
    for places in passes.values():
        if len(tied) % len(places):
            choices += [[fits[place] for fits in tied] for place in places]
        else:
            choices.append([fits[places[turn % len(places)]] for turn, fits in enumerate(tied)])
    return choices[0] if all(_meaning(each) == _meaning(choices[0]) for each in choices[1:]) else None


def _meaning(fits: list[Fit]) -> list[object]:
    return [
        node and (node.call.name, node.call.shape, node.layer, [(m.name, m.args) for m in node.call.modules])
        for fit in fits
        for node in fit.nodes
    ]
