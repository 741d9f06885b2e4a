"""The model tree and the summary tree, as tables in depth-first order."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.analysis.layerwise import forest
from spanfold.analysis.layerwise.nodes import NODES, TIMES
from spanfold.analysis.layerwise.records import args_at, by_source
from spanfold.analysis.layerwise.spans import SpanNodes
from spanfold.analysis.layerwise.totals import TotalNodes
from spanfold.errors import warn
from spanfold.model.arrays import Ints, integers, nullable
from spanfold.model.profile import Profile

_SUMMARY = ("id", "parent_id", "depth", "name", "path", "role", "calls", *TIMES, "share")
_INDEX = re.compile(r"(?<![^.])\d+(?![^.])")


def model_tree(profile: Profile) -> pa.Table:
    """A row for each call of a module and each kernel or copy that it caused, depth first, in call order.

    Times include those of the rows below. docs/layerwise.md describes the columns.
    """
    nodes = listed(profile_nodes(profile, traces=True))
    return nodes.select([*_SUMMARY, "trace", "layer", "step", "source_id"])


def module_summary(profile: Profile) -> pa.Table:
    """The model tree, with the rows merged that have the same names from the root, as identical layers do."""
    nodes = profile_nodes(profile, traces=False)
    paths = nodes["path"].combine_chunks().dictionary_encode()
    folded = pa.array([_INDEX.sub("*", path) for path in paths.dictionary.to_pylist()], pa.string())
    nodes = nodes.set_column(NODES.get_field_index("path"), "path", folded.take(paths.indices))
    return listed(merged(nodes, "name", "path", "role")).select(_SUMMARY)


def profile_nodes(profile: Profile, traces: bool) -> pa.Table:
    """The nodes of every source. `traces` says whether device work needs its operators."""
    parts: list[SpanNodes | TotalNodes] = []
    for records in by_source(profile):
        parts += [SpanNodes(records, traces), TotalNodes(records)]
    args = args_at(profile, np.concatenate([np.empty(0, np.int64), *(part.args_rows for part in parts)]))
    tables, rows, used = [NODES.empty_table()], 0, 0
    for part in parts:
        table = part.table(args.slice(used, len(part.args_rows)))
        parent = numbers(table, "parent")
        tables.append(table.set_column(0, "parent", pa.array(np.where(parent < 0, -1, parent + rows))))
        rows, used = rows + len(table), used + len(part.args_rows)
    nodes = pa.concat_tables(tables)
    if not pc.any(pc.equal(nodes["role"], "module")).as_py():
        warn("the profile has no module calls; record it with torch.profiler.profile(with_stack=True)")
    return nodes


def numbers(table: pa.Table, column: str) -> Ints:
    """An integer column, with 0 for null."""
    return integers(table[column].combine_chunks(), 0)


def merged(nodes: pa.Table, *keys: str) -> pa.Table:
    """`nodes` with one node for all that agree in `keys` from the root down, in order of first appearance."""
    label = np.zeros(len(nodes), np.int64)
    for key in keys:
        encoded = nodes[key].combine_chunks().dictionary_encode(null_encoding="encode")
        label = np.unique(label * len(encoded.dictionary) + integers(encoded.indices), return_inverse=True)[1]
    parent = numbers(nodes, "parent")
    kept, group = np.unique(forest.first_alike(parent, label), return_inverse=True)
    added = ["calls", *TIMES]
    groups = nodes.select(added).append_column("group", pa.array(group)).group_by("group")
    sums = groups.aggregate([(name, "sum") for name in added]).sort_by("group")
    columns = dict(zip(nodes.column_names, nodes.take(kept).columns, strict=True))
    columns |= {name: sums[f"{name}_sum"] for name in added}
    return pa.table(columns | {"parent": forest.at(group, parent[kept])})


def listed(nodes: pa.Table) -> pa.Table:
    """`nodes` depth first, with `id`, `parent_id`, `depth` and `share`. The outside groups come last."""
    is_group = pc.equal(nodes["role"], "group").fill_null(False).to_numpy()
    moved = np.argsort(is_group, kind="stable")
    parent = forest.at(np.argsort(moved), numbers(nodes, "parent")[moved])
    place = forest.depth_first_places(parent)
    order = np.argsort(place)
    nodes, parent = nodes.take(moved[order]), forest.at(place, parent[order])

    time = numbers(nodes, "device_ns") + numbers(nodes, "backward_device_ns")
    if not time.any():
        time = numbers(nodes, "cpu_ns") + numbers(nodes, "backward_cpu_ns")
    whole = time[parent < 0].sum()
    added = {
        "id": pa.array(np.arange(len(nodes), dtype=np.int64)),
        "parent_id": nullable(parent, -1),
        "depth": pa.array(forest.depths(parent)),
        "share": pa.array(time / whole) if whole else pa.nulls(len(nodes), pa.float64()),
    }
    return pa.table(added | {name: nodes[name] for name in nodes.column_names[1:]})
