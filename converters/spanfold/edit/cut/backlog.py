"""How long a device was still busy with dropped work once a kept step had begun.

A host may run ahead of its device. Without this, the wait for the steps that a cut dropped would look like
idle time in the first one that it kept. So would work that was launched between two kept steps.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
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
    """The steps of a range that launched work, in order, with when each `began`.

    `first` is when its work first started. `last` and `ended` are the latest start and end of work so far.
    """

    number: Ints
    began: Ints
    first: Ints
    last: Ints
    ended: Ints


def backlogs(profile: Profile, steps: list[range]) -> dict[str, list[Backlog]]:
    """For each source, those of the first step of each range, and of any step that follows dropped work."""
    found = defaultdict(list)
    device_of = track_columns(profile.header)["process"]
    for chosen in steps:
        if not (kept := _kept(profile, chosen)):
            continue
        waits, filled = defaultdict[tuple[str, int, str], int](int), Counter[tuple[str, int, str]]()
        for source, rows in _dropped(profile, kept, chosen, steps):
            for place, track, wait, in_pause in _waits(rows, kept[source]):
                key = source, place, device_of.get(track) or ""
                waits[key] = max(waits[key], wait)
                filled[key] += in_pause
        for (source, place, device), wait in sorted(waits.items()):
            own = kept[source]
            # A pause between two steps is idle time, unless dropped work filled most of it.
            is_filled = 0 < own.first[place] - own.ended[place - 1] < 2 * filled[source, place, device]
            if is_filled if place else wait:
                found[source].append(Backlog(int(own.number[place]), device, wait))
    return found


def _dropped(
    profile: Profile, kept: dict[str, _Kept], chosen: range, steps: list[range]
) -> Iterator[tuple[str, pa.RecordBatch]]:
    """The device work of earlier steps, or of none, that may have run while the chosen ones did."""
    times = [int(time) for each in kept.values() for time in (each.began.min(), each.last.max())]
    before = chosen.start - 1
    for within in ({"step": (before, before)}, {"start_ns": (min(times), max(times))}):
        for source, rows in _spans(profile, within):
            if source in kept:
                step = integers(rows["step"])
                earlier = (step < kept[source].number[0]) & ((step == before) == ("step" in within))
                yield source, rows.filter(device_work(rows) & earlier & ~among(step, steps))


def _waits(rows: pa.RecordBatch, kept: _Kept) -> Iterator[tuple[int, int, int, int]]:
    """A step's place and a track, its wait for their `rows`, and their time in the pause before it."""
    start = integers(rows["start_ns"])
    end, place = start + integers(rows["duration_ns"], 0), np.searchsorted(kept.last, start, "right")
    is_in_time, place = place < len(kept.last), np.minimum(place, len(kept.last) - 1)
    until_own_work = np.minimum(end, kept.first[place])
    # What was launched between steps may run beside the next, as a prefetch does.
    is_between = (place > 0) | (valid(rows["launch_id"]) & ~valid(rows["step"]))
    waits = {
        "place": place,
        "track": integers(rows["track_id"]),
        "wait": np.where(is_between, until_own_work, end) - kept.began[place],
        "in_pause": np.maximum(until_own_work - np.maximum(start, kept.ended[place - 1]), 0),
    }
    groups = pa.table(waits).filter(is_in_time).group_by(["place", "track"])
    return zip(*groups.aggregate([("wait", "max"), ("in_pause", "sum")]).to_pydict().values(), strict=True)


def _kept(profile: Profile, chosen: range) -> dict[str, _Kept]:
    parts = defaultdict(list)
    for source, rows in _spans(profile, {"step": (chosen.start, chosen.stop - 1)}):
        step, start = integers(rows["step"]), integers(rows["start_ns"])
        is_step, is_work = is_any(rows["role"], "step"), device_work(rows)
        times = {
            "step": step,
            "began": pa.array(start, mask=~is_step),
            "start": pa.array(start, mask=~is_work),
            "end": pa.array(start + integers(rows["duration_ns"], 0), mask=~is_work),
        }
        parts[source].append(pa.table(times).filter(among(step, [chosen]) & (is_step | is_work)))
    found = {}
    ends = [("began", "min"), ("start", "min"), ("start", "max"), ("end", "max")]
    for source, tables in parts.items():
        if len(steps := pa.concat_tables(tables).group_by("step").aggregate(ends).drop_null()):
            number, began, first, last, ended = (each.to_numpy() for each in steps.sort_by("step").columns)
            found[source] = _Kept(number, began, first, *np.maximum.accumulate([last, ended], axis=1))
    return found


def _spans(profile: Profile, within: Bounds) -> Iterator[tuple[str, pa.RecordBatch]]:
    batches = scan(profile, ["source_id", "relation", "launch_id", *COLUMNS], within)
    return by_source(each.filter(is_any(each["kind"], "span") & valid(each["start_ns"])) for each in batches)
