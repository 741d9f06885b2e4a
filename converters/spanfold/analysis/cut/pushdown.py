"""Reads only the parts of a profile where a cut's ranks, steps and window can have records."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from spanfold.analysis.cut.selection import Selection, in_window
from spanfold.model.arrays import INT64_MAX, NULL, Ints, integers, is_any, run_starts
from spanfold.model.header import Header
from spanfold.model.profile import Bounds, Profile, derive, scan

_LOWEST, _HIGHEST = int(NULL) + 1, int(INT64_MAX)


def by_source(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[str, pa.RecordBatch]]:
    """The same rows, in batches of one source each."""
    for batch in batches:
        edges = np.flatnonzero(run_starts(integers(batch["source_id"].indices))).tolist()
        for first, stop in itertools.pairwise([*edges, batch.num_rows]):
            yield batch["source_id"][first].as_py(), batch.slice(first, stop - first)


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


def narrowed(profile: Profile, selection: Selection, first: int | None) -> Profile:
    """The sources of the chosen ranks, with every record that can pass and as few others as may be."""
    header, bounds = profile.header, {}
    for column, ranges in (("rank", selection.ranks), ("step", selection.steps)):
        if ranges:
            bounds[column] = ranges[0][0], ranges[-1][-1]
    if selection.ranks:
        profile = _of_sources(profile, _of_ranks(header, selection.ranks))
    if not selection.window:
        return _bounded(profile, bounds) if bounds else profile
    low, high = selection.limits()
    profile = _bounded(profile, {**bounds, "start_ns": (_LOWEST, high - 1)})
    if first is None or low <= first or not _can_skip(profile):
        return profile
    return _from_time(profile, first, low, high)


def _of_ranks(header: Header, ranks: list[range]) -> Header:
    sources = [s for s in header.sources if s.rank is not None and any(s.rank in each for each in ranks)]
    ids = {source.id for source in sources}
    return replace(
        header, sources=tuple(sources), tracks=tuple(t for t in header.tracks if t.source_id in ids)
    )


def _of_sources(profile: Profile, header: Header) -> Profile:
    ids = {source.id for source in header.sources}

    def scanner(columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        batches = scan(profile, list(dict.fromkeys(["source_id", *columns])), within)
        return (batch for source, batch in by_source(batches) if source in ids)

    return derive(profile, header=header, scanner=scanner)


def _bounded(profile: Profile, bounds: Bounds) -> Profile:
    def scanner(columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        both = dict(bounds)
        for column, (low, high) in within.items():
            own = both.get(column, (low, high))
            both[column] = max(low, own[0]), min(high, own[1])
        return scan(profile, columns, both)

    return derive(profile, scanner=scanner)


def _can_skip(profile: Profile) -> bool:
    return next(scan(profile, ["kind"], {"id": (_HIGHEST, _HIGHEST)}), None) is None


def _from_time(profile: Profile, first: int, low: int, high: int) -> Profile:
    """Leaves out what ends before `low`.

    A span that starts far before the window reaches it only if it is as long as that distance. So the time
    before the window is searched in stretches, each for the durations that could matter there. One that ends
    at `low` is needed too, as it may be the parent of a point there. With `first` 0 and `low` 1024:

        starts before  durations from
        768            257
        960            65
        1008           17
        1020           5               and everything that starts later
    """
    edges = [_LOWEST, *(low - (low - first) // share for share in (4, 16, 64, 256))]
    early: dict[str, list[pa.RecordBatch]] = defaultdict(list)
    for start, stop in itertools.pairwise(edges):
        bounds = {"start_ns": (start, stop - 1), "duration_ns": (low - stop + 1, _HIGHEST)}
        for source, batch in by_source(scan(profile, None, bounds)):
            starts = integers(batch["start_ns"])
            early[source].append(
                batch.filter((start <= starts) & (starts < stop) & in_window(batch, low - 1, high))
            )
    rest = _bounded(profile, {"start_ns": (edges[-1], _HIGHEST)})
    order = [source.id for source in profile.header.sources]

    def scanner(columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        waiting = dict.fromkeys(order)
        needed = list(dict.fromkeys(["source_id", "start_ns", *columns]))
        for source, batch in by_source(scan(rest, needed, within)):
            while source in waiting:
                del waiting[due := next(iter(waiting))]
                yield from early[due]
            late = integers(batch["start_ns"]) >= edges[-1]
            yield batch if late.all() else batch.filter(late)
        for source in waiting:
            yield from early[source]

    return derive(profile, scanner=scanner)
