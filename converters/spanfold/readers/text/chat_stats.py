"""The `eval count`, `eval duration` and `eval rate` lines after a chat's reply.

Ollama prints them, below a total and a load time. KTransformers prints the same six, in plain seconds.
"""

import re
from dataclasses import dataclass, field
from typing import ClassVar

from spanfold.readers.text.logs import Dialect
from spanfold.readers.text.numbers import MS, NS, NUMBER, US, S, nanoseconds

_LABEL = re.compile(r"(?<![\w-])(prompt\seval|eval|total|load)\s(count|cached|duration|rate):\s*")
_COUNT = re.compile(r"(\d{1,18})\s*token")
_RATE = re.compile(rf"(?:{NUMBER}|\+inf)\s*token")
# As Go prints a duration: `1h2m3.5s`, `480.25ms`, `12µs`.
_DURATION = re.compile(rf"(?:(\d{{1,9}})h)?(?:(\d{{1,9}})m(?=\d))?({NUMBER})\s*([mnuµμ]?)s\b")
_UNITS = {"": S, "m": MS, "n": NS}
_RANK = re.compile(r"\[rank:\s?(\d{1,9})\]")
_ORDER = ("total", "load", "prompt eval", "eval")


@dataclass
class ChatStats:
    line: int
    rank: int | None
    # By label: total, load, prompt eval or eval.
    times: dict[str, int] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    # How many of the prompt's tokens were not evaluated.
    cached: int = 0
    # The label and figure of each line, and whether it could be read.
    lines: dict[tuple[str, str], bool] = field(default_factory=dict)
    has_other_units: bool = False

    @property
    def has_eval(self) -> bool:
        return any(label.endswith("eval") for label, _ in self.lines)

    @property
    def is_ollama(self) -> bool:
        """Any program may log a `total duration:`, so that alone is not enough."""
        both = {"total", "load"} <= self.times.keys()
        return both or (self.has_eval and bool(self.times.keys() & {"total", "load"} or self.has_other_units))

    @property
    def is_damaged(self) -> bool:
        return not all(self.lines.values())


class ChatDialect(Dialect):
    """Gathers the lines of each reply. On NPUs each rank prints its own, mixed with the others'."""

    markers: ClassVar[tuple[str, ...]] = ("count:", "duration:", "rate:", "cached:")

    def start(self) -> None:
        self._open: dict[int | None, ChatStats] = {}

    def take(self, reply: ChatStats) -> None:
        raise NotImplementedError

    def feed(self, line: str, number: int) -> bool:
        line = line.lower()
        if not (found := _LABEL.search(line)):
            return False
        label, figure = key = " ".join(found[1].split()), found[2]
        if not label.endswith("eval") and figure != "duration":
            return False
        rank = int(prefix[1]) if (prefix := _RANK.search(line)) else None
        reply = self._open.get(rank)
        if reply and (
            key in reply.lines or _ORDER.index(label) < _ORDER.index(next(reversed(reply.lines))[0])
        ):
            self.take(self._open.pop(rank))
        reply = self._open.setdefault(rank, ChatStats(number, rank))
        value = {"duration": _DURATION, "rate": _RATE}.get(figure, _COUNT).match(line, found.end())
        reply.lines[key] = bool(value)
        if value and figure == "count":
            reply.counts[label] = int(value[1])
        elif value and figure == "cached":
            reply.cached = int(value[1])
        elif value and figure == "duration":
            hours, minutes, rest, unit = value.groups()
            whole = (int(hours or 0) * 60 + int(minutes or 0)) * 60 * S
            reply.times[label] = whole + nanoseconds(rest, _UNITS.get(unit, US))
            reply.has_other_units |= label.endswith("eval") and bool(hours or minutes or unit)
        if key == ("eval", "rate"):
            self.take(self._open.pop(rank))
        return False

    def close(self) -> None:
        for rank in list(self._open):
            self.take(self._open.pop(rank))
