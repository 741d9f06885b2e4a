"""Gives each slice a lane of its track in which it nests properly.

Perfetto silently corrupts slices that cross on one track, or that nest deeper than 512. Lanes are tracks
that it shows as one row. Most slices stay in their track's main lanes, one for each 400 levels; a slice
that would cross another there, or seem to be the child of one that it is not, goes to a side lane.
"""

import heapq
from collections import defaultdict

import numpy as np

from spanfold.model.arrays import NULL, Ints, Mask, run_starts
from spanfold.model.nesting import by_group, previous_at_least

_DEPTH = 400
_CAREFUL_ROUNDS = 3
_MOST_ROUNDS = 8


class Lanes:
    """Lanes are numbered from 0 across all tracks, and `tracks` has the track of each."""

    def __init__(self, track_count: int) -> None:
        self.tracks: list[int] = []
        self._main: dict[tuple[int, int], int] = {}
        self._side: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self._latest = np.full(track_count, NULL)
        # The track, start and end of each open slice in a main lane, and whether it can hold others.
        self._open: Ints = np.empty((4, 0), np.int64)

    def assign(self, track: Ints, start: Ints, end: Ints, holds: Mask, is_root: Mask) -> Ints:
        """The lane of each slice of a batch, which is in nesting order."""
        self._start_afresh(np.unique(track[start < self._latest[track]]))
        np.maximum.at(self._latest, track, start)
        carried = self._open.shape[1]
        slices = np.concatenate([self._open, (track, start, end, holds)], axis=1)
        is_root = np.concatenate([np.zeros(carried, np.bool_), is_root])
        kept, parent = _nested(slices, is_root, carried)

        lane = np.full(slices.shape[1], -1)
        keys = _depth(parent) // _DEPTH << 32 | slices[0][kept]
        first = run_starts(keys)
        lane[kept] = np.array([self._main_lane(key) for key in keys[first].tolist()], np.int64)[
            np.cumsum(first) - 1
        ]
        aside = np.flatnonzero(lane < 0)
        lane[aside] = [self._side_lane(*row) for row in slices[:3, aside].T.tolist()]
        self._open = slices[:, kept[slices[2][kept] > self._latest[slices[0][kept]]]]
        return lane[carried:]

    def _start_afresh(self, tracks: Ints) -> None:
        """Rows that go back in time may cross forgotten slices, so their tracks get new main lanes."""
        if len(tracks):
            self._open = self._open[:, ~np.isin(self._open[0], tracks)]
            self._latest[tracks] = NULL
            gone = set(tracks.tolist())
            self._main = {key: lane for key, lane in self._main.items() if key[0] not in gone}

    def _new_lane(self, track: int) -> int:
        self.tracks.append(track)
        return len(self.tracks) - 1

    def _main_lane(self, packed: int) -> int:
        key = (packed & 0xFFFFFFFF, packed >> 32)
        if key not in self._main:
            self._main[key] = self._new_lane(key[0])
        return self._main[key]

    def _side_lane(self, track: int, start: int, end: int) -> int:
        busy_until = self._side[track]
        lane = (
            heapq.heappop(busy_until)[1] if busy_until and busy_until[0][0] < start else self._new_lane(track)
        )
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
        if (
            attempt < _CAREFUL_ROUNDS
        ):  # of a chain of slices that each cross the last, every other one can stay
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


def _depth(parent: Ints) -> Ints:
    above, depth = np.append(parent, -1), np.append(parent >= 0, False).astype(np.int64)
    while (above >= 0).any():
        depth, above = depth + depth[above], above[above]
    return depth[:-1]
