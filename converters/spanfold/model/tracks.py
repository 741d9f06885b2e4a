"""Gives rows the sources and tracks that the header lacks, from their own columns."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from spanfold.errors import SpanfoldError
from spanfold.model.arrays import INT64_MAX, NULL, Ints, combined, first_rows, integers, labels, nullable
from spanfold.model.header import Header, Source, Track, track_columns
from spanfold.support import limits

# What rows say of their track: source_id, track_id, process and thread.
_Place = tuple[str, int | None, str | None, str | None]
_COLUMNS = ("source_id", "track_id", "process", "thread")
NO_PROCESS, NO_THREAD = "(no process)", "(no thread)"
# The track of steps that spanfold worked out, and that no profiler recorded.
DERIVED_STEPS = "(derived steps)"


def check_size(name: str, tracks: int, events: int) -> None:
    """Refuse the input called `name` if it is past the limits of one timeline."""
    if tracks > limits.TRACKS:
        raise SpanfoldError(f"{name}: it has over {limits.TRACKS:,} threads and streams; split the trace")
    if events > limits.EVENTS:
        raise SpanfoldError(f"{name}: it has over {limits.EVENTS:,} events; split the trace")


def all_sources(header: Header, columns: Mapping[str, pa.Array], like: Source) -> tuple[Source, ...]:
    """The header's sources, then one `like` for each other that rows name, by rank and then by id."""
    names = columns["source_id"].dictionary.to_pylist()
    codes, rank = integers(columns["source_id"].indices), integers(columns["rank"]).astype(np.int64)
    low, high = np.full(len(names), INT64_MAX), np.full(len(names), NULL)
    np.minimum.at(low, codes, rank)
    np.maximum.at(high, codes, rank)
    known = {source.id for source in header.sources}
    added = [
        replace(like, id=name, rank=least if least == most != NULL else None)
        for name, least, most in zip(names, low.tolist(), high.tolist(), strict=True)
        if name not in known and least <= most
    ]
    return (*header.sources, *sorted(added, key=lambda each: (each.rank is None, each.rank, each.id)))


def place_rows(
    header: Header, columns: Mapping[str, pa.Array]
) -> tuple[tuple[Track, ...], dict[str, pa.Array]]:
    """The tracks, and the columns that name them.

    A source keeps its tracks if all its rows agree with them. Any other gets new ones: in the order of the
    rows' own track ids, and failing those in the order of first mention.
    """
    group, places = _places(columns)
    expected = track_columns(header)
    rebuilt = {place[0] for place in places if not _agrees(place, expected)}
    tracks = [track for track in header.tracks if track.source_id not in rebuilt]
    taken = max((track.id for track in tracks), default=-1) + 1
    ids: dict[_Place, int | None] = {place: place[1] for place in places}
    processes: dict[tuple[str, str], list[_Place]] = {}
    for place in sorted(places, key=lambda place: (place[1] is None, place[1])):
        if place[0] in rebuilt:
            processes.setdefault((place[0], NO_PROCESS if place[2] is None else place[2]), []).append(place)
    for (source, name), members in processes.items():
        process = Track(taken, None, source, name)
        tracks.append(process)
        unnamed = [place for place in members if place[3] is None]
        if len(unnamed) == 1:  # these records are on the process itself
            ids[unnamed[0]] = process.id
            members.remove(unnamed[0])
        for taken, place in enumerate(members, process.id + 1):
            ids[place] = taken
            tracks.append(Track(taken, process.id, source, NO_THREAD if place[3] is None else place[3]))
        taken += 1
    position = {source.id: number for number, source in enumerate(header.sources)}
    tracks.sort(key=lambda track: position[track.source_id])

    names = track_columns(Header(tracks=tuple(tracks)))
    numbers = [-1 if (number := ids[place]) is None else number for place in places]
    placed = {name: labels(group, [names[name].get(n) for n in numbers]) for name in ("process", "thread")}
    return tuple(tracks), placed | {"track_id": nullable(np.array(numbers, np.int32)[group], -1)}


def _places(columns: Mapping[str, pa.Array]) -> tuple[Ints, list[_Place]]:
    """For each row, which of the distinct places it has. They are in the order of first mention."""
    group = combined(*(integers(getattr(columns[name], "indices", columns[name])) for name in _COLUMNS))
    firsts = first_rows(group)
    return group, list(zip(*(columns[name].take(firsts).to_pylist() for name in _COLUMNS), strict=True))


def _agrees(place: _Place, expected: dict[str, dict[int, str | None]]) -> bool:
    source, track, process, thread = place
    if track is None:
        return process is None and thread is None and source in expected["source_id"].values()
    return (
        expected["source_id"].get(track) == source
        and process in (None, expected["process"][track])
        and thread in (None, expected["thread"][track])
    )
