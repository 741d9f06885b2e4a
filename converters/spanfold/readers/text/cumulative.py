"""Tells whether a series of counters was reset after each reading, or holds the sums so far.

Growth alone is no proof, as a sweep of larger prompts grows too. A timer that stands exactly still while
others grow is: two measurements would differ.
"""

from collections.abc import Callable
from typing import Literal

from spanfold.model.tree import TreeBuilder
from spanfold.readers.input import AmbiguousError

# How a reading differs from the one before it.
#   new       It has none before it, or is of another run.
#   fell      A counter is lower.
#   measured  A time is higher though its count is not, so it was measured anew.
#   same      Nothing changed.
#   grew      Some counters are higher.
#   resumed   Some are higher, and a timer stands exactly still.
Change = Literal["new", "fell", "measured", "same", "grew", "resumed"]

# Adds a reading to the profile, once it is told whether to subtract the one before.
Reading = Callable[[bool], None]

_MOST_HELD = 100


class Readings:
    """Holds readings until it is known what they are.

    `cumulative` is the user's word, if given. A timer must stand still `proofs` times to rule out chance.
    """

    def __init__(self, builder: TreeBuilder, cumulative: bool | None, proofs: int) -> None:
        self._builder, self._cumulative, self._proofs = builder, cumulative, proofs
        self._held: list[tuple[Reading, str]] = []
        self._rises = self._proven = 0
        self._is_reset = False

    def add(self, reading: Reading, change: Change, place: str) -> None:
        if self._cumulative is not None:
            reading(self._cumulative and change not in ("new", "fell"))
        elif change in ("new", "fell", "measured"):
            self._is_reset |= change != "new"
            self.settle()
            self._rises = self._proven = 0
            reading(False)
        else:
            self._held.append((reading, place))
            self._rises += change != "same"
            self._proven += change == "resumed"
            if self._proven >= self._proofs or len(self._held) >= _MOST_HELD:
                self.settle()

    def settle(self) -> None:
        """Pass on the readings that are held."""
        held, self._held = self._held, []
        is_cumulative = self._proven >= self._proofs
        if held and self._rises > 1 and not (is_cumulative or self._is_reset):
            raise AmbiguousError(
                f"{self._builder.name}: {held[0][1]}: the counters only grow, as they do if they were never "
                "reset and also if the work grew; pass --cumulative to take differences, or --no-cumulative "
                "to read them as they are (cumulative=True or False in Python)"
            )
        for reading, place in held:
            if is_cumulative:
                cause = (
                    "a timer stands still while others grow, so the counters were never reset; each step is "
                    "what was added since the last (--no-cumulative reads them as they are)"
                )
                self._builder.notices.add("cumulative-counters", cause, place)
            reading(is_cumulative)

    @property
    def is_in_doubt(self) -> bool:
        """Whether two readings that grew were passed on as they are."""
        return self._rises == 1 and self._proven < self._proofs and not self._is_reset
