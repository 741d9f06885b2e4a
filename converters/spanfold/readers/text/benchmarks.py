"""The base of dialects whose log may hold several runs of a benchmark, each with its own settings."""

from collections.abc import Mapping, Sequence
from typing import Any

from spanfold.model.tree import Node
from spanfold.readers.text.logs import Dialect


class Benchmark(Dialect):
    """Holds its trees to the end. Settings that all share are metadata, and the others go in the names."""

    def start(self) -> None:
        # As the log last stated them: `model`, `build`, `device`, `threads` and the like.
        self.settings: dict[str, Any] = {}
        self._trees: list[tuple[Node, str, int, dict[str, Any]]] = []

    def finish(self) -> None:
        """Add the run that is open."""

    def add(self, root: Node, thread: str, number: int) -> None:
        self._trees.append((root, thread, number, dict(self.settings)))

    def close(self) -> None:
        self.finish()
        if not self._trees:
            return
        each = [settings for *_, settings in self._trees]
        for key, value in each[0].items():
            if all(settings.get(key) == value for settings in each):
                self.builder.metadata.setdefault(key, value)
            elif not self.builder.rows:
                self.builder.metadata.pop(key, None)
        keys = telling(each)
        # Steps are numbered after those of the log's other programs.
        first = self.steps = max((dialect.steps for dialect in self.dialects), default=0)
        for root, thread, number, settings in self._trees:
            detail = "".join(f" {key}={settings[key]}" for key in keys if key in settings)
            for node in (root, *(child for child in root.children if child.role == "stage")):
                node.name += detail
            if root.role == "step":
                root.step = self.steps if root.step is None else first + root.step
                self.steps = max(self.steps, root.step + 1)
            root.category = self.name
            self.builder.add(root, self.builder.track(self.name, thread), f"line {number}")


def telling(runs: Sequence[Mapping[str, Any]]) -> list[str]:
    """The settings that tell runs apart, less those that follow from others, as a model's size does."""
    keys: list[str] = []
    kinds = 1
    for key in dict.fromkeys(key for settings in runs for key in settings):
        with_key = len({tuple(map(settings.get, (*keys, key))) for settings in runs})
        if with_key > kinds:
            keys, kinds = [*keys, key], with_key
    return keys
