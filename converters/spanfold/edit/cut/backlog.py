"""How long a device was still busy with dropped work once a kept step had begun.

A host may run ahead of its device. Without this, the wait for the steps that a cut dropped would look like
idle time in the first one that it kept.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa

from spanfold.model.arrays import NULL, integers, is_any, valid
from spanfold.model.columns import by_source
from spanfold.model.devices import device_work
from spanfold.model.header import track_columns
from spanfold.model.profile import Bounds, Profile, scan

# As a source's cuts record it.
BACKLOG = re.compile(r"step (-?\d+) waited (\d+) ns for earlier work on (.*)", re.DOTALL)

_COLUMNS = (
    "source_id",
    "kind",
    "role",
    "relation",
    "step",
    "track_id",
    "launch_id",
    "start_ns",
    "duration_ns",
)


def backlogs(profile: Profile, steps: Sequence[range]) -> dict[str, list[str]]:
    """For each source, the words for the first step of each range."""
    found: dict[str, list[str]] = {}
    device_of = track_columns(profile.header)["process"]
    for number in (each.start for each in steps):
        began, ended = _extents(profile, number)
        if not began:
            continue
        busy_until: dict[tuple[str, str | None], int] = {}
        before, meanwhile = {"step": (number - 1, number - 1)}, {"start_ns": (min(began.values()), ended)}
        for source, rows in chain(_spans(profile, before), _spans(profile, meanwhile)):
            step, track, start = (integers(rows[name]) for name in ("step", "track_id", "start_ns"))
            end = start + integers(rows["duration_ns"], 0)
            earlier = np.where(step == NULL, ~valid(rows["launch_id"]), step < number) & device_work(rows)
            earlier &= (end > began.get(source, ended)) & (start < ended)
            earlier &= ~np.any([(each.start <= step) & (step < each.stop) for each in steps], axis=0)
            for each in np.unique(track[earlier]).tolist():
                key = source, device_of.get(each)
                busy_until[key] = max(busy_until.get(key, NULL), int(end[earlier & (track == each)].max()))
        for (source, device), end_ns in busy_until.items():
            if source in began:
                words = f"step {number} waited {end_ns - began[source]} ns for earlier work on {device}"
                found.setdefault(source, []).append(words)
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
    batches = scan(profile, _COLUMNS, within)
    return by_source(each.filter(is_any(each["kind"], "span") & valid(each["start_ns"])) for each in batches)
