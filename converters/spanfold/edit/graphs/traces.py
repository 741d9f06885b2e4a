"""The graphs in a capture trace, and the launches of graphs in a replay trace."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import msgspec
import numpy as np

from spanfold.edit.graphs.captured import Call, Module, replayed
from spanfold.model.arrays import NULL, Ints, Mask, run_starts
from spanfold.model.forest import nearest, skipping
from spanfold.model.header import Source
from spanfold.model.json_text import raw_members
from spanfold.model.modules import PARAMETERS, PATH
from spanfold.producers import cuda
from spanfold.producers.steps import batch_size
from spanfold.trees.labels import Labels
from spanfold.trees.records import Records
from spanfold.trees.walks import at

COLUMNS = ("parent_id", "launch_id", "relation", "name", "start_ns", "duration_ns", "layer", "shape")
KERNEL, COPY, FILL = "(kernel)", "(copy)", "(fill)"

_BEGIN, _END = re.compile(cuda.BEGIN_CAPTURE), re.compile(cuda.END_CAPTURE)
_CALLS = {KERNEL: re.compile(cuda.KERNEL_LAUNCH), COPY: re.compile(cuda.COPY), FILL: re.compile(cuda.FILL)}
# A graph may run a copy or a fill as a kernel of the driver's own.
_WORK = {
    COPY: re.compile(r"(?i)\[?(?:cuda )?memcpy|__amd_rocclr_copy"),
    FILL: re.compile(r"(?i)\[?(?:cuda )?memset|__amd_rocclr_fill"),
}
_GRAPH_SIZE = re.compile(r"(?<![a-zA-Z])(?:capture_|bs[=_]?)(\d{1,9})(?![\da-z])")


class Node(NamedTuple):
    """A captured launch, copy or fill. `kernel` is its kind where the call does not name it."""

    kernel: str
    layer: int
    call: Call


class Graph(NamedTuple):
    """Graphs of one `group` were captured in one pass through the model, for a batch of `size`."""

    nodes: list[Node]
    size: int | None
    rank: int | None
    group: tuple[str | None, int]


class Replay(NamedTuple):
    """One launch of a graph: its work in time order, and the modules that the launch is in."""

    rows: Ints
    kernels: tuple[str, ...]
    one_stream: bool
    size: int | None
    group: int
    modules: list[str]


def graphs(records: Records) -> Iterator[Graph]:
    """The graphs that one source captured, in order."""
    name, start = records.labels("name"), records.numbers("start_ns")
    kind = name.map(lambda text: next((kind for kind, rule in _CALLS.items() if rule.match(text)), None))
    is_call = kind.present & records.role.among("runtime")
    is_call &= ~np.append(is_call, False)[records.parent]  # a runtime call may hold the driver's
    is_call[records.launch[records.launch >= 0]] = False  # it ran, on a stream that was not capturing
    calls = _in_time_order(records, is_call)
    nodes = _nodes(records, calls, kind.take(calls))

    source = source_of(records)
    size, group = _passes(records, _graph_size)
    track, ends = records.numbers("track_id"), _in_time_order(records, name.where(_END.match))
    for begin in _in_time_order(records, name.where(_BEGIN.match)).tolist():
        for end in ends[(track[ends] == track[begin]) & (start[ends] >= start[begin])][:1]:
            first, last = np.searchsorted(start[calls], [start[begin], start[end]])
            if first < last:
                given = size.texts[size.codes[calls[first]]] or _graph_size(source.name)
                own_pass = source.id, int(group[begin])
                yield Graph(nodes[first:last], int(given) if given else None, source.rank, own_pass)


def _graph_size(name: str) -> str | None:
    return found[1] if (found := _GRAPH_SIZE.search(name)) else None


def _nodes(records: Records, calls: Ints, kinds: Labels) -> list[Node]:
    name, ids, layer = records.labels("name"), records.numbers("id"), records.numbers("layer")
    operators = records.owner(records.role.among("operator"))[calls]
    layers = at(layer, records.owner(layer != NULL)[calls], NULL)
    stacks = list(_modules(records, calls))
    described = np.unique([*calls, *operators[operators >= 0], *(row for each in stacks for row in each)])
    args = dict(zip(described.tolist(), records.args(described.astype(np.int64)).to_pylist(), strict=True))

    def given(row: int, *keys: str) -> dict[str, object]:
        text = args.get(row) or ""
        found = raw_members(text) if text.startswith("{") else {}
        return {key: msgspec.json.decode(found[key]) for key in keys if key in found}

    @cache
    def module(row: int) -> Module:
        details = given(row, PATH, PARAMETERS)
        text = msgspec.json.encode(details).decode() if details else None
        return Module(int(ids[row]), name.texts[name.codes[row]] or "", text)

    ops, shapes = name.take(operators).tolist(), records.labels("shape").take(operators).tolist()
    nodes = []
    for place, (kind, operator) in enumerate(zip(kinds.tolist(), operators.tolist(), strict=True)):
        inputs = given(operator, "Input type", "Concrete Inputs")
        types, values = inputs.get("Input type"), inputs.get("Concrete Inputs")
        operator_id = int(ids[operator]) if operator >= 0 else None
        call = Call(operator_id, ops[place], tuple(map(module, stacks[place])), types, values, shapes[place])
        nodes.append(Node(str(given(calls[place], "kernel").get("kernel") or kind), int(layers[place]), call))
    return nodes


def replays(records: Records) -> Iterator[Replay]:
    """The graph launches of one source that have work, in order."""
    work = np.flatnonzero(replayed(records))
    if not len(work):
        return
    name, start, track = records.labels("name"), records.numbers("start_ns"), records.numbers("track_id")
    work = work[np.lexsort((start[work], records.launch[work], start[records.launch[work]]))]
    kernel = name.map(lambda text: next((kind for kind, rule in _WORK.items() if rule.match(text)), text))
    texts = np.array([text or "" for text in kernel.texts], object)
    firsts = np.flatnonzero(run_starts(records.launch[work]))
    launches = records.launch[work[firsts]]

    size, group = _passes(records, lambda text: str(batch_size(text) or "") or None)
    sizes = [int(each) if each else None for each in size.take(launches).tolist()]
    stacks = list(_modules(records, launches))
    for place, rows in enumerate(np.split(work, firsts[1:])):
        kernels, one_stream = tuple(texts[kernel.codes[rows]]), bool((track[rows] == track[rows[0]]).all())
        modules = [name.texts[name.codes[row]] or "" for row in stacks[place]]
        yield Replay(rows, kernels, one_stream, sizes[place], int(group[launches[place]]), modules)


def source_of(records: Records) -> Source:
    return next(each for each in records.header.sources if each.id == records.source_id)


def _in_time_order(records: Records, wanted: Mask) -> Ints:
    rows = np.flatnonzero(wanted)
    return rows[np.argsort(records.numbers("start_ns")[rows], kind="stable")]


def _passes(records: Records, size_in: Callable[[str], str | None]) -> tuple[Labels, Ints]:
    """For each row, the batch size that an annotation around it gives, and the row that stands for its pass.

    That is the annotation, or else its outermost module, or else the row itself.
    """
    size, is_module = records.labels("name").map(size_in), records.role.among("module")
    sized = nearest(records.parent, size.present & records.role.among("annotation", "step"))
    module = nearest(records.parent, is_module & (skipping(records.parent, is_module) < 0))
    return size.take(sized), np.select([sized >= 0, module >= 0], [sized, module], np.arange(len(records)))


def _modules(records: Records, rows: Ints) -> Iterator[list[int]]:
    """The modules around each of `rows`, from the outside in."""
    module = nearest(records.parent, records.role.among("module"))
    outer = at(module, records.parent)
    for row in module[rows].tolist():
        stack = []
        while row >= 0:
            stack.append(row)
            row = int(outer[row])
        yield stack[::-1]
