"""A summary as people read it: a section for each basis and unit."""

import shutil

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.analysis.database import Row
from spanfold.analysis.display import entry_name, section_sum, summary_grid, title
from spanfold.analysis.names import NO_OPERATOR
from spanfold.analysis.summary.figures import parts_by
from spanfold.analysis.summary.flat import NO_LAYER
from spanfold.cli.output import print_heading, print_note, print_omitted, print_table
from spanfold.model.arrays import Ints, Mask, find, nullable
from spanfold.model.forest import skipping
from spanfold.support.figures import percent
from spanfold.support.shorten import shorten
from spanfold.trees.records import Floats
from spanfold.trees.walks import depths

_MARKS = {"alternative": "=", "overlap": "~", "parallel": "|"}
_LEGEND = {
    "|": "| runs beside its siblings",
    "=": "= restates other rows",
    "~": "~ overlaps other rows, or is a parked thread",
}
_UNNAMED = (NO_OPERATOR, NO_LAYER, "(no category)", "other", "others")
_SPARE = ("p50", "of parent", "bytes", "p99", "mean", "calls")
_DEEPEST_INDENT = 16
_PASSES_THROUGH = 0.9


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
        if whole := section_sum(rows, bool(by), summed):
            heading += f": {whole}"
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


def _marked(row: Row, name: str) -> str:
    return f"{_MARKS[row['relation']]} {name}" if row["relation"] in _MARKS else name


def _print_flat(table: pa.Table, by: str, limit: int) -> list[Row]:
    is_part = _are(table, "relation", "part")
    parts, uncounted = np.flatnonzero(is_part), np.flatnonzero(~is_part)
    listed = np.arange(len(parts)) < (len(parts) if by == "layer" or not limit else limit)
    # The time in no operator comes last where it is the largest.
    listed |= _are(table, "name", NO_OPERATOR)[parts] & (
        _numbers(table, "self")[parts] > _numbers(table, "self")[:1]
    )
    shown: list[Row] = table.take(
        np.append(parts[listed], uncounted[: max(limit // 5, 1) if limit else None])
    ).to_pylist()
    _print_figures(shown, by, [_marked(row, entry_name(row)) for row in shown])
    rest = np.nansum(_numbers(table, "share")[parts[~listed]])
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
    _print_figures(shown, None, names)
    print_omitted(len(table) - len(shown))
    return shown


def _largest(table: pa.Table, parent: Ints, folded: Mask, limit: int) -> Mask:
    """About `limit` rows with the largest totals, and their ancestors."""
    chosen = np.full(len(table), not limit)
    order = np.argsort(-_numbers(table, "total"), kind="stable")
    timed = _numbers(table, "total") != 0
    order = order[~folded[order] & (timed[order] | ~timed.any())]
    if len(table) > limit:
        uncounted = _are(table, "relation", "alternative", "overlap")[order]
        order = order[~uncounted | (np.cumsum(uncounted) <= max(limit // 5, 1))]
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


def _print_figures(rows: list[Row], by: str | None, names: list[str]) -> None:
    grid = summary_grid(rows, by, names)
    print_table(grid.headings, grid.lines, _SPARE)
