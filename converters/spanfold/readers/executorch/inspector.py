"""The Inspector's table of totals: printed, or saved as CSV or TSV. A parent's row follows its children's."""

import re
from collections.abc import Iterable, Iterator

from spanfold.model.profile import Profile
from spanfold.model.tree import Node, TreeBuilder
from spanfold.readers.estimate.units import time_scale
from spanfold.readers.executorch import COLUMNS, events
from spanfold.readers.input import Input, Options
from spanfold.readers.text.benchmarks import Benchmark
from spanfold.readers.text.csv_table import find_table
from spanfold.readers.text.numbers import NUMBER, decimal, nanoseconds
from spanfold.support import limits

_MEAN = re.compile(r"avg(?: \((\w+)\))?")
_STATISTIC = re.compile(r"(?:p\d\d|min|max)\b")
_BAR = re.compile(r"[│|]")

_Row = dict[str, str]


def read(source: Input, options: Options) -> Profile:
    text = source.text()
    table = find_table(text, COLUMNS)
    assert table
    saved = Inspector(source, builder := TreeBuilder(source.name), options)
    saved.take(list(table.columns), table.rows(text, source), table.line)
    saved.close()
    if not builder.rows:
        causes = [saved.no_timings, *map(str, builder.notices.all()), "the table has no rows; save it again"]
        raise source.error(next(filter(None, causes)))
    return builder.finish(source.source_id, events.PRODUCER, saved.name)


class Inspector(Benchmark):
    """Finds the printed table in a log. `take` is also given the rows of a saved one."""

    producer = events.PRODUCER
    name = "inspector"
    markers = ("event_block_name",)
    looked_at = limits.LINE_BYTES

    def start(self) -> None:
        super().start()
        self._columns: list[str] = []
        self._rows: list[tuple[int, _Row]] = []
        self._opened = 0

    def feed(self, line: str, number: int) -> bool:
        cells = [cell.strip() for cell in _BAR.split(line)[1:-1]]
        if {*COLUMNS} <= {*(names := [cell.lower() for cell in cells])}:
            self.finish()
            self._columns, self._opened = names, number
        elif "╘" in line:
            self.finish()
        elif self._columns and len(cells) > 1 and cells[1].strip("-:="):
            self._rows.append((number, dict(zip(self._columns, cells, strict=False))))
        return bool(self._columns)

    def finish(self) -> None:
        if self._columns:
            self.take(self._columns, self._rows, self._opened)
        self._columns, self._rows = [], []

    def take(self, columns: list[str], rows: Iterable[tuple[int, _Row]], number: int) -> None:
        mean = next(filter(None, map(_MEAN.fullmatch, columns)), None)
        unit = mean and (mean[1] or self.options.unit)
        if not mean:
            self.no_timings = (
                f"line {number}: the Inspector's table has no column 'avg'; save all its columns"
            )
        elif not unit or not (time_scale(unit) or unit == "cycles"):
            self.no_timings = f"line {number}: the Inspector's table states no unit; give one with --unit"
        else:
            self._nest(self._events(rows, len({*columns}), mean[0], time_scale(unit)), number)

    def _events(
        self, rows: Iterable[tuple[int, _Row]], width: int, mean: str, scale: int | None
    ) -> Iterator[tuple[Node, bool]]:
        for number, row in rows:
            runs = row.get("raw") or row.get("start_time") or "[]"
            if len(row) < width or not re.fullmatch(NUMBER, row[mean]) or not runs.endswith("]"):
                self.notice(
                    "damaged", "skipped a row of the Inspector's table that is cut short or damaged", number
                )
                continue
            is_delegated = row.get("is_delegated_op", "").lower() == "true"
            node = events.event(row["event_name"], is_delegated)
            node.calls = len(runs.strip("[]").replace(",", " ").split()) or None
            node.args = {key: float(decimal(cell)) for key, cell in row.items() if _is_statistic(key, cell)}
            # The Inspector scales QNN's values as if they were nanoseconds.
            amount = nanoseconds(row[mean], (scale or 1) * (node.calls or 1))
            match events.qnn_unit(node.name) if is_delegated else "":
                case "" if scale:
                    node.duration_ns = amount
                case "" | "cycles":
                    node.cycles = amount
                case "us":
                    node.duration_ns = amount * 1000
            if node.name.startswith("ETVK_"):  # these ranges nest, and the table does not say how
                node.relation = "alternative"
            elif is_delegated and row.get("delegate_backend_name") == "VulkanBackend":
                node.basis = "device"
            yield node, is_delegated

    def _nest(self, nodes: Iterable[tuple[Node, bool]], number: int) -> None:
        waiting: list[Node] = []
        delegated: list[Node] = []
        for node, is_delegated in nodes:
            if node.basis == "device":
                self.add(node, "delegates", number)
            elif is_delegated:
                delegated.append(node)
            elif node.name in (events.RUN, events.LOAD):
                node.children, waiting, delegated = waiting + delegated, [], []
                self.add(node, "runtime", number)
            else:
                if node.name == events.DELEGATE_CALL:
                    node.children, delegated = delegated, []
                elif node.name == events.OPERATOR_CALL and waiting and waiting[-1].op:
                    node.children = [waiting.pop()]
                waiting.append(node)
        for node in waiting + delegated:
            self.notice(
                "cut-short", f"a row has no {events.RUN} below it, so the table is incomplete", number
            )
            self.add(node, "runtime", number)


def _is_statistic(column: str, cell: str) -> bool:
    return bool(_STATISTIC.match(column) and re.fullmatch(NUMBER, cell))
