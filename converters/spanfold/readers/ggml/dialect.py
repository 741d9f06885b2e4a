"""The base of ggml's log dialects, and which of them counts when several have timed one run."""

import enum
from collections.abc import Sequence
from typing import ClassVar

from spanfold.model.tree import Node
from spanfold.readers.ggml.graphs import OPEN_ROWS
from spanfold.readers.text.logs import Dialect

COUNT = r"\d{1,20}"


class Precedence(enum.IntEnum):
    """The dialects of one log time the same work. Wall time counts only from the last here that has any."""

    DRAFTING = enum.auto()
    RUN = enum.auto()
    RESPONSE = enum.auto()
    REQUEST = enum.auto()
    BENCHMARK = enum.auto()
    # From here on they time single ops, and not what happens between graphs.
    BACKEND_OPS = enum.auto()
    GRAPH_OPS = enum.auto()
    BATCH_OPS = enum.auto()


class GgmlDialect(Dialect):
    """Numbers its trees as steps and keeps them on a process track of its own."""

    producer = "ggml"
    process: ClassVar[str]
    precedence: ClassVar[Precedence] = Precedence.BACKEND_OPS

    wall_ns = 0
    _timed = False

    def add(self, root: Node, thread: str, number: int) -> None:
        root.category, root.role, root.step = self.name, "step", self.steps
        self.builder.add(root, self.builder.track(self.process, thread), f"line {number}")
        self.steps += 1
        if root.basis == "wall" and root.relation == "part":
            self.wall_ns += root.duration_ns or 0
        self._timed |= bool(root.duration_ns or root.cycles)

    def settle(self, found: Sequence[Dialect]) -> bool:
        if self.steps and not (self._timed or self.wall_ns):
            self.builder.notices.add(
                f"{self.name}-zero-times",
                f"every time in the {self.process} lines is 0; check that the program had its timers on",
            )
        rivals = [dialect for dialect in found if isinstance(dialect, GgmlDialect) and dialect.wall_ns]
        if self not in rivals:
            return False
        if any(rival.precedence > self.precedence for rival in rivals):
            return True
        summaries = [rival.wall_ns for rival in rivals if rival.precedence < Precedence.BACKEND_OPS]
        if self.precedence >= Precedence.BACKEND_OPS and max(summaries, default=0) > self.wall_ns:
            rest = Node("outside the timed graphs", max(summaries) - self.wall_ns, role="stage")
            rest.category, rest.args = self.name, {"derived": "the log's summary less its graphs"}
            self.builder.add(rest, self.builder.track(self.process, "rest of the run"))
        return False

    def damaged(self, number: int) -> None:
        self.notice("damaged", f"skipped a {self.process} line that is cut short or damaged", number)

    def is_full(self, rows: int, number: int) -> bool:
        """Whether an open tree of this many rows has to be closed though the log does not end it."""
        if rows >= OPEN_ROWS:
            self.notice("split", f"no {self.process} graph ends in {OPEN_ROWS:,} rows; split here", number)
        return rows >= OPEN_ROWS
