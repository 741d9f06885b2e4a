"""`spanfold diff`."""

import math
from itertools import groupby
from typing import TYPE_CHECKING, Any

import click

from spanfold.cli import options, output, terminal
from spanfold.cli.output import amount, count, percent
from spanfold.errors import SpanfoldError

if TYPE_CHECKING:
    from spanfold.analysis.diff import By, Comparison

_Row = dict[str, Any]
_UNMATCHED_SHOWN = 2
_DEVICE_TIMES = {
    "window_ns": "first work to last",
    "busy_ns": "busy",
    "idle_ns": "idle",
    "exposed_communication_ns": "exposed communication",
}


@click.command()
@click.argument("base")
@click.argument("new")
@click.option(
    "--by",
    type=options.one_of("name", "path", "category", "op", "shape", "group", "layer"),
    help="What to match. By default names, or groups across runtimes.",
)
@click.option("--fail-over", metavar="PERCENT", help="Exit with 1 if a section grew by more, as in 5%.")
@click.option(
    "--format",
    type=options.one_of(*output.FORMATS),
    default="table",
    help="A table to read, or every row and column as data.",
)
@options.limit(15)
@options.groups
@options.layer_token
@options.reading
def diff(
    base: str,
    new: str,
    by: "By | None",
    fail_over: str | None,
    format: str,
    limit: int,
    groups: str | None,
    layer_token: str | None,
    reading: options.Reading,
) -> int:
    """Show what changed between two profiles."""
    from spanfold.analysis.diff import compare, regressions
    from spanfold.api import read_for_figures

    allowed = None if fail_over is None else _fraction(fail_over)
    before, after = (read_for_figures(each, **reading) for each in (base, new))
    comparison = compare(before, after, by, groups, layer_token)
    failures = [] if allowed is None else regressions(comparison.table, allowed)
    if format == "table":
        _print(comparison, limit)
    else:
        output.write_data(comparison.table, format)
    for failure in failures:
        terminal.say("failed", f"{failure}, over the limit of {fail_over}")
    return terminal.CHECK_FAILED if failures else 0


def _fraction(text: str) -> float:
    # A bare 0.05 could mean 5% or 0.05%.
    number, sign, rest = text.strip().replace(",", ".").partition("%")
    try:
        if sign and not rest.strip("%") and 0 <= float(number) < math.inf:
            return float(number) / 100
    except ValueError:
        pass
    raise SpanfoldError(f"--fail-over {text}: give a percentage with its sign, such as 5%")


def _print(comparison: "Comparison", limit: int) -> None:
    everything = comparison.table.to_pylist()
    if not everything:
        print("Neither profile has any time to compare.")
        return
    if everything[0]["compared"] == "share":
        _print_shares(everything, comparison.by, limit)
        return
    _print_devices(comparison)
    several = len({row["producer"] for row in everything}) > 1
    sections = groupby(everything, lambda row: (row["producer"], row["basis"], row["unit"], row["lane"]))
    for position, (_, rows) in enumerate(sections):
        print(end="\n" * bool(position))
        _print_amounts(list(rows), comparison.by, limit, several)


def _change(old: float | None, new: float | None, unit: str) -> list[str]:
    """The difference, and how it compares with `old`."""
    change = (new or 0) - (old or 0)
    relative = (
        "added" if old is None else "removed" if new is None else f"{change / old:+,.1%}" if old else ""
    )
    return ["+" * (change > 0) + amount(change, unit), relative]


def _print_devices(comparison: "Comparison") -> None:
    sides = (comparison.base_devices, comparison.new_devices)
    if not all(map(len, sides)):
        return
    rows = []
    for column, label in _DEVICE_TIMES.items():
        old, new = (sum(side[column].to_pylist()) / len(side) for side in sides)
        if old or new:
            rows.append([label, amount(old), amount(new), *_change(old, new, "ns")])
    output.print_heading("Device" if max(map(len, sides)) == 1 else "Devices, on average")
    output.print_table(["time", "base", "new", "change", ""], rows)
    print()


def _print_amounts(rows: list[_Row], by: str, limit: int, name_producer: bool) -> None:
    from spanfold.cli.sections import print_omitted, title

    first, unit = rows[0], rows[0]["unit"]
    old, new = (sum(row[side] or 0 for row in rows) for side in ("base", "new"))
    heading = title(first["basis"], unit, first["lane"], first["producer"] if name_producer else None)
    change = ", ".join(filter(None, _change(old, new, unit))) if old != new else "no change"
    output.print_heading(f"{heading} by {by}: {amount(old, unit)} → {amount(new, unit)} ({change})")
    changed = [row for row in rows if row["change"] or row["base_calls"] != row["new_calls"]]
    shown = _first(changed, limit)
    if shown:
        output.print_table(
            [by, "base", "new", "change", "", "calls"],
            [
                [
                    *(row["name"], amount(row["base"], unit), amount(row["new"], unit)),
                    *(*_change(row["base"], row["new"], unit), _calls(row)),
                ]
                for row in shown
            ],
        )
    print_omitted(len(changed) - len(shown))
    _print_unmatched(rows, by)


def _first(rows: list[_Row], limit: int) -> list[_Row]:
    """The first `limit` rows, and in any case the first few added and removed."""
    shown = rows[: limit or None]
    for status in ("added", "removed"):
        shown += [
            row
            for row in [row for row in rows if row["status"] == status][:_UNMATCHED_SHOWN]
            if row not in shown
        ]
    return shown


def _calls(row: _Row) -> str:
    return " → ".join(dict.fromkeys(filter(None, map(count, (row["base_calls"], row["new_calls"])))))


def _print_shares(rows: list[_Row], by: str, limit: int) -> None:
    from spanfold.cli.sections import print_omitted, title

    first = rows[0]
    sides = (
        title(first[f"{side}basis"], first[f"{side}unit"], None, first[f"{side}producer"])
        for side in ("", "new_")
    )
    output.print_heading(f"Shares by {by}, not amounts ({' → '.join(sides)})")
    shown = _first(rows, limit)
    output.print_table(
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
    print_omitted(len(rows) - len(shown))
    _print_unmatched(rows, by)


def _print_unmatched(rows: list[_Row], by: str) -> None:
    notes, largest = [], 0.0
    for status, side, whose in (("added", "new", "the new profile"), ("removed", "base", "the base")):
        if alone := [row[side] for row in rows if row["status"] == status]:
            share = sum(alone) / (sum(row[side] or 0 for row in rows) or 1)
            notes.append(f"{len(alone):,} {status} ({percent(share)} of {whose})")
            largest = max(largest, share)
    if notes:
        advice = "; --by op or --by group may match more" if largest > 0.5 and by in ("name", "path") else ""
        print(", ".join(notes) + advice)
