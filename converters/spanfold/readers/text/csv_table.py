"""CSV tables as people save them: under title rows, in any letter case, with comma, semicolon or tab."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from spanfold.readers.input import Input

# Title rows are short and few, so a header is looked for only this far into a text.
_TOP = 1 << 14


@dataclass(frozen=True)
class Table:
    """A header row and its place in a text."""

    # The position of each column, by its name in lower case with single spaces.
    columns: dict[str, int]
    width: int
    separator: str
    spaced: bool
    line: int
    # The lines above the header.
    titles: list[str]

    def cells(self, text: str, source: Input) -> Iterator[tuple[int, list[str]]]:
        """The line number and cells of each row, less empty rows and repeats of the header."""
        lines = io.StringIO(text)
        for _ in range(self.line):
            lines.readline()
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=self.spaced, strict=True)
        first = next(iter(self.columns))
        number = self.line + 1
        try:
            for cells in reader:
                leading = next(filter(str.strip, cells), None)
                if leading and not (_fold(leading) == first and _positions(cells) == self.columns):
                    yield number, cells
                number = self.line + reader.line_num + 1
        except csv.Error as error:
            raise source.error(
                f"not valid CSV ({error}); check the row's quotes, or export the file again", f"line {number}"
            ) from error

    def rows(self, text: str, source: Input) -> Iterator[tuple[int, dict[str, str]]]:
        """The line number and stripped values of each row, by column. A short row lacks its last keys."""
        for number, cells in self.cells(text, source):
            yield number, {name: cells[at].strip() for name, at in self.columns.items() if at < len(cells)}


def find_table(text: str, required: Collection[str]) -> Table | None:
    """The first row near the top of `text` that has every `required` column, named in lower case."""
    top = text[:_TOP]
    words = [word for name in required for word in name.split()]
    if not all(map(top.lower().__contains__, words)):
        return None
    lines = top.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    for index, line in enumerate(lines):
        folded = line.lower()
        if not all(word in folded for word in words):
            continue
        for separator in ",;\t":
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            columns = _positions(cells)
            if all(name in columns for name in required):
                return Table(
                    columns, len(cells), separator, f"{separator} " in line, index + 1, lines[:index]
                )
    return None


def find_rows(text: str, row: re.Pattern[str], columns: Sequence[str]) -> Table | None:
    """The table of an excerpt that starts below its header: its first line is a `row`, with commas."""
    if not row.match(text[:_TOP].lstrip()):
        return None
    return Table({name: at for at, name in enumerate(columns)}, len(columns), ",", False, 0, [])


def _fold(name: str) -> str:
    return " ".join(name.lower().split())


def _positions(cells: list[str]) -> dict[str, int]:
    positions: dict[str, int] = {}
    for position, name in enumerate(map(_fold, cells)):
        if name:
            positions.setdefault(name, position)
    return positions
