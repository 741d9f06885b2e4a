"""Writes what a capture trace knows onto the kernels of a replay trace."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import takewhile
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from spanfold.edit.graphs import pairing, traces
from spanfold.edit.graphs.captured import CODE
from spanfold.errors import SpanfoldError, warn
from spanfold.model.arrays import Ints, find, integers, labels, nullable
from spanfold.model.columns import by_source
from spanfold.model.header import Notice, Notices, source_title
from spanfold.model.json_text import raw_members
from spanfold.model.profile import Bounds, Profile, derive, inputs_of, scan
from spanfold.support.viewers import CAPTURED
from spanfold.trees import records as loading
from spanfold.trees.records import Records

_DOUBTS = {
    pairing.BY_KIND: "the captured calls name no kernels, so only counts and kinds check the pairing",
    pairing.BY_NAME_ACROSS_STREAMS: "a graph ran on several streams, so its kernels were paired by name and "
    "by position within the name",
}
_OTHER_SIZE = (
    "a graph launch is not known to have the batch size of its capture, so its kernels have no shapes"
)
_LOST = "a captured kernel or copy is missing from its graph's launch; the others were paired"


class _Paired(NamedTuple):
    """The work with id `ids[i]`, in order of id, has the value `columns[name][code[i]]` in each column.

    A last code of -1 is for all other records.
    """

    ids: Ints
    code: Ints
    columns: dict[str, pa.Array]


def join_capture(profile: Profile, capture: Profile, *, strict: bool = False) -> Profile:
    """`profile`, with the operator, shapes, modules and layer that `capture` has for its graphs' kernels.

    `capture` was recorded while the CUDA or HIP graphs were captured. No record is added. Work that cannot
    be paired stays as it is, and is counted in a warning. With `strict`, any warning is an error instead.
    """

    def report(message: str) -> None:
        if strict:
            raise SpanfoldError(f"{message}; refused in strict mode, leave that off to go on")
        warn(message)

    graphs = [graph for each in loading.by_source(capture, traces.COLUMNS) for graph in traces.graphs(each)]
    if not graphs:
        raise SpanfoldError(
            "the capture has no launches between StreamBeginCapture and StreamEndCapture; "
            "give a trace that was recorded while the graphs were captured"
        )
    sources = {each.id: each for each in profile.header.sources}
    paired: dict[str, _Paired] = {}
    for records in loading.by_source(profile, (*traces.COLUMNS, "extra")):
        if replays := list(traces.replays(records)):
            source = traces.source_of(records)
            own = [graph for graph in graphs if graph.rank == source.rank]
            paired[source.id], notices = _pair(records, own or graphs, replays)
            kept = (each for each in source.warnings if not each.code.startswith(CODE))
            sources[source.id] = replace(source, warnings=(*kept, *notices))
            for notice in notices:
                report(f"{source_title(source)}: {notice}" if len(sources) > 1 else str(notice))
    if not paired:
        report("the profile has no work from a graph launch, so the capture adds nothing")

    def scanner(columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        needed = [*columns, "source_id", "id"]
        for source, batch in by_source(scan(profile, needed, within)):
            yield _filled(batch, paired[source]) if source in paired else batch

    header = replace(profile.header, sources=tuple(sources.values()))
    return derive(profile, header=header, scanner=scanner, inputs=inputs_of(capture), counted=True)


def _pair(
    records: Records, graphs: Sequence[traces.Graph], replays: list[traces.Replay]
) -> tuple[_Paired, tuple[Notice, ...]]:
    notices, extra = Notices(), records.labels("extra")
    unpaired: dict[str, list[Ints]] = {}
    rows, codes = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    nodes: list[traces.Node] = []
    extras: list[str] = []
    first_code: dict[object, int] = {}
    for replay, fit in pairing.pair(graphs, replays):
        if isinstance(fit, str):
            unpaired.setdefault(fit, []).append(replay.rows)
            continue
        if fit.check in _DOUBTS:
            notices.add(CODE + fit.check.replace(" ", "-"), _DOUBTS[fit.check])
        if not fit.has_shapes:
            notices.add(CODE + "size", _OTHER_SIZE)
        if lost := len(graphs[fit.graph].nodes) - len(replay.rows):
            notices.add(CODE + "lost", _LOST, count=lost)
        known = list(filter(None, fit.nodes))
        work = replay.rows
        if len(known) < len(work):
            is_known = np.array([node is not None for node in fit.nodes])
            unpaired.setdefault(pairing.BESIDE_LOST, []).append(work[~is_known])
            work = work[is_known]
        if (key := (id(fit.nodes), *replay.modules, extra.codes[work].tobytes())) not in first_code:
            first_code[key] = len(nodes)
            nodes += known
            extras += map(partial(_extra, replay.modules), known, extra.take(work).tolist())
        rows.append(work)
        codes.append(first_code[key] + np.arange(len(work)))

    duration = records.numbers("duration_ns", 0)
    whole = sum(int(duration[replay.rows].sum()) for replay in replays) or 1
    for number, (reason, parts) in enumerate(unpaired.items()):
        left = np.concatenate(parts)
        notices.add(
            f"{CODE}unpaired-{number}",
            f"{len(left):,} kernels and copies in {len(parts):,} of {len(replays):,} graph launches "
            f"({duration[left].sum() / whole:.1%} of their time) were not paired with the capture: {reason}",
        )
    ids = records.numbers("id")[np.concatenate(rows)]
    order = np.argsort(ids)
    columns = {
        "launch_op": pa.array([node.call.name for node in nodes], pa.string()),
        "launch_shape": pa.array([node.call.shape for node in nodes], pa.string()),
        "layer": nullable(np.array([node.layer for node in nodes], np.int64)),
        "extra": pa.array(extras, pa.string()),
    }
    return _Paired(ids[order], np.append(np.concatenate(codes)[order], -1), columns), notices.all()


def _extra(around: list[str], node: traces.Node, other: str | None) -> str:
    """A kernel's `extra`, without the modules that the replay itself has `around` the graph launch."""
    pairs = zip(node.call.modules, around, strict=False)
    # The number after a class counts its instances within one trace.
    shared = takewhile(lambda each: each[0].name.rpartition("_")[0] == each[1].rpartition("_")[0], pairs)
    call = replace(node.call, modules=node.call.modules[len(list(shared)) :])
    members = raw_members(other or "{}")
    return msgspec.json.encode({**members, CAPTURED: call}).decode()


def _filled(batch: pa.RecordBatch, paired: _Paired) -> pa.RecordBatch:
    code = paired.code[find(paired.ids, integers(batch["id"]))]
    for name in paired.columns.keys() & set(batch.schema.names) if (code >= 0).any() else ():
        old, new = batch[name], paired.columns[name]
        if name == "layer":
            column = new.take(nullable(code, -1)).fill_null(old)
        else:
            codes = np.where(code < 0, integers(old.indices, -1), len(old.dictionary) + code)
            column = labels(codes, pa.concat_arrays([old.dictionary, new]))
        batch = batch.set_column(batch.schema.get_field_index(name), name, column)
    return batch
