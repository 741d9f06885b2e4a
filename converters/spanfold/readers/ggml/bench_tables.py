"""The Markdown tables of llama-bench, llama-batched-bench and llama-sweep-bench, and llama-bench's CSV."""

import csv
import re
from collections.abc import Sequence

from spanfold.readers.ggml.bench import IS_NUMBER, TEST, Bench
from spanfold.readers.ggml.dialect import GgmlDialect
from spanfold.readers.text import refusals
from spanfold.readers.text.logs import Dialect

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


class BenchTables(GgmlDialect):
    """Hands rows to `Bench`. Once it has a heading it looks at every line, as a log may fall among them."""

    name = "bench"
    # The last three find rows that were pasted without their heading.
    markers = ("t/s", "params |", "n_prompt", "avg_ns", "±", "ib |", "0.000 |")

    def start(self) -> None:
        self._columns: list[str] = []
        self._separator = "|"

    def meet(self, dialects: Sequence[Dialect]) -> None:
        self._bench = next(dialect for dialect in dialects if isinstance(dialect, Bench))

    def feed(self, line: str, number: int) -> bool:
        if not (_HEADING_WORDS.search(line) and self._is_heading(line, number)):
            if self._columns:
                self._row(line, number)
            elif "|" in line:
                self._row_alone(_cells(line, "|"), number)
        return bool(self._columns)

    def close(self) -> None:
        if any(self._columns) and not (self._bench.has_rows or self.builder.rows):
            self.no_timings = "a benchmark's table has a heading and no rows; check that the run finished"

    def _is_heading(self, line: str, number: int) -> bool:
        for separator in filter(line.__contains__, "|\t;,"):
            names = [" ".join(cell.lower().split()) for cell in _cells(line, separator)]
            for table, (signs, needed) in _TABLES.items():
                missing = [name for name in needed if name not in names]
                has_most_signs = 3 * sum(name in names for name in signs) >= 2 * len(signs)
                if not missing:
                    self._columns = [_FIELDS.get(name, name) for name in names]
                elif len(missing) == 1 and has_most_signs:
                    self.no_timings = f"line {number}: {refusals.lacks(table, missing[0])}"
                    self._columns = [""] * len(names)
                else:
                    continue
                self._separator = separator
                return True
        return False

    def _row(self, line: str, number: int) -> None:
        if self._separator not in line or not any(self._columns):
            return
        cells = _cells(line, self._separator)
        if not any(cell.strip("-:") for cell in cells):
            return
        if self._separator == "|":
            is_row = any(map(TEST.fullmatch, cells)) or sum(map(bool, map(IS_NUMBER, cells[:4]))) >= 3
        else:
            is_row = 2 * len(cells) > len(self._columns) or line.startswith('"')
        if len(cells) == len(self._columns):
            row = {name: cell for name, cell in zip(self._columns, cells, strict=True) if name}
            self._bench.take(row, number, doubted=not is_row)
        elif is_row:
            self._bench.skip("it is cut short or broken in two", number)

    def _row_alone(self, cells: list[str], number: int) -> None:
        """Its layout has to tell which table it is from."""
        if len(cells) > 2 and TEST.fullmatch(cells[-2]) and len(cells[-1].split()) == 3:
            row = {"model": cells[0], "test": cells[-2], "t/s": cells[-1]}
            # The settings have no names here, but may be all that tells two tests apart.
            row |= {f"column{at}": cell for at, cell in enumerate(cells[1:-2], 2)}
            self._bench.take(row, number)
        for columns in (_SWEEP, _BATCHED):
            if len(cells) == len(columns):
                names = [_FIELDS.get(name, name) for name in columns]
                self._bench.take(dict(zip(names, cells, strict=True)), number, doubted=True)


def _cells(line: str, separator: str) -> list[str]:
    if separator != "|":
        try:
            return [cell.strip() for cell in next(csv.reader([line.replace("\0", "")], delimiter=separator))]
        except csv.Error:
            return []
    # A log's prefix comes before the first bar, and only the last bar shows that a cell is whole.
    return [cell.strip(" \t*`") for cell in line.split("|")[1:-1]]
