"""A timeline's events in order of source and time, with their parents, self times, launches and steps."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from spanfold.model.arrays import INT64_MAX, NULL, Ints, Mask, combined, integers, packed
from spanfold.model.columns import BATCH_ROWS
from spanfold.model.counting import affects_descendants
from spanfold.model.devices import device_work, on_device
from spanfold.model.forest import nearest
from spanfold.model.header import Track
from spanfold.model.nesting import Nester, by_group, nesting_order
from spanfold.model.parked import FRAMES, may_be_parked, on_host
from spanfold.model.passes import side_by_side
from spanfold.model.scratch_columns import Column
from spanfold.model.self_time import has_self_time, is_part
from spanfold.timeline import links
from spanfold.timeline.chunk import LINKS, SPARSE
from spanfold.timeline.events import Events
from spanfold.timeline.frames import outliving
from spanfold.timeline.sparse import Sparse
from spanfold.timeline.steps import Lookups, Steps
from spanfold.timeline.types import TypeTable


class Ordered:
    """It takes over the events' columns, to keep one copy of each, and leaves its own in scratch space."""

    def __init__(
        self, events: Events, tracks: Sequence[Track], source_of: Sequence[int], sources: int
    ) -> None:
        self.types = TypeTable(events.types)
        self.sparse: dict[str, Sparse] = {}
        self._events, self._is_span = events, self.types.where("kind", "span")
        self._process = np.array(
            [each.id if each.parent_id is None else each.parent_id for each in tracks], np.int64
        )
        self.dense: dict[str, Column] = {}
        self._sort(np.array([*source_of, 0])[self.types.track], sources)
        side_by_side(self._find_parents, self._match)
        self._link()
        side_by_side(self._find_steps, self._find_operators)
        del self._ranges
        self.dense |= {"code": Column(np.int32, self._code), "parent": Column(np.int32, self._parent)}
        self.dense["start"] = Column(np.int64, self._start)
        del self._code, self._parent, self._start

    def batches(self, within: slice | None = None) -> Iterator[slice]:
        low, high = (within.start, within.stop) if within else (0, self.count)
        return (slice(first, min(first + BATCH_ROWS, high)) for first in range(low, high, BATCH_ROWS))

    def counts_as_usual(self) -> bool:
        """Whether it is plain without a closer look that every part counts its self time."""
        host = on_host(self.types)
        is_frame = host & self.types.where("role", *FRAMES)
        for source in self._sources() if is_frame.any() else ():
            longest = most = 0
            for rows in self.batches(source):
                code, length, own = (self.dense[name].view()[rows] for name in ("code", "duration", "self"))
                longest = max(longest, (length * host.take(code)).max())
                most = max(most, (own * is_frame.take(code)).max())
            if may_be_parked(longest, most):
                return False
        return not affects_descendants(self.types).any()

    def _sort(self, source_by_type: Ints, sources: int) -> None:
        events = self._events
        start, length = events.dense["start"].release(), events.dense["duration"].release()
        # For the sort, a span with no end is the longest, a point the shortest, and a flow stays by its span.
        unknown, anchors = length == NULL, events.sparse("at")
        length[unknown] = np.where(self._is_span[events.code[unknown]], INT64_MAX, 0)
        length[anchors.rows] = length[anchors.values]
        code = Column(np.int32, events.dense["code"].release())  # out of memory while the sort needs it
        order = nesting_order(start, length).astype(np.int32)
        length[unknown] = NULL
        if len(dropped := events.release("dropped").rows):
            kept = np.ones(len(order), np.bool_)
            kept[dropped] = False
            order = order[kept[order]]
        self.count, self.firsts = len(order), np.array([0, len(order)])
        if sources > 1:
            source = source_by_type[code.view()[order]]
            order = order[by_group(source)]
            self.firsts = np.append(0, np.cumsum(np.bincount(source, minlength=sources)))
        self.dense["event"] = Column(np.int32, order)
        self.dense["duration"] = Column(np.int64)
        for rows in self.batches():
            self.dense["duration"].append(length[order[rows]])
        del length, unknown
        self._start, self._code = start[order], code.view()[order]
        del start

        position = np.full(events.count, -1, np.int32)
        position[order] = np.arange(self.count, dtype=np.int32)
        for name in SPARSE:
            moved = events.release(name).moved(position)
            if name in LINKS:
                moved = Sparse(moved.rows, position[moved.values].astype(np.int64))
                moved = moved[moved.values >= 0]
            self.sparse[name] = moved

    def _sources(self) -> Iterator[slice]:
        return itertools.starmap(slice, itertools.pairwise(self.firsts.tolist()))

    def _event(self, rows: Ints) -> Ints:
        """Where these rows came in the order added."""
        return self.dense["event"].view()[rows]

    def _end(self, rows: slice | Ints) -> Ints:
        start, duration = self._start[rows], self.dense["duration"].view()[rows]
        unknown = np.where(self._is_span[self._code[rows]], INT64_MAX, start)
        return np.where((duration == NULL) | (start == NULL), unknown, start + duration)

    def _find_parents(self) -> None:
        self._nest()
        self._bind_flows()

    def _match(self) -> None:
        """All that needs no parents."""
        (is_call, drawn), ids = links.sides(self.types), self.sparse["correlation_id"]
        code = self._code[ids.rows]
        self.sparse["launch_id"] = links.by_correlation(ids, is_call[code], drawn[code], self.firsts)
        # Where calls are not traced, work may have the id of the range around its launch, and so its step.
        is_range = (self.types.where("role", "annotation", "step") & ~drawn)[code]
        self._ranges = links.by_correlation(ids, is_range, drawn[code] & is_range.any(), self.firsts)
        self.sparse["origin_id"] = self._earlier_points()
        if (is_frame := self.types.where("role", *FRAMES)).any():
            self._check_frames(is_frame)

    def _nest(self) -> None:
        """Find the parents and the self times."""
        types, operations = self.types, self.sparse.pop("operation")
        encloses, counts = self._is_span & ~on_device(types), self._is_span & is_part(types)
        # Async events nest only within their own operation and process.
        apart = combined(operations.values, self._process[types.track[self._code[operations.rows]]])
        operations = Sparse(operations.rows, apart + len(self._process))
        self._parent = np.empty(self.count, np.int32)
        own, measured, nester = np.empty(self.count, np.int64), has_self_time(types), Nester()
        for rows in self.batches():
            code, start, end = self._code[rows], self._start[rows], self._end(rows)
            own[rows] = np.where(measured[code], self.dense["duration"].view()[rows], NULL)
            group = types.track[code]
            if len(operations):
                group = np.maximum(group, operations.between(rows))
            parent, covered = nester.feed(group, start, end, encloses[code] & (end > start), counts[code])
            self._parent[rows] = parent
            covering = np.flatnonzero((covered > 0) & (own[parent] != NULL))
            np.subtract.at(own, parent[covering], covered[covering])
        self.dense["self"] = Column(np.int64, own)

    def _bind_flows(self) -> None:
        """A flow point's parent is the span that it is at."""
        anchors = self.sparse.pop("at")
        self._parent[anchors.rows] = anchors.values
        loose: Mask = self.types.where("kind", "flow")[self._code]
        loose[anchors.rows] = False
        if not loose.any():
            return
        track, nester = self.types.track, Nester()
        for rows in self.batches():
            code = self._code[rows]
            spans = self._is_span[code]
            around, _ = nester.feed(
                track[code], self._start[rows], self._end(rows), spans, np.zeros_like(spans)
            )
            self._parent[rows] = np.where(loose[rows], around, self._parent[rows])
        ends = np.flatnonzero(loose & np.array([each.binds_next for each in self.types.all])[self._code])
        ends = ends[(self._parent[ends] < 0) | (self._start[self._parent[ends]] != self._start[ends])]
        if len(ends):
            rows_of_spans = np.flatnonzero(self._is_span[self._code])
            tracks = track[self._code[rows_of_spans]], track[self._code[ends]]
            self._parent[ends] = links.neighbours(tracks[0], rows_of_spans, tracks[1], ends)[1]

    def _earlier_points(self) -> Sparse:
        """For each step or end of a flow, the point that its arrow comes from."""
        types, ids = self.types, self.sparse["flow_id"]
        ids = ids[types.where("kind", "flow")[self._code[ids.rows]]]
        order = np.lexsort((self._event(ids.rows), self._start[ids.rows]))  # ties count in the order added
        rows, code = ids.rows[order], self._code[ids.rows[order]]
        flow = packed(
            np.searchsorted(self.firsts, rows, "right"),
            integers(types["category"].indices, -1)[code],
            integers(self._events.names(self._event(rows)).indices, -1),
            ids.values[order],
        )
        point = links.flow_sources(flow, types.where("phase", "s")[code], types.where("phase", "f")[code])
        return Sparse(rows[point >= 0], rows[point[point >= 0]])

    def _link(self) -> None:
        """A launch is the one given, or else the call with its correlation id, or else a flow's start."""
        code, parent, sparse = self._code, self._parent, self.sparse
        (_, drawn), ids, points = links.sides(self.types), sparse["correlation_id"], sparse["origin_id"]
        origins = Sparse(points.rows, parent[points.values].astype(np.int64))[parent[points.values] >= 0]
        target = parent[origins.rows]
        by_flow = np.flatnonzero((target >= 0) & drawn[code[target]] & ~drawn[code[origins.values]])[::-1]
        flown = Sparse(target[by_flow], origins.values[by_flow])
        launches = sparse["launch_id"] = Sparse.joined([flown, sparse["launch_id"], sparse.pop("launch")])
        # Where the flow is the launch, the correlation id names the call better than a time does.
        launch, same = launches.at(target), ids.at(target) == sparse["flow_id"].at(origins.rows)
        sparse["origin_id"] = Sparse(origins.rows, np.where(same & (launch != NULL), launch, origins.values))

    def _find_operators(self) -> None:
        """Device work gets the name and shapes of the innermost operator around its launch."""
        launches, is_operator = self.sparse["launch_id"], self.types.where("role", "operator")
        launches = launches[device_work(self.types)[self._code[launches.rows]]]
        if not (len(launches) and is_operator.any()):
            return
        operator = nearest(self._parent, is_operator[self._code])[launches.values]
        rows, operator = launches.rows[operator >= 0], operator[operator >= 0]
        names = self._events.dense["name"].view()[self._event(operator)].astype(np.int64)
        for column, texts in (("launch_op", names), ("launch_shape", self.sparse["shape"].at(operator, -1))):
            self.sparse[column] = Sparse.joined([Sparse(rows, texts)[texts >= 0], self.sparse[column]])

    def _find_steps(self) -> None:
        types, code, parent, launches = self.types, self._code, self._parent, self.sparse["launch_id"]
        is_step, is_flow = types.where("role", "step") & self._is_span, types.where("kind", "flow")
        timeless = types.where("basis", "device") | types.where("role", "recording")
        stated, self.dense["step"] = self.sparse["step"], Column(np.int64)
        for source in self._sources():
            marks = np.flatnonzero(is_step[code[source]]) + source.start
            steps = Steps(stated.at(marks), self._start[marks], self._end(marks), types.track[code[marks]])
            given = Sparse.joined([stated, Sparse(marks, steps.numbers)])
            ask = Lookups(
                self._start.take,
                lambda rows: types.track[code[rows]],
                lambda rows: np.where((call := launches.at(rows, -1)) < 0, self._ranges.at(rows, -1), call),
                lambda rows: timeless[code[rows]],
                given.at,
            )
            for rows in self.batches(source):
                step = given.between(rows)
                if len(given):
                    holders = np.where(is_flow[code[rows]], parent[rows], -1)
                    found = steps.of(np.arange(rows.start, rows.stop), holders, ask)
                    step = np.where(step == NULL, found, step)
                self.dense["step"].append(step)

    def _check_frames(self, is_frame: Mask) -> None:
        def frames() -> Iterator[tuple[Ints, Ints, Ints, Ints]]:
            for batch in self.batches():
                rows = np.flatnonzero(is_frame[self._code[batch]]) + batch.start
                yield rows, self.types.track[self._code[rows]], self._start[rows], self._end(rows)

        self._events.warn(
            np.sort(self._event(outliving(frames, len(self._process)))),
            "frame-outlives-caller",
            "a Python frame outlives its caller, as its return was not recorded; kept as written",
        )
