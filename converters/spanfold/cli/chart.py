"""A flat table as the Vega-Lite specification of a bar chart. Names are only ever data in it."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from spanfold.analysis import catalog
from spanfold.analysis.database import Database, Row, described
from spanfold.analysis.display import answer_grid, entry_name, places, title
from spanfold.analysis.summary.figures import parts_by

_SCHEMA = "https://vega.github.io/schema/vega-lite/v6.json"
_TICKS = {"ns": "format(datum.value / 1e9, '~s') + 's'", "bytes": "format(datum.value, '~s') + 'B'"}


def print_chart(database: Database, table: pa.Table, by: str, limit: int) -> None:
    """Amounts that cannot be compared, being of another section or unit, get a chart of their own."""
    charts = list(_of_answer(database, by, limit) if by in catalog.TABLES else _of_sums(table, by, limit))
    whole = charts[0] if len(charts) == 1 else {"vconcat": charts}
    print(json.dumps({"$schema": _SCHEMA} | whole, indent=1))


def _of_sums(table: pa.Table, by: str, limit: int) -> Iterator[dict[str, Any]]:
    parts = table.filter(pc.equal(table["relation"], "part"))
    several = len(parts["producer"].unique()) > 1
    for (producer, basis, unit, lane), rows in parts_by(parts, ("producer", "basis", "unit", "lane")):
        shown = rows.slice(0, limit or None).to_pylist()
        heading = f"{title(basis, unit, lane, producer if several else None)} by {by}"
        field = "self" if rows["self"].null_count < len(rows) else "total"
        yield _bars(heading, [row | {"name": entry_name(row)} for row in shown], field, unit, len(rows))


def _of_answer(database: Database, by: str, limit: int) -> Iterator[dict[str, Any]]:
    layout, grid = described(by), answer_grid(database, by, 0)
    apart = [column for column in grid.columns if column.key in places(database, by)]
    charts: dict[tuple[str, str], list[Row]] = {}
    for at, row in enumerate(grid.rows):
        name = ", ".join(
            [row["name"], *(f"{each.heading} {each.texts[at]}" for each in apart if each.texts[at])]
        )
        # Prefill is many times as fast as decode, so each test has its own scale.
        key = (row["name"], "t/s") if by == "benchmark" else (layout.title, row.get("unit") or "ns")
        charts.setdefault(key, []).append(row | {"name": name})
    for (heading, unit), rows in charts.items():
        yield _bars(heading, rows[: limit or None], layout.bar, unit, len(rows))


def _bars(heading: str, rows: list[Row], field: str, unit: str, whole: int) -> dict[str, Any]:
    values, seen = [], Counter[str]()
    for row in rows:
        seen[row["name"]] += 1  # bars of one name would be stacked
        name = row["name"] + f" ({seen[row['name']]})" * (seen[row["name"]] > 1)
        values.append({"name": name, field: row[field]})
    axis = (
        {"title": field.removesuffix("_ns"), "labelExpr": _TICKS[unit]} if unit in _TICKS else {"title": unit}
    )
    return {
        "title": heading + f" (the first {len(rows):,} of {whole:,})" * (len(rows) < whole),
        "data": {"values": values},
        "mark": {"type": "bar", "tooltip": True},
        "width": 480,
        "encoding": {
            "y": {
                "field": "name",
                "type": "nominal",
                "sort": None,
                "axis": {"title": None, "labelLimit": 360},
            },
            "x": {"field": field, "type": "quantitative", "axis": axis},
        },
    }
