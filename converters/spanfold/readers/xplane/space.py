"""An XPlane file: its planes, one after another, onto one timeline."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np

from spanfold.model.arrays import NULL, Ints, Mask
from spanfold.model.header import Source
from spanfold.model.profile import Profile
from spanfold.readers.binary.wire import NESTED, Messages, Slices, WireError
from spanfold.readers.events.columns import EPOCH_NS, TIME_LIMIT, in_range, report_unsound
from spanfold.readers.events.steps import mark_server_steps
from spanfold.readers.input import Input
from spanfold.readers.xplane.lines import check_streams
from spanfold.readers.xplane.links import Links
from spanfold.readers.xplane.meaning import Meaning
from spanfold.readers.xplane.memory import Memory
from spanfold.readers.xplane.plane import Events, Plane
from spanfold.readers.xplane.stats import Stats, Table
from spanfold.support import limits
from spanfold.support.scratch import Scratch
from spanfold.support.workers import in_threads, jobs
from spanfold.timeline import Chunk, TimelineBuilder

_BATCH_ARGS_BYTES = 32 * limits.MIB
_MOST_MESSAGES = 5
_MOST_THREADS = 2
# Its stats are the parent of each scope id, of which there may be millions.
_SCOPES = "/host:__ScopeRangeCallStack__"


class _Batch(NamedTuple):
    events: Events
    sound: Mask
    args_size: int
    # The roles and columns. None if some times are unsound or the args too large: it is then split.
    meant: tuple[Ints, dict[str, Any]] | None


def read_space(source: Input) -> Profile:
    content = Scratch()
    for chunk in source.chunks():
        content.append(chunk)
    timeline = TimelineBuilder(source.name)
    try:
        described = _Space(source, content, timeline).add_all()
    except WireError as error:
        raise source.error("the XPlane file is damaged; copy it again", f"byte {error.position:,}") from None
    mark_server_steps(timeline.events, timeline.events.rows(lambda each: each.category == "traceme"))
    return timeline.finish(described)


class _Space:
    def __init__(self, source: Input, content: Scratch, timeline: TimelineBuilder) -> None:
        self._source, self._content, self._timeline = source, content, timeline
        self._links, self._memory, self._overhead_tracks = Links(timeline), Memory(timeline), set[int]()
        self._base_ns, self._is_unix = 0, False
        self._args_left = max(limits.EXPANSION_GRACE_BYTES, limits.EXPANSION * content.size)

    def add_all(self) -> Source:
        space, notices = self._whole_fields(), self._timeline.notices
        planes = space.repeated(1)[1]
        metadata: dict[str, object] = {"hostnames": space.repeated(4)[1].text().to_pylist()}
        for message in self._each(planes):
            fields = Messages(message)
            if (name := fields.nested(2).text()[0].as_py()) == _SCOPES:
                continue
            stats = Stats(fields, 6, Table.of(fields, 5))
            if members := stats.members()[0].as_py():
                metadata[name] = msgspec.Raw(f"{{{members[1:]}}}")
            if 0 < (start := int(stats.number("profile_start_time")[0])) < TIME_LIMIT // 2:
                self._base_ns, self._is_unix = start, True
        for number, message in enumerate(self._each(planes), 1):
            self._add_plane(Plane(message), number)
        check_streams(self._timeline.events, self._overhead_tracks)
        self._links.add()
        self._memory.add()
        stated = [text for field in (2, 3) for text in space.repeated(field)[1].text().to_pylist()]
        for number, text in enumerate(stated, 1):
            code = f"xplane-message-{min(number, _MOST_MESSAGES)}"
            notices.add(code, f"the profiler reported: {text[:300]}")
        if not self._timeline.events.count:
            if any(each.code == "cut-short" for each in notices.all()):
                raise self._source.error("the XPlane file ends before any events are whole; copy it again")
            cause = "the file holds no events; check that work ran while the profiler was on"
            notices.add("no-events", cause)
        return Source(
            self._source.source_id,
            "xla",
            "xplane",
            "unix" if self._is_unix else "",
            base_time_ns=self._base_ns or None,
            metadata=msgspec.json.encode(metadata).decode(),
        )

    def _whole_fields(self) -> Messages:
        """A plane's names come after its events, so nothing can be made of one that is cut."""
        data, cause = np.frombuffer(self._content.view(), np.uint8), self._source.damage
        try:
            space = Messages(Slices(data, np.array([0]), np.array([len(data)])))
        except WireError as error:
            if data[error.position] not in [field << 3 | NESTED for field in range(1, 5)]:
                raise
            space = Messages(Slices(data, np.array([0]), np.array([error.position])))
            cause = cause or "the file is cut short"
        if cause:
            self._timeline.notices.add("cut-short", f"{cause}; read the hosts and devices that are whole")
        return space

    def _each(self, planes: Slices) -> Iterator[Slices]:
        """Each through a view of its own, so that its pages are let go after it."""
        for row in range(planes.rows):
            data = np.frombuffer(self._content.view(), np.uint8)
            yield planes.take(slice(row, row + 1))._replace(data=data)

    def _add_plane(self, plane: Plane, number: int) -> None:
        if not plane.lines:
            return
        meaning = Meaning(plane, number, self._timeline)
        self._overhead_tracks |= meaning.overhead_tracks
        stamps = np.array([line.timestamp_ns for line in plane.lines])
        self._is_unix |= bool((stamps >= EPOCH_NS).any())
        origins = np.where(stamps >= EPOCH_NS, stamps, stamps + self._base_ns)

        def decoded(batch: tuple[Ints, Slices]) -> _Batch:
            events = Events(plane, *batch)
            sound, size = events.sound & in_range(origins[events.line]), meaning.args_size(events)
            fits = sound.all() and (size <= _BATCH_ARGS_BYTES or len(sound) == 1) and size <= self._args_left
            return _Batch(events, sound, size, meaning.columns(events) if fits else None)

        for whole in in_threads(decoded, plane.batches(), min(jobs(), _MOST_THREADS)):
            pending = [whole]
            while pending:
                events, sound, size, meant = pending.pop()
                if size > self._args_left:
                    cause = f"its stats expand to over {limits.EXPANSION} times its size; check the file"
                    raise self._source.error(cause)
                if meant:
                    self._args_left -= size
                    self._add(events, meaning, *meant, origins[events.line], number)
                    continue
                report_unsound(sound, self._timeline.notices, plane.name)
                halves = filter(len, np.array_split(np.flatnonzero(sound), 2)[::-1])
                pending += [decoded((events.line[half], events.messages.take(half))) for half in halves]

    def _add(
        self, events: Events, meaning: Meaning, role: Ints, columns: dict[str, Any], origin: Ints, plane: int
    ) -> None:
        notices, place = self._timeline.notices, events.plane.name
        code = meaning.types(events, role)
        # Ends are rounded, not durations, so that what nests in picoseconds still does.
        edges_ps = np.stack([events.offset_ps, events.offset_ps + events.duration_ps])
        start, end = edges_ps // 1000 + (edges_ps % 1000 >= 500)
        cause = "times in picoseconds were rounded to the nearest nanosecond"
        notices.add("xplane-rounded", cause, place, int((edges_ps % 1000).any(axis=0).sum()))
        cause = "an event's name is not in the file; kept without one"
        notices.add("xplane-unnamed", cause, place, int((events.metadata < 0).sum()))
        is_instant = self._timeline.events.where(lambda each: each.kind == "instant")[code]
        length = np.where(is_instant, NULL, end - start)
        start = np.where(events.calls == NULL, origin + start, NULL)
        chunk = Chunk(code, start_ns=start, duration_ns=length, calls=events.calls, **columns)
        first = self._timeline.add(chunk)
        self._links.note(events, first, plane, code)
        self._memory.note(events, first, columns["name"], code)
