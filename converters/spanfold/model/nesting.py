"""Parents and self times from containment, a batch at a time.

Rows come in nesting order: by start, and the longest first among equal starts.
"""

from bisect import bisect_right

import numpy as np

from spanfold.model.arrays import INT64_MAX, NULL, Ints, Mask, run_starts
from spanfold.model.columns import BATCH_ROWS
from spanfold.model.self_time import newly_covered


def nesting_order(start: Ints, length: Ints) -> Ints:
    """The permutation into nesting order. Rows equal in both keep their order."""
    order = np.argsort(start, kind="stable")
    first = 0
    while first < len(order):  # not all at once, which would hold the starts twice
        latest = start[order[min(first + BATCH_ROWS, len(order)) - 1]]
        last = bisect_right(order, latest, first, key=start.__getitem__)
        rows, first = order[first:last], last
        opens, lengths = run_starts(start[rows]), length[rows]
        tie = np.cumsum(opens)
        disordered = np.zeros(len(rows) + 1, np.bool_)
        disordered[tie[1:][~opens[1:] & (lengths[1:] > lengths[:-1])]] = True
        moved = np.flatnonzero(disordered[tie])
        rows[moved] = rows[moved[np.lexsort((~lengths[moved], tie[moved]))]]
    return order


def by_group(group: Ints) -> Ints:
    """A stable sort of small non-negative numbers."""
    fits = group.max(initial=0) < 1 << 15  # NumPy sorts 16-bit numbers by radix
    return np.argsort(group.astype(np.int16) if fits else group, kind="stable")


def previous_at_least(values: Ints, first: Mask) -> Ints:
    """For each row, the nearest earlier row of its run with a value as large, or -1. `first` opens a run."""
    candidate = np.where(first, -1, np.arange(-1, len(values) - 1))
    return _climb(candidate, candidate, np.append(values, INT64_MAX), values)


def _climb(candidate: Ints, above: Ints, reach: Ints, end: Ints) -> Ints:
    """Move each candidate along `above` until it reaches `end`. The last of `reach` stands for no row."""
    active = np.flatnonzero(reach[candidate] < end)
    while len(active):
        moved = candidate[active] = above[candidate[active]]
        active = active[reach[moved] < end[active]]
    return candidate


class Nester:
    """Finds each row's parent: the enclosing span of its group that starts last.

    Rows are numbered from 0 across calls. Only the spans that are still open are remembered.
    """

    def __init__(self) -> None:
        self._rows = 0
        # For each open span: its row, group and end, and how far its children have covered it.
        self._open: Ints = np.empty((4, 0), np.int64)

    def feed(self, group: Ints, start: Ints, end: Ints, encloses: Mask, counts: Mask) -> tuple[Ints, Ints]:
        """Each row's parent (or -1), and how much of that parent the row is the first to cover.

        Only rows in `encloses` can be parents, and only those in `counts` cover anything.
        """
        carried, now = self._open.shape[1], start[-1]
        fresh = (np.arange(self._rows, self._rows + len(group)), group, end, np.full(len(group), NULL))
        row, group, end, reach = np.concatenate([self._open, fresh], axis=1)
        encloses = np.concatenate([np.ones(carried, np.bool_), encloses])
        self._rows += len(start)

        parent = _parents(group, end, encloses)[carried:]
        children = np.flatnonzero(counts & (parent >= 0))
        children = children[np.argsort(parent[children], kind="stable")]
        covered = np.zeros(len(start), np.int64)
        covered[children] = newly_covered(parent[children], start[children], end[carried:][children], reach)

        still_open = np.flatnonzero(encloses & (end >= now))
        self._open = np.stack([column[still_open] for column in (row, group, end, reach)])
        return np.append(row, -1)[parent], covered


def _parents(group: Ints, end: Ints, encloses: Mask) -> Ints:
    order = by_group(group)
    inner = encloses[order]
    spans, leaves = order[inner], order[~inner]
    above = previous_at_least(end[spans], run_starts(group[spans]))
    before = np.cumsum(inner)[~inner] - 1
    before[np.append(group[spans], -1)[before] != group[leaves]] = -1
    numbers = np.append(spans, -1)
    parent = np.empty(len(group), np.int64)
    parent[spans] = numbers[above]
    parent[leaves] = numbers[_climb(before, above, np.append(end[spans], INT64_MAX), end[leaves])]
    return parent
