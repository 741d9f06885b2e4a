"""The server's `statistics TYPE:` line for speculative decoding, whose counters never restart."""

import re
from dataclasses import dataclass
from typing import ClassVar

from spanfold.model.tree import Node, group
from spanfold.readers.ggml.dialect import COUNT, GgmlDialect, Precedence
from spanfold.readers.ggml.server import ServerSummary
from spanfold.readers.text.numbers import MS, NUMBER, nanoseconds

STAGES = ("begin", "draft", "accept")

_HEAD = re.compile(r"statistics +([\w-]{1,64}): #calls\(b,g,a\) =")
_CALLS = re.compile(rf"\s*({COUNT})\s+({COUNT})\s+({COUNT}),")
_TIMES = re.compile(rf"dur\(b,g,a\) = ({NUMBER}), ({NUMBER}), ({NUMBER}) ms")
_COUNTER = re.compile(rf"#(gen|acc) (drafts|tokens) =\s*({COUNT})")


@dataclass
class Head:
    """One `statistics TYPE:` line, less what earlier lines have reported."""

    kind: str
    thread: str
    number: int
    counters: dict[str, int]
    printed: dict[str, int]

    @property
    def args(self) -> dict[str, object]:
        counts = {key: value for key, value in self.counters.items() if key.startswith(("gen_", "acc_"))}
        return {**counts, "printed": self.printed}


class Drafting(GgmlDialect):
    name = "drafting"
    process = "llama.cpp drafting"
    precedence = Precedence.DRAFTING
    markers: ClassVar[tuple[str, ...]] = ("#calls(b,g,a)",)

    def start(self) -> None:
        self._previous: dict[tuple[str, str], dict[str, int]] = {}
        self.server = self.other(ServerSummary)

    def feed(self, line: str, number: int) -> bool:
        if head := self.head(line, number):
            stages = [
                Node(stage, head.counters[f"{stage}_ns"], calls=head.counters[f"{stage}_calls"], role="stage")
                for stage in STAGES
            ]
            stages[1].tokens, stages[2].tokens = map(head.counters.get, ("gen_tokens", "acc_tokens"))
            self.place(group(head.kind, stages, args=head.args), head, head.thread, number)
        return False

    def place(self, report: Node, head: Head | None, thread: str, number: int) -> None:
        """Inside the request above it, or else on its own."""
        report.category = self.name
        if self.server.hold(report, is_its_own=not head or head.counters["begin_calls"] <= 1):
            self.found = True
        else:
            self.add(report, thread, number)

    def reads(self, kind: str) -> bool:
        return kind != "dflash"

    def head(self, line: str, number: int) -> Head | None:
        """The line's counters, if it is of a kind that this dialect reads."""
        match = _HEAD.search(line)
        if not match or not self.reads(match[1]):
            return None
        calls, times = _CALLS.match(line, match.end()), _TIMES.search(line)
        if not calls or not times:
            self.damaged(number)
            return None
        printed = {f"{stage}_calls": int(text) for stage, text in zip(STAGES, calls.groups(), strict=True)}
        printed |= {f"{s}_ns": nanoseconds(text, MS) for s, text in zip(STAGES, times.groups(), strict=True)}
        printed |= {f"{what}_{unit}": int(count) for what, unit, count in _COUNTER.findall(line)}
        # The servers that pad this line keep one set of counters for all slots.
        thread = "all slots" if "  " in line[match.start() : calls.end()] else self.server.thread
        previous = self._previous.get((match[1], thread), {})
        self._previous[match[1], thread] = printed
        added = {key: value - previous.get(key, 0) for key, value in printed.items()}
        restarted = min(added.values()) < 0
        return Head(match[1], thread, number, printed if restarted else added, printed)
