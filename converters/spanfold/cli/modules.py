"""`spanfold summary --by module`."""

import heapq
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from spanfold.cli import output
from spanfold.model.profile import Profile
from spanfold.support.figures import amount, count, percent

_TIMES = {
    "cpu_ns": "cpu",
    "device_ns": "device",
    "backward_cpu_ns": "backward cpu",
    "backward_device_ns": "backward device",
}
_DEEPEST_INDENT = 20


def show(profile: Profile, format: str, model_tree: bool, limit: int) -> None:
    """Print the summary tree or the model tree. The table has at most `limit` rows under any one row."""
    from spanfold.analysis import layerwise
    from spanfold.analysis.layerwise import vllm

    if format == "vllm-json":
        sys.stdout.writelines(vllm.vllm_json(profile))
    elif format == "vllm-csv":
        sys.stdout.writelines(vllm.vllm_csv(profile, "model" if model_tree else "summary"))
    else:
        table = layerwise.model_tree(profile) if model_tree else layerwise.module_summary(profile)
        if format == "table":
            _print_tree(table, limit)
        else:
            output.write_data(table, format)


def _print_tree(table: pa.Table, limit: int) -> None:
    rows = table.select(["id", "parent_id", "depth", "name", "path", "calls", "share", *_TIMES]).to_pylist()
    times = [name for name in _TIMES if any(row[name] for row in rows)]
    lines = [
        [
            "  " * min(row["depth"], _DEEPEST_INDENT) + _title(row),
            count(row["calls"]),
            *(amount(row[name] or None) for name in times),
            percent(row["share"]),
        ]
        for row in _shown(rows, limit)
    ]
    shared = "device" if any("device" in name for name in times) else "cpu"
    output.print_table(["module", "calls", *(_TIMES[name] for name in times), f"{shared} share"], lines)


def _title(row: dict[str, Any]) -> str:
    return f"{row['path']}: {row['name']}" if row["path"] else row["name"] or ""


def _shown(rows: list[dict[str, Any]], limit: int) -> Iterator[dict[str, Any]]:
    """The rows depth first. Of more than `limit` siblings the largest are kept, and one row sums the rest."""
    children = defaultdict(list)
    for row in rows:
        children[row["parent_id"]].append(row)
    pending = _largest(children[None], limit)[::-1]
    while pending:
        yield (row := pending.pop())
        pending += _largest(children[row["id"]], limit)[::-1]


def _largest(siblings: list[dict[str, Any]], limit: int) -> list[dict[str, Any]]:
    if not limit or len(siblings) <= limit + 1:
        return siblings
    kept = {row["id"] for row in heapq.nlargest(limit, siblings, key=lambda row: row["share"] or 0)}
    rest = [row for row in siblings if row["id"] not in kept]
    sums = {name: sum(row[name] or 0 for row in rest) for name in ("calls", "share", *_TIMES)}
    more = {"id": -1, "depth": rest[0]["depth"], "name": f"({len(rest):,} more)", "path": None, **sums}
    return [*(row for row in siblings if row["id"] in kept), more]
