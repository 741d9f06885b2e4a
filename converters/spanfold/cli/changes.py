"""A diff as people read it: the verdict, the devices, then a table for each section."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.analysis.catalog import TABLES
from spanfold.analysis.database import described
from spanfold.analysis.diff import Comparison, display, entries
from spanfold.analysis.diff.outcome import Verdict
from spanfold.cli.output import print_heading, print_note, print_omitted, print_table

_UNMATCHED_SHOWN = 2


def print_verdict(verdict: Verdict, limit: int) -> None:
    if verdict.differences:
        print_note(f"The runs differ in {', '.join(map(str, verdict.differences))}.")
    print_note(verdict.reason)
    grid = verdict.grid()
    headings, rows = grid.headings, grid.lines
    if rows and verdict.cases[0].measure != "share":
        print_table(headings, rows[: limit or None], spare=["spread"])
        print_omitted(len(rows[limit:]) if limit else 0)
    print()


def print_changes(comparison: Comparison, limit: int) -> None:
    table, by = comparison.table, comparison.by
    if not len(table):
        print("Neither profile has any time to compare.")
    elif display.is_by_share(table):
        print_heading(f"Shares by {by}, not amounts ({display.section_title(table, True)})")
        _print_entries(table, table, by, limit)
    else:
        heading, devices = display.devices(comparison)
        if devices.rows:
            print_heading(heading)
            print_table(devices.headings, devices.lines)
            print()
        several = len(table["producer"].unique()) > 1
        for position, rows in enumerate(entries.sections_of(table).values()):
            print(end="\n" * bool(position))
            title = described(by).title if by in TABLES else f"{display.section_title(rows, several)} by {by}"
            print_heading(f"{title}: {display.sums(rows)}")
            recounted = pc.not_equal(*(rows[side].fill_null(-1) for side in ("base_calls", "new_calls")))
            _print_entries(rows, rows.filter(pc.or_(pc.not_equal(rows["change"], 0), recounted)), by, limit)


def _print_entries(section: pa.Table, changed: pa.Table, by: str, limit: int) -> None:
    """The first `limit` of the `changed` rows, and in any case the first few added and removed."""
    shown = list(range(len(changed))[: limit or None])
    for status in ("added", "removed"):
        shown += np.flatnonzero(pc.equal(changed["status"], status).to_numpy())[:_UNMATCHED_SHOWN].tolist()
    if shown := list(dict.fromkeys(shown)):
        grid = display.entries_grid(changed.take(shown).to_pylist(), by)
        print_table(grid.headings, grid.lines)
    print_omitted(len(changed) - len(shown))
    if note := display.unmatched(section, by):
        print(note)
