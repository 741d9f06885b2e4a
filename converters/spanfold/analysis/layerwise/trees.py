"""The model tree and the summary tree, as tables in depth-first order."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.analysis.layerwise.nodes import NODES, TIMES
from spanfold.analysis.layerwise.owners import sources
from spanfold.analysis.layerwise.spans import SpanNodes
from spanfold.analysis.layerwise.totals import total_nodes
from spanfold.errors import warn
from spanfold.model.arrays import Ints, integers, nullable
from spanfold.model.forest import depth_first
from spanfold.model.profile import Profile
from spanfold.trees import walks
from spanfold.trees.labels import Labels, classes

_SUMMARY = ("id", "parent_id", "depth", "name", "path", "role", "calls", *TIMES, "share")
_INDEX = re.compile(r"(?<![^.])\d+(?![^.])")


def model_tree(profile: Profile) -> pa.Table:
    """A row for each call of a module and each kernel or copy that it caused, depth first, in call order.

    Times include those of the rows below. docs/groups.md describes the columns.
    """
    nodes = listed(profile_nodes(profile, traces=True))
    return nodes.select([*_SUMMARY, "trace", "layer", "step", "source_id"])


def module_summary(profile: Profile) -> pa.Table:
    """The model tree, with the rows merged that have the same names from the root, as identical layers do."""
    nodes = profile_nodes(profile, traces=False)
    folded = Labels.from_arrow(nodes["path"]).map(lambda path: _INDEX.sub("*", path))
    nodes = nodes.set_column(NODES.get_field_index("path"), "path", folded.arrow())
    return listed(merged(nodes, "name", "path", "role")).select(_SUMMARY)


def profile_nodes(profile: Profile, traces: bool) -> pa.Table:
    """The nodes of every source. `traces` says whether device work needs its operators."""
    tables, rows = [NODES.empty_table()], 0
    for records in sources(profile):
        for table in (SpanNodes(records).table(traces), total_nodes(records)):
            parent = numbers(table, "parent")
            tables.append(table.set_column(0, "parent", pa.array(np.where(parent < 0, -1, parent + rows))))
            rows += len(table)
    nodes = pa.concat_tables(tables)
    if not pc.any(pc.equal(nodes["role"], "module")).as_py():
        warn("the profile has no module calls; record it with torch.profiler.profile(with_stack=True)")
    return nodes


def numbers(table: pa.Table, column: str) -> Ints:
    """An integer column, with 0 for null."""
    return integers(table[column].combine_chunks(), 0)


def merged(nodes: pa.Table, *keys: str) -> pa.Table:
    """`nodes` with one node for all that agree in `keys` from the root down, in order of first appearance."""
    label, _ = classes(*(Labels.from_arrow(nodes[key]).codes for key in keys))
    parent = numbers(nodes, "parent")
    alike = walks.paths(parent, label)
    kept, group = np.unique(alike.example[alike.of_row], return_inverse=True)
    added = ["calls", *TIMES]
    groups = nodes.select(added).append_column("group", pa.array(group)).group_by("group")
    sums = groups.aggregate([(name, "sum") for name in added]).sort_by("group")
    columns = dict(zip(nodes.column_names, nodes.take(kept).columns, strict=True))
    columns |= {name: sums[f"{name}_sum"] for name in added}
    return pa.table(columns | {"parent": walks.at(group, parent[kept])})


def listed(nodes: pa.Table) -> pa.Table:
    """`nodes` depth first, with `id`, `parent_id`, `depth` and `share`. The outside groups come last."""
    is_group = pc.equal(nodes["role"], "group").fill_null(False).to_numpy()
    parent = numbers(nodes, "parent")
    order = depth_first(parent, np.argsort(is_group, kind="stable"))
    nodes, parent = nodes.take(order), walks.at(np.argsort(order), parent[order])

    time = numbers(nodes, "device_ns") + numbers(nodes, "backward_device_ns")
    if not time.any():
        time = numbers(nodes, "cpu_ns") + numbers(nodes, "backward_cpu_ns")
    whole = time[parent < 0].sum()
    added = {
        "id": pa.array(np.arange(len(nodes), dtype=np.int64)),
        "parent_id": nullable(parent, -1),
        "depth": pa.array(walks.depths(parent), pa.int64()),
        "share": pa.array(time / whole) if whole else pa.nulls(len(nodes), pa.float64()),
    }
    return pa.table(added | {name: nodes[name] for name in nodes.column_names[1:]})
