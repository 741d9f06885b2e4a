"""The `LABEL time = X ms` rows that llama.cpp prints after a run. Its server prints the like."""

import re
from collections.abc import Collection
from functools import partial
from typing import Any, ClassVar

import msgspec

from spanfold.model.tree import Node, group
from spanfold.readers.ggml.dialect import COUNT, GgmlDialect, Precedence
from spanfold.readers.text.cumulative import Change, Readings
from spanfold.readers.text.layouts import Fields, by_layout, fields
from spanfold.readers.text.numbers import MS, NUMBER, nanoseconds

PREFILL, DECODE = "prompt eval", "eval"

# A summary's rows, by name.
Rows = dict[str, Node]

_LIBRARY = re.compile(r"(?:llama_print_timings|(?:llama|common)_perf_(?:[a-z]{1,16}_)?print):", re.IGNORECASE)
REUSED = re.compile(rf"graphs reused =\s*({COUNT})", re.IGNORECASE)

# Each label as builds have printed it, and the name that its row has in all of them.
_NAMES = {
    **{label: label for label in (PREFILL, DECODE, "load", "sampling", "samplers", "total", "unaccounted")},
    "generation eval": DECODE,
    "sample": "sampling",
}
_TIME = re.compile(
    rf"\s*=\s*({NUMBER}) ?ms(?:\s*/\s*({COUNT}) ?(tokens|runs)"
    r"(?:\s*\(\s*(\S{1,30}?) ?ms ?per ?(?:token|run)(?:\)|,\s*(\S{1,30}?) ?tokens))?)?(.*)",
    re.IGNORECASE,
)
_LONGEST_LABEL = max(map(len, _NAMES))
_TIME_WORD = re.compile(r" (?:time|TIME|Time)(?=\s*(?:=|$))")
_DRAFT_MODEL = re.compile(r"(?:^|\s)draft:\s*$")


class Layout(msgspec.Struct):
    """What a line says apart from its digits."""

    is_library: bool
    # A row's label in lower case, and where its ` time` ends.
    label: str = ""
    label_end: int = 0
    # Cuts out the groups of `_TIME`, unless the row stops early.
    figures: Fields | None = None


@by_layout
def _layout(line: str) -> Layout:
    layout = Layout(bool(_LIBRARY.search(line)))
    if word := _TIME_WORD.search(line):
        before = line[max(word.start() - _LONGEST_LABEL, 0) : word.start()].lower()
        layout.label, layout.label_end = max(filter(before.endswith, _NAMES), key=len, default=""), word.end()
        time = _TIME.match(line, word.end())
        if time and (time[4] or not layout.label.endswith(DECODE)):
            layout.figures = fields(time)
    return layout


class Summary(GgmlDialect):
    """Collects rows until one of them begins the next summary."""

    root: ClassVar[str]

    def start(self) -> None:
        self.rows: Rows = {}
        self.args: dict[str, Any] = {}
        self.opened = 0
        # A row that stops early, whose rest may be on the next line.
        self._broken: tuple[str, Layout, int] | None = None

    def feed(self, line: str, number: int) -> bool:
        layout = _layout(line)
        if self._broken:
            self._mend("" if layout.label else line)
        if not self.wants(line, layout) or not layout.label:
            return False
        if layout.figures:
            self._read(layout, layout.figures(line), number)
            return False
        self._broken = line, layout, number
        return True

    def wants(self, line: str, layout: Layout) -> bool:
        """Whether the line, if it has a label, is a row. Notes whatever else it says."""
        raise NotImplementedError

    def _mend(self, rest: str) -> None:
        assert self._broken
        (line, layout, number), self._broken = self._broken, None
        if time := _TIME.match(line + rest, layout.label_end):
            self._read(layout, time.groups(""), number)
        else:
            self.damaged(number)

    def _read(self, layout: Layout, figures: tuple[str, ...], number: int) -> None:
        time, count, unit, ms_per_token, per_second, rest = figures
        node = Node(_NAMES[layout.label], nanoseconds(time, MS), role="stage")
        if node.name != layout.label:
            node.args = {"label": layout.label}
        if count:
            # A count of 0 is printed as 1, so as not to divide by it.
            node.tokens = 0 if node.duration_ns == 0 and count == "1" else int(count)
            node.calls = node.tokens if unit.lower() == "runs" else None
        self.refine(node, ms_per_token, per_second, rest)
        self.take(node, number)

    def refine(self, node: Node, ms_per_token: str, per_second: str, rest: str) -> None:
        """Correct a row by its rates and the rest of its line, any of which may be empty."""

    def take(self, node: Node, number: int) -> None:
        if node.name in self.rows or ("total" in self.rows and node.name != "unaccounted"):
            self.finish()
        self.opened = self.opened or number
        self.rows[node.name] = node

    def tree(self, rows: Rows, args: dict[str, Any], opened: int) -> Node:
        load, total = rows.pop("load", None), rows.pop("total", None)
        if rest := rows.pop("unaccounted", None):
            args["unaccounted_ns"] = rest.duration_ns
        if "samplers" in rows and "sampling" in rows:
            rows["sampling"].children = [rows.pop("samplers")]
        children = list(rows.values())
        if total and not (PREFILL in rows and DECODE in rows):
            self.notice(
                "incomplete",
                f"a {self.root}'s summary lacks an eval row; its time is in the total's own",
                opened,
            )
        if total:
            total.children, children = children, [total]
        elif rows.keys() != {"sampling"}:
            self.notice("cut-short", f"a {self.root}'s summary is cut short before its total", opened)
        if load:
            # Loading may come before the total's clock starts, or after.
            children.insert(0, msgspec.structs.replace(load, relation="overlap" if children else "part"))
        return group(self.root, children, args=args or None)

    def finish(self) -> None:
        self.rows, self.args, self.opened = {}, {}, 0

    def close(self) -> None:
        if self._broken:
            self._mend("")
        self.finish()


class RunSummary(Summary):
    name = "run-summary"
    process = "llama.cpp runs"
    precedence = Precedence.RUN
    root = "run"
    markers = ("llama_print_timings", "_perf_", "draft:")

    def start(self) -> None:
        super().start()
        self._previous: Rows = {}
        # Times are printed to 0.01 ms, so one that stands still once may be chance.
        self._readings = Readings(self.builder, self.options.cumulative, proofs=2)
        self._of_draft_model = False

    def wants(self, line: str, layout: Layout) -> bool:
        if not layout.is_library:
            if _DRAFT_MODEL.search(line):
                self.finish()
                self._of_draft_model = True
            return False
        if not layout.label and (reused := REUSED.search(line)):
            self.args["graphs_reused"] = int(reused[1])
        return True

    def finish(self) -> None:
        if rows := self.rows:
            change = change_since(rows, self._previous, (PREFILL, DECODE))
            prompt = rows.get(PREFILL)
            if change == "grew" and prompt and prompt.duration_ns and prompt == self._previous[PREFILL]:
                change = "resumed"
            add = partial(self._add_run, rows, self._previous, self.args, self.opened, self._of_draft_model)
            self._readings.add(add, change, f"line {self.opened}")
            self._previous, self._of_draft_model = rows, False
        super().finish()

    def _add_run(
        self, rows: Rows, previous: Rows, args: dict[str, Any], opened: int, is_draft: bool, subtract: bool
    ) -> None:
        if subtract and rows.keys() != {"load"}:
            rows = added_since(rows, previous)
            rows.pop("load", None)
        else:
            rows = dict(rows)
        self._check_timers(rows, opened)
        tree = self.tree(rows, args, opened)
        if is_draft:
            # The clocks of a draft model and its target run at the same time.
            tree.name, tree.relation = "draft model", "overlap"
        if tree.children:
            self.add(tree, "draft model" if is_draft else "runs", opened)

    def _check_timers(self, rows: Rows, opened: int) -> None:
        """With its timers off, as llama-bench has them, llama.cpp counts tokens and prints times of 0."""
        evals = [rows[name] for name in (PREFILL, DECODE) if name in rows]
        if not any(row.duration_ns for row in evals) and any(row.tokens for row in evals):
            for row in evals:
                rows[row.name] = msgspec.structs.replace(row, duration_ns=None)
            self.notice(
                "timers-off",
                "a run's prompt eval and eval times are all zero, as llama.cpp's timers were off; "
                "llama-bench has its times in its table (standard output), and other tools need --perf",
                opened,
            )

    def close(self) -> None:
        super().close()
        self._readings.settle()


def change_since(rows: Rows, previous: Rows, timers: Collection[str]) -> Change:
    """Only growth of the `timers` counts. The time of loading tells a process, as a reset keeps it."""
    if rows.get("load") != previous.get("load") or rows.keys() != previous.keys():
        return "new"
    change: Change = "same"
    for name, row in rows.items():
        time = (row.duration_ns or 0) - (previous[name].duration_ns or 0)
        count = None if row.tokens is None else row.tokens - (previous[name].tokens or 0)
        if time < 0 or (count or 0) < 0:
            return "fell"
        if time and name in timers and change != "measured":
            change = "measured" if count == 0 else "grew"
    return change


def added_since(rows: Rows, previous: Rows) -> Rows:
    """What each row added to the previous summary."""
    added = {}
    for name, row in rows.items():
        changes = {
            measure: value - (getattr(previous[name], measure) or 0)
            for measure in ("duration_ns", "calls", "tokens")
            if (value := getattr(row, measure)) is not None
        }
        added[name] = msgspec.structs.replace(row, **changes)
    return added
