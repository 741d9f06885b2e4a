"""Track descriptors: processes, threads and each thread's lanes, or plain tracks in one ordered group.

Perfetto's tables and standard library know only its own processes and threads. Those cannot be grouped by
rank, and need positive ids. Totals are always on plain tracks, so that no query takes them for a timeline.
"""

import itertools
from collections import Counter
from collections.abc import Collection, Iterator

import xxhash

from spanfold.model.header import Header, Track, source_title
from spanfold.support.perfetto_fields import OWN, TRACE_PACKET, Descriptor, Packet
from spanfold.writers.wire import nested, number

_ROOT = 1
_LONGEST_ID = 9
_MERGED = number(Descriptor.MERGE_BEHAVIOUR, Descriptor.MERGE_BY_KEY)


class Tracks:
    """Tracks are known here by their place in the header. One more place takes rows that name no track."""

    def __init__(self, header: Header, grouped: Collection[int]) -> None:
        """The tracks with an id in `grouped` make their processes plain groups."""
        self._header = header
        self._tracks = [*header.tracks, Track(-1, name="(no track)")]
        self._places = {track.id: place for place, track in enumerate(self._tracks)}
        self._plain = {self._process(self._places[each]) for each in grouped}
        self._first_thread = _ROOT + 1 + len(self._tracks)
        self._first_source = self._first_thread + len(self._tracks)
        self.first_lane = self._first_source + len(header.sources)
        self._ids = self._choose_ids()
        self._described: set[int] = set()

    def __len__(self) -> int:
        return len(self._tracks)

    def _process(self, place: int) -> int:
        parent = self._tracks[place].parent_id
        above = place if parent is None else self._places.get(parent, place)
        return above if self._tracks[above].parent_id is None else place

    def _choose_ids(self) -> list[tuple[int, int]]:
        """A pid and a tid for each place: the source's own, where they are positive and not yet taken."""
        written = [(_usable(track.pid), _usable(track.tid)) for track in self._tracks]
        fresh = itertools.count(10 ** len(str(max(999, *map(max, written)))))
        pids: dict[int, int] = {}
        ids: dict[tuple[int, int], None] = {}
        taken = {0}
        for place, (_, tid) in enumerate(written):
            if (process := self._process(place)) not in pids:
                pids[process] = next(fresh) if written[process][0] in taken else written[process][0]
                taken.add(pids[process])
            pid = pids[process]
            ids[pid, tid if tid and (pid, tid) not in ids else next(fresh)] = None
        return list(ids)

    def processes(self, has_trackless_rows: bool) -> Iterator[bytes]:
        sources = self._header.sources
        titles = {source.id: source_title(source) for source in sources}
        groups = dict(zip(titles, itertools.count(self._first_source))) if len(sources) > 1 else {}
        if self._plain:
            producers = ", ".join(dict.fromkeys(source.producer for source in sources if source.producer))
            title = f"{producers} profile".strip()
            if len(sources) == 1 and sources[0].rank is not None:
                title += f", {source_title(sources[0])}"
            yield _group(_ROOT, title)
            for source, uuid in groups.items():
                yield _group(uuid, titles[source], _ROOT, uuid)
        ordered = number(Descriptor.PROCESS_ORDERING, 1) + number(Descriptor.THREAD_ORDERING, 1)
        yield _packet(0, ordered)
        processes = {
            place: track for place, track in enumerate(self._tracks) if self._process(place) == place
        }
        names = Counter((track.source_id, track.name) for track in processes.values())
        ranked = len(sources) > 1 or any(source.rank is not None for source in sources)
        for place, track in processes.items():
            shows_pid = place not in self._plain and str(self._ids[place][0]) == track.pid
            is_shared = names[track.source_id, track.name] > 1
            name = f"{track.name} {track.pid}" if is_shared and not shows_pid else track.name
            labels = ", ".join(each for each in track.labels.split(", ") if not each.startswith("uuid="))
            if labels and labels != track.name:
                name += f" ({labels})"
            if place in self._plain:
                yield _group(_ROOT + 1 + place, name, groups.get(track.source_id, _ROOT), place)
            elif track.id >= 0 or has_trackless_rows:
                name = f"{titles[track.source_id]}: {name}" if ranked and track.source_id in titles else name
                process = number(Descriptor.PID, self._ids[place][0]) + nested(Descriptor.PROCESS_NAME, name)
                yield _packet(_ROOT + 1 + place, nested(Descriptor.PROCESS, process), _ranked(place))

    def lane(self, lane: int, place: int) -> Iterator[bytes]:
        """A lane's descriptor, after its thread's if that is new. Lanes show as one row."""
        name, process = self._tracks[place].name, self._process(place)
        parent = _ROOT + 1 + process if process in self._plain else self._first_thread + place
        if process not in self._plain and place not in self._described:
            self._described.add(place)
            pid, tid = self._ids[place]
            ids = number(Descriptor.PID, pid) + number(Descriptor.TID, tid)
            thread = nested(Descriptor.THREAD, ids, nested(Descriptor.THREAD_NAME, name))
            yield _packet(parent, thread, _ranked(place))
        keys = number(Descriptor.MERGE_KEY, place + 1) + number(OWN, place + 1)
        yield _plain(self.first_lane + lane, name, parent, place, _MERGED + keys)

    def counter(self, place: int, name: str, is_memory: bool) -> tuple[int, bytes]:
        """The uuid and descriptor of a counter of a thread's process, which come before its threads."""
        process = self._process(place)
        uuid = xxhash.xxh3_64_intdigest(f"{process} {is_memory} {name}".encode()) >> 17 | 1 << 47
        unit = number(Descriptor.COUNTER_UNIT, Descriptor.BYTES) if is_memory else b""
        own = number(OWN, 0 if is_memory else process + 1)
        return uuid, _plain(uuid, name, _ROOT + 1 + process, 0, nested(Descriptor.COUNTER, unit) + own)


def _usable(written: str) -> int:
    digits = written.strip('"')
    return int(digits) if digits.isascii() and digits.isdecimal() and len(digits) <= _LONGEST_ID else 0


def _group(uuid: int, name: str, parent: int = 0, rank: int = 0) -> bytes:
    ordered = number(Descriptor.CHILD_ORDERING, Descriptor.EXPLICIT_ORDER)
    apart = number(Descriptor.MERGE_BEHAVIOUR, Descriptor.MERGE_NEVER)
    return _plain(uuid, name, parent, rank, ordered + apart)


def _plain(uuid: int, name: str, parent: int, rank: int, rest: bytes) -> bytes:
    placed = number(Descriptor.PARENT, parent) + _ranked(rank) if parent else b""
    return _packet(uuid, nested(Descriptor.NAME, name), placed, rest)


def _ranked(rank: int) -> bytes:
    return number(Descriptor.ORDER_RANK, rank)


def _packet(uuid: int, *fields: bytes) -> bytes:
    return nested(TRACE_PACKET, nested(Packet.TRACK, number(Descriptor.UUID, uuid), *fields))
