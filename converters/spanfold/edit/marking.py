"""Gives a profile other steps: the spans of a name, or stretches of time that no record spans."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import orjson
import pyarrow as pa
from msgspec.structs import replace

from spanfold.errors import SpanfoldError, warn
from spanfold.model.arrays import NULL, Ints, Mask, find, integers, is_any, labels, nullable
from spanfold.model.columns import VOCABULARY, by_source, compact_batch
from spanfold.model.forest import nearest, skipping
from spanfold.model.header import Track, source_title
from spanfold.model.profile import Bounds, Profile, derive, scan
from spanfold.model.tracks import DERIVED_STEPS
from spanfold.producers.patterns import matches
from spanfold.support.text import counted
from spanfold.timeline.steps import Lookups, Steps
from spanfold.trees import records as loading
from spanfold.trees.loading import rows_with
from spanfold.trees.records import Records
from spanfold.trees.walks import at

_COLUMNS = ("name", "parent_id", "launch_id", "relation", "basis", "start_ns", "duration_ns")


class Stretches(NamedTuple):
    """Steps to add, in order. Each runs from the start of a row in `first` to an `end`."""

    first: Ints
    end: Ints
    names: list[str]
    tokens: list[int | None]
    derived_from: str


class _Marked(NamedTuple):
    """A source's `ids` that are in a step, ascending, and the id that `marks` each step.

    A mark is the step itself or, if records are `added`, the row that the step's record goes before.
    """

    ids: Ints
    step: Ints
    marks: Ints
    added: dict[str, Any]


_UNMARKED = _Marked(np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0, np.int64), {})


def with_steps(profile: Profile, pattern: str) -> Profile:
    """`profile` with the host spans whose name matches as its steps. One that begins in another is none."""
    return _required(profile, partial(_spans, pattern), f"no host span is called {pattern!r}")


def with_steps_from(profile: Profile, pattern: str) -> Profile:
    """`profile` with steps from the start of each record whose name matches to the start of the next."""
    return _required(profile, partial(_between, pattern), f"{pattern!r} does not start twice")


def _required(profile: Profile, choose: Callable[[Records], Ints | Stretches], lack: str) -> Profile:
    result, without = marked(profile, choose)
    if result is profile:
        raise SpanfoldError(
            f"{lack}, so it marks no steps; `summary --by name` lists the names, and * matches any text"
        )
    if without:
        warn(f"in {', '.join(without)}, {lack}, so there are no steps")
    return result


def marked(profile: Profile, choose: Callable[[Records], Ints | Stretches]) -> tuple[Profile, list[str]]:
    """`profile` with the steps that `choose` finds in each source, and the sources in which it finds none.

    Steps are numbered from 0, and those that the profile had become annotations.
    """
    known: dict[str, _Marked] = {}
    tracks = list(profile.header.tracks)
    for records in loading.by_source(profile, _COLUMNS, rows_with(VOCABULARY["kind"])):
        ids, chosen = records.numbers("id"), choose(records)
        if not len(marks := ids[chosen.first if isinstance(chosen, Stretches) else chosen]):
            continue
        if isinstance(chosen, Stretches):
            step, added = _in_time(records, chosen.first, chosen.end), _new_records(records, chosen, tracks)
        else:
            step, added = _in_spans(records, chosen), {}
        rows = np.flatnonzero(step >= 0)
        rows = rows[np.argsort(ids[rows], kind="stable")]
        known[records.source_id] = _Marked(ids[rows], step[rows].astype(np.int32), marks, added)

    def scanner(columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        # An added record is found by the row after it, which other bounds might skip.
        kept = {"rank"} if any(each.added for each in known.values()) else within.keys() - {"step"}
        bounds = {name: each for name, each in within.items() if name in kept}
        needed = [*columns, "source_id", "id"]
        for source, batch in by_source(scan(profile, needed, bounds)):
            yield _changed(batch, known.get(source, _UNMARKED))

    without = [source_title(each) for each in profile.header.sources if each.id not in known]
    # A backlog names a step by its old number.
    sources = tuple(replace(each, backlogs=()) for each in profile.header.sources)
    header = replace(profile.header, sources=sources, tracks=tuple(tracks))
    return derive(profile, header=header, scanner=scanner, counted=True) if known else profile, without


def _named(records: Records, pattern: str) -> Mask:
    name = records.labels("name")
    return np.array(matches(name.texts, [pattern]))[name.codes]


def outermost(records: Records, rows: Ints) -> Ints:
    """`rows` in order of start, without those that start during the one that was kept before."""
    start, length = records.numbers("start_ns")[rows], records.numbers("duration_ns", 0)[rows]
    order = np.lexsort((-length, start))
    start, end = start[order], (start + np.maximum(length, 1))[order]
    following, kept, place = np.searchsorted(start, end).tolist(), [], 0
    while place < len(rows):
        kept.append(place)
        place = following[place]
    return rows[order[kept]]


def _spans(pattern: str, records: Records) -> Ints:
    named = _named(records, pattern) & records.labels("kind").among("span", "total")
    if (timed := named & _is_timed_on_host(records)).any():
        kept = outermost(records, np.flatnonzero(timed))
        if (left := int((timed & ~_is_nested(records, timed)).sum()) - len(kept)) > 0:
            warn(f"{counted(left, 'span')} called {pattern!r} began during another, and so marked no step")
        return kept
    return np.flatnonzero(named & ~_is_nested(records, named))


def _is_nested(records: Records, named: Mask) -> Mask:
    return skipping(records.rows_named("parent_id"), named) >= 0


def _between(pattern: str, records: Records) -> Stretches:
    """Where only device work has the name, its launch is the marker."""
    start, on_device = records.numbers("start_ns"), records.labels("basis").among("device")
    named = _named(records, pattern) & records.labels("kind").among("span", "instant") & (start != NULL)
    rows = np.flatnonzero(named & ~on_device & ~_is_nested(records, named))
    rows = rows if len(rows) else np.unique(records.launch[named & (records.launch >= 0)])
    markers = rows[np.unique(start[rows], return_index=True)[1]]
    first = markers[:-1]
    names = [f"step {number}" for number in range(len(first))]
    return Stretches(first, start[markers[1:]], names, [None] * len(first), f"the starts of {pattern}")


def _is_timed_on_host(records: Records) -> Mask:
    timed = (records.numbers("start_ns") != NULL) & (records.numbers("duration_ns") != NULL)
    return np.asarray(timed & ~records.labels("basis").among("device"))


def _in_spans(records: Records, marks: Ints) -> Ints:
    """Each row's step, or -1. Totals, and spans in cycles or on a device, hold their steps' rows."""
    if _is_timed_on_host(records)[marks].all():
        end = records.numbers("start_ns")[marks] + records.numbers("duration_ns")[marks]
        step = _in_time(records, marks, end)
        step[marks] = np.arange(len(marks))
        return step
    is_step = np.isin(np.arange(len(records)), marks)
    return at(np.cumsum(is_step) - 1, nearest(records.rows_named("parent_id"), is_step))


def _in_time(records: Records, first: Ints, end: Ints) -> Ints:
    start, track = records.numbers("start_ns"), records.numbers("track_id")
    timeless = records.labels("basis").among("device") | records.role.among("recording")
    holders = np.where(records.labels("kind").among("flow", "total"), records.rows_named("parent_id"), -1)
    ask = Lookups(
        start.take, track.take, records.launch.take, timeless.take, lambda rows: np.full(len(rows), NULL)
    )
    steps = Steps(np.arange(len(first)), start[first], end, track[first])
    return np.maximum(steps.of(np.arange(len(records)), holders, ask), -1)


def _new_records(records: Records, steps: Stretches, tracks: list[Track]) -> dict[str, Any]:
    """The columns of spans that are drawn over others, so count no time. Their track joins `tracks`."""
    beside = next((each for each in tracks if each.id == records.numbers("track_id")[steps.first[0]]), None)
    process = next((each for each in tracks if beside and each.id == beside.parent_id), beside)
    number = max((each.id for each in tracks), default=-1) + 1
    if process:
        track = Track(number, process.id, process.source_id, DERIVED_STEPS, process.pid)
        tracks.insert(tracks.index(process) + 1, track)
    start, count = records.numbers("start_ns")[steps.first], len(steps.first)
    same = {
        **{"kind": "span", "role": "step", "relation": "overlap", "basis": "wall", "calls": 1},
        **({"track_id": number, "process": process.name, "thread": DERIVED_STEPS} if process else {}),
        "source_id": records.source_id,
        "args": orjson.dumps({"derived": steps.derived_from}).decode(),
    }
    return {name: [value] * count for name, value in same.items()} | {
        "id": records.numbers("id").max() + 1 + np.arange(count),
        "rank": records.arrow("rank").take(steps.first),
        "name": steps.names,
        "step": np.arange(count),
        "start_ns": start,
        "duration_ns": steps.end - start,
        "tokens": steps.tokens,
    }


def _changed(batch: pa.RecordBatch, known: _Marked) -> pa.RecordBatch:
    """Rows of one source, with their new steps and roles, and the added records among them."""
    ids, names = integers(batch["id"]), batch.schema.names
    _, rows, which = np.intersect1d(ids, known.marks, assume_unique=True, return_indices=True)
    if "step" in names:
        step = pa.array(known.step).take(nullable(find(known.ids, ids), -1))
        batch = batch.set_column(names.index("step"), "step", step.cast(pa.int64()))
    if "role" in names:
        roles = [*batch["role"].dictionary.to_pylist(), "annotation", "step"]
        codes = np.where(is_any(batch["role"], "step"), len(roles) - 2, integers(batch["role"].indices, -1))
        if not known.added:
            codes[rows] = len(roles) - 1
        batch = batch.set_column(names.index("role"), "role", labels(codes, roles))
    if not known.added or not len(rows):
        return batch
    added = compact_batch(known.added, len(known.marks), batch.schema).take(which)
    order = np.insert(np.arange(len(ids)), rows, len(ids) + np.arange(len(rows)))
    return pa.concat_batches([batch, added]).take(order)
