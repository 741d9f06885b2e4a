"""How long a device was still busy with dropped work once a kept step had begun.

A host may run ahead of its device. Without this, the wait for the steps that a cut dropped would look like
idle time in the first one that it kept.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa

from spanfold.edit.cut.selection import COLUMNS, among
from spanfold.model.arrays import NULL, integers, is_any, valid
from spanfold.model.columns import by_source
from spanfold.model.devices import device_work
from spanfold.model.header import Backlog, track_columns
from spanfold.model.profile import Bounds, Profile, scan


def backlogs(profile: Profile, steps: list[range]) -> dict[str, list[Backlog]]:
    """For each source, those of the first step of each range."""
    found = defaultdict(list)
    device_of = track_columns(profile.header)["process"]
    for number in (each.start for each in steps):
        began, ended = _extents(profile, number)
        if not began:
            continue
        waits: dict[tuple[str, str], int] = defaultdict(int)
        before, meanwhile = {"step": (number - 1, number - 1)}, {"start_ns": (min(began.values()), ended)}
        for source, rows in chain(_spans(profile, before), _spans(profile, meanwhile)):
            if source not in began:
                continue
            step, track, start = (integers(rows[name]) for name in ("step", "track_id", "start_ns"))
            wait = start + integers(rows["duration_ns"], 0) - began[source]
            earlier = np.where(step == NULL, ~valid(rows["launch_id"]), step < number) & ~among(step, steps)
            earlier &= device_work(rows) & (wait > 0) & (start < ended)
            for each in np.unique(track[earlier]).tolist():
                key = source, device_of.get(each) or ""
                waits[key] = max(waits[key], int(wait[earlier & (track == each)].max()))
        for (source, device), waited_ns in waits.items():
            found[source].append(Backlog(number, device, waited_ns))
    return found


def _extents(profile: Profile, number: int) -> tuple[dict[str, int], int]:
    """When the step began in each source in which it launched work, and when all that work had begun."""
    began: dict[str, int] = {}
    last: dict[str, int] = {}
    for source, rows in _spans(profile, {"step": (number, number)}):
        start, ours = integers(rows["start_ns"]), integers(rows["step"]) == number
        for first in start[ours & is_any(rows["role"], "step")].tolist():
            began[source] = min(began.get(source, first), first)
        if (work := ours & device_work(rows)).any():
            last[source] = max(last.get(source, NULL), int(start[work].max()))
    return {source: began[source] for source in began.keys() & last.keys()}, max(last.values(), default=0)


def _spans(profile: Profile, within: Bounds) -> Iterator[tuple[str, pa.RecordBatch]]:
    batches = scan(profile, ["source_id", "relation", "launch_id", *COLUMNS], within)
    return by_source(each.filter(is_any(each["kind"], "span") & valid(each["start_ns"])) for each in batches)
