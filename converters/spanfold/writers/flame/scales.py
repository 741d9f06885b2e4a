"""How long each kind of measure is drawn, and the words that say so."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from spanfold.model.arrays import INT64_MAX, integers, is_any
from spanfold.model.profile import Profile, scan

_BASES: dict[str | None, str] = {"cpu": "CPU time", "predicted": "predicted"}
# A score is counted in this many parts of a drawn nanosecond, so that rounding does not build up.
_SCORE_PARTS = 10**6


class Scale(NamedTuple):
    """`per` of a measure are drawn as `ns` nanoseconds. Only records on equal scales share a lane."""

    words: str
    ns: int = 1
    per: int = 1
    # Whether the viewer's ruler is true of it.
    is_time: bool = True

    def drawn(self, amount: int) -> int:
        return (2 * amount * self.ns + self.per) // (2 * self.per)


TIME = Scale("")
NO_LENGTH = Scale("no duration")


class Scales:
    def __init__(self, profile: Profile, clock_mhz: float | None) -> None:
        self._rates = {source.id: source.clock_mhz for source in profile.header.sources}
        self._given_rate = clock_mhz
        self._times = {basis: Scale(words) for basis, words in _BASES.items()}
        self._cycles: dict[tuple[str, str | None], Scale] = {}
        self.first_cycle: dict[str, int] = {}
        largest = 0.0
        for batch in scan(profile, ["source_id", "start_cycle", "cost"]):
            costs = batch["cost"]
            largest = max(largest, pc.max(costs.filter(pc.is_finite(costs))).as_py() or 0)
            if batch["start_cycle"].null_count < batch.num_rows:
                cycles = integers(batch["start_cycle"], INT64_MAX)
                for source in batch["source_id"].dictionary.to_pylist():
                    first = self.first_cycle.get(source, INT64_MAX)
                    rows = is_any(batch["source_id"], source)
                    self.first_cycle[source] = int(np.min(cycles, initial=first, where=rows))
        # A score has no natural length. The largest is drawn between 0.1 and 1 s long.
        self._score_power = 9 - math.ceil(math.log10(largest)) if largest else 0
        self._score_parts = Fraction(10) ** self._score_power * _SCORE_PARTS

    def of_total(
        self,
        source: str,
        basis: str | None,
        ns: int | None,
        cycles: int | None,
        cost: float | None,
        cost_unit: str | None,
    ) -> tuple[Scale, int]:
        """The scale of a total's best measure, and its amount on that scale."""
        if ns is not None and ns >= 0:
            return self._times.get(basis, TIME), ns
        if cycles is not None and cycles >= 0:
            return self.of_cycles(source, basis), cycles
        if cost is not None and 0 <= cost < math.inf:
            words = f"predicted score, not a time, 1 {cost_unit or 'unit'} as {_power(self._score_power)}"
            return Scale(words, 1, _SCORE_PARTS, False), round(Fraction(cost) * self._score_parts)
        return NO_LENGTH, 0

    def of_cycles(self, source: str, basis: str | None = None) -> Scale:
        if (source, basis) not in self._cycles:
            rate = self._given_rate or self._rates.get(source) or 0
            words, ratio = "1 cycle as 1 ns", Fraction(1)
            if 0 < rate < math.inf:
                words, ratio = f"cycles at {rate:.10g} MHz", 1000 / Fraction(str(rate))
            words = f"{_BASES[basis]}, {words}" if basis in _BASES else words
            self._cycles[source, basis] = Scale(words, *ratio.as_integer_ratio(), False)
        return self._cycles[source, basis]


def _power(exponent: int) -> str:
    """Ten to this power, in nanoseconds, as people write it."""
    if not 0 <= exponent < 12:
        return f"1e{exponent} ns"
    return f"{10 ** (exponent % 3)} {('ns', 'us', 'ms', 's')[exponent // 3]}"
