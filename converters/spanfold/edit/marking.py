"""Makes the spans of a given name a profile's steps."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from spanfold.errors import SpanfoldError, warn
from spanfold.model.arrays import NULL, Ints, Mask, find, integers, is_any, labels, nullable
from spanfold.model.columns import VOCABULARY
from spanfold.model.header import source_title
from spanfold.model.profile import Bounds, Profile, derive, scan
from spanfold.producers.patterns import matches
from spanfold.timeline.steps import Steps
from spanfold.trees.loading import rows_with
from spanfold.trees.records import Records, by_source
from spanfold.trees.walks import at, nearest

_COLUMNS = ("name", "parent_id", "launch_id", "relation", "basis", "start_ns", "duration_ns")


def with_steps(profile: Profile, pattern: str) -> Profile:
    """`profile` with a step for each host record whose name matches, numbered from 0 in each source.

    A match that begins inside another is no step, and the steps that it had become annotations.
    """
    known: dict[str, tuple[Ints, Ints, Mask]] = {}
    for records in by_source(profile, _COLUMNS, rows_with(VOCABULARY["kind"])):
        step, is_step = _numbered(records, pattern)
        rows = np.flatnonzero(step >= 0)
        rows = rows[np.argsort(records.numbers("id")[rows], kind="stable")]
        if len(rows):
            known[records.source_id] = records.numbers("id")[rows], step[rows].astype(np.int32), is_step[rows]
    if not known:
        raise SpanfoldError(
            f"no host span is called {pattern!r}, so it cannot be the step; "
            "`summary --by name` lists the names, and * matches any text"
        )
    if without := [source_title(each) for each in profile.header.sources if each.id not in known]:
        warn(f"no span of {', '.join(without)} is called {pattern!r}, so it has no steps")

    def scanner(columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        bounds = {name: each for name, each in within.items() if name != "step"}
        for batch in scan(profile, list(dict.fromkeys([*columns, "source_id", "id"])), bounds):
            step, is_step = np.full(batch.num_rows, -1), np.zeros(batch.num_rows, np.bool_)
            for source in known.keys() & set(batch["source_id"].unique().to_pylist()):
                ids, steps, marks = known[source]
                place = find(ids, integers(batch["id"]))
                ours = (place >= 0) & is_any(batch["source_id"], source)
                step[ours], is_step[ours] = steps[place[ours]], marks[place[ours]]
            if "step" in columns:
                batch = batch.set_column(columns.index("step"), "step", nullable(step, -1))
            if "role" in columns:
                roles = [*batch["role"].dictionary.to_pylist(), "annotation", "step"]
                codes = np.where(
                    is_any(batch["role"], "step"), len(roles) - 2, integers(batch["role"].indices, -1)
                )
                role = labels(np.where(is_step, len(roles) - 1, codes), roles)
                batch = batch.set_column(columns.index("role"), "role", role)
            yield batch

    return derive(profile, scanner=scanner, counted=True)


def _numbered(records: Records, pattern: str) -> tuple[Ints, Mask]:
    """Each row's step or -1, and the rows that are the steps."""
    start, length = records.numbers("start_ns"), records.numbers("duration_ns")
    name = records.labels("name")
    named = np.array(matches(name.texts, [pattern]))[name.codes] & records.labels("kind").among(
        "span", "total"
    )
    on_device = records.labels("basis").among("device")
    marks = np.flatnonzero(named & (start != NULL) & (length != NULL) & ~on_device)
    is_step = np.zeros(len(records), np.bool_)
    if not len(marks):  # totals, or spans that are timed in cycles or all on a device, hold their steps' rows
        parent = records.rows_named("parent_id")
        is_step = named & (at(nearest(parent, named), parent) < 0)
        return at(np.cumsum(is_step) - 1, nearest(parent, is_step)), is_step
    marks = marks[np.lexsort((-length[marks], start[marks]))]
    ends = np.maximum.accumulate(start[marks] + length[marks])
    apart = np.append(True, start[marks[1:]] >= ends[:-1])
    marks, ends = marks[apart], ends[np.roll(apart, -1)]
    is_step[marks] = True

    time = np.where(on_device | records.role.among("recording"), at(start, records.launch, NULL), start)
    held = np.flatnonzero(records.labels("kind").among("flow", "total"))
    parent = records.rows_named("parent_id")[held]
    time[held[parent >= 0]] = time[parent[parent >= 0]]
    track = records.numbers("track_id")
    step = np.maximum(Steps(np.arange(len(marks)), start[marks], ends, track[marks]).at(time, track), -1)
    step[marks] = np.arange(len(marks))
    return step, is_step
