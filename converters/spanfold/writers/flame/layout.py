"""Places records one at a time, in depth-first order, remembering only the ancestors of the last."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa

from spanfold.errors import SpanfoldError
from spanfold.model.arrays import INT64_MAX, NULL, integers, is_any, valid
from spanfold.model.profile import Profile, scan
from spanfold.support.scratch import Scratch
from spanfold.writers.flame.drawing import Drawing, Placement
from spanfold.writers.flame.lanes import EXCESS, MOST_LANES, RESTATING, Family, Lane, Lanes
from spanfold.writers.flame.needs_layout import own_rows
from spanfold.writers.flame.order import values
from spanfold.writers.flame.scales import NO_LENGTH, TIME, Scale, Scales

# Perfetto gets the durations of slices wrong from 512 levels down.
_DEPTH = 400
# CPU time is often many times its parent's. Past this many lanes, it waits for room instead of taking more.
_MOST_SIDE_LANES = 4
_UNMOVED: Placement = (NULL, NULL, NULL, -1)
_COLUMNS = (
    *("source_id", "id", "parent_id", "kind", "name", "track_id", "relation", "start_ns", "start_cycle"),
    *("basis", "duration_ns", "cycles", "cost", "cost_unit"),
)

# A time and an amount after it. Amounts are added up before they are rounded, so parts that fit still do.
Position = tuple[int, int]


@dataclass(slots=True)
class _Parent:
    """A placed total or, with no lane, what stands in for the parent of the top of a flame graph."""

    name: str | None
    # The track of the graph's root, where the next graph starts after all of this one.
    home: int | None
    family: Family
    start: int
    position: Position
    end: int = INT64_MAX
    lane: Lane | None = None
    depth: int = 0
    # Where the next child of each relation and scale goes.
    next: dict[tuple[str, Scale], Position] = field(default_factory=dict)


def lay_out(profile: Profile, scales: Scales, origin: int) -> Drawing:
    lanes, placements, in_use = Lanes(profile.header), Scratch(), set()
    layout = _Layout(lanes, scales, origin)
    for batch in scan(profile, [*_COLUMNS, "phase"]):
        own = own_rows(batch)
        moved = is_any(batch["kind"], "total") | (
            own & valid(batch["start_cycle"]) & ~valid(batch["start_ns"])
        )
        in_use.update(np.unique(integers(batch["track_id"])[~moved]).tolist())
        if own.any():
            placements.append(layout.place(batch.filter(own)))
    return Drawing(profile, lanes.tracks(in_use), placements, list(layout.parent_names))


class _Layout:
    def __init__(self, lanes: Lanes, scales: Scales, origin: int) -> None:
        self.parent_names: dict[str, int] = defaultdict(count().__next__)
        self._lanes, self._scales, self._origin = lanes, scales, origin
        self._reach: dict[int | None, int] = defaultdict(lambda: origin)
        # Each ancestor's key, its name, and its `_Parent`; a span gets one with its first total.
        self._ancestors: list[list[Any]] = []

    def place(self, batch: pa.RecordBatch) -> bytes:
        placed = list(map(self._record, *(values(batch[name]) for name in _COLUMNS)))
        if any(start + max(length, 0) >= INT64_MAX for start, length, _, _ in placed):
            raise SpanfoldError(
                "drawn end to end, the totals pass the 292 years that a trace can hold; check --clock-mhz, "
                "or write Parquet"
            )
        return np.array(placed, np.int64).tobytes()

    def _record(
        self,
        source: str,
        number: int,
        parent_id: int | None,
        kind: str,
        name: str | None,
        track: int | None,
        relation: str | None,
        start_ns: int | None,
        start_cycle: int | None,
        *measures: Any,
    ) -> Placement:
        ancestors, wanted = self._ancestors, (source, parent_id)
        while ancestors and ancestors[-1][0] != wanted:
            ancestors.pop()
        if kind != "total":
            ancestors.append([(source, number), name, None])
            duration, cycles = measures[1:3] if kind == "span" else (None, None)
            if start_ns is not None:
                return self._in_time(track, start_ns, duration)
            return _UNMOVED if start_cycle is None else self._in_cycles(source, track, start_cycle, cycles)
        if not ancestors:
            parent = self._top(None, track)
            relation = None if relation == "parallel" else relation
        elif (parent := ancestors[-1][2]) is None:
            parent = ancestors[-1][2] = self._top(ancestors[-1][1], track)
        placement, placed = self._total(
            parent, name, track, relation or "part", *self._scales.of_total(source, *measures)
        )
        ancestors.append([(source, number), name, placed])
        return placement

    def _top(self, name: str | None, track: int | None) -> _Parent:
        start = self._reach[track]
        return _Parent(name, track, Family(track, NO_LENGTH), start, (start, 0))

    def _in_time(self, track: int | None, start: int, length: int | None) -> Placement:
        if length is None or track is None:
            return _UNMOVED
        lane = self._lanes.nesting(Family(track, TIME, is_timeline=True), start, start + length)
        return _UNMOVED if lane.id == track else (start, length, lane.id, -1)

    def _in_cycles(self, source: str, track: int | None, start_cycle: int, cycles: int | None) -> Placement:
        scale, since = self._scales.of_cycles(source), start_cycle - self._scales.first_cycle[source]
        family, start = Family(track, scale, is_timeline=True), self._origin + scale.drawn(since)
        if cycles is None:
            return start, NULL, self._lanes.first(family).id, -1
        end = self._origin + scale.drawn(since + cycles)
        return start, end - start, self._lanes.nesting(family, start, end).id, -1

    def _total(
        self, parent: _Parent, name: str | None, track: int | None, relation: str, scale: Scale, amount: int
    ) -> tuple[Placement, _Parent]:
        above = parent.family
        same_scale = scale == above.scale
        first = parent.position if same_scale else (parent.start, 0)
        anchor, offset = parent.next.get((relation, scale), first)
        start, end = anchor + scale.drawn(offset), anchor + scale.drawn(offset + amount)
        is_part = relation == "part" and same_scale and track == above.track

        if is_part and parent.lane and start < end <= parent.end and parent.depth < _DEPTH:
            family, lane, depth, label = above, parent.lane, parent.depth + 1, -1
        else:
            family = Family(track, scale, _reason(parent, track, relation, is_part and end > parent.end))
            depth, label = 0, -1 if parent.name is None else self.parent_names[parent.name]
            if start == end:
                lane = self._lanes.first(Family(track, NO_LENGTH))
            else:
                aside = relation in RESTATING or not (same_scale or relation == "parallel")
                lane = self._lanes.with_room(family, start, _MOST_SIDE_LANES if aside else MOST_LANES)
                if (wait := lane.end - start) > 0:
                    anchor, start, end = anchor + wait, start + wait, end + wait
                lane.end = end
            self._reach[parent.home] = max(self._reach[parent.home], end)
        if relation != "parallel":
            parent.next[relation, scale] = anchor, offset + amount
        placement = start, end - start, lane.id, label
        if scale == NO_LENGTH and relation == "part":  # its parts are drawn as its parent's
            return placement, parent
        return placement, _Parent(name, parent.home, family, start, (anchor, offset), end, lane, depth)


def _reason(parent: _Parent, track: int | None, relation: str, exceeds: bool) -> str:
    """Why a total is not drawn inside its parent, where its track and scale do not say."""
    if relation in RESTATING:
        return relation
    if parent.family.reason in RESTATING:
        return parent.family.reason
    if relation == "parallel" and track == parent.family.track:
        return relation
    return EXCESS if exceeds else ""
