"""Chooses the captured graph for each replay, and pairs its nodes with the work. It never guesses."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from spanfold.edit.graphs.traces import COPY, FILL, KERNEL, Graph, Node, Replay

# How a pairing was checked.
BY_NAME, BY_NAME_ACROSS_STREAMS, BY_KIND = "name", "name across streams", "kind"
# Why there is none.
NO_GRAPH = "no captured graph has their kernels"
TOO_SMALL = "their batch is larger than any captured graph that has their kernels"
AMBIGUOUS = "several captured graphs have their kernels, and no batch size or order tells which ran"


class Fit(NamedTuple):
    """A graph that a replay could be, with its nodes in the order of the replay's work."""

    graph: int
    nodes: list[Node]
    check: str


def pair(graphs: Sequence[Graph], replays: Iterable[Replay]) -> Iterator[tuple[Replay, Fit | str]]:
    """Each replay with its graph, or with the reason why it has none."""
    known: dict[tuple[tuple[str, ...], bool], list[Fit]] = {}
    tied: dict[tuple[int, tuple[int, ...]], list[tuple[Replay, list[Fit]]]] = {}
    for replay in replays:
        if (key := (replay.kernels, replay.one_stream)) not in known:
            known[key] = list(_fits(graphs, replay))
        if fits := _of_size(graphs, known[key], replay.size):
            tied.setdefault((replay.group, tuple(fit.graph for fit in fits)), []).append((replay, fits))
        else:
            yield replay, TOO_SMALL if known[key] else NO_GRAPH
    for members in tied.values():
        chosen = _choose(graphs, [fits for _, fits in members])
        yield from (
            (replay, chosen[place] if chosen else AMBIGUOUS) for place, (replay, _) in enumerate(members)
        )


def _fits(graphs: Sequence[Graph], replay: Replay) -> Iterator[Fit]:
    kinds = [kernel if kernel in (COPY, FILL) else KERNEL for kernel in replay.kernels]
    for number, graph in enumerate(graphs):
        nodes = graph.nodes
        if len(nodes) != len(kinds):
            continue
        if replay.one_stream:
            together = zip(nodes, replay.kernels, kinds, strict=True)
            if all(node.kernel in (kernel, kind) for node, kernel, kind in together):
                yield Fit(number, nodes, BY_KIND if any(node.kernel == KERNEL for node in nodes) else BY_NAME)
        elif sorted(node.kernel for node in nodes) == sorted(replay.kernels):
            # Branches run in any order, so the nth kernel of a name goes with the nth call of that name.
            waiting: dict[str, list[Node]] = {}
            for node in reversed(nodes):
                waiting.setdefault(node.kernel, []).append(node)
            yield Fit(number, [waiting[kernel].pop() for kernel in replay.kernels], BY_NAME_ACROSS_STREAMS)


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
        (node.call.name, node.shape, node.layer, [(module.name, module.args) for module in node.call.modules])
        for fit in fits
        for node in fit.nodes
    ]
