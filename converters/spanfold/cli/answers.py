"""Tables that have columns of their own, as people read them."""

from collections.abc import Callable
from typing import Any

from spanfold.analysis.database import Database, Row, described
from spanfold.analysis.findings import findings, findings_of
from spanfold.analysis.tables import Style
from spanfold.cli.output import print_heading, print_table
from spanfold.cli.sections import print_note, print_omitted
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


def print_answer(database: Database, by: str, limit: int) -> None:
    layout, table = described(by), database.table(by)
    shown = dict(layout.shown)
    if "source_id" in table.column_names:
        runs = dict(map(dict.values, database.rows("select source_id, run from sources")))
        table = table.append_column("its run", [list(map(runs.get, table["source_id"].to_pylist()))])
        shown = {"its run": ("run", "place"), **shown}
    rows = table.slice(0, limit or None).to_pylist()
    shown = {
        column: each
        for column, each in shown.items()
        if (
            len(table[column].drop_null().unique()) > 1
            if each[1] == "place"
            else any(row[column] or (column in ("total", "idle_ns") and row[column] == 0) for row in rows)
        )
    }
    print_heading(layout.title)
    print_table(
        [by, *(heading for heading, _ in shown.values())],
        [
            [str(row["name"]), *(_cell(row, name, style) for name, (_, style) in shown.items())]
            for row in rows
        ],
    )
    print_omitted(len(table) - len(rows))
    print_findings(database, by)
    for note in layout.notes(database):
        print_note(note)


def _cell(row: Row, column: str, style: Style) -> str:
    value, unit = row[column], "ns" if column.endswith("_ns") else row.get("unit") or "ns"
    if value is None:
        return ""
    if style == "amount":
        return amount(value, unit) + (f" {unit}" if unit != "ns" else "")
    if style == "part":
        return f"{amount(value)} {percent(value / (row['total'] or 1)):>6}"
    return _STYLES[style](value)


def print_findings(database: Database, by: str) -> None:
    for finding in findings_of(database, by):
        print_note(finding.text)


def print_opening(database: Database, limit: int, arguments: str) -> None:
    """What comes before the tree: the findings, and the devices."""
    found = findings(database, arguments)
    for text, command in found:
        print_note(text)
        print(printable(f"    {command}"))
    print(end="\n" * bool(found))
    if len(database.table("device")):
        print_answer(database, "device", limit)
        print()
