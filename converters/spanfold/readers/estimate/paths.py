"""Rows of `path,value,unit`: one for each leaf of a tree, with `/` between levels."""

import re
from dataclasses import dataclass, field
from typing import Any

from spanfold.model.columns import Basis
from spanfold.model.profile import Profile
from spanfold.model.tree import Node, TreeBuilder, group
from spanfold.readers.estimate.sheet import MOST_ROWS, Row, Sheet
from spanfold.readers.estimate.units import amount, fits, time_scale
from spanfold.readers.input import Options

_BASES: dict[str, Basis] = {
    "predicted": "predicted",
    "measured": "wall",
    "wall": "wall",
    "cpu": "cpu",
    "device": "device",
}
_COLUMNS = ("path", "value", "unit", "basis")
_LAYER = re.compile(r"(?:layers?|blk|blocks?)[._ -]?([0-9]{1,9})", re.IGNORECASE)
_PASSES = ("forward", "backward", "recompute")


@dataclass(eq=False)
class _Entry:
    name: str
    line: int
    children: dict[str, "_Entry"] = field(default_factory=dict)
    leaf: dict[str, Any] | None = None


def read(sheet: Sheet, options: Options) -> Profile:
    builder = TreeBuilder(sheet.source.name)
    sheet.find_decimal_mark(["value"])
    first = sheet.rows[0]
    unit = _unit(sheet, first, options)
    basis = _basis(sheet, first, unit)
    entries = [_Entry("", 0)]
    for row in sheet.rows:
        _insert(sheet, row, entries).leaf = _leaf(sheet, row, options, unit, basis)
    if basis == "wall" and not first.cells.get("basis"):
        builder.notices.add(
            "basis-assumed",
            "these times are taken as measured; add a basis column that says measured or predicted",
        )
    track = builder.track("estimate" if basis == "predicted" else "measurement", "paths")
    for root in _trees(entries):
        builder.add(root, track)
    return builder.finish(sheet.source.source_id, "estimate", "paths")


def _unit(sheet: Sheet, row: Row, options: Options) -> str:
    unit = row.cells.get("unit") or options.unit
    if not unit:
        raise sheet.error(row, "has no unit; fill in a unit column, or give one with --unit")
    if options.unit and not _alike(unit, options.unit, exactly=True):
        raise sheet.error(row, f"its unit is {unit!r}, not {options.unit!r}; leave out --unit")
    return unit


def _alike(unit: str, other: str, *, exactly: bool = False) -> bool:
    scales = time_scale(unit), time_scale(other)
    if all(scales):
        return not exactly or scales[0] == scales[1]
    return unit.casefold() == other.casefold()


def _basis(sheet: Sheet, row: Row, unit: str) -> Basis:
    stated = row.cells.get("basis") or ("measured" if time_scale(unit) else "predicted")
    if (basis := _BASES.get(stated.lower())) is None:
        raise sheet.error(row, f"basis is {stated!r}; choose one of {', '.join(_BASES)}")
    if basis != "predicted" and not time_scale(unit):
        raise sheet.error(row, f"a measurement in {unit!r} is not a time; use ns, us, ms or s")
    return basis


def _leaf(sheet: Sheet, row: Row, options: Options, first_unit: str, first_basis: Basis) -> dict[str, Any]:
    value, unit = sheet.number(row, "value"), _unit(sheet, row, options)
    if not _alike(unit, first_unit):
        raise sheet.error(row, f"{unit!r} cannot be added to {first_unit!r}; use a file for each unit")
    if (basis := _basis(sheet, row, unit)) != first_basis:
        raise sheet.error(row, f"{basis} time cannot be added to {first_basis}; give every row one basis")
    if not fits(value, unit):
        raise sheet.error(row, f"{row.cells['value']} {unit} is over a century; check the unit")
    others = {name: text for name, text in row.cells.items() if text and name not in _COLUMNS}
    return {**amount(value, unit if time_scale(unit) else first_unit), "basis": basis, "args": others or None}


def _insert(sheet: Sheet, row: Row, entries: list[_Entry]) -> _Entry:
    """The new entry for the row's path. `entries` lists parents before children, the top first."""
    names = [name for name in map(str.strip, row.cells["path"].split("/")) if name]
    if not names:
        raise sheet.error(row, "has no path; name what the value is for, as in layer.3/ffMM")
    if len(entries) + len(names) > 2 * MOST_ROWS:
        raise sheet.error(row, f"the paths have over {2 * MOST_ROWS:,} parts; split the file")
    entry = entries[0]
    for name in names:
        if entry.leaf is not None:
            break
        if name not in entry.children:
            entry.children[name] = _Entry(name, row.line)
            entries.append(entry.children[name])
        entry = entry.children[name]
    if entry.line != row.line:
        raise sheet.error(
            row,
            f"{row.cells['path'][:80]!r} repeats, contains or lies inside the path on line {entry.line}; "
            "list each leaf once, as parents are summed",
        )
    return entry


def _trees(entries: list[_Entry]) -> list[Node]:
    nodes: dict[_Entry, Node] = {}
    for entry in reversed(entries):
        children = [nodes.pop(child) for child in entry.children.values()]
        node = group(entry.name, children) if entry.leaf is None else Node(entry.name, **entry.leaf)
        if layer := _LAYER.fullmatch(entry.name):
            node.layer, node.role = int(layer[1]), "layer"
        elif entry.name in _PASSES and not children:
            node.role = "stage"
        elif entry.name and all(child.role == "stage" for child in children):
            node.role = "operator"
            for part in (node, *children):
                part.op = entry.name
        nodes[entry] = node
    return nodes[entries[0]].children
