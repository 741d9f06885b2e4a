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
from spanfold.model.arrays import INT64_MAX, Ints, Mask, integers, is_any, run_starts
from spanfold.writers.flame.lanes import EXCESS, MOST_LANES, RESTATING, Family, Lanes
from spanfold.writers.flame.order import Trees, totals_of
from spanfold.writers.flame.scales import Scales
from spanfold.writers.slices.lanes import DEPTH, from_root

# CPU time is often many times its parent's. Past this many lanes, it waits for room instead of taking more.
_MOST_SIDE_LANES = 4
_REASONS = ("", "parallel", *RESTATING, EXCESS)
# A relation has the number of the reason that it gives.
_PART, _PARALLEL, _ALTERNATIVE, _OVERLAP, _EXCESS = range(5)
_COLUMNS = ("source_id", "track_id", "relation", "basis", "duration_ns", "cycles", "cost", "cost_unit")
_HEADS_AT_ONCE = 1 << 16


class Bars(NamedTuple):
    start: Ints
    length: Ints
    lane: Ints
    # For a bar that is not inside its parent's: the parent, or the number of totals plus its holder; or -1.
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
        columns = []
        for batch in totals_of(trees.profile, _COLUMNS):
            related = [is_any(batch["relation"], word) for word in _REASONS[_PARALLEL:_EXCESS]]
            relation = np.select(related, range(_PARALLEL, _EXCESS), _PART).astype(np.int8)
            columns.append(
                (integers(batch["track_id"], -1).astype(np.int32), relation, *scales.of_totals(batch))
            )
        self._track, self._relation, self._scale, amount = map(np.concatenate, zip(*columns, strict=True))
        del columns
        self._scales, self._holders = list(scales.all), len(trees.holder_names)
        self._relation[(self._relation == _PARALLEL) & (trees.parent < 0) & (trees.holder < 0)] = _PART
        self._above = self._drawn_parents(trees)
        self._parent = np.where(self._above < len(amount), self._above, -1)
        self._same_scale = (self._parent >= 0) & (self._scale == self._scale[self._parent])
        self._start, self._end = self._extents(amount)

    def _drawn_parents(self, trees: Trees) -> Ints:
        """Each total's parent. Past the totals, a number for each holder and then for each root with none.

        The parts of a total with no length are drawn as its parent's.
        """
        count, rows = len(trees.parent), np.arange(len(trees.parent))
        tops = count + np.where(trees.holder < 0, self._holders + rows, trees.holder)
        above = np.where(trees.parent < 0, tops, trees.parent)
        passes_on = np.append((self._scale == 0) & (self._relation == _PART), False)
        while len(rows := rows[passes_on[np.minimum(above[rows], count)]]):
            above[rows] = above[above[rows]]
        return above

    def _extents(self, amount: Ints) -> tuple[Ints, Ints]:
        """Each bar's ends, from the start of the highest ancestor that it shares its scale with.

        Amounts are added up before they are rounded, so that parts that fit still do.
        """
        if amount.sum(dtype=np.float64) > INT64_MAX / 2:
            amount = amount.astype(object)
        self._siblings = (self._above * len(_REASONS) + self._relation) * len(self._scales) + self._scale
        order = np.argsort(self._siblings, kind="stable")
        taken = np.where(self._relation == _PARALLEL, 0, amount)[order]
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
        parent, start, end, count = self._parent, self._start, self._end, len(self._parent)
        is_part = self._same_scale & (self._relation == _PART) & (self._track == self._track[parent])
        exceeds = is_part & (end > end[parent])
        inside = is_part & ~exceeds & (start < end)
        inside &= from_root(np.where(inside, parent, -1), inside) % DEPTH != 0
        heads = np.flatnonzero(~inside)
        head = from_root(np.where(inside, parent, -1), np.where(inside, 0, np.cumsum(~inside) - 1))
        anchors, lane = self._place_heads(heads, head, exceeds, lanes, origin)
        named = ~inside & (self._above < count + self._holders)
        return Bars(anchors[head] + start, end - start, lane[head], np.where(named, self._above, -1))

    def _reasons(self, heads: Ints, exceeds: Mask) -> Ints:
        """Why each head is not drawn inside its parent, where its track and scale do not say."""
        relation, parent = self._relation, self._parent
        restates = (relation == _ALTERNATIVE) | (relation == _OVERLAP)
        inherited = from_root(np.where(restates, -1, parent), relation * restates)
        beside = (relation == _PARALLEL) & ((parent < 0) | (self._track == self._track[parent]))
        return np.select([inherited > 0, beside, exceeds], [inherited, _PARALLEL, _EXCESS], _PART)[heads]

    def _place_heads(
        self, heads: Ints, head: Ints, exceeds: Mask, lanes: Lanes, origin: int
    ) -> tuple[Ints, Ints]:
        """For each head, the time that its `_start` counts from, and its lane."""
        parent, relation, same_scale = self._parent[heads], self._relation[heads], self._same_scale[heads]
        aside = (relation > _PARALLEL) | ~(same_scale | (relation == _PARALLEL))
        empty = self._start[heads] == self._end[heads]
        kinds = np.where(empty, 0, self._scale[heads] * len(_REASONS) + self._reasons(heads, exceeds))
        keys, family = np.unique(kinds.astype(np.int64) << 32 | self._track[heads] + 1, return_inverse=True)
        families = list(map(self._family, keys.tolist()))
        columns = (
            *(self._above[heads], np.where(parent < 0, -1, head[parent]), self._track[heads], family),
            np.where(same_scale | (parent < 0), 0, self._start[parent]),
            *(
                self._start[heads],
                self._end[heads],
                np.where(relation == _PARALLEL, -1, self._siblings[heads]),
            ),
            np.where(aside, _MOST_SIDE_LANES, MOST_LANES),
        )
        # A graph's home is the track of its root, where the next graph starts after all of this one.
        reach: dict[int, int] = defaultdict(lambda: origin)
        anchors, homes, ids, waits = list[int](), list[int](), list[int](), dict[int, int]()
        tops: dict[int, tuple[int, int]] = {}
        for first in range(0, len(heads), _HEADS_AT_ONCE):
            rows = zip(*(column[first : first + _HEADS_AT_ONCE].tolist() for column in columns), strict=True)
            for top, above, track, number, shift, start, end, siblings, most in rows:
                if above < 0:
                    anchor, home = tops.setdefault(top, (reach[track], track))
                else:
                    anchor, home = anchors[above] + shift, homes[above]
                anchor += waits.get(siblings, 0)
                if start == end:
                    lane = lanes.first(families[number])
                else:
                    lane = lanes.with_room(families[number], anchor + start, most)
                    if (wait := lane.end - anchor - start) > 0:
                        anchor += wait
                        if siblings >= 0:
                            waits[siblings] = waits.get(siblings, 0) + wait
                    lane.end = anchor + end
                if anchor + end > reach[home]:
                    reach[home] = anchor + end
                anchors.append(anchor)
                homes.append(home)
                ids.append(lane.id)
        fitting(np.array(list(reach.values()), object))
        return np.array(anchors, np.int64), np.array(ids, np.int32)

    def _family(self, key: int) -> Family:
        scale, reason = divmod(key >> 32, len(_REASONS))
        return Family((key & 0xFFFFFFFF) - 1, self._scales[scale], _REASONS[reason])
