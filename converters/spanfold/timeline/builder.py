"""Collects a timeline's tracks and events, and makes the profile."""

from collections import defaultdict
from typing import Any, NamedTuple

from msgspec.structs import replace

from spanfold.model.columns import Kind
from spanfold.model.counting import Counting
from spanfold.model.header import Header, Notices, Source, Track
from spanfold.model.profile import Profile
from spanfold.model.tracks import check_size
from spanfold.timeline.chunk import Chunk
from spanfold.timeline.events import Events
from spanfold.timeline.ordered import Ordered
from spanfold.timeline.pairs import join_pairs
from spanfold.timeline.records import Records
from spanfold.timeline.types import EventType


class _Process(NamedTuple):
    source: int
    name: str
    pid: str
    labels: str


class TimelineBuilder:
    def __init__(self, name: str, notices: Notices | None = None) -> None:
        """`name` is the input's, for refusals. `notices` become the first source's warnings."""
        self.name = name
        self.notices = notices or Notices()
        self.events = Events(self.notices)
        self._tracks: dict[tuple[_Process, str | None, str, str], int] = {}

    def track(
        self,
        process: str,
        thread: str | None,
        *,
        pid: str = "",
        tid: str = "",
        labels: str = "",
        source: int = 0,
        by_name: bool = False,
    ) -> int:
        """A thread or stream, or the process itself. Those with events are shown in order of first mention.

        `pid` and `tid` are the input's own ids, as JSON. `source` is a place among the arguments of `finish`:
        launches, flows and steps are each found within one source. `by_name` joins threads of several pids
        in one process.
        """
        check_size(self.name, len(self._tracks), self.events.count)
        owner = _Process(source, process, "" if by_name else pid, labels)
        return self._tracks.setdefault((owner, thread, pid, tid), len(self._tracks))

    def event_type(self, kind: Kind, track: int = 0, **fields: Any) -> int:
        """The code of an `EventType`."""
        return self.events.type_code(EventType(kind, track, **fields))

    def add(self, chunk: Chunk) -> int:
        """Returns the row of the chunk's first event. Rows count all events added, from 0."""
        check_size(self.name, len(self._tracks), self.events.count + len(chunk.start_ns))
        return self.events.add(chunk)

    def extend(self, other: "TimelineBuilder", source: int) -> None:
        """Take over another builder's one source. Small timelines cost far less if finished together."""
        tracks = [
            self._tracks.setdefault((process._replace(source=source), thread, pid, tid), len(self._tracks))
            for process, thread, pid, tid in other._tracks
        ]
        self.events.extend(other.events, tracks or [0])

    def finish(self, *sources: Source) -> Profile:
        """Pair, order, nest and link. The builder is used up."""
        tracks = self._list_tracks(sources)
        join_pairs(self.events, tracks)
        numbers = {source.id: number for number, source in enumerate(sources)}
        ordered = Ordered(self.events, tracks, [numbers[track.source_id] for track in tracks], len(sources))
        first = replace(sources[0], warnings=(*sources[0].warnings, *self.notices.all()))
        header = Header((first, *sources[1:]), tuple(tracks))
        records = Records(self.events, ordered, header)
        counting = Counting(header, records.scan, is_usual=ordered.counts_as_usual())
        return Profile(header, counting.scan, rows=ordered.count, counted=True)

    def _list_tracks(self, sources: tuple[Source, ...]) -> list[Track]:
        """The tracks that have events, each thread after its process. The types get their ids."""
        events = self.events
        used = {each.track for each in events.used_types()}
        threads: dict[_Process, list[tuple[int, str | None, str, str]]] = defaultdict(list)
        for (process, thread, pid, tid), number in self._tracks.items():
            if number in used:
                threads[process].append((number, thread, pid, tid))
        tracks: list[Track] = []
        ids: dict[int, int] = {}
        for process in sorted(threads, key=lambda process: process.source):
            source, top = sources[process.source].id, len(tracks)
            tracks.append(Track(top, None, source, process.name, process.pid, "", process.labels))
            for number, thread, pid, tid in threads[process]:
                ids[number] = top if thread is None else len(tracks)
                if thread is not None:
                    tracks.append(Track(len(tracks), top, source, thread, pid, tid))
        events.retype_all(lambda each: each._replace(track=ids.get(each.track, 0)))
        return tracks
