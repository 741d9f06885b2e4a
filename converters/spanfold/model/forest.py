"""Rows that name their parents: finding the rows, their cycles and their order, without recursion.

Here a parent is a row number, or -1 at a root.
"""

from collections.abc import Callable, Iterable

import numpy as np

from spanfold.model.arrays import NULL, Ints, Mask, find, run_starts

_RUN_ROWS, _ROUNDS = 1 << 13, 8


class Keys:
    """Finds rows by (source, id). Sources are numbers from 0."""

    def __init__(self, source: Ints, ids: Ints) -> None:
        self._source = source
        ordered = np.sort(ids)
        self._ids = ordered[run_starts(ordered)]
        keys = self._packed(source, ids)
        # The rows by source, then by id.
        self.order: Ints = np.argsort(keys, kind="stable")
        self._keys = keys[self.order]

    def _packed(self, source: Ints, ids: Ints) -> Ints:
        place = find(self._ids, ids)
        return np.where(place < 0, -1, source.astype(np.int64) * len(self._ids) + place)

    def repeated(self) -> Mask:
        """The rows whose key an earlier row has."""
        repeats = np.zeros(len(self.order), np.bool_)
        repeats[self.order] = ~run_starts(self._keys)
        return repeats

    def rows_of(self, ids: Ints) -> Ints:
        """For each row, the row of the same source that `ids` names, or -1."""
        rows, asked = np.full(len(ids), -1), np.flatnonzero(ids != NULL)
        place = find(self._keys, self._packed(self._source[asked], ids[asked]))
        rows[asked] = np.where(place < 0, -1, self.order[place])
        return rows


def nearest(parent: Ints, wanted: Mask) -> Ints:
    """For each row, itself if it is wanted, else its closest wanted ancestor, else -1."""
    if not wanted.any():
        return np.full(len(parent), -1, np.int32)
    found = parent.astype(np.int32)
    np.copyto(found, np.arange(len(parent), dtype=np.int32), where=wanted)
    settled = np.append(wanted, True)

    def climb(rows: Ints) -> Ints:
        rows = rows[~settled[found[rows]]]
        found[rows] = found[found[rows]]
        return np.asarray(rows)

    until_done(len(parent), climb)
    return found


def until_done(count: int, climb: Callable[[Ints], Ints]) -> None:
    """Call `climb`, which doubles the distance that rows have climbed and returns those that moved.

    Parents mostly come first, so a short run of rows soon reaches those that are done.
    """

    def climbed(rows: Ints) -> Ints:
        for _ in range(_ROUNDS):
            rows = climb(rows) if len(rows) else rows
        return rows

    starts = range(0, count, _RUN_ROWS)
    runs: Iterable[Ints] = (np.arange(first, min(first + _RUN_ROWS, count)) for first in starts)
    while runs := [left for rows in runs if len(left := climbed(rows))]:
        pass


def skipping(parent: Ints, kept: Mask) -> Ints:
    """Each row's closest ancestor in `kept`, or -1."""
    if np.append(kept, True)[parent].all():
        return parent
    return np.where(parent < 0, -1, nearest(parent, kept)[parent])


def on_cycles(parent: Ints) -> Mask:
    """The rows that are their own ancestors."""
    above, active = parent.copy(), np.flatnonzero(parent >= 0)
    for _ in range(len(parent).bit_length()):  # each round doubles the distance climbed
        above[active] = above[above[active]]
        active = active[above[active] >= 0]
    cyclic = np.zeros(len(parent), np.bool_)
    cyclic[above[active]] = True
    return cyclic


def parents_first(parent: Ints, order: Ints) -> bool:
    """Whether `order` has every row after its parent."""
    place = np.full(len(parent) + 1, -1)
    place[order] = np.arange(len(order))
    return bool((place[parent] < place[:-1]).all())


def depth_first(parent: Ints, order: Ints) -> Ints:
    """Every row followed by its descendants, with siblings as `order` has them."""
    count = len(parent)
    family = order[np.argsort(parent[order], kind="stable")]
    above, eldest = parent[family], run_starts(parent[family])
    # A walk enters row r at stop r and leaves it at stop count + r. The last stop is its end.
    end = 2 * count
    following = np.append(np.arange(count, end), np.full(count + 1, end))
    following[above[eldest & (above >= 0)]] = family[eldest & (above >= 0)]
    upward = np.where(above < 0, end, count + above)
    following[count + family] = np.where(np.roll(eldest, -1), upward, np.roll(family, -1))
    to_go = np.append(np.ones(end, np.int64), 0)
    for _ in range(end.bit_length()):
        to_go, following = to_go + to_go[following], following[following]
    return np.argsort(-to_go[:count])
