"""A comparison as people read it, in the terminal and in the report."""

import pyarrow as pa
import pyarrow.compute as pc

from spanfold.analysis.database import Row
from spanfold.analysis.diff import Comparison, entries
from spanfold.analysis.display import Column, Grid, title
from spanfold.support.figures import amount, count, percent


def _difference(change: float | None, unit: str) -> str:
    return "" if change is None else "+" * (change > 0) + amount(change, unit)


def _relative(old: float | None, new: float | None) -> str:
    if old is None or new is None:
        return "added" if old is None else "removed"
    return "0.0%" if new == old else f"{(new - old) / old:+,.1%}" if old else ""


def _amounts(rows: list[Row], heading: str, unit: str) -> Grid:
    """Rows that have a `name`, a `base`, a `new` and a `change`."""
    rows = [row | {"relative": row["change"] / row["base"] if row["base"] else None} for row in rows]
    columns = [
        Column("name", heading, [row["name"] for row in rows]),
        *(Column(side, side, [amount(row[side], unit) for row in rows]) for side in ("base", "new")),
        Column("change", "change", [_difference(row["change"], unit) for row in rows]),
        Column("relative", "", [_relative(row["base"], row["new"]) for row in rows]),
    ]
    return Grid(rows, columns)


def devices(comparison: Comparison) -> tuple[str, Grid]:
    """A heading and the devices' times. There are no rows unless both sides have a device."""
    rows = [each._asdict() | {"change": each.new - each.base} for each in comparison.device_times()]
    several = any(len(each.table("device")) > 1 for each in (comparison.base, comparison.new))
    heading = ("The average device" if several else "The device") + ", over the whole recording"
    return heading, _amounts(rows, "time", "ns")


def is_by_share(section: pa.Table) -> bool:
    return bool(section["compared"][0].as_py() == "share")


def section_title(section: pa.Table, names_producer: bool) -> str:
    [row] = section.slice(0, 1).to_pylist()
    if not is_by_share(section):
        return title(row["basis"], row["unit"], row["lane"], row["producer"] if names_producer else None)
    return " → ".join(
        title(row[f"{s}basis"], row[f"{s}unit"], None, row[f"{s}producer"]) for s in ("", "new_")
    )


def sums(section: pa.Table) -> str:
    """As in `2.00 ms → 3.00 ms (+1.00 ms, +50.0%)`. What a side did not record did not fall to zero."""
    unit = section["unit"][0].as_py()
    old, new = (pc.sum(section[side]).as_py() for side in ("base", "new"))
    both = " → ".join(amount(each, unit) or "not recorded" for each in (old, new))
    if old is None or new is None:
        return both
    change = ", ".join(filter(None, [_difference(new - old, unit), _relative(old, new)]))
    return f"{both} ({'no change' if old == new else change})"


def entries_grid(rows: list[Row], by: str) -> Grid:
    """Some rows of one section."""
    if rows[0]["compared"] == "share":
        return _shares(rows, by)
    rows, columns = _amounts(rows, by, rows[0]["unit"])
    calls = (dict.fromkeys(filter(None, map(count, (row["base_calls"], row["new_calls"])))) for row in rows)
    return Grid(rows, [*columns, Column("new_calls", "calls", list(map(" → ".join, calls)))])


def _shares(rows: list[Row], by: str) -> Grid:
    points = ["" if row["share_change"] is None else f"{row['share_change'] * 100:+.1f}" for row in rows]
    columns = [
        Column("name", by, [row["name"] for row in rows]),
        *(
            Column(f"{s}_share", f"{s} share", [percent(row[f"{s}_share"]) for row in rows])
            for s in ("base", "new")
        ),
        Column("share_change", "points", points),
        Column("status", "", [row["status"].replace("matched", "") for row in rows]),
        Column("base", "base", [amount(row["base"], row["unit"]) for row in rows]),
        Column("new", "new", [amount(row["new"], row["new_unit"]) for row in rows]),
        Column("change", "change", [_difference(row["change"], "ns") for row in rows]),
    ]
    return Grid(rows, columns)


def unmatched(section: pa.Table, by: str) -> str:
    """How many entries are on one side only, if any are."""
    removed, added = entries.unmatched(section)
    notes = [
        f"{number:,} {status} ({percent(share)} of {whose})"
        for status, share, whose in (("added", added, "the new profile"), ("removed", removed, "the base"))
        if (number := pc.sum(pc.equal(section["status"], status)).as_py())
    ]
    most = max(added, removed) > 0.5 and by in ("name", "path")
    return ", ".join(notes) + "; --by op or --by group may match more" * most
