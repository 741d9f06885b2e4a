"""The `LABEL time = X ms` rows that llama.cpp prints after a run, and its server after a request."""

import re
from typing import Any, ClassVar

import msgspec

from spanfold.model.tree import Node, group
from spanfold.readers.ggml.dialect import COUNT, GgmlDialect
from spanfold.readers.numbers import MS, NUMBER, nanoseconds

_LIBRARY = re.compile(r"(?:llama_print_timings|(?:llama|common)_perf_(?:[a-z]{1,16}_)?print):", re.IGNORECASE)
_LABEL = re.compile(
    r"(load|sample|sampling|samplers|prompt eval|generation eval|eval|total|unaccounted) time\s+=",
    re.IGNORECASE,
)
_TIME = re.compile(rf"\s*({NUMBER}) ms(?:\s+/\s+({COUNT}) (tokens|runs))?", re.IGNORECASE)
_REUSED = re.compile(rf"graphs reused =\s*({COUNT})", re.IGNORECASE)
_DRAFTS = re.compile(rf"\(\s*({COUNT}) accepted /\s*({COUNT}) generated\)")

SLOT = re.compile(
    rf"print_timing: id\s+({COUNT}) \| task ({COUNT})|id_slot\"?[=:]({COUNT})[ ,]\"?id_task\"?[=:]({COUNT})"
)

# The older server repeats each time with more digits.
_PRECISE = {
    label: re.compile(rf'\b{key}"?[=:](\d{{1,20}}\.\d{{1,30}})')
    for label, key in [
        ("prompt eval", "t_prompt_processing"),
        ("generation eval", "t_token_generation"),
        ("total", "t_total"),
    ]
}
_EVALS = {"prompt eval", "eval", "generation eval"}
_PRINTED_DIGIT = MS // 100


class _Summary(GgmlDialect):
    """Collects rows until one of them begins the next summary."""

    root: ClassVar[str]

    def start(self) -> None:
        self.rows: dict[str, Node] = {}
        self.args: dict[str, Any] = {}
        self.opened = 0

    def row(self, line: str, label: re.Match[str], number: int) -> Node | None:
        time = _TIME.match(line, label.end())
        if not time:
            self.damaged(number)
            return None
        node = Node(label[1].lower(), nanoseconds(time[1], MS), role="stage")
        if time[2]:
            # A count of 0 is printed as 1, so as not to divide by it.
            count = 0 if node.duration_ns == 0 and time[2] == "1" else int(time[2])
            node.calls = count if time[3].lower() == "runs" else None
            node.tokens = count
        return node

    def take(self, node: Node, number: int) -> None:
        if node.name in self.rows or ("total" in self.rows and node.name != "unaccounted"):
            self.finish()
        self.opened = self.opened or number
        self.rows[node.name] = node

    def emit(self, rows: dict[str, Node], thread: str) -> None:
        load, total, rest, samplers = (
            rows.pop(n, None) for n in ("load", "total", "unaccounted", "samplers")
        )
        if samplers and "sampling" in rows:
            rows["sampling"].children = [samplers]
        elif samplers:
            rows["samplers"] = samplers
        children = list(rows.values())
        if total and len(rows.keys() & _EVALS) < 2:
            self.notice(
                "incomplete",
                f"a {self.root}'s summary lacks an eval row; its time is in the total's own",
                self.opened,
            )
        if total:
            total.children, children = children, [total]
        elif rows.keys() != {"sampling"}:
            self.notice("cut-short", f"a {self.root}'s summary is cut short before its total", self.opened)
        if rest:
            self.args["unaccounted_ns"] = rest.duration_ns
        if load:
            # Loading may come before the total's clock starts, or after.
            children.insert(0, msgspec.structs.replace(load, relation="overlap" if children else "part"))
        if children:
            self.add(group(self.root, children, args=self.args or None), thread, self.opened)

    def finish(self) -> None:
        self.rows, self.args, self.opened = {}, {}, 0

    def close(self) -> None:
        self.finish()


class RunSummary(_Summary):
    name = "run-summary"
    process = "llama.cpp runs"
    root = "run"
    markers = ("llama_print_timings", "_perf_")

    def start(self) -> None:
        super().start()
        self._previous: dict[str, Node] = {}
        self._continued = 0

    def feed(self, line: str, number: int) -> bool:
        prefix = _LIBRARY.search(line)
        if not prefix:
            return False
        if label := _LABEL.search(line, prefix.end()):
            if node := self.row(line, label, number):
                self.take(node, number)
        elif reused := _REUSED.search(line):
            self.args["graphs_reused"] = int(reused[1])
        return False

    def finish(self) -> None:
        if self.rows:
            added = _since(self.rows, self._previous)
            self._previous = self.rows
            self._continued += added is not None
            self.emit(added if added and self.options.cumulative else dict(self.rows), "runs")
        super().finish()

    def close(self) -> None:
        super().close()
        if self.steps > 2 and self._continued == self.steps - 1 and not self.options.cumulative:
            self.builder.notices.add(
                f"{self.name}-cumulative",
                "every run summary exceeds the last; if the counters were never reset, pass --cumulative",
            )


def _since(rows: dict[str, Node], previous: dict[str, Node]) -> dict[str, Node] | None:
    """What each row added to the previous summary, if none of them fell and the model is the same."""
    if rows.keys() != previous.keys() or rows.get("load") != previous.get("load"):
        return None
    added = {}
    for name, row in rows.items():
        changes = {
            measure: value - (getattr(previous[name], measure) or 0)
            for measure in ("duration_ns", "calls", "tokens")
            if (value := getattr(row, measure)) is not None
        }
        if min(changes.values()) < 0:
            return None
        if name != "load":
            added[name] = msgspec.structs.replace(row, **changes)
    return added


class ServerSummary(_Summary):
    name = "server-summary"
    process = "llama.cpp server"
    root = "request"
    markers = ("print_timing", "eval time", "total time", "draft acceptance")

    def start(self) -> None:
        super().start()
        # The slot and task of the open summary, and those named for the next.
        self._request: tuple[int, int] | None = None
        self._announced: tuple[int, int] | None = None

    def feed(self, line: str, number: int) -> bool:
        # Other ggml programs, whisper.cpp for one, print like rows after `NAME_print_timings:`.
        if _LIBRARY.search(line) or "_print_timings:" in line:
            return False
        if slot := SLOT.search(line):
            self._announced = int(slot[1] or slot[3]), int(slot[2] or slot[4])
        if label := _LABEL.search(line):
            self._row(line, label, number)
        elif self.rows and (reused := _REUSED.search(line)):
            self.args["graphs_reused"] = int(reused[1])
        elif self.rows and (drafts := _DRAFTS.search(line)):
            self.args |= {"draft_accepted": int(drafts[1]), "draft_generated": int(drafts[2])}
        return False

    def _row(self, line: str, label: re.Match[str], number: int) -> None:
        name = label[1].lower()
        awaited = self._announced or (self.rows and "total" not in self.rows)
        if not (name.endswith("eval") or name == "total") or not (awaited or "ms per token" in line):
            return
        if node := self.row(line, label, number):
            if name in _PRECISE and (precise := _PRECISE[name].search(line)):
                node.duration_ns = nanoseconds(precise[1], MS)
            if self._announced not in (None, self._request):
                self.finish()
            self.take(node, number)
            self._request, self._announced = self._announced or self._request, None

    def finish(self) -> None:
        if self.rows:
            if self._request:
                self.args |= {"slot": self._request[0], "task": self._request[1]}
            self._undo_rounding()
            self.emit(self.rows, f"slot {self._request[0]}" if self._request else "requests")
        self._request = None
        super().finish()

    def _undo_rounding(self) -> None:
        """The total is only prompt plus eval, and rounding each can leave it a digit short of their sum."""
        total = self.rows.get("total")
        parts = sum(row.duration_ns or 0 for row in self.rows.values() if row is not total)
        if total and 0 < parts - (total.duration_ns or 0) <= _PRINTED_DIGIT:
            total.args, total.duration_ns = {"printed_ns": total.duration_ns}, parts
