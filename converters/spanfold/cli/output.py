"""Results on stdout: a table for people, or CSV or JSON for programs."""

import csv
import itertools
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
    names = _distinct(table.column_names)
    if format == "json":
        rows = (_json(dict(zip(names, row, strict=True))) for row in _rows(table))
        print("[" + ",\n".join(rows) + "]")
        return
    writer = csv.writer(sys.stdout, lineterminator="\n")
    for row in itertools.chain([names], _rows(table)):
        writer.writerow(cell_text(each) if isinstance(each, str) else _text(each) for each in row)


def print_values(table: "pa.Table") -> None:
    """A query's result as it is, with nothing rounded or shortened."""
    from rich.cells import cell_len

    rows = [[printable(_text(each)) for each in row] for row in (table.column_names, *_rows(table))]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    is_text = ["string" in str(each) for each in table.schema.types]
    for row in rows:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        cells = (
            cell + gap if left else gap + cell for cell, gap, left in zip(row, gaps, is_text, strict=True)
        )
        print("  ".join(cells).rstrip())


def _distinct(names: Sequence[str]) -> list[str]:
    return [
        f"{name}_{earlier}" if (earlier := names[:at].count(name)) else name for at, name in enumerate(names)
    ]


def _rows(table: "pa.Table") -> Iterator[list[Any]]:
    for batch in table.to_batches(4096):
        for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
            yield [int(each) if isinstance(each, float) and each.is_integer() else each for each in row]


def _json(value: object) -> str:
    import msgspec

    return msgspec.json.format(msgspec.json.Encoder(decimal_format="number").encode(value), indent=0).decode()


def _text(value: object) -> str:
    return "" if value is None else _json(value) if isinstance(value, list | dict) else str(value)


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
