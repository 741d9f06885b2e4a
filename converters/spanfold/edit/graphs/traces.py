"""The graphs in a capture trace, and the launches of graphs in a replay trace."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from spanfold.edit.graphs.captured import Call, Module, replayed
from spanfold.model.arrays import NULL, Ints, Mask, run_starts
from spanfold.model.forest import nearest
from spanfold.model.header import Source
from spanfold.model.modules import PARAMETERS, PATH
from spanfold.producers.steps import batch_size
from spanfold.trees.labels import Labels
from spanfold.trees.records import Records
from spanfold.trees.walks import at

COLUMNS = ("parent_id", "launch_id", "relation", "name", "start_ns", "duration_ns", "layer", "shape")
KERNEL, COPY, FILL = "(kernel)", "(copy)", "(fill)"

_API = r"(?:cuda|cu|hip)\w*?"
_BEGIN, _END = re.compile(_API + "StreamBeginCapture"), re.compile(_API + "StreamEndCapture")
_CALLS = {
    KERNEL: re.compile(_API + "Launch(?:Cooperative)?Kernel"),
    COPY: re.compile(r"(?:cuda|cu|hip)Memcpy"),
    FILL: re.compile(r"(?:cuda|cu|hip)Memset"),
}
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
    size = name.map(lambda text: (found := _GRAPH_SIZE.search(text)) and found[1])
    sized = nearest(records.parent, size.present & records.role.among("annotation", "step"))
    in_file_name = _GRAPH_SIZE.search(source.name)
    outermost = _outermost_module(records)
    track, ends = records.numbers("track_id"), _in_time_order(records, name.where(_END.match))
    for begin in _in_time_order(records, name.where(_BEGIN.match)).tolist():
        for end in ends[(track[ends] == track[begin]) & (start[ends] >= start[begin])][:1]:
            first, last = np.searchsorted(start[calls], [start[begin], start[end]])
            if first < last:
                holder = int(sized[calls[first]])
                given = size.texts[size.codes[holder]] if holder >= 0 else in_file_name and in_file_name[1]
                group = next(row for row in (int(sized[begin]), int(outermost[begin]), begin) if row >= 0)
                yield Graph(nodes[first:last], int(given) if given else None, source.rank, (source.id, group))


def _nodes(records: Records, calls: Ints, kinds: Labels) -> list[Node]:
    name, ids, layer = records.labels("name"), records.numbers("id"), records.numbers("layer")
    operators = records.owner(records.role.among("operator"))[calls]
    layers = at(layer, records.owner(layer != NULL)[calls], NULL)
    stacks = list(_modules(records, calls))
    described = np.unique([*calls, *operators[operators >= 0], *(row for each in stacks for row in each)])
    args = dict(zip(described.tolist(), records.args(described.astype(np.int64)).to_pylist(), strict=True))

    def given(row: int, *keys: str) -> dict[str, object]:
        text = args.get(row) or ""
        found = msgspec.json.decode(text, type=dict[str, msgspec.Raw]) if text.startswith("{") else {}
        return {key: msgspec.json.decode(found[key]) for key in keys if key in found}

    def module(row: int) -> Module:
        details = given(row, PATH, PARAMETERS)
        text = msgspec.json.encode(details).decode() if details else None
        return Module(int(ids[row]), name.texts[name.codes[row]] or "", text)

    modules = {row: module(row) for row in {row for each in stacks for row in each}}
    nodes = []
    for row, kind, operator, op, shape, number, stack in zip(
        calls.tolist(),
        map(str, kinds.tolist()),
        operators.tolist(),
        name.take(operators).tolist(),
        records.labels("shape").take(operators).tolist(),
        layers.tolist(),
        stacks,
        strict=True,
    ):
        inputs = given(operator, "Input type", "Concrete Inputs")
        call = Call(
            int(ids[operator]) if operator >= 0 else None,
            op,
            tuple(modules[each] for each in stack),
            inputs.get("Input type"),
            inputs.get("Concrete Inputs"),
            shape,
        )
        nodes.append(Node(str(given(row, "kernel").get("kernel") or kind), number, call))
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

    size = name.map(lambda text: str(batch_size(text) or "") or None)
    sized = nearest(records.parent, size.present & records.role.among("annotation", "step"))[launches]
    group = np.where(sized >= 0, sized, _outermost_module(records)[launches])
    for rows, batch, holder, stack in zip(
        np.split(work, firsts[1:]),
        size.take(sized).tolist(),
        np.where(group >= 0, group, launches).tolist(),
        _modules(records, launches),
        strict=True,
    ):
        one_stream = bool((track[rows] == track[rows[0]]).all())
        modules = [name.texts[name.codes[row]] or "" for row in stack]
        yield Replay(
            rows, tuple(texts[kernel.codes[rows]]), one_stream, int(batch) if batch else None, holder, modules
        )


def source_of(records: Records) -> Source:
    return next(each for each in records.header.sources if each.id == records.source_id)


def _in_time_order(records: Records, wanted: Mask) -> Ints:
    rows = np.flatnonzero(wanted)
    return rows[np.argsort(records.numbers("start_ns")[rows], kind="stable")]


def _outermost_module(records: Records) -> Ints:
    is_module = records.role.among("module")
    return nearest(records.parent, is_module & (at(nearest(records.parent, is_module), records.parent) < 0))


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
