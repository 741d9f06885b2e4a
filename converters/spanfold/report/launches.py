"""Kernels under the operators that launched them. In the call tree they are all roots, in one flat row."""

from dataclasses import replace

import pyarrow as pa

from spanfold.analysis import names
from spanfold.analysis.database import Database
from spanfold.analysis.summary import flat
from spanfold.analysis.walked import all_paths, operators
from spanfold.report import pruning
from spanfold.report.pruning import Json, Section


def under_operators(
    database: Database, trees: dict[Section, pa.Table], by_op: dict[Section, pa.Table]
) -> dict[Section, pa.Table]:
    """A two-level tree for each device section whose own tree is flat."""
    records = database.once(all_paths).records
    shallow = [key for key in by_op if key[1] == "device" and key in trees and _is_flat(trees[key])]
    if not shallow or not (records.launch >= 0).any():
        return {}
    # The table by op, split by name where it would be split by shape, and counting kernels as the calls.
    by_kernel = flat.named(database.once(operators).name)
    split = replace(by_kernel, shape=names.stable_names(records), shows_uncounted=False)
    kernels = pruning.sections(flat.table(database, split))
    return {key: _tree(by_op[key], kernels[key], trees[key]) for key in shallow}


def _is_flat(table: pa.Table) -> bool:
    depths, relations = table["depth"].to_pylist(), table["relation"].to_pylist()
    return not any(depth for depth, relation in zip(depths, relations, strict=True) if relation == "part")


def _tree(by_op: pa.Table, kernels: pa.Table, own: pa.Table) -> pa.Table:
    roles = dict(zip(own["name"].to_pylist(), own["role"].to_pylist(), strict=True))
    launched: dict[str, list[Json]] = {}
    for row in kernels.to_pylist():
        launched.setdefault(row["name"], []).append(
            row | {"name": row["shape"], "role": roles.get(row["shape"])}
        )
    rows: list[Json] = []
    for operator in by_op.to_pylist():
        children, parent = launched.get(operator["name"], []), None
        if [each["name"] for each in children] != [operator["name"]]:  # work with no operator keeps its name
            parent = len(rows)
            rows.append(
                operator | {"id": parent, "role": "operator", "self": None, "calls": None, "mean": None}
            )
        for each in children:
            part = each["total"] / operator["total"] if parent is not None and operator["total"] else None
            rows.append(each | {"id": len(rows), "parent_id": parent, "parent_share": part})
    return pa.Table.from_pylist(rows, own.schema)
