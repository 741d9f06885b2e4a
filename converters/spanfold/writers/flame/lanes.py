"""The tracks that a drawing adds: who has room on them, what they are called and where they are listed."""

from collections import defaultdict
from typing import NamedTuple

from spanfold.model.arrays import NULL
from spanfold.model.header import Header, Track
from spanfold.writers.flame.scales import NO_LENGTH, TIME, Scale

# Perfetto cuts a long name in the middle and keeps its last ten characters, which must not be "timeline".
TOTALS = "(not a timeline) [totals]"
EXCESS = "past the parent's end"
MOST_LANES = 256
RESTATING = ("alternative", "overlap")
_REASONS = ("", "parallel", EXCESS, *RESTATING)


class Family(NamedTuple):
    """Lanes that hold the same kind of thing. There are several only where records would collide."""

    track: int | None
    scale: Scale
    reason: str = ""
    is_timeline: bool = False

    @property
    def is_real(self) -> bool:
        return self.is_timeline and self.scale == TIME


class Lane:
    """Nothing more may start before `end`. On a timeline, `open` has the ends of the spans around there."""

    __slots__ = ("end", "id", "open")

    def __init__(self, id: int, end: int) -> None:
        self.id, self.end = id, end
        self.open: list[int] = []

    def nests(self, start: int, end: int) -> bool:
        """Take a span, unless it might cross one that is here."""
        if start < self.end:
            return False
        while self.open and self.open[-1] <= start:
            self.end = max(self.end, self.open.pop())
        if self.open and self.open[-1] < end:
            return False
        self.end = start
        self.open.append(end)
        return True


class Lanes:
    def __init__(self, header: Header) -> None:
        self._header = header
        self._next_id = max((track.id for track in header.tracks), default=-1) + 1
        self._families: dict[Family, list[Lane]] = defaultdict(list)

    def first(self, family: Family) -> Lane:
        lanes = self._families[family]
        return lanes[0] if lanes else self._add(family, NULL)

    def with_room(self, family: Family, start: int, most: int) -> Lane:
        """The first lane that is free from `start` on or, if all `most` are taken, the first to be free."""
        lanes = self._families[family]
        for lane in lanes:
            if lane.end <= start:
                return lane
        return self._add(family, start) if len(lanes) < most else min(lanes, key=lambda lane: lane.end)

    def nesting(self, family: Family, start: int, end: int) -> Lane:
        """A lane in which a span crosses no other, since Perfetto drops such a span from Chrome JSON."""
        lanes = self._families[family]
        for lane in lanes:
            if lane.nests(start, end):
                return lane
        if len(lanes) >= MOST_LANES:
            return lanes[0]
        self._add(family, start).open.append(end)
        return lanes[-1]

    def _add(self, family: Family, start: int) -> Lane:
        lanes = self._families[family]
        is_track_itself = family.is_real and not lanes and family.track is not None
        lanes.append(Lane(family.track or 0 if is_track_itself else self._new_id(), start))
        return lanes[-1]

    def _new_id(self) -> int:
        self._next_id += 1
        return self._next_id - 1

    def tracks(self, in_use: set[int]) -> tuple[Track, ...]:
        """Each source's tracks that are still `in_use`, followed by its lanes in processes of their own."""
        known = {track.id: track for track in self._header.tracks}
        place: dict[int | None, int] = {number: place for place, number in enumerate(known)}
        kept = in_use | {known[number].parent_id for number in in_use & known.keys()}
        tracks = [each for track in known.values() if track.id in kept for each in self._with_spares(track)]

        def rank(family: Family) -> tuple[int, ...]:
            """Timelines, then the graphs of all threads next to each other, then what is beside them."""
            tier = 2 if family.scale == NO_LENGTH else family.reason in RESTATING
            within = _REASONS.index(family.reason), bool(family.scale.words)
            return not family.is_timeline, tier, place.get(family.track, len(place)), *within

        processes: dict[tuple[int, str], list[Track]] = {}
        for family in sorted((family for family in self._families if not family.is_real), key=rank):
            thread = known.get(-1 if family.track is None else family.track, Track(-1, name="(no track)"))
            process = thread if thread.parent_id is None else known.get(thread.parent_id, thread)
            note = f"({family.scale.words})" if family.is_timeline else TOTALS
            # A long thread name hides the scale, so cycles and scores get a process that states it too.
            unit = "" if family.is_timeline or family.scale.is_time else f", {family.scale.words}"
            title = f"{process.name}{unit} {note}"
            if (process.id, title) not in processes:
                processes[process.id, title] = [Track(self._new_id(), None, process.source_id, title)]
            members = processes[process.id, title]
            for number, lane in enumerate(self._families[family], 1):
                words = () if family.is_timeline else (family.scale.words, family.reason)
                name = ", ".join(filter(None, (thread.name, *words))) + f" #{number}" * (number > 1)
                members.append(Track(lane.id, members[0].id, process.source_id, f"{name} {note}"))
        tracks += [track for members in processes.values() for track in members]
        sources = {source.id: number for number, source in enumerate(self._header.sources)}
        return tuple(sorted(tracks, key=lambda track: sources.get(track.source_id, len(sources))))

    def _with_spares(self, track: Track) -> list[Track]:
        process = track.id if track.parent_id is None else track.parent_id
        spares = enumerate(self._families.get(Family(track.id, TIME, is_timeline=True), [])[1:], 2)
        return [
            track,
            *(Track(lane.id, process, track.source_id, f"{track.name} #{n}") for n, lane in spares),
        ]
