"""The rows of a `Run Order` table. Types and names hold spaces and commas, and the CSV quotes nothing."""

import csv
import re
from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple, TypeAlias

from spanfold.readers.text.csv_table import find_table
from spanfold.readers.text.numbers import NUMBER, decimal

_HEADING = re.compile(r"(.*?)(\[?)node type", re.IGNORECASE)
_COLUMNS = ("node type", "avg_ms", "%", "times called", "name")
_FIGURES = re.compile(rf"({NUMBER}) ({NUMBER})% (\d{{1,12}})")


class Row(NamedTuple):
    kind: str
    mean_ms: str
    percent: Decimal
    calls: int
    name: str


RowParser: TypeAlias = Callable[[str], Row | None]


def row_parser(heading: str) -> RowParser | None:
    """None if the line is no heading. A log's prefix has as many words at a row as it has here."""
    if not (found := _HEADING.match(heading)):
        return None
    words = len(found[1].split()) if found[2] or found[1].rstrip().endswith(":") else 0
    # Pasting turns tabs into spaces, so a printed row is known by its two percentages.
    printed = re.compile(
        rf"(.{{1,400}}?)(?: -?{NUMBER}){{{1 + ('[start]' in heading.lower())}}} ({NUMBER}) ({NUMBER})% "
        rf"{NUMBER}% -?{NUMBER} (\d{{1,12}}) (.*)"
    )
    table = find_table(heading.split(None, words)[-1], _COLUMNS)

    def parse(line: str) -> Row | None:
        text = "".join(line.split(None, words)[words:])
        if not table:
            row = printed.match(" ".join(text.split()))
            return row and Row(row[1], row[2], decimal(row[3]), int(row[4]), row[5])
        cells = [cell.strip() for cell in next(csv.reader([text], delimiter=table.separator))]
        if (commas := len(cells) - table.width) < 0:
            return None
        kind = table.columns["node type"]
        cells[kind : kind + commas + 1] = [", ".join(cells[kind : kind + commas + 1])]
        kind_name, mean, percent, calls, name = (cells[table.columns[column]] for column in _COLUMNS)
        row = _FIGURES.fullmatch(f"{mean} {percent} {calls}")
        # The CSV has a tab for each comma of a name.
        return row and Row(kind_name, row[1], decimal(row[2]), int(row[3]), name.replace("\t", ","))

    return parse
