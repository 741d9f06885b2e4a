"""The self time that its kept children leave each kept record, in nanoseconds or in cycles."""

from collections import defaultdict

import numpy as np

from spanfold.model.arrays import NULL, Ints
from spanfold.model.scratch_columns import Arrays, Stored
from spanfold.model.self_time import UNKNOWN, clipped, covered, remainder

_PARENTS_AT_ONCE = 1 << 18


class _Groups:
    """Figures that wait in scratch space, grouped by the row that they are about."""

    def __init__(self, figures: int) -> None:
        self._arrays, self._empty = Arrays(), np.empty((1 + figures, 0), np.int64)
        self.parts: dict[int, list[Stored]] = defaultdict(list)

    def add(self, rows: Ints, *figures: Ints) -> None:
        group, place = np.divmod(rows, _PARENTS_AT_ONCE)
        table = np.stack([place, *figures])
        for number in np.flatnonzero(np.bincount(group)).tolist():
            self.parts[number].append(self._arrays.put(table[:, group == number]))

    def get(self, number: int) -> Ints:
        return np.concatenate([self._empty, *map(self._arrays.get, self.parts[number])], axis=1)


class SelfTimes:
    """Siblings may come in any order, so nothing is added up before `finish`. A total's start is NULL.

    `records` takes the start, length and earlier self time of kept records, by their own row. `children`
    takes starts and lengths by the row of their parent, with length UNKNOWN for one that is `parallel`.
    """

    def __init__(self) -> None:
        self.records, self.children = _Groups(3), _Groups(2)
        self._arrays = Arrays()
        self._times: dict[int, Stored] = {}

    def finish(self, rows: int) -> Ints:
        """Returns the rows that had a self time, and whose parts now add up to more than they do."""
        exceeded = [np.empty(0, np.int64)]
        for number in self.records.parts:
            first, records = number * _PARENTS_AT_ONCE, self.records.get(number)
            table = np.full((3, min(rows - first, _PARENTS_AT_ONCE)), NULL)
            table[:, records[0]] = records[1:]
            whole, earlier = table[1:]
            parent, start, length = self.children.get(number)
            parts = length != UNKNOWN
            inside = clipped(start[parts], length[parts], *table[:2, parent[parts]])
            cover = covered(parent[parts], *inside, len(whole))
            cover[parent[~parts]] = UNKNOWN
            self._times[number] = self._arrays.put(remainder(whole, cover)[None])
            exceeded.append(first + np.flatnonzero((cover > whole) & (earlier != NULL)))
        del self.records, self.children
        return np.concatenate(exceeded)

    def of(self, rows: Ints) -> Ints:
        times = np.full(len(rows), NULL)
        group, place = np.divmod(rows, _PARENTS_AT_ONCE)
        for number in self._times.keys() & np.flatnonzero(np.bincount(group)).tolist():
            times[group == number] = self._arrays.get(self._times[number])[0][place[group == number]]
        return times
