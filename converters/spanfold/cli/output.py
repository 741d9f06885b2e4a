"""Results on stdout: a table for people, or CSV or JSON for programs."""

import csv
import shutil
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from spanfold.support.shorten import shorten_all
from spanfold.support.text import cell_text, printable

if TYPE_CHECKING:
    import pyarrow as pa

FORMATS = ("table", "csv", "json")

_NARROWEST_NAME = 24
_PIPED_SIZE = (120, 24)


def write_data(table: "pa.Table", format: str) -> None:
    """Every row and column of `table`, as CSV or as a JSON list of objects."""
    if format == "json":
        import json

        print("[" + ",\n".join(json.dumps(row) for row in _rows(table)) + "]")
        return
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(table.column_names)
    for row in _rows(table):
        writer.writerow(cell_text(value) if isinstance(value, str) else value for value in row.values())


def _rows(table: "pa.Table") -> Iterator[dict[str, Any]]:
    for batch in table.to_batches(4096):
        for row in batch.to_pylist():
            yield {key: int(v) if isinstance(v, float) and v.is_integer() else v for key, v in row.items()}


def print_heading(text: str) -> None:
    text = printable(text)
    if sys.stdout.isatty():
        from rich.console import Console

        Console(highlight=False, emoji=False).print(text, style="bold", markup=False, soft_wrap=True)
    else:
        print(text)


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]], spare: Sequence[str] = ()) -> None:
    """A name and then figures, fitted to the terminal. Columns with no text are left out.

    Columns headed as in `spare` go, in that order, while names would be cut to under two fifths of a line.
    """
    from rich.cells import cell_len

    names, *figures = ([printable(text) for text in column] for column in zip(headings, *rows, strict=True))
    columns = [(column, max(map(cell_len, column))) for column in figures if any(column[1:])]
    line = shutil.get_terminal_size(_PIPED_SIZE).columns

    def room() -> int:
        return line - sum(width + 2 for _, width in columns)

    wanted = min(max(map(cell_len, names)), line * 2 // 5)
    for heading in spare:
        if room() < wanted:
            columns = [each for each in columns if each[0][0] != heading]
    short = shorten_all(names, max(room(), _NARROWEST_NAME, cell_len(names[0])))
    names = [short[name] for name in names]
    widest = max(map(cell_len, names))
    for row, name in enumerate(names):
        cells = (" " * (width - cell_len(column[row])) + column[row] for column, width in columns)
        print("  ".join([name + " " * (widest - cell_len(name)), *cells]).rstrip())
