"""What joins XPlane's events across lines and planes: the ids of contexts, and of groups."""

import numpy as np

from spanfold.model.arrays import NULL, Ints, combined, find
from spanfold.readers.events.steps import count_on
from spanfold.readers.xplane.plane import Events
from spanfold.timeline import Chunk, Sparse, TimelineBuilder
from spanfold.timeline.links import neighbours


class Links:
    """Collects ids while events are added, and then gives the events their flows, launches and steps."""

    def __init__(self, timeline: TimelineBuilder) -> None:
        self._timeline = timeline
        # Each has a column for each event: its row, type and id of context, and plane, or -1 on a host.
        self._producers, self._consumers = [np.empty((4, 0), np.int64)], [np.empty((4, 0), np.int64)]
        self._tpu_work: dict[int, list[Ints]] = {}
        self._groups: list[Sparse] = []

    def note(self, events: Events, first_row: int, plane: int, code: Ints) -> None:
        rows, types = first_row + np.arange(len(code)), self._timeline.events
        is_span = types.where(lambda each: each.kind == "span")[code]
        where = np.full(len(rows), plane if events.plane.device else -1)
        for found, stat in ((self._producers, "_p"), (self._consumers, "_c")):
            ids = events.number(stat)
            found.append(np.stack([rows, events.number(f"{stat}t"), ids, where])[:, (ids != NULL) & is_span])
        if events.plane.device == "TPU":
            is_work = is_span & types.where(lambda each: each.role == "kernel")[code]
            self._tpu_work.setdefault(plane, []).append(rows[is_work])
        groups = Sparse.of(events.number("group_id"))
        self._groups.append(Sparse(rows[groups.rows], groups.values))

    def add(self) -> None:
        self._add_steps()
        producer, consumer, plane = self._pairs()
        self._add_launches(producer[plane >= 0], consumer[plane >= 0], plane[plane >= 0])
        self._add_flows(producer[plane < 0], consumer[plane < 0])

    def _pairs(self) -> tuple[Ints, Ints, Ints]:
        """Each consumer that has a producer on the host: the latest before it, or else the first after."""
        producers = np.hstack(self._producers)
        producers = producers[:, producers[3] < 0]
        both = np.hstack([producers, *self._consumers])
        order = np.argsort(self._timeline.events.start[both[0]], kind="stable")
        (row, kind, context, plane), consumes = both[:, order], order >= producers.shape[1]
        key, turn = combined(kind, context), np.arange(len(row))
        before, after = neighbours(key[~consumes], turn[~consumes], key[consumes], turn[consumes])
        match = np.where(before >= 0, before, after)
        paired = (match >= 0) & (row[match] != row[consumes])
        return row[match][paired], row[consumes][paired], plane[consumes][paired]

    def _add_launches(self, producer: Ints, program: Ints, plane: Ints) -> None:
        """A TPU's program is launched by its producer, and so are the operations that start inside it."""
        events = self._timeline.events
        events.put("launch", program, producer)
        for number, parts in self._tpu_work.items():
            programs, work = program[plane == number], np.concatenate(parts)
            latest = np.searchsorted(events.start[programs], events.start[work], "right") - 1
            ends = np.append(events.start[programs] + events.duration[programs], NULL)
            inside = events.start[work] <= ends[latest]
            events.put("launch", work[inside], producer[plane == number][latest[inside]])

    def _add_flows(self, producer: Ints, consumer: Ints) -> None:
        """A producer may have many consumers, so each pair is a flow of its own."""
        timeline, events = self._timeline, self._timeline.events
        tracks = events.tracks(producer), events.tracks(consumer)
        apart = tracks[0] != tracks[1]
        for phase, rows, track in zip("sf", (producer, consumer), tracks, strict=True):
            extra = '{"bp":"e"}' if phase == "f" else None
            code = timeline.event_type("flow", category="context", phase=phase, extra=extra)
            at, ids = rows[apart], np.arange(1, apart.sum() + 1)
            timeline.add(Chunk(code, "context", events.start[at], track=track[apart], flow_id=ids, at=at))

    def _add_steps(self) -> None:
        """A group is a step. Where spans give steps their numbers, a group takes that of the span in it."""
        events, groups = self._timeline.events, Sparse.joined(self._groups)
        count_on(events, events.sparse("step").rows)
        if not len(numbered := events.sparse("step")):
            events.put("step", groups.rows, groups.values)
            return
        own = groups.at(numbered.rows)
        order = np.argsort(own)
        number = np.append(numbered.values[order], NULL)[find(own[order], groups.values)]
        events.put("step", groups.rows, np.where(numbered.at(groups.rows) == NULL, number, NULL))
