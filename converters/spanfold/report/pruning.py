"""Tables as the page takes them: split into sections, formatted, and cut down to their largest rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.analysis.database import Row
from spanfold.analysis.display import Grid, summary_grid
from spanfold.analysis.summary.figures import SECTION, parts_by
from spanfold.support.figures import amount, percent
from spanfold.support.text import printable

Json = dict[str, Any]
Section = tuple[Any, ...]

MOST_ROWS = 4096
MOST_SECTIONS = 64

# A text may have this many characters for each row that a list may have.
_CHARACTERS_PER_ROW = 64
# Besides numbers, the page's pictures go by these columns.
_KINDS = ("relation", "role", "unit", "status", "word")
_FLAME = ("id", "parent_id", "name", "role", "total", "self", "share", "parent_share", "calls", "mean")
_HEAT_OPS = 30
_HEAT_LAYERS = 256


def text(value: str, limit: int) -> str:
    if len(value) > (longest := limit * _CHARACTERS_PER_ROW):
        value = f"{value[:longest]}… ({len(value) - longest:,} more characters)"
    return printable(value)


def lines(texts: Sequence[str], limit: int) -> Json:
    return {"texts": [text(each, limit) for each in texts[:limit]], "omitted": len(texts[limit:])}


def sections(table: pa.Table) -> dict[Section, pa.Table]:
    return dict(parts_by(table, SECTION))


def table(grid: Grid, length: int, limit: int) -> Json:
    """The first `limit` rows of a table that has `length`: their texts, and values to sort and draw by."""
    rows = grid.rows[:limit]
    values = {
        key: [row[key] for row in rows]
        for key in (rows[0] if rows else ())
        if key in _KINDS or any(isinstance(row[key], int | float) for row in rows)
    }
    columns = [
        {"key": key, "heading": text(heading, limit)}
        | (
            {"figures": texts[:limit]}
            if key in values and key not in _KINDS
            else {"names": [text(each, limit) for each in texts[:limit]]}
        )
        for key, heading, texts in grid.columns
    ]
    details = [_details(row, limit) for row in rows]
    return {"columns": columns, "values": values, "details": details, "omitted": length - len(rows)}


def _details(row: Row, limit: int) -> list[Json]:
    """What a row's lists divide it into, such as a group's members, or what the host did meanwhile."""
    found: dict[str, Json] = {}
    for key, items in row.items():
        for item in items[:limit] if isinstance(items, list) else ():
            if isinstance(item, dict) and "name" in item:
                heading = item.get("what") or key.replace("_shares", "s")
                part = found.setdefault(heading, {"heading": heading, "names": [], "figures": []})
                part["names"].append(text(item["name"], limit))
                part["figures"].append(amount(item.get("total")) or percent(item.get("share")))
    return list(found.values())


def flame(tree: pa.Table, limit: int) -> Json | None:
    """The `limit` largest nodes that add up, with their ancestors, still depth-first."""
    tree = tree.filter(pc.is_in(tree["relation"], pa.array(["part", "parallel"])))
    # A node ranks no higher than its parent, even where the source says that it took longer.
    rank: dict[int, float] = {}
    for node, parent, total in zip(
        *(tree[name].to_pylist() for name in ("id", "parent_id", "total")), strict=True
    ):
        rank[node] = min(total, rank.get(parent, total))
    if not rank:
        return None
    rows = tree.take(
        np.sort(np.argsort([-each for each in rank.values()], kind="stable")[:limit])
    ).to_pylist()
    columns = summary_grid(rows, None, [row["name"] for row in rows]).columns
    rows = [{key: row[key] for key in _FLAME} for row in rows]
    return table(Grid(rows, [each for each in columns if each.key in _FLAME]), len(tree), limit)


def heat(cells: pa.Table, unit: str, limit: int) -> Json:
    """The cells of the largest operators, in the first layers, and each operator's sum over all layers."""
    by_op = cells.group_by("name", use_threads=False).aggregate([("self", "sum")])
    ops = by_op.sort_by([("self_sum", "descending")])[: min(limit, _HEAT_OPS)].to_pydict()
    layers = sorted(cells["layer"].unique().to_pylist())
    shown = layers[: min(limit, _HEAT_LAYERS)]
    own = {
        (row["name"], row["layer"]): row["self"]
        for row in cells.select(["name", "layer", "self"]).to_pylist()
    }
    values = [[own.get((op, layer)) for layer in shown] for op in ops["name"]]
    return {
        "names": [text(op, limit) for op in ops["name"]],
        "sums": [amount(each, unit) for each in ops["self_sum"]],
        "layers": shown,
        "values": values,
        "figures": [[amount(each, unit) for each in row] for row in values],
        "omitted_ops": len(by_op) - len(values),
        "omitted_layers": len(layers) - len(shown),
    }
