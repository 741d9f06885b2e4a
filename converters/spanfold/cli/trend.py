"""`spanfold trend`."""

import contextlib
import statistics
import sys
from typing import TYPE_CHECKING

import click

from spanfold.cli import options, output
from spanfold.support.figures import amount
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
@click.option(
    "--format",
    type=options.one_of(*output.FORMATS),
    default="table",
    help="A table to read, or a row for each case and run as data.",
)
@options.limit(10)
@options.scope
@options.reading
def trend(
    source: str, over: str, format: str, limit: int, scope: options.Scope, reading: options.Reading
) -> None:
    """Follow each case run by run, and name the first run of a lasting slowdown."""
    from spanfold.analysis.database import Database
    from spanfold.analysis.trend import follow
    from spanfold.api import read
    from spanfold.edit.scope import scoped

    found = follow(Database(scoped(read(source, **reading), **scope)), over)
    with contextlib.redirect_stdout(sys.stdout if format == "table" else sys.stderr):
        print("\n".join(map(printable, found.sentences)))
    if format != "table":
        output.write_data(found.table, format)
        return
    if found.slowdowns:
        _print_growth(found, limit)
    if found.series:
        _print_series(found, over, limit)


def _print_growth(found: "Trend", limit: int) -> None:
    from spanfold.cli.sections import print_omitted

    (grown, doubt), first = found.growth(), found.slowdowns[0].after[0]
    if doubt:
        print(f"The runs may not be alike: {doubt}.")
    if grown:
        print()
        output.print_heading(f"Grew most at {first['label']}, per {'step' if grown[0]['by_step'] else 'run'}")
        rows = [
            [
                row["name"],
                row["basis"] or "",
                *(amount(row[each], first["unit"]) for each in ("before", "after", "change")),
            ]
            for row in grown[: limit or None]
        ]
        output.print_table(["name", "basis", "before", "after", "growth"], rows)
        print_omitted(len(grown) - len(rows))


def _print_series(found: "Trend", over: str, limit: int) -> None:
    from spanfold.cli.sections import print_omitted

    print()
    rows = [
        [_name(each[0]), f"{len(each):,}", _cell(each[0]), _cell(each[-1]), _sparkline(each)]
        for each in found.series
    ]
    output.print_table(["case", "runs", "first", "last", f"by {over}"], rows)


def _name(row: "Row") -> str:
    return f"{row['name']}: {row['measure']} per {row['per']}"


def _cell(row: "Row") -> str:
    return amount(row["amount"], row["unit"])


def _sparkline(rows: "list[Row]") -> str:
    """In a long series, a bar is the median of several runs. A dot has no complete run."""
    bars = min(len(rows), _MOST_BARS)
    parts = (rows[at * len(rows) // bars : (at + 1) * len(rows) // bars] for at in range(bars))
    amounts = [statistics.median([row["amount"] for row in part if "level" in row] or [0]) for part in parts]
    low = min(filter(None, amounts), default=1)
    span = max(max(amounts) - low, low * _LEAST_SPAN)
    return "".join(_BARS[round((each - low) / span * (len(_BARS) - 1))] if each else "·" for each in amounts)
