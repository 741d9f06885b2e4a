"""How long a device was still busy with dropped work once a kept step had begun.

A host may run ahead of its device. Without this, the wait for the steps that a cut dropped would look like
idle time in the first one that it kept. So would work that was launched between two kept steps.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spanfold.edit.cut.selection import COLUMNS, among
from spanfold.model.arrays import Ints, integers, is_any, valid
from spanfold.model.columns import by_source
from spanfold.model.devices import device_work
from spanfold.model.header import Backlog, track_columns
from spanfold.model.profile import Bounds, Profile, scan


class _Kept(NamedTuple):
    """The steps of a range that launched work, in order: when each began, and when all its work had."""

    number: Ints
    began: Ints
    last: Ints


def backlogs(profile: Profile, steps: list[range]) -> dict[str, list[Backlog]]:
    """For each source, those of the first step of each range, and of any step that follows dropped work."""
    waits: dict[str, dict[tuple[int, str], int]] = defaultdict(dict)
    device_of = track_columns(profile.header)["process"]
    for chosen in steps:
        if not (kept := _kept(profile, chosen)):
            continue
        times = [time for each in kept.values() for time in (each.began.min(), each.last.max())]
        before = {"step": (chosen.start - 1, chosen.start - 1)}
        meanwhile = {"start_ns": (int(min(times)), int(max(times)))}
        for source, rows in chain(_spans(profile, before), _spans(profile, meanwhile)):
            for number, track, wait in _waits(rows, kept[source], steps) if source in kept else ():
                key = number, device_of.get(track) or ""
                waits[source][key] = max(waits[source].get(key, 0), wait)
    return {source: [Backlog(*key, own[key]) for key in sorted(own)] for source, own in waits.items()}


def _waits(rows: pa.RecordBatch, kept: _Kept, steps: list[range]) -> Iterator[tuple[int, int, int]]:
    """A step, a track, and the end of that track's dropped work, counted from the step's start."""
    step, track, start = (integers(rows[name]) for name in ("step", "track_id", "start_ns"))
    place = np.searchsorted(kept.last, start, "right")
    dropped = device_work(rows) & ~among(step, steps) & (step < kept.number[0]) & (place < len(kept.last))
    place = place[dropped]
    wait = (start + integers(rows["duration_ns"], 0))[dropped] - kept.began[place]
    found = pa.table({"step": kept.number[place], "track": track[dropped], "wait": wait})
    found = found.filter((wait > 0) | (place > 0)).group_by(["step", "track"]).aggregate([("wait", "max")])
    return zip(*found.to_pydict().values(), strict=True)


def _kept(profile: Profile, chosen: range) -> dict[str, _Kept]:
    parts = defaultdict(list)
    for source, rows in _spans(profile, {"step": (chosen.start, chosen.stop - 1)}):
        step, start = integers(rows["step"]), integers(rows["start_ns"])
        times = {"began": is_any(rows["role"], "step"), "last": device_work(rows)}
        wanted = among(step, [chosen]) & (times["began"] | times["last"])
        columns = {name: pa.array(start, mask=~has_it) for name, has_it in times.items()}
        parts[source].append(pa.table({"step": step} | columns).filter(wanted))
    found = {}
    for source, tables in parts.items():
        steps = pa.concat_tables(tables).group_by("step").aggregate([("began", "min"), ("last", "max")])
        if len(steps := steps.drop_null().sort_by("step")):
            number, began, last = (column.to_numpy() for column in steps.columns)
            found[source] = _Kept(number, began, np.maximum.accumulate(last))
    return found


def _spans(profile: Profile, within: Bounds) -> Iterator[tuple[str, pa.RecordBatch]]:
    batches = scan(profile, ["source_id", "relation", *COLUMNS], within)
    return by_source(each.filter(is_any(each["kind"], "span") & valid(each["start_ns"])) for each in batches)
