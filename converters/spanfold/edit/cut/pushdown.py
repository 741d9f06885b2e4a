"""Reads only the parts of a profile where a cut's ranks, steps and window can have records."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from spanfold.edit.cut.selection import Selection, in_window, joined
from spanfold.model.arrays import INT64_MAX, NULL, Ints, integers, is_any
from spanfold.model.columns import by_source
from spanfold.model.profile import Bounds, Profile, derive, known_rows, scan

_LOWEST, _HIGHEST = int(NULL) + 1, int(INT64_MAX)
_NEARBY_IDS = 64


def starts_of(batch: pa.RecordBatch) -> Ints:
    """The times that records were at. Those of kind `other` are not to be trusted."""
    return np.where(is_any(batch["kind"], "other"), INT64_MAX, integers(batch["start_ns"], INT64_MAX))


def first_start(profile: Profile) -> int | None:
    """The earliest time. The first that is found rules out nearly all of a stored profile."""

    def earliest(before: int) -> Iterator[int]:
        for batch in scan(profile, ["kind", "start_ns"], {"start_ns": (_LOWEST, before - 1)}):
            if (start := int(starts_of(batch).min())) < before:
                yield start

    some = next(earliest(_HIGHEST), None)
    return None if some is None else min(earliest(some), default=some)


def has_only(profile: Profile, rows: int) -> bool:
    """Whether the profile has no more records than `rows`."""
    if (known := known_rows(profile)) is not None:
        return known <= rows
    return all(seen <= rows for seen in itertools.accumulate(map(len, scan(profile, ["kind"]))))


def of_ranks(profile: Profile, ranks: list[range]) -> Profile:
    header = profile.header
    sources = [s for s in header.sources if s.rank is not None and any(s.rank in each for each in ranks)]
    ids = {source.id for source in sources}
    tracks = tuple(track for track in header.tracks if track.source_id in ids)

    def scanner(columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        batches = scan(profile, ["source_id", *columns], within)
        return (batch for source, batch in by_source(batches) if source in ids)

    header = replace(header, sources=tuple(sources), tracks=tracks)
    chosen = derive(profile, header=header, scanner=scanner, counted=True)
    return _bounded(chosen, {"rank": (ranks[0][0], ranks[-1][-1])})


def narrowed(profile: Profile, selection: Selection, first: int | None) -> Profile:
    """Every record that can pass, and as few others as may be."""
    if steps := selection.steps:
        profile = _bounded(profile, {"step": (steps[0][0], steps[-1][-1])})
    if not selection.window_ns or first is None or not _can_skip(profile, "id"):
        return profile
    near = _between(profile, first, *(window := selection.limits()))
    wider = _with_arrows(profile, near, *window)
    return near if wider == window else _between(profile, first, *wider)


def _bounded(profile: Profile, bounds: Bounds) -> Profile:
    def scanner(columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        both = dict(bounds)
        for column, (low, high) in within.items():
            own = both.get(column, (low, high))
            both[column] = max(low, own[0]), min(high, own[1])
        return scan(profile, columns, both)

    return derive(profile, scanner=scanner, counted=True)


def _can_skip(profile: Profile, column: str) -> bool:
    return next(scan(profile, ["kind"], {column: (_HIGHEST, _HIGHEST)}), None) is None


def _with_arrows(profile: Profile, near: Profile, low: int, high: int) -> tuple[int, int]:
    """The window, widened to the flow points of the arrows that leave its spans.

    A span may reach out of the window, and have a point there. An arrow's end is found by its `origin_id`,
    and its start lies in that origin. For the window 50..60:

        span  from  to   arrow ends at   widens to
        main  0     900  -
        call  45    55   58              45..60
        op    52    54   70              50..71
    """
    searches: dict[str, list[Ints]] = defaultdict(list)
    for source, batch in by_source(scan(near, ["source_id", "kind", "id", "start_ns", "duration_ns"])):
        ids, start = integers(batch["id"]), integers(batch["start_ns"])
        end = start + integers(batch["duration_ns"], 0)
        kept = in_window(batch, low, high) & ~is_any(batch["kind"], "flow")
        crosses = kept & ((start < low) | (end >= high))
        searches[source].append(np.stack([ids, ids, start, end], axis=1)[crosses])
        if len(inside := ids[kept & ~crosses]):
            searches[source].append(np.array([[inside.min(), inside.max(), low, low]]))
    origins = {source: np.concatenate(each) for source, each in searches.items()}
    # Nearby ids share a row group, so all the searches are one scan for each run of ids.
    runs = joined(range(a, b + _NEARBY_IDS) for each in origins.values() for a, b in each[:, :2].tolist())
    bounds = [{"origin_id": (run.start, run.stop - _NEARBY_IDS)} for run in runs]
    for within in bounds if _can_skip(profile, "origin_id") else [{}]:
        for source, batch in by_source(scan(profile, ["source_id", "origin_id", "start_ns"], within)):
            if source not in origins:
                continue
            origin, time = integers(batch["origin_id"]), integers(batch["start_ns"], low)
            order = np.argsort(origin)
            first_id, last_id, start, end = origins[source].T
            begin = np.searchsorted(origin[order], first_id)
            stop = np.searchsorted(origin[order], last_id, "right")
            for search in np.flatnonzero(begin < stop).tolist():
                times = np.append(time[order[begin[search] : stop[search]]], [start[search], end[search]])
                low, high = min(low, int(times.min())), max(high, min(int(times.max()) + 1, _HIGHEST))
    return low, high


def _between(profile: Profile, first: int, low: int, high: int) -> Profile:
    """Leaves out what ends before `low` or starts from `high` on.

    A span that starts far before the window reaches it only if it is as long as that distance. So the time
    before the window is searched in stretches, each for the durations that could matter there. One that ends
    at `low` is needed too, as it may be the parent of a point there. With `first` 0 and `low` 1024:

        starts before  durations from
        768            257
        960            65
        1008           17
        1020           5               and everything that starts later
    """
    profile = _bounded(profile, {"start_ns": (_LOWEST, high - 1)})
    if low <= first:
        return profile
    edges = [_LOWEST, *(low - (low - first) // share for share in (4, 16, 64, 256))]
    early = []
    for start, stop in itertools.pairwise(edges):
        bounds = {"start_ns": (start, stop - 1), "duration_ns": (low - stop + 1, _HIGHEST)}
        for source, batch in by_source(scan(profile, None, bounds)):
            starts = integers(batch["start_ns"])
            reaches = (start <= starts) & (starts < stop) & in_window(batch, low - 1, high)
            early.append((source, batch.filter(reaches)))
    places = {source.id: place for place, source in enumerate(profile.header.sources)}
    early.sort(key=lambda each: places[each[0]])
    rest = _bounded(profile, {"start_ns": (edges[-1], _HIGHEST)})

    def only_late(batch: pa.RecordBatch) -> pa.RecordBatch:
        is_late = integers(batch["start_ns"]) >= edges[-1]
        return batch if is_late.all() else batch.filter(is_late)

    def scanner(columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        needed = ["source_id", "start_ns", *columns]
        late = by_source(map(only_late, scan(rest, needed, within)))
        return (batch for _, batch in heapq.merge(early, late, key=lambda each: places[each[0]]))

    return derive(profile, scanner=scanner, counted=True)
