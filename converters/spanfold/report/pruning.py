"""Tables as the page takes them: split into sections, and cut down to their largest rows."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from spanfold.analysis.summary.figures import parts_by
from spanfold.support.text import printable

Json = dict[str, Any]
Section = tuple[str | None, ...]

SECTION = ("producer", "basis", "unit", "lane")
MOST_SECTIONS = 64

# A text may have this many characters for each row that a list may have.
_CHARACTERS_PER_ROW = 64
_HEAT_OPS = 30
_HEAT_LAYERS = 256


def text(value: str, limit: int) -> str:
    if len(value) > (longest := limit * _CHARACTERS_PER_ROW):
        value = f"{value[:longest]}… ({len(value) - longest:,} more characters)"
    return printable(value)


def lines(texts: Iterable[str], limit: int) -> Json:
    return first_rows(pa.table({"text": pa.array(texts, pa.string())}), limit)


def sections(table: pa.Table) -> dict[Section, pa.Table]:
    """Each section's rows, without the columns that name it."""
    return {key: part.drop_columns(list(SECTION)) for key, part in parts_by(table, SECTION)}


def heading(section: Section, limit: int, fields: Sequence[str] = SECTION) -> Json:
    return {field: value and text(value, limit) for field, value in zip(fields, section, strict=True)}


def first_rows(table: pa.Table, limit: int) -> Json:
    """The first `limit` rows, without any empty column, and how many more there are."""
    kept = table.slice(0, limit)
    columns = {}
    for name, column in zip(kept.column_names, kept.columns, strict=True):
        if column.null_count < len(kept):
            values, is_text = column.to_pylist(), column.type == pa.string()
            columns[name] = [each and text(each, limit) for each in values] if is_text else values
    return {"columns": columns, "count": len(kept), "omitted": len(table) - len(kept)}


def flame(tree: pa.Table, limit: int) -> Json:
    """The `limit` largest nodes that add up, with their ancestors, still depth-first."""
    tree = tree.filter(pa.array([each in ("part", "parallel") for each in tree["relation"].to_pylist()]))
    # A node ranks no higher than its parent, even where the source says that it took longer.
    rank: dict[int, float] = {}
    for node, parent, total in zip(
        *(tree[name].to_pylist() for name in ("id", "parent_id", "total")), strict=True
    ):
        rank[node] = min(total, rank.get(parent, total))
    kept = np.sort(np.argsort([-each for each in rank.values()], kind="stable")[:limit])
    shown = ["id", "parent_id", "name", "role", "total", "self", "share", "parent_share", "calls", "mean"]
    return first_rows(tree.select(shown).take(kept), limit) | {"omitted": len(tree) - len(kept)}


def heat(cells: pa.Table, limit: int) -> Json:
    """The cells of the largest operators, in the first layers."""
    by_op = cells.group_by("name", use_threads=False).aggregate([("self", "sum")])
    ops = by_op.sort_by([("self_sum", "descending")])["name"].to_pylist()
    layers = sorted(cells["layer"].unique().to_pylist())
    shown_ops, shown_layers = ops[: min(limit, _HEAT_OPS)], layers[: min(limit, _HEAT_LAYERS)]
    own = {
        (op, layer): value
        for op, layer, value in zip(*(cells[c].to_pylist() for c in ("name", "layer", "self")), strict=True)
    }
    return {
        "name": [text(op, limit) for op in shown_ops],
        "layers": shown_layers,
        "self": [[own.get((op, layer)) for layer in shown_layers] for op in shown_ops],
        "omitted_ops": len(ops) - len(shown_ops),
        "omitted_layers": len(layers) - len(shown_layers),
    }
