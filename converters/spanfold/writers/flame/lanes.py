"""The tracks that a drawing adds: who has room on them, what they are called and where they are listed."""

import itertools
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from spanfold.model.arrays import NULL
from spanfold.model.header import Header, Track
from spanfold.support.viewers import TOTALS
from spanfold.writers.flame.scales import NO_LENGTH, Scale

# Why a bar is not inside its parent's, in the order in which lanes are listed.
REASONS = ("", "parallel", "past the parent's end", "alternative", "overlap")
PART, PARALLEL, EXCESS, ALTERNATIVE, OVERLAP = range(len(REASONS))


class Family(NamedTuple):
    """Lanes that hold the same kind of thing. There are several only where records would collide."""

    # -1 for records that name no track.
    track: int
    scale: Scale
    reason: int = PART
    is_timeline: bool = False


@dataclass(slots=True)
class Lane:
    """Nothing more may start before `end`."""

    id: int
    end: int


class Lanes:
    def __init__(self, header: Header) -> None:
        self._header = header
        self._ids = itertools.count(max((track.id for track in header.tracks), default=-1) + 1)
        self._families: dict[Family, list[Lane]] = defaultdict(list)

    def with_room(self, family: Family, start: int = NULL, most: int = 1) -> Lane:
        """The first lane that is free from `start` on or, if all `most` are taken, the first to be free."""
        lanes = self._families[family]
        for lane in lanes:
            if lane.end <= start:
                return lane
        if len(lanes) < most:
            lanes.append(Lane(next(self._ids), start))
        return min(lanes, key=lambda lane: lane.end)

    def tracks(self, in_use: set[int]) -> tuple[Track, ...]:
        """Each source's tracks that are still `in_use`, followed by its lanes in processes of their own."""
        known = {track.id: track for track in self._header.tracks}
        place = {number: place for place, number in enumerate(known)}
        kept = in_use | {known[number].parent_id for number in in_use & known.keys()}
        tracks = [track for track in known.values() if track.id in kept]

        def rank(family: Family) -> tuple[int, ...]:
            """Timelines, then the graphs of all threads next to each other, then what is beside them."""
            tier = 2 if family.scale == NO_LENGTH else family.reason >= ALTERNATIVE
            within = family.reason, bool(family.scale.words)
            return not family.is_timeline, tier, place.get(family.track, len(place)), *within

        processes: dict[tuple[int, str], list[Track]] = {}
        for family in sorted(self._families, key=rank):
            thread = known.get(family.track, Track(-1, name="(no track)"))
            process = thread if thread.parent_id is None else known.get(thread.parent_id, thread)
            note = f"({family.scale.words})" if family.is_timeline else TOTALS
            # A long thread name hides the scale, so cycles and scores get a process that states it too.
            unit = "" if family.is_timeline or family.scale.is_time else f", {family.scale.words}"
            title = f"{process.name}{unit} {note}"
            if (process.id, title) not in processes:
                processes[process.id, title] = [Track(next(self._ids), None, process.source_id, title)]
            members = processes[process.id, title]
            for number, lane in enumerate(self._families[family], 1):
                words = () if family.is_timeline else (family.scale.words, REASONS[family.reason])
                name = ", ".join(filter(None, (thread.name, *words))) + f" #{number}" * (number > 1)
                members.append(Track(lane.id, members[0].id, process.source_id, f"{name} {note}"))
        tracks += [track for members in processes.values() for track in members]
        sources = {source.id: number for number, source in enumerate(self._header.sources)}
        return tuple(sorted(tracks, key=lambda track: sources.get(track.source_id, len(sources))))
