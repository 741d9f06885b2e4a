"""Results on stdout: a table for people, or CSV or JSON for programs."""

import csv
import itertools
import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

import click
import msgspec
import pyarrow as pa
from rich.cells import cell_len

from spanfold.model.json_text import exact_json
from spanfold.support.shorten import shorten_all
from spanfold.support.text import cell_text, printable

_NARROWEST_NAME = 24
_PIPED_SIZE = (120, 24)


def write_data(table: pa.Table, format: str) -> None:
    """Every row and column of `table`, as CSV or as a JSON list of objects."""
    names = _distinct(table.column_names)
    if format == "json":
        rows = (_json(dict(zip(names, row, strict=True))) for row in _rows(table))
        print("[" + ",\n".join(rows) + "]")
        return
    writer = csv.writer(sys.stdout, lineterminator="\n")
    for row in itertools.chain([names], _rows(table)):
        writer.writerow(cell_text(each) if isinstance(each, str) else _text(each) for each in row)


def print_values(table: pa.Table) -> None:
    """A query's result as it is, with nothing rounded or shortened."""
    rows = [[printable(_text(each)) for each in row] for row in (table.column_names, *_rows(table))]
    _print_columns(list(zip(*rows, strict=True)), ["string" in str(each) for each in table.schema.types])


def _print_columns(columns: Sequence[Sequence[str]], to_left: Sequence[bool]) -> None:
    widths = [max(map(cell_len, column)) for column in columns]
    for row in zip(*columns, strict=True):
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        cells = (
            cell + gap if left else gap + cell for cell, gap, left in zip(row, gaps, to_left, strict=True)
        )
        print("  ".join(cells).rstrip())


def _distinct(names: Sequence[str]) -> list[str]:
    found: list[str] = []
    for name in names:
        others = (
            each for number in itertools.count(1) if (each := f"{name}_{number}") not in (*names, *found)
        )
        found.append(next(others) if name in found else name)
    return found


def _rows(table: pa.Table) -> Iterator[list[Any]]:
    for batch in table.to_batches(4096):
        columns = (column.cast(_times_as_text(column.type)).to_pylist() for column in batch.columns)
        for row in zip(*columns, strict=True):
            yield list(map(_plain, row))


def _times_as_text(type: pa.DataType) -> pa.DataType:
    """Python's own times have no nanoseconds."""
    if pa.types.is_struct(type):
        return pa.struct([each.with_type(_times_as_text(each.type)) for each in type])
    if pa.types.is_map(type):
        return pa.map_(_times_as_text(type.key_type), _times_as_text(type.item_type))
    if pa.types.is_list(type) or pa.types.is_fixed_size_list(type):
        return pa.list_(_times_as_text(type.value_type))
    return pa.string() if getattr(type, "unit", None) == "ns" else type


def _plain(value: object) -> object:
    if isinstance(value, pa.MonthDayNano):  # an interval, which ISO 8601 has a form for
        return f"P{value.months}M{value.days}DT{Decimal(value.nanoseconds) / 10**9:f}S"
    if isinstance(value, bytes):
        return value.hex()
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**63 else value


def _json(value: object) -> str:
    return msgspec.json.format(exact_json(value), indent=0).decode()


def _text(value: object) -> str:
    return "" if value is None else _json(value) if isinstance(value, list | dict) else str(value)


def print_heading(text: str) -> None:
    click.secho(printable(text), sys.stdout, bold=True)


def print_note(text: str) -> None:
    """A sentence, wrapped on a terminal or where `COLUMNS` is set."""
    width = shutil.get_terminal_size((sys.maxsize, 24)).columns
    print(textwrap.fill(printable(text), width, break_long_words=False, break_on_hyphens=False))


def print_omitted(rows: int, detail: str = "") -> None:
    if rows:
        print(f"… {rows:,} more{detail}; --limit 0 shows all")


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]], spare: Sequence[str] = ()) -> None:
    """A name and then figures, fitted to the terminal. Columns with no text are left out.

    Columns headed as in `spare` go, in that order, while names would be cut to under two fifths of a line.
    """
    names, *figures = ([printable(text) for text in column] for column in zip(headings, *rows, strict=True))
    columns = [column for column in figures if any(column[1:])]
    line = shutil.get_terminal_size(_PIPED_SIZE).columns

    def room() -> int:
        return line - sum(max(map(cell_len, column)) + 2 for column in columns)

    wanted = min(max(map(cell_len, names)), line * 2 // 5)
    for heading in spare:
        if room() < wanted:
            columns = [column for column in columns if column[0] != heading]
    short = shorten_all(names, max(room(), _NARROWEST_NAME, cell_len(names[0])))
    _print_columns([[short[name] for name in names], *columns], [True] + [False] * len(columns))
