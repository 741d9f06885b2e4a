"""Gives each total a start, a length and a lane.

Most bars lie inside their parent's, after their siblings, and are placed by sums. Any other is a *head*: it
needs a lane with room, so heads are placed one at a time, and the bars inside one follow it.

    total  parent  relation  amount  offset  head  start  lane
    a              part      100     0       a     0      main
    b      a       part      30      0       a     0      main
    c      a       part      60      30      a     30     main
    d      c       overlap   90      0       d     30     main, overlap
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from spanfold.errors import SpanfoldError
from spanfold.model.arrays import INT64_MAX, Ints, Mask, run_starts
from spanfold.trees.labels import classes
from spanfold.writers.flame.lanes import ALTERNATIVE, EXCESS, OVERLAP, PARALLEL, PART, REASONS, Family, Lanes
from spanfold.writers.flame.order import Trees
from spanfold.writers.flame.scales import Scales
from spanfold.writers.slices.lanes import DEPTH, from_root

_MOST_LANES = 256
# CPU time is often many times its parent's. Past this many lanes, it waits for room instead of taking more.
_MOST_SIDE_LANES = 4


class Bars(NamedTuple):
    start: Ints
    length: Ints
    lane: Ints
    # For a bar that is not inside its parent's: the parent's place in `Trees.names`, or -1.
    apart_from: Ints


def fitting(times: Ints) -> Ints:
    """`times` in 64 bits."""
    if times.max(initial=0) >= INT64_MAX:
        raise SpanfoldError(
            "drawn end to end, the totals pass the 292 years that a trace can hold; check --clock-mhz, "
            "or write Parquet"
        )
    return times.astype(np.int64, copy=False)


class Layout:
    def __init__(self, trees: Trees, scales: Scales) -> None:
        self._track, self._names = trees.totals.numbers("track_id", -1), len(trees.names)
        self._scales, self._scale, amount = scales.of_totals(trees.totals)
        # A relation has the number of the reason that it gives.
        self._relation = np.full(len(amount), PART, np.int8)
        for reason in (PARALLEL, ALTERNATIVE, OVERLAP):
            self._relation[trees.totals.labels("relation").among(REASONS[reason])] = reason
        self._relation[(self._relation == PARALLEL) & (trees.parent >= self._names)] = PART
        self._above = self._drawn_parents(trees.parent)
        self._parent = np.where(self._above < len(amount), self._above, -1)
        self._same_scale = (self._parent >= 0) & (self._scale == self._scale[self._parent])
        self._start, self._end = self._extents(amount)

    def _drawn_parents(self, parent: Ints) -> Ints:
        """The parts of a total with no length are drawn as its parent's."""
        above, count, rows = parent.copy(), len(parent), np.arange(len(parent))
        passes_on = np.append((self._scale == 0) & (self._relation == PART), False)
        while len(rows := rows[passes_on[np.minimum(above[rows], count)]]):
            above[rows] = above[above[rows]]
        return above

    def _extents(self, amount: Ints) -> tuple[Ints, Ints]:
        """Each bar's ends, from the start of the highest ancestor that it shares its scale with.

        Amounts are added up before they are rounded, so that parts that fit still do.
        """
        if amount.sum(dtype=np.float64) > INT64_MAX / 2:
            amount = amount.astype(object)
        self._siblings = (self._above * len(REASONS) + self._relation) * len(self._scales) + self._scale
        order = np.argsort(self._siblings, kind="stable")
        taken = np.where(self._relation == PARALLEL, 0, amount)[order]
        before, first = np.cumsum(taken) - taken, run_starts(self._siblings[order])
        offset = np.empty_like(amount)
        offset[order] = before - before[first][np.cumsum(first) - 1]
        offset = from_root(np.where(self._same_scale, self._parent, -1), offset)
        start, end = np.empty((2, len(amount)), np.int64)
        for number, scale in enumerate(self._scales):
            rows = np.flatnonzero(self._scale == number)
            start[rows] = fitting(scale.drawn(offset[rows]))
            end[rows] = fitting(scale.drawn(offset[rows] + amount[rows]))
        return start, end

    def place(self, lanes: Lanes, origin: int) -> Bars:
        parent, start, end = self._parent, self._start, self._end
        is_part = self._same_scale & (self._relation == PART) & (self._track == self._track[parent])
        exceeds = is_part & (end > end[parent])
        inside = is_part & ~exceeds & (start < end)
        inside &= from_root(np.where(inside, parent, -1), inside) % DEPTH != 0
        heads = np.flatnonzero(~inside)
        head = from_root(np.where(inside, parent, -1), np.where(inside, 0, np.cumsum(~inside) - 1))
        anchors, lane = self._place_heads(heads, head, exceeds, lanes, origin)
        named = ~inside & (self._above < self._names)
        return Bars(anchors[head] + start, end - start, lane[head], np.where(named, self._above, -1))

    def _reasons(self, heads: Ints, exceeds: Mask) -> Ints:
        """Why each head is not drawn inside its parent, where its track and scale do not say."""
        relation, parent = self._relation, self._parent
        restates = (relation == ALTERNATIVE) | (relation == OVERLAP)
        inherited = from_root(np.where(restates, -1, parent), relation * restates)
        beside = (relation == PARALLEL) & ((parent < 0) | (self._track == self._track[parent]))
        return np.select([inherited > 0, beside, exceeds], [inherited, PARALLEL, EXCESS], PART)[heads]

    def _place_heads(
        self, heads: Ints, head: Ints, exceeds: Mask, lanes: Lanes, origin: int
    ) -> tuple[Ints, Ints]:
        """For each head, the time that its `_start` counts from, and its lane."""
        parent, relation, same_scale = self._parent[heads], self._relation[heads], self._same_scale[heads]
        aside = (relation > PARALLEL) | ~(same_scale | (relation == PARALLEL))
        empty = self._start[heads] == self._end[heads]
        keys = (self._track[heads], self._scale[heads] * ~empty, self._reasons(heads, exceeds) * ~empty)
        family, example = classes(*keys)
        kinds = zip(*(key[example].tolist() for key in keys), strict=True)
        families = [Family(track, self._scales[scale], reason) for track, scale, reason in kinds]
        columns = (
            *(self._above[heads], np.where(parent < 0, -1, head[parent]), self._track[heads], family),
            np.where(same_scale | (parent < 0), 0, self._start[parent]),
            *(self._start[heads], self._end[heads]),
            np.where(relation == PARALLEL, -1, self._siblings[heads]),
            np.where(aside, _MOST_SIDE_LANES, _MOST_LANES),
        )
        # A graph's home is the track of its root, where the next graph starts after all of this one.
        reach: dict[int, int] = defaultdict(lambda: origin)
        anchors, homes, ids, waits = list[int](), list[int](), list[int](), dict[int, int]()
        tops: dict[int, tuple[int, int]] = {}
        rows = zip(*(column.data for column in columns), strict=True)  # Python's integers, a row at a time
        for top, above, track, number, shift, start, end, siblings, most in rows:
            if above < 0:
                anchor, home = tops.setdefault(top, (reach[track], track))
            else:
                anchor, home = anchors[above] + shift, homes[above]
            anchor += waits.get(siblings, 0)
            if start == end:
                lane = lanes.with_room(families[number])
            else:
                lane = lanes.with_room(families[number], anchor + start, most)
                if (wait := lane.end - anchor - start) > 0:
                    anchor += wait
                    if siblings >= 0:
                        waits[siblings] = waits.get(siblings, 0) + wait
                lane.end = anchor + end
            reach[home] = max(reach[home], anchor + end)
            anchors.append(anchor)
            homes.append(home)
            ids.append(lane.id)
        fitting(np.array(list(reach.values()), object))
        return np.array(anchors, np.int64), np.array(ids, np.int32)
