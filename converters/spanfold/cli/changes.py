"""A diff as people read it: the verdict, the devices, then a table for each section."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.analysis.diff import Comparison, entries
from spanfold.analysis.diff.outcome import Verdict
from spanfold.analysis.display import title
from spanfold.cli.output import print_heading, print_table
from spanfold.cli.sections import Row, print_note, print_omitted
from spanfold.support.figures import amount, count, percent

_UNMATCHED_SHOWN = 2


def print_verdict(verdict: Verdict, limit: int) -> None:
    if verdict.differences:
        print_note(f"The runs differ. {'; '.join(map(str, verdict.differences))}.")
    print_note(verdict.reason)
    headings, *rows = verdict.grid()
    if rows and verdict.cases[0].measure != "share":
        print_table(headings, rows[: limit or None], spare=headings[:-3:-1])
        print_omitted(len(rows[limit:]) if limit else 0)
    print()


def print_changes(comparison: Comparison, limit: int) -> None:
    table = comparison.table
    if not len(table):
        print("Neither profile has any time to compare.")
    elif table["compared"][0].as_py() == "share":
        _print_shares(table, comparison.by, limit)
    else:
        _print_devices(comparison)
        several = len(table["producer"].unique()) > 1
        for position, (section, rows) in enumerate(entries.sections_of(table).items()):
            print(end="\n" * bool(position))
            heading = title(section.basis, section.unit, section.lane, section.producer if several else None)
            _print_amounts(rows, heading, section.unit, comparison.by, limit)


def _change(old: float | None, new: float | None, unit: str) -> list[str]:
    """The difference, and how it compares with `old`."""
    change = (new or 0) - (old or 0)
    relative = f"{change / old:+,.1%}" if old and change else "" if change else "0.0%"
    return [
        "+" * (change > 0) + amount(change, unit),
        "added" if old is None else "removed" if new is None else relative,
    ]


def _both(old: str, new: str) -> str:
    return " → ".join(dict.fromkeys(filter(None, (old, new))))


def _print_devices(comparison: Comparison) -> None:
    if times := comparison.device_times():
        several = any(len(each.table("device")) > 1 for each in (comparison.base, comparison.new))
        print_heading(("The average device" if several else "The device") + ", over the whole recording")
        rows = [[name, amount(old), amount(new), *_change(old, new, "ns")] for name, old, new in times]
        print_table(["time", "base", "new", "change", ""], rows)
        print()


def _print_amounts(table: pa.Table, heading: str, unit: str, by: str, limit: int) -> None:
    old, new = (entries.total(table, side) for side in ("base", "new"))
    change = ", ".join(filter(None, _change(old, new, unit))) if old != new else "no change"
    print_heading(f"{heading} by {by}: {amount(old, unit)} → {amount(new, unit)} ({change})")
    recounted = pc.not_equal(*(table[side].fill_null(-1) for side in ("base_calls", "new_calls")))
    changed = table.filter(pc.or_(pc.not_equal(table["change"], 0), recounted))
    shown = _first(changed, limit)
    if shown:
        print_table(
            [by, "base", "new", "change", "", "calls"],
            [
                [
                    *(row["name"], amount(row["base"], unit), amount(row["new"], unit)),
                    *_change(row["base"], row["new"], unit),
                    _both(count(row["base_calls"]), count(row["new_calls"])),
                ]
                for row in shown
            ],
        )
    print_omitted(len(changed) - len(shown))
    _print_unmatched(table, by)


def _having(table: pa.Table, status: str) -> list[int]:
    return list(np.flatnonzero(pc.equal(table["status"], status).to_numpy()))


def _first(table: pa.Table, limit: int) -> list[Row]:
    """The first `limit` rows, and in any case the first few added and removed."""
    rows = list(range(len(table))[: limit or None])
    rows += [row for status in ("added", "removed") for row in _having(table, status)[:_UNMATCHED_SHOWN]]
    return list(table.take(pa.array(list(dict.fromkeys(rows)), pa.int64())).to_pylist())


def _print_shares(table: pa.Table, by: str, limit: int) -> None:
    shown = _first(table, limit)
    sides = (
        title(shown[0][f"{side}basis"], shown[0][f"{side}unit"], None, shown[0][f"{side}producer"])
        for side in ("", "new_")
    )
    print_heading(f"Shares by {by}, not amounts ({' → '.join(sides)})")
    print_table(
        [by, "base share", "new share", "points", "", "base", "new", "change"],
        [
            [
                *(row["name"], percent(row["base_share"]), percent(row["new_share"])),
                "" if row["share_change"] is None else f"{row['share_change'] * 100:+.1f}",
                "" if row["status"] == "matched" else row["status"],
                *(amount(row["base"], row["unit"]), amount(row["new"], row["new_unit"])),
                "" if row["change"] is None else _change(row["base"], row["new"], "ns")[0],
            ]
            for row in shown
        ],
    )
    print_omitted(len(table) - len(shown))
    _print_unmatched(table, by)


def _print_unmatched(table: pa.Table, by: str) -> None:
    removed, added = entries.unmatched(table)
    notes = [
        f"{len(rows):,} {status} ({percent(share)} of {whose})"
        for status, share, whose in (("added", added, "the new profile"), ("removed", removed, "the base"))
        if (rows := _having(table, status))
    ]
    if notes:
        most = max(added, removed) > 0.5 and by in ("name", "path")
        print(", ".join(notes) + "; --by op or --by group may match more" * most)
