"""Tables that have columns of their own, as people read them."""

from collections.abc import Callable
from statistics import median
from typing import Any

from spanfold.analysis.base.work import warn_of_cut
from spanfold.analysis.summary.subject import Style, Subject, described
from spanfold.analysis.why.findings import devices, findings
from spanfold.cli.output import print_heading, print_table
from spanfold.cli.sections import Row, print_note, print_omitted
from spanfold.support.figures import amount, count, percent, size
from spanfold.support.text import printable

_STYLES: dict[Style, Callable[[Any], str]] = {
    "size": size,
    "share": percent,
    "count": count,
    "number": "{:,.2f}".format,
    "text": str,
    "place": str,
}


def print_answer(subject: Subject, by: str, limit: int) -> None:
    if by == "device":
        _print_devices(subject, subject.table(by).to_pylist(), limit)
        return
    layout, table = described(by), subject.table(by)
    rows = table.slice(0, limit or None).to_pylist()
    shown = {
        column: each
        for column, each in layout.shown.items()
        if (
            len(table[column].drop_null().unique()) > 1
            if each[1] == "place"
            else any(row[column] or (column == "total" and row[column] == 0) for row in rows)
        )
    }
    print_heading(layout.title)
    print_table(
        [by, *(heading for heading, _ in shown.values())],
        [
            [layout.label(row), *(_cell(row, name, style) for name, (_, style) in shown.items())]
            for row in rows
        ],
    )
    print_omitted(len(table) - len(rows))
    for note in layout.notes(subject):
        print_note(note)


def _cell(row: Row, column: str, style: Style) -> str:
    value, unit = row[column], "ns" if column.endswith("_ns") else row.get("unit") or "ns"
    if value is None:
        return ""
    if style == "amount":
        return amount(value, unit) + (f" {unit}" if unit != "ns" else "")
    return _STYLES[style](value)


def print_opening(subject: Subject, limit: int, arguments: str) -> None:
    """What comes before the tree: the findings, and the devices."""
    found = findings(subject, arguments)
    for text, command in found:
        print_note(text)
        print(printable(f"    {command}"))
    print(end="\n" * bool(found))
    if rows := subject.once(devices).rows:
        _print_devices(subject, rows, limit)
        print()


def _print_devices(subject: Subject, rows: list[Row], limit: int) -> None:
    warn_of_cut(subject.profile.header)
    ranked = len({row["rank"] for row in rows}) > 1
    several_runs = len({(row["rank"], row["device"]) for row in rows}) < len(rows)
    inputs = {source.id: source.name or source.id for source in subject.profile.header.sources}
    # Ranks wait for each other inside collectives, so the straggler is the one that computes longest.
    slowest = sorted(rows, key=lambda row: -row["compute_ns"])
    shown = slowest[:limit] if 0 < limit < len(rows) else rows

    def name(row: Row) -> str:
        if several_runs:
            return f"{inputs[row['source_id']]}, {row['device']}"
        return (f"rank {row['rank']}, " if ranked and row["rank"] is not None else "") + str(row["device"])

    def part(row: Row, column: str) -> str:
        return f"{amount(row[column])} {percent(row[column] / (row['window_ns'] or 1)):>6}"

    layout = described("device")
    columns = [each for each in list(layout.shown)[1:] if each == "idle_ns" or any(row[each] for row in rows)]
    print_heading(layout.title)
    print_table(
        ["device", "window", *(layout.shown[each][0] for each in columns)],
        [[name(row), amount(row["window_ns"]), *(part(row, each) for each in columns)] for row in shown],
    )
    print_omitted(len(rows) - len(shown), " that compute less")
    before = sum(row["before_recording_ns"] for row in rows)
    if before * 100 > sum(row["busy_ns"] for row in rows):
        print(f"Of the busy time, {amount(before)} is work launched before the recording began.")
    if ranked and (typical := median(row["compute_ns"] for row in rows)):
        excess = slowest[0]["compute_ns"] / typical - 1
        print_note(f"Most compute: {name(slowest[0])}, {percent(excess)} over the median device")
