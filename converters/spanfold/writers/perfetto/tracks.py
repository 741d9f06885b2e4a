"""Track descriptors: one group for the profile, then sources, processes and each thread's lanes.

They are all plain tracks. Perfetto's own process and thread tracks cannot be ordered, cannot hold lanes
in one row, and mangle zero, negative and textual ids.
"""

from collections import Counter

import xxhash

from spanfold.model.header import Header, Track, source_title
from spanfold.writers.perfetto.fields import TRACE_PACKET, Descriptor, Packet
from spanfold.writers.wire import nested, number

_ROOT = 1


class Tracks:
    """Tracks are known here by their place in the header. One more place takes rows that name no track."""

    def __init__(self, header: Header) -> None:
        self._header = header
        self._tracks = [*header.tracks, Track(-1, name="(no track)")]
        self._places = {track.id: place for place, track in enumerate(self._tracks)}
        self._first_source = _ROOT + 1 + len(self._tracks)
        self.first_lane = self._first_source + len(header.sources)

    def __len__(self) -> int:
        return len(self._tracks)

    def groups(self) -> list[bytes]:
        sources = self._header.sources
        producers = ", ".join(dict.fromkeys(source.producer for source in sources if source.producer))
        title = f"{producers} profile".strip()
        if len(sources) == 1 and sources[0].rank is not None:
            title += f", {source_title(sources[0])}"
        packets = [_group(_ROOT, title)]
        parents = {}
        for rank, source in enumerate(sources if len(sources) > 1 else ()):
            parents[source.id] = self._first_source + rank
            packets.append(_group(self._first_source + rank, source_title(source), _ROOT, rank))
        processes = {
            place: track for place, track in enumerate(self._tracks) if self._process(place) == place
        }
        names = Counter((track.source_id, track.name) for track in processes.values())
        for place, track in processes.items():
            name = f"{track.name} {track.pid}" if names[track.source_id, track.name] > 1 else track.name
            if track.labels and track.labels != track.name:
                name += f" ({track.labels})"
            packets.append(_group(_ROOT + 1 + place, name, parents.get(track.source_id, _ROOT), place))
        return packets

    def _process(self, place: int) -> int:
        parent = self._tracks[place].parent_id
        above = place if parent is None else self._places.get(parent, place)
        return above if self._tracks[above].parent_id is None else place

    def lane(self, lane: int, place: int) -> bytes:
        return _descriptor(
            self.first_lane + lane,
            self._tracks[place].name,
            _ROOT + 1 + self._process(place),
            place,
            number(Descriptor.MERGE_BEHAVIOUR, Descriptor.MERGE_BY_KEY)
            + number(Descriptor.MERGE_KEY, place + 1),
        )

    def counter(self, place: int, name: str, in_bytes: bool) -> tuple[int, bytes]:
        """The uuid and descriptor of a counter of a thread's process, which come before its threads."""
        process = self._process(place)
        uuid = xxhash.xxh3_64_intdigest(f"{process} {in_bytes} {name}".encode()) >> 17 | 1 << 47
        unit = number(Descriptor.COUNTER_UNIT, Descriptor.BYTES) if in_bytes else b""
        return uuid, _descriptor(uuid, name, _ROOT + 1 + process, 0, nested(Descriptor.COUNTER, unit))


def _group(uuid: int, name: str, parent: int = 0, rank: int = 0) -> bytes:
    ordered = number(Descriptor.CHILD_ORDERING, Descriptor.EXPLICIT_ORDER)
    return _descriptor(
        uuid, name, parent, rank, ordered + number(Descriptor.MERGE_BEHAVIOUR, Descriptor.MERGE_NEVER)
    )


def _descriptor(uuid: int, name: str, parent: int, rank: int, rest: bytes) -> bytes:
    placed = number(Descriptor.PARENT, parent) + number(Descriptor.ORDER_RANK, rank) if parent else b""
    named = number(Descriptor.UUID, uuid) + nested(Descriptor.NAME, name)
    return nested(TRACE_PACKET, nested(Packet.TRACK, named, placed, rest))
