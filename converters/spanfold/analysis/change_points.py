"""Where a series of positive amounts changes its level. docs/datasets.md gives the method and its errors."""

import math
from itertools import pairwise
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from spanfold.model.arrays import Mask
from spanfold.trees.records import Floats

# A level holds for at least this many points.
_SHORTEST = 3
FEWEST = 2 * _SHORTEST
# The chance of a false alarm that all the series of one question share.
_FALSE_ALARMS = 0.02
# No smaller change counts, however steady the series. It also bounds the noise from below.
_SMALLEST = 0.01
_LEAST_NOISE = _SMALLEST / 10
# In standard deviations of the noise: how far an outlier lies, and what a split must show to be tested.
_OUTLYING, _WORTH_TESTING = 3.5, 2.5


class Levels(NamedTuple):
    """The median of the stretch that each point is in, and the points at which a lasting rise begins."""

    level: Floats
    is_outlier: Mask
    rises: list[int]


def levels(amounts: Floats, series: int = 1) -> Levels:
    """`series` is how many are searched together. A rise lasts if no later level undoes it."""
    if len(amounts) < FEWEST:
        return Levels(np.full(len(amounts), np.median(amounts)), np.zeros(len(amounts), np.bool_), [])
    logs = np.log(amounts)
    noise = max(float(np.median(np.abs(np.diff(logs)))) / 0.954, _LEAST_NOISE)
    is_outlier = _outliers(logs, noise)
    kept = np.flatnonzero(~is_outlier)
    # Bonferroni's correction, for each place in each series at which a change could be.
    least = -NormalDist().inv_cdf(_FALSE_ALARMS / series / (len(amounts) - FEWEST + 1))
    parts = _merged(_split(logs[kept], noise), least)
    starts = [0, *kept[np.cumsum([len(part) for part in parts[:-1]], dtype=int)].tolist()]
    for at, (before, after) in enumerate(pairwise(map(np.mean, parts)), 1):
        # The running median lags at a change, so the first point of a level can seem to be an outlier.
        if is_outlier[starts[at] - 1] and 2 * abs(logs[starts[at] - 1] - after) < abs(after - before):
            starts[at] -= 1
            is_outlier[starts[at]] = False
    level = [
        np.full(end - start, np.median(amounts[start:end])) for start, end in pairwise([*starts, len(logs)])
    ]
    rises = [
        starts[at]
        for at in range(1, len(parts))
        if all(_is_above(parts[at - 1], later, least) for later in parts[at:])
    ]
    return Levels(np.concatenate(level), is_outlier, rises)


def _outliers(logs: Floats, noise: float) -> Mask:
    """Hampel's filter. If many points lie far from the running median, they are the series' own noise."""
    medians = np.median(sliding_window_view(logs, FEWEST - 1), axis=1)
    distance = np.abs(logs - np.pad(medians, _SHORTEST - 1, "edge"))
    furthest = np.argsort(-distance)[: _SHORTEST - 1 + len(logs) // 15]
    return np.isin(np.arange(len(logs)), furthest) & (distance > max(_OUTLYING * noise, _SMALLEST))


def _split(logs: Floats, noise: float) -> list[Floats]:
    """Binary segmentation: each part is split where its CUSUM statistic is largest."""
    parts, pending = [], [logs]
    while pending:
        part = pending.pop()
        left = np.arange(_SHORTEST, len(part) - _SHORTEST + 1)
        cusum = np.abs(np.cumsum(part - part.mean())[left - 1]) / np.sqrt(left * (1 - left / len(part)))
        if cusum.max(initial=0) > _WORTH_TESTING * noise:
            pending += np.split(part, [left[cusum.argmax()]])[::-1]
        else:
            parts.append(part)
    return parts


def _merged(parts: list[Floats], least: float) -> list[Floats]:
    """The neighbours that differ least are joined, until all differ by `least`."""
    scores = [abs(_rise(*pair)) for pair in pairwise(parts)]
    while min(scores, default=least) < least:
        at = scores.index(min(scores))
        parts[at : at + 2] = [np.concatenate(parts[at : at + 2])]
        first = max(at - 1, 0)
        scores[first : at + 2] = [abs(_rise(*pair)) for pair in pairwise(parts[first : at + 2])]
    return parts


def _is_above(before: Floats, after: Floats, least: float) -> bool:
    """Enough points must be nearer to the new level, or two high ones could carry an ordinary third."""
    return _rise(before, after) >= least and np.sum(2 * after > before.mean() + after.mean()) >= _SHORTEST


def _rise(before: Floats, after: Floats) -> float:
    """Student's t for two samples, as a normal score by Wallace's approximation."""
    step, freedom = after.mean() - before.mean(), len(before) + len(after) - 2
    if abs(step) < math.log1p(_SMALLEST):
        return 0
    variance = max((before.var() * len(before) + after.var() * len(after)) / freedom, _LEAST_NOISE**2)
    squared = step**2 / variance / (1 / len(before) + 1 / len(after))
    return math.copysign(math.sqrt((freedom - 0.5) * math.log1p(squared / freedom)), step)
