"""A summary as people read it: a section for each basis and unit."""

import re
import shutil
import sys
import textwrap

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.analysis.database import Database, Row
from spanfold.analysis.names import NO_OPERATOR
from spanfold.analysis.summary.figures import parts_by
from spanfold.analysis.summary.flat import NO_LAYER
from spanfold.cli.output import print_heading, print_table
from spanfold.model.arrays import Ints, Mask, find, nullable
from spanfold.support.figures import amount, count, percent, size
from spanfold.support.shorten import shorten
from spanfold.support.text import printable
from spanfold.trees.records import Floats
from spanfold.trees.walks import depths, skipping

_MARKS = {"alternative": "=", "overlap": "~", "parallel": "|"}
_LEGEND = {
    "|": "| runs beside its siblings",
    "=": "= restates other rows",
    "~": "~ overlaps other rows",
}
# The shapes of an operator's last arguments, where those are no tensors.
_NO_DIMS = re.compile(r"(?:, ?\[\])++(?=\]$)")
_UNNAMED = (NO_OPERATOR, NO_LAYER, "(no category)", "other", "others")
_SPARE = ("p50", "of parent", "bytes", "p99", "mean", "calls")
_SIZES = {"params": "parameters", "macs": "MACs"}
_RATES = {"tflop_per_s": "TFLOP/s", "gb_per_s": "GB/s", "flop_per_cycle": "FLOP/cycle"}
_SUMMED = """
select basis from records
where kind = 'span' and (counted_ns is not null or counted_cycles is not null or lane is not null)
group by source_id, basis
having min(track_id) != max(track_id)
"""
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


def summed_tracks(database: Database) -> set[str | None]:
    """The bases on which a source has spans on several threads or streams."""
    return {row["basis"] for row in database.rows(_SUMMED)}


def print_summary(table: pa.Table, by: str | None, limit: int, summed: set[str | None]) -> None:
    if by is None and (recording := _are(table, "role", "recording")).any():
        table = table.filter(~recording)
    if not len(table):
        print("No spans or totals to sum.")
    several = len(table["producer"].unique()) > 1
    marks: set[str] = set()
    earlier: dict[tuple[str, ...], pa.Table] = {}
    sections = parts_by(table, ("producer", "basis", "unit", *["lane"] * bool(by)))
    for position, ((producer, basis, unit, *lane), rows) in enumerate(sections):
        heading = title(basis, unit, lane[0] if lane else None, producer if several else None) + (
            f" by {by}" if by else ""
        )
        if whole := _whole(rows, "self" if by else "total"):
            over = ["streams" if basis == "device" else "threads"] * (basis == "cpu" or basis in summed)
            over += ["ranks"] * (rows["slowest_rank"].null_count < len(rows))
            heading += f": {amount(whole, unit)}" + f", summed over {' and '.join(over)}" * bool(over)
            if by and (_numbers(rows, "total")[_are(rows, "relation", "part")] > 1.01 * whole).any():
                heading += ", without the parts that other sections count"
        print(end="\n" * bool(position))
        if limit and position and _says_nothing(rows, by, earlier.get((producer, basis, *lane))):
            print_heading(f"{heading}; --limit 0 shows its rows")
            continue
        earlier[producer, basis, *lane] = rows
        print_heading(heading)
        shown = _print_flat(rows, by, limit) if by else _print_tree(rows, limit)
        marks.update(_MARKS.get(row["relation"], "") for row in shown)
        if not position:
            _print_members(shown, limit)
    if legend := [text for mark, text in _LEGEND.items() if mark in marks]:
        print(f"\nNot added to the rest: {'; '.join(legend)}.")


def _says_nothing(rows: pa.Table, by: str | None, in_other_unit: pa.Table | None) -> bool:
    """Whether all of a section is in a row that names nothing, or it repeats another with the same shares."""
    if in_other_unit is not None and len(in_other_unit) == len(rows):
        ours, theirs = (_numbers(each.sort_by("name"), "share") for each in (rows, in_other_unit))
        if np.allclose(ours, theirs, atol=0.005, equal_nan=True):
            return True
    named = ~_are(rows, "name", *_UNNAMED) if by else slice(None)
    return not np.nan_to_num(_numbers(rows, "total")[named]).any()


def _numbers(table: pa.Table, column: str) -> Floats:
    return np.asarray(table[column].cast(pa.float64()).to_numpy())


def _are(table: pa.Table, column: str, *wanted: str) -> Mask:
    return np.asarray(pc.is_in(table[column], pa.array(wanted)).to_numpy())


def _whole(rows: pa.Table, column: str) -> float:
    share = _numbers(rows, "share")
    first = np.flatnonzero(np.nan_to_num(share))[:1]
    return float((_numbers(rows, column)[first] / share[first]).sum())


def _marked(row: Row, name: str) -> str:
    return f"{_MARKS[row['relation']]} {name}" if row["relation"] in _MARKS else name


def _print_flat(table: pa.Table, by: str, limit: int) -> list[Row]:
    is_part = _are(table, "relation", "part")
    parts, asides = np.flatnonzero(is_part), np.flatnonzero(~is_part)
    kept = len(parts) if by == "layer" or not limit else limit
    shown: list[Row] = table.take(
        np.append(parts[:kept], asides[: max(limit // 5, 1) if limit else None])
    ).to_pylist()
    names = [
        _marked(row, f"{row['name']} {_NO_DIMS.sub('', row.get('shape') or '')}".rstrip()) for row in shown
    ]
    _print_figures(by, names, shown, ("self", "share", "total"))
    rest = np.nansum(_numbers(table, "share")[parts[kept:]])
    print_omitted(len(table) - len(shown), f" ({percent(rest)})" if rest else "")
    return shown


def _print_members(groups: list[Row], limit: int) -> None:
    """A line for each group, or with no limit as many as its members take."""
    width = shutil.get_terminal_size((120, 24)).columns
    for position, row in enumerate(each for each in groups if each.get("members")):
        print(end="\n" * (not position))
        members = (f"{shorten(each['name'], 60)} {percent(each['share'])}" for each in row["member_shares"])
        line = f"{row['name']}: {', '.join(members)}"
        print_note(line if not limit or len(line) <= width else line[: width - 1] + "…")


def _print_tree(table: pa.Table, limit: int) -> list[Row]:
    ids, above = (table[name].fill_null(-1).to_numpy() for name in ("id", "parent_id"))
    parent = find(ids, above)
    # Python frames that do little but call one other thing.
    folded = np.zeros(len(table) + 1, np.bool_)
    folded[parent[_numbers(table, "parent_share") >= _PASSES_THROUGH]] = bool(limit)
    folded &= np.append(_are(table, "role", "function"), False)
    visible = _largest(table, parent, folded, limit) & ~folded[:-1]
    rows = np.flatnonzero(visible)
    indents = depths(find(rows, skipping(parent, visible)[rows])).tolist()
    outer_lanes = table["lane"].take(nullable(parent[rows], -1)).to_pylist()
    shown: list[Row] = table.take(rows).to_pylist()
    names = []
    for row, indent, outer_lane, skips in zip(shown, indents, outer_lanes, folded[parent[rows]], strict=True):
        lane = f"{row['lane']}: " if row["lane"] not in (None, outer_lane) else ""
        margin = "  " * min(indent, _DEEPEST_INDENT) + f"[{indent}] " * (indent > _DEEPEST_INDENT)
        names.append(margin + ("… " if skips else "") + _marked(row, lane + row["name"]))
    _print_figures("name", names, shown, ("total", "share", "parent_share", "self"))
    print_omitted(len(table) - len(shown))
    return shown


def _largest(table: pa.Table, parent: Ints, folded: Mask, limit: int) -> Mask:
    """About `limit` rows with the largest totals, and their ancestors."""
    chosen = np.full(len(table), not limit)
    order = np.argsort(-_numbers(table, "total"), kind="stable")
    timed = _numbers(table, "total") != 0
    order = order[~folded[order] & (timed[order] | ~timed.any())]
    if len(table) > limit:
        aside = _are(table, "relation", "alternative", "overlap")[order]
        order = order[~aside | (np.cumsum(aside) <= max(limit // 5, 1))]
    visible = 0
    for row in order:
        if visible >= limit:
            break
        node = row
        while node >= 0 and not chosen[node]:
            chosen[node] = True
            visible += not folded[node]
            node = parent[node]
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
    if not any(row.get("gb_per_s") for row in rows):  # beside a rate, the bytes of fills would mislead
        columns["bytes"] = [size(row["bytes"]) for row in rows]
    columns |= {title: [amount(row.get(name), "") for row in rows] for name, title in _SIZES.items()}
    columns |= {title: [_rate(row.get(name)) for row in rows] for name, title in _RATES.items()}
    columns["slowest rank"] = [_straggler(row) for row in rows]
    print_table([heading, *columns], list(zip(names, *columns.values(), strict=True)), _SPARE)


def _rate(value: float | None) -> str:
    return "" if value is None else f"{value:,.1f}" if value >= 10 else f"{value:.3g}"


def _straggler(row: Row) -> str:
    if row["slowest_rank"] is None:
        return ""
    if not row["rank_median"]:
        return f"{row['slowest_rank']} (few)"
    if row["waited_for"]:
        return f"{row['slowest_rank']} (waits least)"
    return f"{row['slowest_rank']} {row['rank_max'] / row['rank_median'] - 1:>+5.0%}"
