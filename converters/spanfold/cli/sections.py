"""A summary as people read it: a section for each basis and unit."""

import shutil
import sys
import textwrap
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import pyarrow as pa

from spanfold.cli.output import print_heading, print_table
from spanfold.support.figures import amount, count, percent, size
from spanfold.support.text import printable

Row = dict[str, Any]

_MARKS = {"alternative": "=", "overlap": "~", "parallel": "|"}
_LEGEND = {
    "|": "| runs beside its siblings",
    "=": "= restates other rows",
    "~": "~ overlaps other rows",
}
_SPARE = ("p50", "of parent", "bytes", "p99", "mean", "calls")
_DEEPEST_INDENT = 16
_PASSES_THROUGH = 0.9


def title(basis: str | None, unit: str, lane: str | None = None, producer: str | None = None) -> str:
    basis = "CPU" if basis == "cpu" else (basis or "").capitalize()
    words = (producer and f"{producer}:", basis, "time" if unit == "ns" else unit, lane and f"in {lane}")
    return " ".join(filter(None, words))


def print_note(text: str) -> None:
    """A sentence, wrapped on a terminal or where `COLUMNS` is set."""
    width = shutil.get_terminal_size((sys.maxsize, 24)).columns
    print(textwrap.fill(printable(text), width, break_long_words=False, break_on_hyphens=False))


def print_omitted(rows: int, detail: str = "") -> None:
    if rows:
        print(f"… {rows:,} more{detail}; --limit 0 shows all")


def print_summary(table: pa.Table, by: str | None, limit: int) -> None:
    everything = [row for row in table.to_pylist() if row.get("role") != "recording"]
    if not everything:
        print("No spans or totals to sum.")
    several = len({row["producer"] for row in everything}) > 1
    marks: set[str] = set()
    sections = groupby(
        everything, lambda row: (row["producer"], row["basis"], row["unit"], by and row["lane"])
    )
    for position, ((producer, basis, unit, lane), members) in enumerate(sections):
        rows = list(members)
        whole = _whole(rows, "self" if by else "total")
        heading = title(basis, unit, lane, producer if several else None) + (f" by {by}" if by else "")
        if whole:
            waits = by and any(row["relation"] == "part" and row["total"] > 1.01 * whole for row in rows)
            heading += f": {amount(whole, unit)}{_summed_over(rows)}"
            heading += ", without the parts that other sections count" if waits else ""
        print(end="\n" * bool(position))
        print_heading(heading)
        shown = _print_flat(rows, by, limit) if by else _print_tree(rows, limit)
        marks.update(_MARKS.get(row["relation"], "") for row in shown)
    if legend := [text for mark, text in _LEGEND.items() if mark in marks]:
        print(f"\nNot added to the rest: {'; '.join(legend)}.")


def _whole(rows: Sequence[Row], column: str) -> float:
    return next((row[column] / row["share"] for row in rows if row["share"]), 0.0)


def _summed_over(rows: Sequence[Row]) -> str:
    over = ["threads"] * (rows[0]["basis"] == "cpu")
    if rows[0]["producer"] in ("kineto", "chrome"):
        over = ["streams" if rows[0]["basis"] == "device" else "threads"]
    over += ["ranks"] * any(row["slowest_rank"] is not None for row in rows)
    return f", summed over {' and '.join(over)}" if over else ""


def _marked(row: Row, name: str) -> str:
    return f"{_MARKS[row['relation']]} {name}" if row["relation"] in _MARKS else name


def _print_flat(rows: list[Row], by: str, limit: int) -> list[Row]:
    parts = [row for row in rows if row["relation"] == "part"]
    asides = [row for row in rows if row["relation"] != "part"]
    kept = len(parts) if by == "layer" or not limit else limit
    shown = parts[:kept] + asides[: max(limit // 5, 1) if limit else None]
    names = [_marked(row, f"{row['name']} {row.get('shape') or ''}".rstrip()) for row in shown]
    _print_figures(by, names, shown, ("self", "share", "total"))
    rest = sum(row["share"] or 0 for row in parts[kept:])
    print_omitted(len(rows) - len(shown), f" ({percent(rest)})" if rest else "")
    return shown


def _print_tree(rows: list[Row], limit: int) -> list[Row]:
    folded = _folded(rows) if limit else set()
    chosen = _largest(rows, folded, limit)
    indent: dict[int | None, int] = {None: -1}
    lanes = {row["id"]: row["lane"] for row in rows}
    shown, names = [], []
    for row in rows:
        if row["id"] in chosen:
            indent[row["id"]] = indent[row["parent_id"]] + (row["id"] not in folded)
            if row["id"] not in folded:
                lane = f"{row['lane']}: " if row["lane"] not in (None, lanes.get(row["parent_id"])) else ""
                skipped = "… " if row["parent_id"] in folded else ""
                margin = "  " * min(indent[row["id"]], _DEEPEST_INDENT)
                if indent[row["id"]] > _DEEPEST_INDENT:
                    margin += f"[{indent[row['id']]}] "
                names.append(margin + skipped + _marked(row, lane + row["name"]))
                shown.append(row)
    _print_figures("name", names, shown, ("total", "share", "parent_share", "self"))
    print_omitted(len(rows) - len(shown))
    return shown


def _folded(rows: list[Row]) -> set[int]:
    """Python frames that do little but call one other thing."""
    frames = {row["id"] for row in rows if row["role"] == "function"}
    return {
        row["parent_id"]
        for row in rows
        if row["parent_id"] in frames and (row["parent_share"] or 0) >= _PASSES_THROUGH
    }


def _largest(rows: list[Row], folded: set[int], limit: int) -> set[int]:
    """The ids of about `limit` rows with the largest totals, and of their ancestors."""
    parents = {row["id"]: row["parent_id"] for row in rows}
    chosen: set[int] = set()
    visible = asides = 0
    for row in sorted((row for row in rows if row["id"] not in folded), key=lambda row: -row["total"]):
        if limit and visible >= limit:
            break
        asides += (aside := row["relation"] in ("alternative", "overlap"))
        if aside and asides > max(limit // 5, 1) and len(rows) > limit > 0:
            continue
        node = row["id"]
        while node is not None and node not in chosen:
            chosen.add(node)
            visible += node not in folded
            node = parents[node]
    return chosen


def _print_figures(heading: str, names: list[str], rows: list[Row], first: tuple[str, ...]) -> None:
    unit = rows[0]["unit"]

    def amounts(column: str) -> list[str]:
        return [amount(row[column], unit) for row in rows]

    columns = {
        {"parent_share": "of parent"}.get(name, name): (
            [percent(row[name]) for row in rows] if name.endswith("share") else amounts(name)
        )
        for name in first
    }
    # Leave out what only repeats another column, to make room for names.
    if any(row["self"] is not None for row in rows) and all(
        row["self"] in (None, row["total"]) for row in rows
    ):
        columns[first[0]] = amounts("total")
        del columns[first[-1]]
    columns["calls"] = [count(row["calls"]) for row in rows]
    if any((row["calls"] or 0) > 1 for row in rows):
        columns |= {name: amounts(name) for name in ("mean", "p50", "p99")}
    columns["per token"] = amounts("per_token")
    columns["bytes"] = [size(row["bytes"]) for row in rows]
    columns["slowest rank"] = [_straggler(row) for row in rows]
    print_table([heading, *columns], list(zip(names, *columns.values(), strict=True)), _SPARE)


def _straggler(row: Row) -> str:
    if row["slowest_rank"] is None:
        return ""
    if not row["rank_median"]:
        return f"{row['slowest_rank']} (few)"
    return f"{row['slowest_rank']} {row['rank_max'] / row['rank_median'] - 1:>+5.0%}"
