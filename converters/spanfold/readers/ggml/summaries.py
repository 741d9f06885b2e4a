"""The `LABEL time = X ms` rows that llama.cpp prints after a run. Its server prints the like."""

import re
from functools import lru_cache
from typing import Any, ClassVar

import msgspec

from spanfold.model.tree import Node, group
from spanfold.readers.ggml.dialect import COUNT, GgmlDialect, Precedence
from spanfold.readers.numbers import MS, NUMBER, nanoseconds

PREFILL, DECODE = "prompt eval", "eval"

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
    r"(?:\s*\(\s*(\S{1,30}?) ?ms ?per ?(?:token|run)(?:\)|,\s*(\S{1,30}?) ?tokens))?)?",
    re.IGNORECASE,
)
_LONGEST_LABEL = max(map(len, _NAMES))
_TIME_WORD = re.compile(r" (?:time|TIME|Time)(?=\s*(?:=|$))")
_DRAFT_MODEL = re.compile(r"(?:^|\s)draft:\s*$")


def find_label(line: str) -> tuple[str, int] | None:
    """A row's label in lower case, and where its ` time` ends."""
    found = _TIME_WORD.search(line)
    label = found and _label_ending(line[max(found.start() - _LONGEST_LABEL, 0) : found.start()])
    return (label, found.end()) if found and label else None


@lru_cache(maxsize=256)
def _label_ending(text: str) -> str:
    return max(filter(text.lower().endswith, _NAMES), key=len, default="")


class Summary(GgmlDialect):
    """Collects rows until one of them begins the next summary."""

    root: ClassVar[str]

    def start(self) -> None:
        self.rows: dict[str, Node] = {}
        self.args: dict[str, Any] = {}
        self.opened = 0
        # A row that stops early, whose rest may be on the next line.
        self._broken: tuple[str, tuple[str, int], int] | None = None

    def feed(self, line: str, number: int) -> bool:
        label = find_label(line)
        if self._broken:
            self._mend("" if label else line)
        if not self.wants(line, label) or not label:
            return False
        time = _TIME.match(line, label[1])
        if time and (time[4] or not label[0].endswith(DECODE)):
            self.take(_row(label[0], time), time, number)
            return False
        self._broken = line, label, number
        return True

    def wants(self, line: str, label: tuple[str, int] | None) -> bool:
        """Whether the line, with this label, is a row. Notes whatever else it says."""
        raise NotImplementedError

    def _mend(self, rest: str) -> None:
        assert self._broken
        (line, (label, at), number), self._broken = self._broken, None
        if time := _TIME.match(line + rest, at):
            self.take(_row(label, time), time, number)
        else:
            self.damaged(number)

    def take(self, node: Node, time: re.Match[str], number: int) -> None:
        if node.name in self.rows or ("total" in self.rows and node.name != "unaccounted"):
            self.finish()
        self.opened = self.opened or number
        self.rows[node.name] = node

    def tree(self, rows: dict[str, Node]) -> Node:
        load, total = rows.pop("load", None), rows.pop("total", None)
        if rest := rows.pop("unaccounted", None):
            self.args["unaccounted_ns"] = rest.duration_ns
        if "samplers" in rows and "sampling" in rows:
            rows["sampling"].children = [rows.pop("samplers")]
        children = list(rows.values())
        if total and not (PREFILL in rows and DECODE in rows):
            self.notice(
                "incomplete",
                f"a {self.root}'s summary lacks an eval row; its time is in the total's own",
                self.opened,
            )
        if total:
            total.children, children = children, [total]
        elif rows.keys() != {"sampling"}:
            self.notice("cut-short", f"a {self.root}'s summary is cut short before its total", self.opened)
        if load:
            # Loading may come before the total's clock starts, or after.
            children.insert(0, msgspec.structs.replace(load, relation="overlap" if children else "part"))
        return group(self.root, children, args=self.args or None)

    def finish(self) -> None:
        self.rows, self.args, self.opened = {}, {}, 0

    def close(self) -> None:
        if self._broken:
            self._mend("")
        self.finish()


def _row(label: str, time: re.Match[str]) -> Node:
    node = Node(_NAMES[label], nanoseconds(time[1], MS), role="stage")
    if node.name != label:
        node.args = {"label": label}
    if time[2]:
        # A count of 0 is printed as 1, so as not to divide by it.
        node.tokens = 0 if node.duration_ns == 0 and time[2] == "1" else int(time[2])
        node.calls = node.tokens if time[3].lower() == "runs" else None
    return node


class RunSummary(Summary):
    name = "run-summary"
    process = "llama.cpp runs"
    precedence = Precedence.RUN
    root = "run"
    markers = ("llama_print_timings", "_perf_", "draft:")

    def start(self) -> None:
        super().start()
        self._previous: dict[str, Node] = {}
        self._continued = 0
        self._of_draft_model = False

    def wants(self, line: str, label: tuple[str, int] | None) -> bool:
        if not _LIBRARY.search(line):
            if _DRAFT_MODEL.search(line):
                self.finish()
                self._of_draft_model = True
            return False
        if not label and (reused := REUSED.search(line)):
            self.args["graphs_reused"] = int(reused[1])
        return True

    def finish(self) -> None:
        if self.rows:
            added = _since(self.rows, self._previous)
            self._previous = self.rows
            self._continued += added is not None
            rows = added if added and self.options.cumulative else dict(self.rows)
            self._check_timers(rows)
            run = self.tree(rows)
            if self._of_draft_model:
                # The clocks of a draft model and its target run at the same time.
                run.name, run.relation = "draft model", "overlap"
            if run.children:
                self.add(run, "draft model" if self._of_draft_model else "runs", self.opened)
            self._of_draft_model = False
        super().finish()

    def _check_timers(self, rows: dict[str, Node]) -> None:
        """With its timers off, as llama-bench has them, llama.cpp counts tokens and prints times of 0."""
        evals = [rows[name] for name in (PREFILL, DECODE) if name in rows]
        if any(row.tokens for row in evals) and not any(row.duration_ns for row in evals):
            for row in evals:
                rows[row.name] = msgspec.structs.replace(row, duration_ns=None)
            self.notice(
                "timers-off",
                "a run's prompt eval and eval times are all zero, as llama.cpp's timers were off; "
                "llama-bench has its times in its table (standard output), and other tools need --perf",
                self.opened,
            )

    def close(self) -> None:
        super().close()
        if self.steps > 2 and self._continued == self.steps - 1 and not self.options.cumulative:
            self.builder.notices.add(
                f"{self.name}-cumulative",
                "every run summary exceeds the last; if the counters were never reset, pass --cumulative",
            )


def _since(rows: dict[str, Node], previous: dict[str, Node]) -> dict[str, Node] | None:
    """What each row added to the previous summary, if none of them fell and the model is the same."""
    if rows.get("load") != previous.get("load") or rows.keys() != previous.keys():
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
