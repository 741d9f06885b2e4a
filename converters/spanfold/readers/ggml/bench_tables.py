"""The Markdown tables of llama-bench, llama-batched-bench and llama-sweep-bench, and llama-bench's CSV."""

import csv
import re

from spanfold.readers.ggml.bench import IS_NUMBER, TEST, Bench
from spanfold.readers.ggml.dialect import GgmlDialect
from spanfold.readers.text import refusals

_SWEEP = ("pp", "tg", "n_kv", "t_pp s", "s_pp t/s", "t_tg s", "s_tg t/s")
_BATCHED = ("pp", "tg", "b", *_SWEEP[2:], "t s", "s t/s")
# The columns by which each table is known, and those that it cannot do without.
_TABLES = {
    "llama-bench's table": (("model", "size", "params", "backend", "test", "t/s"), ("test", "t/s")),
    "llama-bench's CSV": (
        ("build_commit", "n_prompt", "n_gen", "avg_ns", "avg_ts", "stddev_ts"),
        ("n_prompt", "n_gen", "avg_ns"),
    ),
    "llama-batched-bench's table": (("b", "t s", "s t/s"), _BATCHED[:8]),
    "llama-sweep-bench's table": (_SWEEP[2:], _SWEEP),
}
_FIELDS = {"b": "pl", "t_pp s": "t_pp", "s_pp t/s": "speed_pp", "t_tg s": "t_tg", "s_tg t/s": "speed_tg"}
_FIELDS |= {"t s": "t", "s t/s": "speed"}
_HEADING_WORDS = re.compile(r"t/s|params|n_prompt|avg_ns", re.IGNORECASE)
_BUILD = re.compile(r"build: (\w{1,40}) \((\d{1,9})\)\W*$")
_SIZE = re.compile(r"[\d.,]+ [MG]iB")


class BenchTables(GgmlDialect):
    """Hands rows to `Bench`. Once it has a heading it looks at every line, as a log may fall among them."""

    name = "bench"
    # From `±` on they find rows that were pasted without their heading.
    markers = ("t/s", "params |", "n_prompt", "avg_ns", "±", "ib |", "0.000 |", "build: ")

    def start(self) -> None:
        self._columns: list[str] = []
        self._separator = "|"
        # Whether the table leaves out its outer bars, and whether the last line with a bar was its own.
        self._is_bare = self._was_own = False

    def feed(self, line: str, number: int) -> bool:
        if build := _BUILD.search(line):
            self.other(Bench).name_build(*build.groups())
        elif not (_HEADING_WORDS.search(line) and self._is_heading(line, number)):
            if self._columns:
                self._row(line, number)
            elif "|" in line:
                self._row_alone(_cells(line, "|"), number)
        return bool(self._columns)

    def close(self) -> None:
        if any(self._columns) and not (self.other(Bench).has_rows or self.builder.rows):
            self.no_timings = "a benchmark's table has a heading and no rows; check that the run finished"

    def _is_heading(self, line: str, number: int) -> bool:
        for separator in filter(line.__contains__, "|\t;,"):
            is_bare = separator == "|" and line.rstrip().endswith("t/s") and not line.lstrip().startswith("|")
            cells = _cells(f"|{line}|" if is_bare else line, separator)
            columns = [" ".join(cell.lower().split()) for cell in cells]
            names = ["t/s" if name.startswith("t/s ") else name for name in columns]
            for table, (signs, needed) in _TABLES.items():
                missing = [name for name in needed if name not in names]
                has_most_signs = 3 * sum(name in names for name in signs) >= 2 * len(signs)
                if not missing:
                    self._columns = [_FIELDS.get(name, name) for name in columns]
                elif len(missing) == 1 and has_most_signs:
                    self.no_timings = f"line {number}: {refusals.lacks(table, missing[0])}"
                    self._columns = [""] * len(names)
                else:
                    continue
                self._separator, self._is_bare, self._was_own = separator, is_bare, True
                return True
        return False

    def _row(self, line: str, number: int) -> None:
        if self._separator not in line or not any(self._columns):
            return
        cells = _cells(f"|{line}|" if self._is_bare else line, self._separator)
        if not any(cell.strip("-:") for cell in cells):
            if any(cells) and not self._was_own:  # the rule under another table's heading
                self._columns = []
            return
        if self._separator == "|":
            if len(cells) + 1 == len(self._columns) and line.partition("|")[0].strip():
                cells = _cells(f"|{line}", "|")
            is_row = any(map(TEST.fullmatch, cells)) or sum(map(bool, map(IS_NUMBER, cells[:4]))) >= 3
        else:
            is_row = 2 * len(cells) > len(self._columns) or line.startswith('"')
        self._was_own = is_row
        if len(cells) == len(self._columns):
            self._take(cells, number, doubted=not is_row)
        elif is_row and not (any(map(_SIZE.fullmatch, cells[1:2])) and self._row_alone(cells, number)):
            self.other(Bench).skip("it is cut short or broken in two", number)

    def _take(self, cells: list[str], number: int, doubted: bool) -> None:
        """A table that compares runs has a column of rates for each, which makes a test of its own."""
        named = [(name, cell) for name, cell in zip(self._columns, cells, strict=True) if name]
        rates = [(name[3:].strip(), cell) for name, cell in named if name.startswith("t/s")]
        row = {name: cell for name, cell in named if not name.startswith("t/s")}
        for at, (label, rate) in enumerate(rates, 1):
            column = {"column": label or str(at)} if len(rates) > 1 else {}
            self.other(Bench).take(row | column | {"t/s": rate}, number, doubted=doubted)
        if not rates:
            self.other(Bench).take(row, number, doubted=doubted)

    def _row_alone(self, cells: list[str], number: int) -> bool:
        """Its layout has to tell which table it is from. Returns whether that is llama-bench's."""
        if len(cells) > 2 and TEST.fullmatch(cells[-2]) and len(cells[-1].split()) == 3:
            row = {"model": cells[0], "test": cells[-2], "t/s": cells[-1]}
            # The settings have no names here, but may be all that tells two tests apart.
            row |= {f"column{at}": cell for at, cell in enumerate(cells[1:-2], 2)}
            self.other(Bench).take(row, number)
            return True
        for columns in (_SWEEP, _BATCHED):
            if len(cells) == len(columns):
                names = [_FIELDS.get(name, name) for name in columns]
                self.other(Bench).take(dict(zip(names, cells, strict=True)), number, doubted=True)
        return False


def _cells(line: str, separator: str) -> list[str]:
    if separator != "|":
        try:
            return [cell.strip() for cell in next(csv.reader([line.replace("\0", "")], delimiter=separator))]
        except csv.Error:
            return []
    # A log's prefix comes before the first bar, and only the last bar shows that a cell is whole.
    return [cell.strip(" \t*`") for cell in line.split("|")[1:-1]]
