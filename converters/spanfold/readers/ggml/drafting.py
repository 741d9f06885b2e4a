"""The server's `statistics TYPE:` line for speculative decoding, whose counters never restart."""

import re
from typing import ClassVar, NamedTuple

from spanfold.model.tree import Node, group
from spanfold.readers.ggml.dialect import COUNT, GgmlDialect, Precedence
from spanfold.readers.ggml.server import ServerSummary
from spanfold.readers.text.numbers import MS, NUMBER, nanoseconds

_STAGES = ("begin", "draft", "accept")

_HEAD = re.compile(r"statistics +([\w-]{1,64}): #calls\(b,g,a\) =")
_CALLS = re.compile(rf"\s*({COUNT})\s+({COUNT})\s+({COUNT}),")
_TIMES = re.compile(rf"dur\(b,g,a\) = ({NUMBER}), ({NUMBER}), ({NUMBER}) ms")
_COUNTER = re.compile(rf"#(gen|acc) (drafts|tokens) =\s*({COUNT})")


class Report(NamedTuple):
    """One `statistics TYPE:` line, less what earlier lines have reported."""

    tree: Node
    thread: str
    line: int
    requests: int


class Drafting(GgmlDialect):
    name = "drafting"
    process = "llama.cpp drafting"
    precedence = Precedence.DRAFTING
    markers: ClassVar[tuple[str, ...]] = ("#calls(b,g,a)",)

    def start(self) -> None:
        self._previous: dict[tuple[str, str], dict[str, int]] = {}
        self.server = self.other(ServerSummary)

    def feed(self, line: str, number: int) -> bool:
        if report := self.report(line, number):
            self.place(report)
        return False

    def place(self, report: Report) -> None:
        """Inside the request above it, or else on its own."""
        report.tree.category = self.name
        if self.server.hold(report.tree, is_its_own=report.requests <= 1):
            self.found = True
        else:
            self.add(report.tree, report.thread, report.line)

    def reads(self, kind: str) -> bool:
        return kind != "dflash"

    def report(self, line: str, number: int) -> Report | None:
        """The line's report, if it is of a kind that this dialect reads."""
        match = _HEAD.search(line)
        if not match or not self.reads(match[1]):
            return None
        calls, times = _CALLS.match(line, match.end()), _TIMES.search(line)
        if not calls or not times:
            self.damaged(number)
            return None
        printed = {f"{stage}_calls": int(text) for stage, text in zip(_STAGES, calls.groups(), strict=True)}
        printed |= {f"{s}_ns": nanoseconds(text, MS) for s, text in zip(_STAGES, times.groups(), strict=True)}
        printed |= {f"{what}_{unit}": int(count) for what, unit, count in _COUNTER.findall(line)}
        # The servers that pad this line keep one set of counters for all slots.
        thread = "all slots" if "  " in line[match.start() : calls.end()] else self.server.thread
        previous = self._previous.get((match[1], thread), {})
        self._previous[match[1], thread] = printed
        added = {key: value - previous.get(key, 0) for key, value in printed.items()}
        if min(added.values()) < 0:  # the server was restarted
            added = printed
        stages = [
            Node(name, added[f"{name}_ns"], calls=added[f"{name}_calls"], role="stage") for name in _STAGES
        ]
        stages[1].tokens, stages[2].tokens = added.get("gen_tokens"), added.get("acc_tokens")
        counts = {key: value for key, value in added.items() if key.startswith(("gen_", "acc_"))}
        tree = group(match[1], stages, args={**counts, "printed": printed})
        return Report(tree, thread, number, added["begin_calls"])
