"""Measures the false alarms and misses of `spanfold trend` on seeded series, and prints a Markdown table.

    python tools/trend_errors.py [TRIALS]

If `apache-otava` is installed, it is measured on the same series, with its default settings.
"""

import importlib.util
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from spanfold.analysis.change_points import levels

# It is given the series of one profile, and gives the runs at which it finds any of them to get slower.
Finder = Callable[[np.ndarray], list[int]]

NOISES = (0.01, 0.03, 0.10)


class Scenario(NamedTuple):
    """`shape` is the first series without its noise, and `first` the run that should be named."""

    shape: list[float]
    first: int | None = None
    series: int = 1


SCENARIOS = {
    "steady": Scenario([1] * 30),
    "steady, 6 series": Scenario([1] * 30, series=6),
    "one night 50% slower": Scenario([1] * 17 + [1.5] + [1] * 12),
    "the last two nights 50% slower": Scenario([1] * 28 + [1.5] * 2),
    "15% slower for nights 11 to 20": Scenario([1] * 10 + [1.15] * 10 + [1] * 10),
    "15% slower from night 21": Scenario([1] * 20 + [1.15] * 10, 20),
    "15% slower from night 21, in 1 of 6 series": Scenario([1] * 20 + [1.15] * 10, 20, 6),
    "5% slower from night 21": Scenario([1] * 20 + [1.05] * 10, 20),
    "15% slower in the last 4 of 10": Scenario([1] * 6 + [1.15] * 4, 6),
}


def ours(series: np.ndarray) -> list[int]:
    return [at for each in series for at in levels(each, len(series)).rises]


def otava(series: np.ndarray) -> list[int]:
    """It has no notion of lasting, so a rise counts only if it finds no fall after it."""
    from otava.analysis import compute_change_points

    found = []
    for each in series:
        for point in reversed(compute_change_points(list(each))[0]):
            if point.stats.mean_2 < point.stats.mean_1:
                break
            found.append(point.index)
    return found


def errors(find: Finder, scenario: Scenario, noise: float, trials: int) -> float:
    """The share of trials with a false alarm or, if there is a slowdown, with its first run not named."""
    random, wrong = np.random.default_rng(1), 0
    for _ in range(trials):
        series = 1 + noise * random.standard_normal((scenario.series, len(scenario.shape)))
        series[0] *= scenario.shape
        found = find(series)
        wrong += bool(found) if scenario.first is None else scenario.first not in found
    return wrong / trials


def main(trials: int) -> None:
    finders = [ours, otava] if importlib.util.find_spec("otava") else [ours]
    print(
        f"| series | error | {' | '.join(f'{noise:.0%} noise' for noise in NOISES)} |\n|---|---|--:|--:|--:|"
    )
    for name, scenario in SCENARIOS.items():
        cells = (" / ".join(f"{errors(f, scenario, noise, trials):.1%}" for f in finders) for noise in NOISES)
        print(f"| {name} | {'miss' if scenario.first else 'false alarm'} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
