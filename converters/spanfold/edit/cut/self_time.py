"""How much of each kept record its kept children cover, in nanoseconds or in cycles."""

from collections import defaultdict

import numpy as np

from spanfold.model.arrays import NULL, Ints
from spanfold.model.scratch_columns import Arrays, Stored
from spanfold.model.self_time import UNKNOWN, clipped, covered

_PARENTS_AT_ONCE = 1 << 18


class _Groups:
    """Starts and lengths that wait in scratch space, grouped by the row that they are about."""

    def __init__(self) -> None:
        self._arrays = Arrays()
        self.parts: dict[int, list[Stored]] = defaultdict(list)

    def add(self, rows: Ints, start: Ints, length: Ints) -> None:
        group, place = np.divmod(rows, _PARENTS_AT_ONCE)
        table = np.stack([place, start, length])
        for number in np.flatnonzero(np.bincount(group)).tolist():
            self.parts[number].append(self._arrays.put(table[:, group == number]))

    def get(self, number: int) -> Ints:
        return np.concatenate(
            [np.empty((3, 0), np.int64), *map(self._arrays.get, self.parts[number])], axis=1
        )


class Cover:
    """Siblings may come in any order, so nothing is added up before `finish`.

    `spans` takes the kept spans by their own row. `children` takes children by the row of their parent, with
    start NULL for a total and length UNKNOWN for one that is `parallel`.
    """

    def __init__(self) -> None:
        self.spans, self.children = _Groups(), _Groups()
        self._arrays = Arrays()
        self._covered: dict[int, Stored] = {}

    def finish(self) -> None:
        for number in self.children.parts:
            (parent, start, length), spans = self.children.get(number), self.spans.get(number)
            extents = np.full((2, max(parent.max(), spans[0].max(initial=0)) + 1), NULL)
            extents[:, spans[0]] = spans[1:]
            parts = length != UNKNOWN
            inside = clipped(start[parts], length[parts], *extents[:, parent[parts]])
            cover = covered(parent[parts], *inside, extents.shape[1])
            cover[parent[~parts]] = UNKNOWN
            self._covered[number] = self._arrays.put(cover[None])
        del self.spans, self.children

    def of(self, rows: Ints) -> Ints:
        cover = np.zeros(len(rows), np.int64)
        group, place = np.divmod(rows, _PARENTS_AT_ONCE)
        for number in self._covered.keys() & np.flatnonzero(np.bincount(group)).tolist():
            known = self._arrays.get(self._covered[number])[0]
            mine = (group == number) & (place < len(known))
            cover[mine] = known[place[mine]]
        return cover
