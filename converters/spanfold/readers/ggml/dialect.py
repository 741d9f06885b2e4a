"""The base of ggml's log dialects."""

from typing import ClassVar

from spanfold.model.tree import Node, TreeBuilder
from spanfold.readers.ggml.graphs import OPEN_ROWS
from spanfold.readers.input import Input, Options
from spanfold.readers.logs import Dialect

COUNT = r"\d{1,20}"


class GgmlDialect(Dialect):
    """Numbers its trees as steps and keeps them on a process track of its own."""

    producer = "ggml"
    process: ClassVar[str]

    def __init__(self, source: Input, builder: TreeBuilder, options: Options) -> None:
        super().__init__(source, builder, options)
        self.steps = 0
        self.start()

    def start(self) -> None:
        """Set up the dialect's own state."""

    def add(self, root: Node, thread: str, number: int) -> None:
        root.category, root.role, root.step = self.name, "step", self.steps
        self.builder.add(root, self.builder.track(self.process, thread), f"line {number}")
        self.steps += 1

    def notice(self, code: str, message: str, number: int) -> None:
        self.builder.notices.add(f"{self.name}-{code}", message, f"line {number}")

    def damaged(self, number: int) -> None:
        self.notice("damaged", f"skipped a {self.process} line that is cut short or damaged", number)

    def is_full(self, rows: int, number: int) -> bool:
        """Whether an open tree of this many rows has to be closed though the log does not end it."""
        if rows >= OPEN_ROWS:
            self.notice("split", f"no {self.process} graph ends in {OPEN_ROWS:,} rows; split here", number)
        return rows >= OPEN_ROWS
