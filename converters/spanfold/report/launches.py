"""Kernels under the operators that launched them. In the call tree they are all roots, in one flat row."""

from dataclasses import replace

import pyarrow as pa

from spanfold.analysis.summary import names, tables
from spanfold.analysis.summary.tree import SCHEMA
from spanfold.report import pruning
from spanfold.report.pruning import Json, Section
from spanfold.trees.records import Records


def under_operators(
    records: Records, trees: dict[Section, pa.Table], by_op: dict[Section, pa.Table], token: str | None
) -> dict[Section, pa.Table]:
    """A two-level tree for each device section whose own tree is flat."""
    flat = [key for key in by_op if key[1] == "device" and key in trees and _is_flat(trees[key])]
    if not flat or not (records.launch >= 0).any():
        return {}
    # The table by op, split by name where it would be split by shape, and counting kernels as the calls.
    by_kernel = tables.named(names.operators(records, token)[0])
    split = replace(by_kernel, shape=names.stable_names(records), shows_asides=False)
    kernels = pruning.sections(tables.table(records, split))
    return {key: _tree(by_op[key], kernels[key], trees[key]) for key in flat}


def _is_flat(table: pa.Table) -> bool:
    depths, relations = table["depth"].to_pylist(), table["relation"].to_pylist()
    return not any(depth for depth, relation in zip(depths, relations, strict=True) if relation == "part")


def _tree(operators: pa.Table, kernels: pa.Table, flat: pa.Table) -> pa.Table:
    roles = dict(zip(flat["name"].to_pylist(), flat["role"].to_pylist(), strict=True))
    launched: dict[str, list[Json]] = {}
    for row in kernels.to_pylist():
        launched.setdefault(row["name"], []).append(
            row | {"name": row["shape"], "role": roles.get(row["shape"])}
        )
    rows: list[Json] = []
    for operator in operators.to_pylist():
        children, parent = launched.get(operator["name"], []), None
        if [each["name"] for each in children] != [operator["name"]]:  # work with no operator keeps its name
            parent = len(rows)
            rows.append(
                operator | {"id": parent, "role": "operator", "self": None, "calls": None, "mean": None}
            )
        for each in children:
            part = each["total"] / operator["total"] if parent is not None and operator["total"] else None
            rows.append(each | {"id": len(rows), "parent_id": parent, "parent_share": part})
    return pa.Table.from_pylist(rows, SCHEMA)
