"""How much of each kept record its kept children cover, in nanoseconds or in cycles."""

from collections import defaultdict

import numpy as np

from spanfold.analysis.cut.scratch_arrays import ScratchArrays, Stored
from spanfold.model.arrays import NULL, Ints, run_starts

# The length that stands for a `parallel` child, and the cover of its parent.
UNKNOWN = -1
_PARENTS_AT_ONCE = 1 << 18


class Cover:
    """Children wait in scratch space, grouped by parent, since siblings may come in any order."""

    def __init__(self) -> None:
        self._arrays = ScratchArrays()
        self._waiting: dict[int, list[Stored]] = defaultdict(list)
        self._covered: dict[int, Stored] = {}

    def add(self, parent: Ints, start: Ints, length: Ints) -> None:
        """Children, by the row of their parent. A total's start is NULL."""
        children, group = np.stack([parent, start, length]), parent // _PARENTS_AT_ONCE
        for number in np.flatnonzero(np.bincount(group)).tolist():
            self._waiting[number].append(self._arrays.put(children[:, group == number]))

    def finish(self) -> None:
        waiting, self._arrays = self._arrays, ScratchArrays()
        for number, parts in self._waiting.items():
            parent, start, length = np.concatenate([waiting.get(part) for part in parts], axis=1)
            self._covered[number] = self._arrays.put(_covered(parent % _PARENTS_AT_ONCE, start, length)[None])

    def of(self, rows: Ints) -> Ints:
        covered = np.zeros(len(rows), np.int64)
        group, place = np.divmod(rows, _PARENTS_AT_ONCE)
        for number in self._covered.keys() & np.flatnonzero(np.bincount(group)).tolist():
            known = self._arrays.get(self._covered[number])[0]
            mine = (group == number) & (place < len(known))
            covered[mine] = known[place[mine]]
        return covered


def _covered(parent: Ints, start: Ints, length: Ints) -> Ints:
    """For each parent, the sum of its totals and the union of its spans."""
    covered = np.zeros(int(parent.max()) + 1, np.int64)
    totals, spans = (start == NULL) & (length > 0), (start != NULL) & (length > 0)
    np.add.at(covered, parent[totals], length[totals])
    unknown = parent[length == UNKNOWN]
    parent, start, end = parent[spans], start[spans], start[spans] + length[spans]
    # A union depends only on the starts and on the ends, so each may be sorted apart from the other.
    order = np.lexsort((start, parent))
    parent, start, end = parent[order], start[order], end[np.lexsort((end, parent))]
    begin = np.where(run_starts(parent), start, np.maximum(start, np.roll(end, 1)))
    np.add.at(covered, parent, end - begin)
    covered[unknown] = UNKNOWN
    return covered
