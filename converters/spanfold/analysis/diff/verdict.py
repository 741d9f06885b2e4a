"""What the gate compared, and its outcome in words."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

ELAPSED = "elapsed time"
# A smaller change is called none.
_NOTICEABLE = 0.01


class Figure(NamedTuple):
    """The median of some steps, and the range between the shortest and the longest as a fraction of it."""

    value: float
    spread: float | None = None
    samples: int | None = None
    mean: float | None = None


class Check(NamedTuple):
    what: str
    unit: str
    base: Figure
    new: Figure

    @property
    def change(self) -> float:
        """As a fraction of the base."""
        grown = self.new.value - self.base.value
        return grown / self.base.value if self.base.value else math.inf if grown else 0.0

    @property
    def word(self) -> str:
        return "the same" if abs(self.change) < _NOTICEABLE else "slower" if self.change > 0 else "faster"

    @property
    def may_be_noise(self) -> bool:
        return abs(self.change) < min(self.base.spread or 0, self.new.spread or 0)

    def __str__(self) -> str:
        if math.isinf(self.change):
            return f"{self.what} grew from 0"
        return f"{self.what} {'fell' if self.change < 0 else 'grew'} by {abs(self.change):.2%}"


@dataclass(frozen=True)
class Verdict:
    """`rule` says what was compared, and `obstacle` why that settles nothing. By shares there is no check."""

    rule: str
    checks: list[Check] = field(default_factory=list)
    obstacle: str | None = None
    caveats: list[str] = field(default_factory=list)
    # Of sums where the new profile holds less work: its device work, had it held as much as the base.
    scaled: Check | None = None

    @property
    def elapsed(self) -> Check | None:
        return next((each for each in self.checks if ELAPSED in each.what), None)

    @property
    def headline(self) -> str:
        """It begins with "Slower", "Faster", "About the same" or "Cannot judge"."""
        return " ".join([self._outcome(), *self.caveats])

    def _outcome(self) -> str:
        ordered = sorted(self.checks, key=lambda each: -abs(each.change))
        ordered.sort(key=lambda each: ELAPSED not in each.what)
        slower, faster = (next((c for c in ordered if c.word == word), None) for word in ("slower", "faster"))
        if self.obstacle and slower:
            return f"Slower: {slower}. The rest cannot be judged: {self.obstacle}."
        if self.obstacle or not self.checks:
            return f"Cannot judge which is faster: {self.obstacle or 'only shares can be compared'}."
        if slower and faster:
            return f"Slower in part and faster in part: {slower}, and {faster}."
        if changed := slower or faster:
            noise = ", which is within the spread between steps" * changed.may_be_noise
            return f"{changed.word.capitalize()}: {changed}{noise}."
        return f"About the same: nothing changed by {_NOTICEABLE:.0%}."
