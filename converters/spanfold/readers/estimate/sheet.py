"""The rows of a cost model's CSV, and the numbers in them."""

from collections.abc import Collection
from fractions import Fraction
from typing import NamedTuple

from spanfold.errors import SpanfoldError
from spanfold.readers.input import Input
from spanfold.readers.text.csv_table import Table
from spanfold.readers.text.numbers import grouped_number

MOST_ROWS = 1_000_000


class Row(NamedTuple):
    line: int
    cells: dict[str, str]


class Sheet:
    """A table whose rows have every column, blank where the file has nothing."""

    def __init__(self, source: Input, table: Table, text: str) -> None:
        self.source = source
        self.columns = table.columns
        self.rows: list[Row] = []
        self._separator = table.separator
        self._mark = "."
        width = max(self.columns.values()) + 1
        for line, cells in table.cells(text, source):
            padded = cells + [""] * width
            row = Row(line, {name: padded[at].strip() for name, at in self.columns.items()})
            if any(map(str.strip, cells[width:])):
                raise self.error(
                    row, f"has more cells than the header; quote values that hold {table.separator!r}"
                )
            self.rows.append(row)
            if len(self.rows) > MOST_ROWS:
                raise source.error(f"has over {MOST_ROWS:,} rows; split the file")
        if not self.rows:
            raise source.error("has a header and no rows; check that the file was written to the end")

    def error(self, row: Row, cause: str) -> SpanfoldError:
        return self.source.error(cause, f"line {row.line}")

    def find_decimal_mark(self, columns: Collection[str]) -> None:
        """Take the mark from the first number that only one mark can read, or else from the separator."""
        doubtful: tuple[Row, str] | None = None
        usual = "," if self._separator == ";" else "."
        for row in self.rows:
            for text in (row.cells.get(column, "") for column in columns):
                point, comma = grouped_number(text, "."), grouped_number(text, ",")
                if (point is None) != (comma is None):
                    self._mark = "." if comma is None else ","
                    return
                if point != comma and usual not in text:
                    doubtful = doubtful or (row, text)
        if doubtful:
            raise self.error(
                doubtful[0],
                f"{doubtful[1]!r} could be thousands or a fraction; "
                "save the file with commas between cells, decimal points and no grouping",
            )
        self._mark = usual

    def number(self, row: Row, column: str) -> Fraction:
        text = row.cells[column]
        if (value := grouped_number(text, self._mark)) is None:
            raise self.error(
                row, f"{column} is {text[:40]!r}; write a number of 0 or more, such as 1234{self._mark}5"
            )
        return value
