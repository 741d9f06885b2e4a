"""A trace's events in time order, with their parents, self times, launches and steps."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from spanfold.model.arrays import INT64_MAX, NULL, Ints, Mask, run_starts
from spanfold.model.columns import BATCH_ROWS
from spanfold.model.nesting import Nester, nesting_order
from spanfold.readers.chrome import links
from spanfold.readers.chrome.draft import Draft
from spanfold.readers.chrome.store import Column, Sparse


def _stored(values: Ints) -> Column:
    return Column(values.dtype, values)


class Timeline:
    """Row numbers here are the records' ids. It takes over the draft's columns, to keep one copy of each."""

    def __init__(self, draft: Draft, operations: Sparse) -> None:
        self._draft, self._classes = draft, draft.classes
        self._is_span = draft.classes.where("kind", "span")
        anchors = self._sort()
        self.count = len(self._order)
        position = np.full(draft.events.count, -1, np.int32)
        position[self._order] = np.arange(self.count, dtype=np.int32)
        self.sparse = {name: column.moved(position) for name, column in draft.events.sparse.items()}
        self.added = {
            column: {int(position[row]): added for row, added in by_row.items()}
            for column, by_row in draft.added.items()
        }
        anchors = Sparse(position[anchors.rows], position[anchors.values])
        operations = operations.moved(position)
        del position

        with ThreadPoolExecutor(1) as beside:
            checked = beside.submit(self._check_frames)
            stored = beside.map(_stored, (self._order, self._code, self._start, self._duration))
            self.self_time = _stored(self._nest(operations))
            self._bind_flows(anchors)
            self._link()
            self.parent = _stored(self._parent)
            self.event, self.code, self.start, self.duration = stored
            checked.result()
        del self._draft, self._order, self._parent, self._code, self._start, self._duration

    def _sort(self) -> Sparse:
        """Put the rows in order. Returns the span of each flow point that is written right after its span."""
        draft = self._draft
        flows = draft.rows("kind", "flow")
        opens_run = run_starts(flows - np.arange(len(flows)))
        before = flows[opens_run][np.cumsum(opens_run) - 1] - 1
        track = self._classes.track
        anchored = (
            (before >= 0) & self._is_span[draft.code[before]] & (draft.start[before] == draft.start[flows])
        )
        anchored &= track[draft.code[before]] == track[draft.code[flows]]
        flows, before = flows[anchored], before[anchored]

        # For the sort, a span with no end is the longest, a point the shortest, and a flow stays by its span.
        length, unknown = draft.duration, draft.duration == NULL
        length[unknown] = np.where(self._is_span[draft.code[unknown]], INT64_MAX, 0)
        length[flows] = length[before]
        order = nesting_order(draft.start, length).astype(np.int32)
        length[unknown] = NULL
        self._order = order = order[~draft.dropped[order]]
        del length, unknown
        self._start, draft.start = draft.start[order], order[:0]
        self._duration, draft.duration = draft.duration[order], order[:0]
        self._code, draft.code = draft.code[order], order[:0]
        return Sparse(flows, before)

    def _end(self, rows: slice | Ints) -> Ints:
        start, duration = self._start[rows], self._duration[rows]
        unknown = np.where(self._is_span[self._code[rows]], INT64_MAX, start)
        return np.where(duration == NULL, unknown, start + duration)

    def _batches(self) -> list[slice]:
        return [
            slice(first, min(first + BATCH_ROWS, self.count)) for first in range(0, self.count, BATCH_ROWS)
        ]

    def _nest(self, operations: Sparse) -> Ints:
        """Find the parents, and return the self times."""
        classes = self._classes
        # On a device only annotations hold anything: work that overlaps other work is not part of it.
        encloses = self._is_span & (classes.where("basis", "wall") | classes.where("role", "annotation"))
        counts = classes.where("relation", "part")
        self._parent = np.empty(self.count, np.int32)
        own = np.where(counts[self._code], self._duration, NULL)
        nester = Nester()
        for rows in self._batches():
            code, start, end = self._code[rows], self._start[rows], self._end(rows)
            group = classes.track[code]
            if len(operations.rows):  # async spans nest only within their own operation
                operation = operations.between(rows.start, rows.stop, -1)
                group = np.where(operation < 0, group, operation + classes.track.max() + 1)
            parent, covered = nester.feed(group, start, end, encloses[code] & (end > start), counts[code])
            self._parent[rows] = parent
            covering = np.flatnonzero((covered > 0) & (own[parent] != NULL))
            np.subtract.at(own, parent[covering], covered[covering])
        return own

    def _check_frames(self) -> None:
        """Warn of Python frames whose return was missed: they run past their caller to the end."""
        is_frame, track = self._classes.where("role", "function", "module"), self._classes.track

        def frames() -> Iterator[tuple[Ints, Ints, Ints]]:
            for batch in self._batches():
                rows = np.flatnonzero(is_frame[self._code[batch]])
                yield rows + batch.start, track[self._code[batch]][rows], self._end(batch)[rows]

        last, returned = np.full((2, track.max(initial=0) + 1), NULL)
        for _, thread, end in frames():
            np.maximum.at(last, thread, end)
        late = [np.empty(0, np.int64)]
        for rows, thread, end in frames():
            closed = np.where(end < last[thread], end, NULL)
            for each in set(thread[closed == NULL].tolist()):
                mine = np.flatnonzero(thread == each)
                caller_end = np.maximum(np.maximum.accumulate(closed[mine]), returned[each])
                late.append(rows[mine][(closed[mine] == NULL) & (caller_end > self._start[rows[mine]])])
            np.maximum.at(returned, thread, closed)
        self._draft.warn(
            np.sort(self._order[np.concatenate(late)]),
            "frame-outlives-caller",
            "a Python frame outlives its caller, as its return was not recorded; kept as written",
        )

    def _bind_flows(self, anchors: Sparse) -> None:
        """A flow point's parent is the span that it starts or ends at."""
        self._parent[anchors.rows] = anchors.values
        loose: Mask = self._classes.where("kind", "flow")[self._code]
        loose[anchors.rows] = False
        if not loose.any():
            return
        track, nester = self._classes.track, Nester()
        for rows in self._batches():
            code = self._code[rows]
            spans = self._is_span[code]
            around, _ = nester.feed(
                track[code], self._start[rows], self._end(rows), spans, np.zeros_like(spans)
            )
            self._parent[rows] = np.where(loose[rows], around, self._parent[rows])
        # An end that is not marked as enclosed belongs to the next span of its track.
        to_next = np.array([c.phase == "f" and c.binding != "e" for c in self._classes.written])
        ends = np.flatnonzero(loose & to_next[self._code])
        ends = ends[(self._parent[ends] < 0) | (self._start[self._parent[ends]] != self._start[ends])]
        if len(ends):
            rows_of_spans = np.flatnonzero(self._is_span[self._code])
            tracks = track[self._code[rows_of_spans]], track[self._code[ends]]
            self._parent[ends] = links.neighbours(tracks[0], rows_of_spans, tracks[1], ends)[1]

    def _link(self) -> None:
        classes, code, parent, sparse = self._classes, self._code, self._parent, self.sparse
        origins = links.flow_origins(classes, code, parent, sparse["flow_id"], self._start, self._order)
        launches = sparse["launch_id"] = links.launches(
            classes, code, parent, sparse["correlation_id"], origins
        )
        # Where the flow is the launch, the correlation id names the call better than a time does.
        launch = launches.at(parent[origins.rows])
        same = sparse["correlation_id"].at(parent[origins.rows]) == sparse["flow_id"].at(origins.rows)
        sparse["origin_id"] = Sparse(origins.rows, np.where(same & (launch != NULL), launch, origins.values))

        named = sparse.pop("step")
        marks = classes.where("role", "step")[code[named.rows]] & self._is_span[code[named.rows]]
        steps = links.Steps(named.values[marks], self._start[named.rows[marks]], self._end(named.rows[marks]))
        on_device, is_flow = classes.where("basis", "device"), classes.where("kind", "flow")
        timeless = on_device | classes.where("role", "recording")
        self.step = Column(np.int64)
        for rows in self._batches():
            owner = np.where(
                is_flow[code[rows]] & (parent[rows] >= 0), parent[rows], np.arange(rows.start, rows.stop)
            )
            times = self._start[owner]
            special = np.flatnonzero(timeless[code[owner]])
            launch = launches.at(owner[special], -1)
            times[special] = np.where(launch >= 0, self._start[launch], NULL)
            own = named.between(rows.start, rows.stop)
            self.step.append(np.where(own == NULL, steps.at(times), own))
