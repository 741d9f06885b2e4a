"""Results on stdout: a table for people, or CSV or JSON for programs."""

import csv
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from spanfold.support.text import cell_text, printable

if TYPE_CHECKING:
    import pyarrow as pa

FORMATS = ("table", "csv", "json")

_TIME_UNITS = ((1e9, "s"), (1e6, "ms"), (1e3, "µs"))
_BYTE_UNITS = ((1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB"))
_COUNT_UNITS = ((1e12, "T"), (1e9, "G"), (1e6, "M"))
_BRACKETS = re.compile(r"([<>()])")
_WORD = re.compile(r"\w+")
_FUNCTOR = re.compile(r"Functor|_kernel|_functor|Ops?$")
_WRAPPER = re.compile(r"gpu_kernel_impl|(?:[AB]?Unary|Binary)Functor$|ReduceOp$")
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
    names = [shorten(name, max(room(), _NARROWEST_NAME)) for name in names]
    widest = max(map(cell_len, names))
    for row, name in enumerate(names):
        cells = (" " * (width - cell_len(column[row])) + column[row] for column, width in columns)
        print("  ".join([name + " " * (widest - cell_len(name)), *cells]).rstrip())


def shorten(name: str, width: int) -> str:
    """`name` in `width` cells: without C++ parameters, then inner template arguments, then its middle."""
    from rich.cells import cell_len, set_cell_size

    if cell_len(name) <= width:
        return name
    if "::" in name or "void " in name or name.endswith("*)"):
        plain = (
            name.replace("void ", "", 1).replace("(anonymous namespace)::", "").replace("at::native::", "")
        )
        # A generic kernel is told apart by the functor among its template arguments.
        words = _WORD.findall(plain.partition("<")[2])
        functor = next((word for word in words if _FUNCTOR.search(word) and not _WRAPPER.match(word)), "")
        outer = _outline(plain, 0)
        telling = outer.replace("<…>", f"<…{functor}>", 1) if functor else _outline(plain, 1)
        for name in (_outline(plain, 2), telling):
            if cell_len(name) <= width:
                return name
        if functor:
            name = telling
        elif cell_len(outer) + 8 < width:
            return set_cell_size(telling, width - 1).rstrip("…") + "…"
        elif cell_len(name := outer) <= width:
            return name
    head = max(
        width * (2 if name.endswith(">") else 3) // 5, min(len(name) - len(name.lstrip()) + 8, width - 8)
    )
    return set_cell_size(name, head) + "…" + set_cell_size(name[::-1], width - head - 1)[::-1]


def _outline(signature: str, deepest: int) -> str:
    """`signature` without parentheses, and with template arguments to the given depth."""
    kept: list[str] = []
    angles = rounds = 0
    for piece in _BRACKETS.split(signature):
        rounds += piece == "("
        angles -= piece == ">" and angles > 0
        if not rounds and angles <= deepest:
            kept.append("<…" if piece == "<" and angles == deepest else piece)
        angles += piece == "<"
        rounds -= piece == ")" and rounds > 0
    return "".join(kept).rstrip()


def amount(value: float | None, unit: str = "ns") -> str:
    """A time in the unit that suits it. Cycles and costs are bare numbers: the heading names their unit."""
    if value is None:
        return ""
    if unit == "ns":
        return _scaled(value, _TIME_UNITS) or f"{value:.0f} ns"
    small = f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return _scaled(value, _COUNT_UNITS) or small


def size(value: float | None) -> str:
    return "" if value is None else _scaled(value, _BYTE_UNITS) or f"{value:.0f} B"


def _scaled(value: float, units: Sequence[tuple[float, str]]) -> str:
    return next((f"{value / scale:,.2f} {name}" for scale, name in units if abs(value) >= scale), "")


def count(value: int | None) -> str:
    return "" if value is None else f"{value:,}"


def percent(share: float | None) -> str:
    """A fraction of 1 as a percentage."""
    return "" if share is None else f"{share:,.1%}"
