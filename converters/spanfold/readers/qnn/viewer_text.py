"""What qnn-profile-viewer prints, with its default reader or the HTP one."""

import re
from typing import Any

from spanfold.model.tree import TreeBuilder
from spanfold.readers.qnn import events, names
from spanfold.readers.qnn.calls import NO_INFERENCE, CallTrees
from spanfold.readers.qnn.events import Call, Event
from spanfold.readers.text.logs import Dialect
from spanfold.readers.text.numbers import NUMBER, decimal

# SNPE's viewer has the same preamble, so only the title starts a report.
_TITLE = "qnn init/prepare/finalize/de-init/execute"
_SECTIONS = {
    "init": events.INIT,
    "create from binary": events.INIT,
    "compose graphs": events.COMPOSE,
    "finalize": events.FINALIZE,
    "de-init": events.DEINIT,
    "execute": events.EXECUTE,
}
_SECTION = re.compile(r"([a-z][a-z -]{0,40}) stats ?(?:\((average|min|max|overall)\))? ?:?", re.IGNORECASE)
_RUN = re.compile(r"execute stat (\d{1,18}):?", re.IGNORECASE)
_GRAPH = re.compile(r"graph (\d{1,9}) \((.*)\) ?:", re.IGNORECASE)
_VALUE = re.compile(rf"({NUMBER})? ?(us|cycles|count|object|bytes|inf/sec)", re.IGNORECASE | re.ASCII)
_BACKEND = re.compile(r"backend ?\((.*)\)", re.IGNORECASE)
_PREAMBLE = (
    re.compile(r"(Input Log File Location|Log File Created|Time Scale): (.*)"),
    re.compile(r"(Epoch Timestamp|Steady Clock Timestamp): (\d+)"),
    re.compile(r"(qnn-profile-viewer|qnn-net-run|Backend):? +(v\d\S*)"),
)
_LIKE_A_ROW = re.compile(r"netrun|backend ?\(|\) time|opid_", re.IGNORECASE)
# An excerpt without the title starts at a section's heading, or else at a row that only QNN prints.
_ROW_MARKERS = ("netrun:", "(execute) time", "(finalize) time", "(load binary) time", "opid_0")
_EXCERPT = re.compile(
    rf"(?:{'|'.join(sorted(_SECTIONS, key=len, reverse=True))}) stats? ?(?:\(\w+\)|\d+)? ?:?\s*$"
    r"|(?P<row>(?:NetRun|Backend ?\(.*\)|(?:QNN |RPC |QNN accelerator |Accelerator )\([a-z ]+\) time.*"
    r"|(?<!\S)\S*(?: |:)OpId_\d+ \(cycles\)) *: *\d+ +(?:us|cycles|count)\s*$)",
    re.IGNORECASE,
)
_UNNAMED = "UNKNOWN"
_EXECUTORCH = re.compile(r"Type: \d+, \w+ Event Name: (.{1,400}), Event Data: (.*)")

# A report is over after this many lines in a row that are not its own.
_PATIENCE = 100


class ViewerText(Dialect):
    producer = "qnn"
    name = "viewer-text"
    markers = (_TITLE, "log file location:", "log file created:", "execute stat", " stats:", *_ROW_MARKERS)

    def start(self) -> None:
        self._preamble: dict[str, Any] = {}
        self._report: _Report | None = None
        self._idle = 0

    def feed(self, line: str, number: int) -> bool:
        self._idle += 1
        if logged := _EXECUTORCH.search(line):
            line = f"{logged[1]}: {logged[2]}"
        if (at := line.lower().find(_TITLE)) >= 0:
            self.close()
            self.builder.metadata |= self._preamble
            self._report, self._idle = _Report(self.builder, line[:at]), 0
        elif self._report and self._report.take(line, f"line {number}"):
            self._idle = 0
        elif found := [match for form in _PREAMBLE for match in form.finditer(line)]:
            self._preamble |= {match[1]: match[2].strip() for match in found}
            self._idle = 0
        elif not self._report and (start := _EXCERPT.search(line, max(len(line) - 1000, 0))):
            self._report = _Report(self.builder, line[: start.start()].rstrip(), is_excerpt=True)
            if start["row"]:
                self._report.open(Call(_UNNAMED, f"line {number}"))
            self._report.take(line, f"line {number}")
            self._idle = 0
        return self._idle < _PATIENCE if self._report or self._preamble else False

    def close(self) -> None:
        if self._report and not self._report.finish() and not self._report.is_excerpt:
            self.no_timings = (
                "the qnn-profile-viewer report holds no timings; "
                "check that it is whole and that the run had --profiling_level set"
            )
        self._report = None


class _Report:
    """The lines from one title to the next."""

    def __init__(self, builder: TreeBuilder, prefix: str, is_excerpt: bool = False) -> None:
        self._builder = builder
        self.is_excerpt = is_excerpt
        # Other programs print `Init Stats:` too, so an excerpt is believed only from its first QNN row.
        self._is_doubted = is_excerpt
        self._trees = CallTrees(builder)
        self._prefix = _prefix_pattern(prefix)
        # Set-up calls are added ahead of the first inference, and statistics and de-init after the last.
        self._set_up: list[Call] = []
        self._statistics: list[Call] = []
        self._tear_down: list[Call] = []
        # The calls of the report's first half.
        self._printed: dict[str, list[Call]] = {}
        self._call: Call | None = None
        self._indents: list[int] = []
        self._from_backend = False
        # Whether the open call has had its closing row and then a line that is no row.
        self._ended = False

    def take(self, line: str, place: str) -> bool:
        """Whether the line is the report's."""
        if prefix := self._prefix.match(line):
            line = line[prefix.end() :]
        line = line.expandtabs(4).replace("\xa0", " ")
        text = " ".join(line.split())
        if text.lower().startswith("printing all data received"):
            self.open(None)
            self._from_backend = True
        elif run := _RUN.fullmatch(text):
            self.open(Call(events.EXECUTE, place, number=int(run[1])))
        elif section := _SECTION.fullmatch(text):
            name = _SECTIONS.get(section[1].lower(), section[1].upper())
            self.open(Call(name, place, statistic=section[2] and section[2].title()))
        elif self._call is None:
            return False
        elif graph := _GRAPH.fullmatch(text):
            if self._call.events or self._call.time_us is not None:
                self.open(Call(self._call.name, place, statistic=self._call.statistic))
            self._call.args["label"] = f"Graph {graph[1]}: {graph[2]}"
        elif self._ended or not self._row(self._call, line):
            self._ended = self._from_backend and _is_closed(self._call)
            if _LIKE_A_ROW.search(text) and not self._is_doubted:
                self._builder.notices.add("qnn-bad-row", "skipped a row that is cut short or damaged", place)
            return False
        return True

    def _row(self, call: Call, line: str) -> bool:
        event = _event(line.strip())
        self._is_doubted = self._is_doubted and not (event and _LIKE_A_ROW.search(line))
        if event is None:
            return False
        levels = (earlier.level for earlier in call.events)
        if call.name == _UNNAMED and event.level is not None and event.level in levels:
            self.open(call := Call(_UNNAMED, call.place))
        if event.unit == "inf/sec":
            self._builder.metadata[event.name] = event.value
        elif event.name.lower() == "netrun" and call.time_us is None:
            call.time_us = event.amount
        else:
            indent = len(line) - len(line.lstrip())
            while self._indents and self._indents[-1] >= indent:
                self._indents.pop()
            call.attach(event, len(self._indents))
            self._indents.append(indent)
        return True

    def open(self, following: Call | None) -> None:
        call, self._call, self._indents, self._ended = self._call, following, [], False
        if call is None or not call.happened or self._is_doubted:
            return
        if call.name == _UNNAMED:
            has_nodes = any(event.is_cycle_total or names.is_node(event.name) for event in call.events)
            named = (event.call for event in call.events if event.call)
            call.name = next(named, events.EXECUTE if has_nodes else _UNNAMED)
        if call.number is not None:
            self._trees.add([*self._set_up, call])
            self._set_up = []
        elif call.statistic:
            self._statistics.append(call)
        elif self._from_backend and call.name in self._printed:
            # The HTP reader prints set-up a second time. Whichever copy has more rows is kept.
            first, *others = self._printed[call.name][:2]
            if not others and events.count_events(call.events) > events.count_events(first.events):
                first.events = call.events
        else:
            (self._tear_down if call.name == events.DEINIT else self._set_up).append(call)
            if not self._from_backend:
                self._printed.setdefault(call.name, []).append(call)

    def finish(self) -> bool:
        """Add what is left. Returns whether the report had any timings."""
        self.open(None)
        self._trees.add(self._set_up)
        self._trees.add(self._statistics + self._tear_down)
        if self._trees.added and not self._statistics and not self._trees.inferences:
            self._builder.notices.add(*NO_INFERENCE)
        return self._trees.added


def _is_closed(call: Call) -> bool:
    """Whether an inference has had its last row, after which a log's other lines may look like rows."""
    return call.number is not None and bool(call.events) and call.events[-1].level == 0


def _prefix_pattern(prefix: str) -> re.Pattern[str]:
    """What a logger put before the title, with any numbers, to be cut from the lines that follow."""
    pieces = re.split(r" *\d+", prefix[:200])
    return re.compile(r" *+\d++".join(map(re.escape, pieces)))


def _event(text: str) -> Event | None:
    label, colon, rest = text.rpartition(":")
    label, rest = label.strip(), " ".join(rest.split())
    if colon and (value := _VALUE.fullmatch(rest)):
        backend = _BACKEND.fullmatch(label)
        return Event(backend[1] if backend else label, _number(value[1]), value[2].lower())
    if label.lower() == "resources":
        return Event(label, rest, events.CYCLES)
    # Under an overlap, nodes are listed without a value.
    return Event(text, None, events.CYCLES) if text[-1:].isdigit() and names.is_node(text) else None


def _number(text: str | None) -> float | None:
    if text is None:
        return None
    return int(text) if text.isdigit() else float(decimal(text))
