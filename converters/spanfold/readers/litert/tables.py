"""The `Run Order` tables and `Timings` lines of a log or CSV. The other tables restate them."""

import re
from decimal import Decimal
from pathlib import PureWindowsPath

from spanfold.model.tree import Node, group
from spanfold.readers.litert.graphs import DELEGATE_INTERNAL, PRODUCER, RUNS_SUBGRAPHS, operator, section
from spanfold.readers.litert.rows import Row, RowParser, row_parser
from spanfold.readers.text.benchmarks import Benchmark
from spanfold.readers.text.numbers import MS, NUMBER, US, nanoseconds

_SETTING = re.compile(r"(?<!\w )\b(?:graph: \[(.+)\]|num threads: \[(\d{1,6})\])", re.IGNORECASE)
_GRAPH = re.compile(
    r"subgraph \(index: (\d+)(?:\W+name: (.*))?\) profile|(delegate internal):", re.IGNORECASE
)
# The mean is left out where all runs took the same time.
_STATISTICS = re.compile(
    rf"count=([1-9]\d{{0,11}}) (?:curr=({NUMBER})(?![\d.]| min)|first=.{{0,200}} avg=({NUMBER}) std)",
    re.IGNORECASE,
)
_MEASURED = re.compile(rf"timings in us: .*(?:inference \(avg\)|(?<=, )inference|no stats): ({NUMBER})", re.I)
_COMPILED_MODEL = re.compile(r"\[(?:Builtin|Delegate)\]:\d+")


class Tables(Benchmark):
    producer = PRODUCER
    name = "benchmark_model"
    markers = (
        *("= run order =", "profiling info for", "subgraph (index", "delegate internal"),
        *("count=0", "timings in us", "graph: [", "num threads: ["),
    )

    def start(self) -> None:
        super().start()
        self._graphs: list[Node] = []
        self._is_init = False
        # The open table: its graph's name (none for the primary one), its line and its rows.
        self._title, self._opened, self._section_line = "", 0, 0
        self._rows: list[Row] = []
        self._parse: RowParser | None = None
        self._in_table = False
        # What the benchmark itself counted and timed, around the whole of each inference.
        self._counted = 1, ""
        self._measured: tuple[Node, int] | None = None

    def feed(self, line: str, number: int) -> bool:
        text, lower = " ".join(line.split()), line.lower()
        if "= run order =" in lower:
            self._end_table()
            if not self._title:
                self._end_section()
            self._opened, self._parse, self._in_table = number, None, True
        elif "profiling info for" in lower:
            self._end_section()
            self._is_init = "initialization" in lower
        elif graph := _GRAPH.search(text):
            self._end_table()
            self._title = DELEGATE_INTERNAL if graph[3] else graph[2] or f"subgraph {graph[1]}"
        elif (statistics := _STATISTICS.search(text)) and "timings (microseconds)" in lower:
            self._end_table(int(statistics[1]), statistics[2] or statistics[3])
        elif not self._in_table:
            if statistics:
                self._counted = int(statistics[1]), statistics[2] or statistics[3]
            self._preamble(text, number)
        elif "=====" in text:
            self._in_table = False
        elif self._parse is None:
            self._parse = row_parser(line)
        elif "%" in line and (row := self._parse(line)):
            self._rows.append(row)
        return self._in_table

    def _preamble(self, text: str, number: int) -> None:
        if setting := _SETTING.search(text):
            self.finish()
            model, threads = setting.groups()
            self.settings |= {"model": PureWindowsPath(model).name} if model else {"threads": int(threads)}
        elif measured := _MEASURED.search(text):
            self.finish()
            # The line that counted the runs has the same mean, and whole where this one is cut short.
            runs, mean = self._counted if self._counted[1].startswith(measured[1]) else (1, measured[1])
            self._measured = Node("inference", nanoseconds(mean, US * runs), calls=runs, role="step"), number

    def _end_table(self, count: int = 0, mean_us: str = "") -> None:
        """`count` and `mean_us` are those of the table's `Timings` line, if it has one."""
        if not self._opened:
            return
        rows, title, number = self._rows, self._title, self._opened
        self._rows, self._title, self._opened, self._in_table = [], "", 0, False
        # CompiledModel counts its rows where the benchmark counts runs, and gives the figures of all runs.
        is_compiled = any(_COMPILED_MODEL.fullmatch(row.name) for row in rows)
        runs = 1 if is_compiled else count or 1
        total = nanoseconds(mean_us, US * runs) if count else 0
        times = [nanoseconds(row.mean_ms, MS * row.calls * runs) for row in rows]
        shares = sum((row.percent for row in rows), Decimal())
        is_timed = bool(count) and 4 * total >= sum(times)
        if is_timed:
            times = _within(total, times, rows, runs)
        else:
            self.notice("cut-short", "a table's Timings line is missing or cut; its means were used", number)
        if (is_short := abs(shares - 100) > Decimal("0.005") * len(rows)) and is_timed:
            self.notice("damaged", f"a table's rows add up to {shares}%; some are lost or damaged", number)
        nodes = [
            operator(row.kind, row.name, time, row.calls * runs or None)
            for row, time in zip(rows, times, strict=True)
        ]
        graph = group(title or "operators", nodes)
        if is_compiled:
            graph = self._compiled(nodes, number, is_whole=is_timed and not is_short)
        elif is_timed:
            graph.duration_ns, graph.calls = total, runs
        if nodes:
            if title and not self._graphs:  # the primary graph is lost
                self._graphs.append(group("operators", []))
            self._graphs.append(graph)
            self._section_line = number

    def _compiled(self, nodes: list[Node], number: int, *, is_whole: bool) -> Node:
        """A subgraph's rows follow their node unmarked. The primary graph's run once in each inference."""
        builtin = (node.calls for node in nodes if "Builtin" in node.name)
        runs = next(builtin, None) or min(node.calls or 0 for node in nodes)
        primary: list[Node] = []
        for node in nodes:
            node.name = f"{node.op} {node.name}"  # the number alone restarts in each subgraph
            if primary and RUNS_SUBGRAPHS.fullmatch(primary[-1].op or "") and node.calls != runs:
                primary[-1].children.append(node)
            else:
                primary.append(node)
        for node in primary:
            if RUNS_SUBGRAPHS.fullmatch(node.op or ""):
                outcome = "the next rows with another number of calls were put inside it"
                if not node.children:
                    node.relation, outcome = "overlap", "they count, and it does not"
                self.notice("subgraph", f"the table does not say which rows {node.op} ran; {outcome}", number)
        return group("operators", primary, calls=runs if is_whole else None)

    def _end_section(self) -> None:
        self._end_table()
        if not self._graphs:
            return
        root = section(self._graphs[0], self._graphs[1:], is_init=self._is_init)
        if not self._is_init and self._measured:
            measured, _ = self._measured
            root.args = {"inference_avg_ns": (measured.duration_ns or 0) // (measured.calls or 1)}
            self._measured = None
        self.add(root, "operators", self._section_line)
        self._graphs, self._is_init = [], False

    def finish(self) -> None:
        self._end_section()
        if self._measured:
            self.add(self._measured[0], "inferences", self._measured[1])
        self._measured = None

    def close(self) -> None:
        super().close()
        if self._trees and self._trees[-1][0].role == "stage":
            self.notice("cut-short", "the profile ends after its initialization", self._section_line)


def _within(total: int, by_mean: list[int], rows: list[Row], runs: int) -> list[int]:
    """Each row's time from its share of `total`, or from its mean where that has more digits and agrees."""
    step = total // 100_000  # shares have three decimals, as means do
    times = []
    for row, time in zip(rows, by_mean, strict=True):
        by_share = round(row.percent * total / 100 / US) * US
        times.append(time if US * row.calls * runs < step and abs(time - by_share) <= step else by_share)
    rounded_up = max(total, sum(times), 1)
    return [time * total // rounded_up for time in times]
