"""`spanfold trend`."""

import contextlib
import statistics
import sys
from typing import TYPE_CHECKING

import click

from spanfold.cli import options
from spanfold.support.text import printable

if TYPE_CHECKING:
    from spanfold.analysis.database import Row
    from spanfold.analysis.trend import Trend

_BARS = "▁▂▃▄▅▆▇█"
_MOST_BARS = 40
# The bars span at least this share of the lowest, so that a steady series looks flat.
_LEAST_SPAN = 0.1


@click.command(cls=options.Sectioned)
@click.argument("source", metavar="IN")
@click.option("--over", metavar="LABEL", default="run", help="The label that orders and names the runs.")
@options.table_or_data("a row for each case and run")
@options.limit(30)
@options.loading
def trend(source: str, over: str, format: str, limit: int, load: options.Loader) -> None:
    """Follow each case run by run, and name the first run of a lasting slowdown."""
    from spanfold.analysis.database import Database
    from spanfold.analysis.trend import follow
    from spanfold.cli import output

    found = follow(Database(load(source)), over)
    with contextlib.redirect_stdout(sys.stdout if format == "table" else sys.stderr):
        print("\n".join(map(printable, found.sentences)))
    if format != "table":
        output.write_data(found.table, format)
        return
    if found.slowdowns:
        heading, grid, doubts = found.grown()
        for doubt in doubts:
            print(doubt)
        if grid.rows:
            print()
            output.print_heading(heading)
            output.print_table(grid.headings, grid.lines)
    if found.series:
        _print_series(found, over, limit)


def _print_series(found: "Trend", over: str, limit: int) -> None:
    """Every case with its sparkline, and then the leading one run by run."""
    from spanfold.analysis.display import with_unit
    from spanfold.analysis.trend import title
    from spanfold.cli import output

    def cell(row: "Row") -> str:
        return with_unit(row["amount"], row["unit"])

    print()
    cases = [
        [title(each[0]), f"{len(each):,}", cell(each[0]), cell(each[-1]), _sparkline(each)]
        for each in found.series
    ]
    output.print_table(["case", "runs", "first", "last", f"by {over}"], cases)

    name = (found.slowdowns[0].after if found.slowdowns else found.series[0])[0]["name"]
    columns = [{row["run"]: row for row in each} for each in found.series if each[0]["name"] == name]
    runs = max(columns, key=len)
    lines = [
        [
            row["label"],
            run * (run != row["label"]),
            *(cell(each[run]) if run in each else "" for each in columns),
            _mark([each[run] for each in columns if run in each]),
        ]
        for run, row in list(runs.items())[-limit:]
    ]
    print()
    output.print_heading(f"{name}, run by run")
    output.print_table([over, "run", *(next(iter(each.values()))["measure"] for each in columns), ""], lines)
    output.print_omitted(len(runs) - len(lines), " before these")


def _mark(rows: "list[Row]") -> str:
    marks = ("slower from here" if "slowdown" in row else row["status"] for row in rows)
    return max((mark for mark in marks if mark != "ok"), default="")


def _sparkline(rows: "list[Row]") -> str:
    """In a long series, a bar is the median of several runs. A dot has no complete run."""
    bars = min(len(rows), _MOST_BARS)
    parts = (rows[at * len(rows) // bars : (at + 1) * len(rows) // bars] for at in range(bars))
    amounts = [statistics.median([row["amount"] for row in part if "level" in row] or [0]) for part in parts]
    low = min(filter(None, amounts), default=1)
    span = max(max(amounts) - low, low * _LEAST_SPAN)
    return "".join(_BARS[round((each - low) / span * (len(_BARS) - 1))] if each else "·" for each in amounts)
