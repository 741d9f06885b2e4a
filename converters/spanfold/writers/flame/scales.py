"""How long each kind of measure is drawn, and the words that say so."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from spanfold.model.arrays import INT64_MAX, Ints, integers
from spanfold.model.columns import source_runs
from spanfold.model.profile import Profile, scan
from spanfold.trees.labels import classes
from spanfold.trees.records import Records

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

    def drawn(self, amounts: Ints) -> Ints:
        """Rounded to nanoseconds. They are Python's integers where 64 bits might not do."""
        if self.ns == self.per:
            return amounts
        if 2 * (int(amounts.max(initial=0)) + 1) * self.ns + 2 * self.per > INT64_MAX:
            amounts = amounts.astype(object)
        return (2 * amounts * self.ns + self.per) // (2 * self.per)


NO_LENGTH = Scale("no duration")


class Scales:
    def __init__(self, profile: Profile, clock_mhz: float | None) -> None:
        self._rates = {source.id: source.clock_mhz for source in profile.header.sources}
        self._given_rate = clock_mhz
        self.first_cycle: dict[str, int] = {}
        largest = 0.0
        for batch in scan(profile, ["source_id", "start_cycle", "cost"]):
            costs = batch["cost"]
            largest = max(largest, pc.max(costs.filter(pc.is_finite(costs))).as_py() or 0)
            cycles = integers(batch["start_cycle"], INT64_MAX)
            for source, run in source_runs(batch):
                earliest = self.first_cycle.get(source, INT64_MAX)
                self.first_cycle[source] = int(cycles[run].min(initial=earliest))
        # A score has no natural length. The largest is drawn between 0.1 and 1 s long.
        self._score_power = 9 - math.ceil(math.log10(largest)) if largest else 0

    def of_totals(self, totals: Records) -> tuple[list[Scale], Ints, Ints]:
        """The scales in use, and for each total's best measure the number of its scale and its amount."""
        ns, cycles, cost = map(totals.column, ("duration_ns", "cycles", "cost"))
        measure = np.select([ns >= 0, cycles >= 0, (cost >= 0) & (cost < math.inf)], [0, 1, 2], 3)
        amount = np.select([measure == 0, measure == 1], [ns, cycles], 0)
        if len(scored := np.flatnonzero(measure == 2)):
            half = self._score_power // 2  # in two steps, as ten to the whole power may be no float
            drawn = cost[scored] * 10.0**half * 10.0 ** (self._score_power - half)
            amount[scored] = np.rint(drawn * _SCORE_PARTS)
        keys = [totals.labels(name) for name in ("source_id", "basis", "cost_unit")]
        codes, example = classes(measure, *(key.codes for key in keys))
        scales = map(self._of_total, measure[example], *(key.take(example).tolist() for key in keys))
        used = {NO_LENGTH: 0}
        numbers = np.array([used.setdefault(scale, len(used)) for scale in scales], np.int32)
        return list(used), numbers[codes], amount

    def _of_total(self, measure: int, source: str, basis: str | None, cost_unit: str | None) -> Scale:
        if measure < 2:
            return self.of_cycles(source, basis) if measure else Scale(_BASES.get(basis, ""))
        words = f"predicted score, not a time, 1 {cost_unit or 'unit'} as {_power(self._score_power)}"
        return Scale(words, 1, _SCORE_PARTS, False) if measure == 2 else NO_LENGTH

    def of_cycles(self, source: str, basis: str | None = None) -> Scale:
        rate = self._given_rate or self._rates.get(source) or 0
        words, ratio = "1 cycle as 1 ns", Fraction(1)
        if 0 < rate < math.inf:
            words, ratio = f"cycles at {rate:.10g} MHz", 1000 / Fraction(str(rate))
        words = f"{_BASES[basis]}, {words}" if basis in _BASES else words
        return Scale(words, *ratio.as_integer_ratio(), False)


def _power(exponent: int) -> str:
    """Ten to this power, in nanoseconds, as people write it."""
    if not 0 <= exponent < 12:
        return f"1e{exponent} ns"
    return f"{10 ** (exponent % 3)} {('ns', 'us', 'ms', 's')[exponent // 3]}"
