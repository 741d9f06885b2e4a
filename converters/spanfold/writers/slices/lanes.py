"""Gives each slice a lane of its track in which it nests properly.

Perfetto corrupts or drops slices that cross on one track, or that nest deeper than 512. Most slices stay in
their track's main lanes, one for each DEPTH levels; a slice that would cross another there, or seem to be
the child of one that it is not, goes to a side lane.
"""

import heapq
from collections import defaultdict
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from spanfold.model.arrays import INT64_MAX, NULL, Ints, Mask, integers, is_any, run_starts, valid
from spanfold.model.devices import on_device
from spanfold.model.nesting import by_group, nesting_order, previous_at_least

COLUMNS = ("kind", "parent_id", "role", "basis", "duration_ns")
DEPTH = 400
_CAREFUL_ROUNDS = 3
_MOST_ROUNDS = 8


class Lanes:
    """Lanes are numbered from 0 across all tracks, and `tracks` has the track of each."""

    def __init__(self, track_count: int) -> None:
        self.tracks: list[int] = []
        self._main: dict[int, dict[int, int]] = defaultdict(dict)
        self._side: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self._latest = np.full(track_count, NULL)
        # The track, start and end of each open slice in a main lane, and whether it can hold others.
        self._open: Ints = np.empty((4, 0), np.int64)

    def assign(self, batch: pa.RecordBatch, drawn: Mask, track: Ints, start: Ints) -> tuple[Ints, Ints, Ints]:
        """The `drawn` rows in nesting order, and the end and lane of each."""
        is_span = is_any(batch["kind"], "span")
        duration = np.where(is_span, integers(batch["duration_ns"]), 0)
        end = np.where(duration == NULL, INT64_MAX, start + np.maximum(duration, 0))
        rows = np.flatnonzero(drawn)
        rows = rows[nesting_order(start[rows], np.where(duration == NULL, INT64_MAX, duration)[rows])]
        holds = is_span & ~on_device(batch)
        is_root = ~valid(batch["parent_id"])
        return rows, end[rows], self._lanes(track[rows], start[rows], end[rows], holds[rows], is_root[rows])

    def _lanes(self, track: Ints, start: Ints, end: Ints, holds: Mask, is_root: Mask) -> Ints:
        # Rows that go back in time may cross forgotten slices, so their tracks get new main lanes.
        afresh = np.unique(track[start < self._latest[track]])
        self._open = self._open[:, ~np.isin(self._open[0], afresh)]
        self._latest[afresh] = NULL
        for each in afresh.tolist():
            self._main[each].clear()
        np.maximum.at(self._latest, track, start)
        carried = self._open.shape[1]
        slices = np.concatenate([self._open, (track, start, end, holds)], axis=1)
        is_root = np.concatenate([np.zeros(carried, np.bool_), is_root])
        kept, parent = _nested(slices, is_root, carried)

        lane = np.full(slices.shape[1], -1)
        keys = slices[0][kept], from_root(parent, parent >= 0) // DEPTH
        first = run_starts(*keys)
        main = list(map(self._main_lane, *(key[first].tolist() for key in keys)))
        lane[kept] = np.array(main, np.int64)[np.cumsum(first) - 1]
        aside = np.flatnonzero(lane < 0)
        lane[aside] = [self._side_lane(*row) for row in slices[:3, aside].T.tolist()]
        self._open = slices[:, kept[slices[2][kept] > self._latest[slices[0][kept]]]]
        return lane[carried:]

    def _new_lane(self, track: int) -> int:
        self.tracks.append(track)
        return len(self.tracks) - 1

    def _main_lane(self, track: int, tier: int) -> int:
        if tier not in self._main[track]:
            self._main[track][tier] = self._new_lane(track)
        return self._main[track][tier]

    def _side_lane(self, track: int, start: int, end: int) -> int:
        busy_until = self._side[track]
        is_free = busy_until and busy_until[0][0] < start
        lane = heapq.heappop(busy_until)[1] if is_free else self._new_lane(track)
        heapq.heappush(busy_until, (end, lane))
        return lane


def _nested(slices: Ints, is_root: Mask, carried: int) -> tuple[Ints, Ints]:
    """The slices that stay in the main lanes, by track, and the place of each one's parent among them."""
    kept = by_group(slices[0])
    for attempt in range(_MOST_ROUNDS + 1):
        track, start, end, holds = (column[kept] for column in slices)
        parent = previous_at_least(end, run_starts(track))
        family = np.argsort(parent, kind="stable")
        crosses = ~run_starts(parent[family], track[family]) & (np.roll(end[family], 1) > start[family])
        # Of a chain of slices that each cross the last, every other one can stay.
        if attempt < _CAREFUL_ROUNDS:
            place = np.arange(len(kept))
            crosses &= (place - np.maximum.accumulate(np.where(crosses, 0, place))) % 2 == 1
        leaving = (parent >= 0) & (is_root[kept] | (holds[parent] == 0))
        leaving[family[crosses]] = True
        if not leaving.any():
            break
        if attempt >= _MOST_ROUNDS - 1:
            leaving = np.isin(track, track[leaving]) & (kept >= carried)
        kept = kept[~leaving]
    return kept, parent


def from_root(parent: Ints, values: npt.NDArray[Any]) -> Ints:
    """The sum of `values` over each row and its ancestors. A parent is a row, or -1."""
    above, sums = parent.copy(), values.astype(np.result_type(values, np.int64))
    active = np.flatnonzero(above >= 0)
    while len(active):  # each round doubles the distance climbed
        sums[active] += sums[above[active]]
        above[active] = above[above[active]]
        active = active[above[active] >= 0]
    return sums
