"""The tables that vLLM prints, alone or in a log. Its CSV tables are recognised only to be refused."""

import re
from dataclasses import dataclass, field

from spanfold.model.modules import LAYERWISE
from spanfold.model.tree import Node, group
from spanfold.readers.layerwise import PRODUCER
from spanfold.readers.layerwise.entries import PROCESS, Entry, totals
from spanfold.readers.text import refusals
from spanfold.readers.text.logs import Dialect
from spanfold.readers.text.numbers import decimal

_FIGURE = r"\d{1,15}[.,]\d\d"
_CELLS = rf"\| {{0,20}}({_FIGURE}) {{0,20}}\| {{0,20}}({_FIGURE}) {{0,20}}\| {{0,20}}({_FIGURE})"
_ROW = re.compile(rf"{_CELLS} {{0,20}}(?:\||$)")
_HEADING = re.compile(r"name {1,200}\| (cpu_time_us {0,20}\| )?cuda_time_us {0,20}\| pct_cuda", re.IGNORECASE)
_TITLE, _COLUMNS = "vLLM's layerwise table", ("name", "cuda_time_us", "pct_cuda")
_CSV_HEADING = re.compile(r"cuda_time_us\W{1,4}pct_cuda_time", re.IGNORECASE)
_INDENT = re.compile(r"\|(-+) ")
# Figures have two decimals, so each may be this far out.
_ROUNDING_NS, _ROUNDING_PERCENT = 5, 0.005


@dataclass
class _Table:
    is_model: bool
    place: str
    # The width of the name's cell, and the column where it starts, after any prefix of the log's.
    width: int
    start: int
    entries: list[tuple[int, Entry]] = field(default_factory=list)
    roots: list[Node] = field(default_factory=list)

    def has_rule_in(self, line: str) -> bool:
        """Whether the line has the bar that ends a name, where the heading has it."""
        return line.startswith(" | ", self.start + self.width - 1)

    def total(self) -> int:
        return sum(root.duration_ns or 0 for root in self.roots)


class PrintedTables(Dialect):
    producer = PRODUCER
    name = "layerwise-table"
    markers = ("cuda_time_us", "pct_cuda")
    looked_at = 1 << 12

    def start(self) -> None:
        self._tables: list[_Table] = []

    def feed(self, line: str, number: int) -> bool:
        if heading := _HEADING.search(line):
            width = heading[0].index("|")
            self._tables.append(_Table(bool(heading[1]), f"line {number}", width, heading.start()))
        elif _CSV_HEADING.search(line):
            self.no_timings = (
                "vLLM's CSV table has no depths, so its tree cannot be recovered; "
                "read the JSON or the printed table of the same run"
            )
        elif "|" in line and len(missing := [name for name in _COLUMNS if name not in line.lower()]) == 1:
            self.no_timings = f"line {number}: {refusals.lacks(_TITLE, missing[0])}"
        elif '"cuda_time_us":' in line:
            self.no_timings = "vLLM's layerwise JSON has other text before it; save the JSON alone"
        elif self._tables and (cells := _ROW.search(line.rstrip())):
            self._add(self._tables[-1], line, cells)
        elif self._tables and self._tables[-1].has_rule_in(line):
            self.builder.notices.add(
                "bad-row", "a row of a layerwise table is damaged; skipped", f"line {number}"
            )
        # Other lines of the log may fall among the rows.
        return bool(self._tables)

    def _add(self, table: _Table, line: str, cells: re.Match[str]) -> None:
        name = line[max(0, cells.start() - table.width) if table.start else 0 : cells.start()].strip()
        indent = _INDENT.match(name)
        depth, name = (len(indent[1]), name[indent.end() :]) if indent else (0, name)
        first, second, third = (float(decimal(cell)) for cell in cells.groups())
        if table.is_model:
            entry = Entry(name, second, third, cpu_time_us=first, trace=line[cells.end() :].strip())
        else:
            entry = Entry(name, first, second, invocations=int(third))
        table.entries.append((depth, entry))

    def close(self) -> None:
        tables = [table for table in self._tables if table.entries]
        if self._tables and not tables:
            self.no_timings = "vLLM's layerwise table has no rows; record a torch trace with stacks instead"
        for table in tables:
            table.roots = totals(table.entries, self.builder.notices, table.place)
        models = [table for table in tables if table.is_model]
        distinct = [
            table for table in tables if table.is_model or not any(_same(table, each) for each in models)
        ]
        for index, table in enumerate(distinct):
            self._check_whole(table)
            root = group(f"table {index + 1}", table.roots, role="step", step=index, category=LAYERWISE)
            self.builder.add(root, self.builder.track(PROCESS, "modules"), table.place)

    def _check_whole(self, table: _Table) -> None:
        shown = sum((root.args or {})["pct_cuda_time"] for root in table.roots)
        if 0 < shown < 100 - _ROUNDING_PERCENT * (len(table.roots) + 1):
            whole_us = table.total() / 1000 / (shown / 100)
            self.builder.notices.add(
                "partial-table",
                f"the table is cut short: its roots are {shown:.2f}% of about {whole_us:,.0f} us",
                table.place,
            )


def _same(summary: _Table, model: _Table) -> bool:
    """Whether a summary shows a model table's time again, as it does when vLLM prints both."""
    return abs(summary.total() - model.total()) <= _ROUNDING_NS * (len(summary.roots) + len(model.roots))
