"""Gives totals and cycle-timed records the times and tracks that a trace viewer needs.

`order` finds the trees of totals, `layout` places them on `lanes` by their `scales`, and `drawing` is the
result.
"""

import pyarrow as pa

from spanfold.model.arrays import INT64_MAX, Mask, integers, is_any, valid
from spanfold.model.profile import Profile, scan


def draw(profile: Profile, clock_mhz: float | None = None) -> Profile:
    """`profile` as spans that can be drawn. A timeline is returned as it is."""
    if not any(is_moved(batch).any() for batch in scan(profile, ["kind", "start_ns", "start_cycle"])):
        return profile
    from spanfold.writers.flame.drawing import Drawing

    return Drawing(profile, clock_mhz)


def is_moved(batch: pa.RecordBatch) -> Mask:
    return is_any(batch["kind"], "total") | is_in_cycles(batch)


def is_in_cycles(batch: pa.RecordBatch) -> Mask:
    """The rows whose only time is a cycle."""
    return valid(batch["start_cycle"]) & ~valid(batch["start_ns"]) & ~is_any(batch["kind"], "total", "other")


def origin(profile: Profile) -> int:
    """Where whatever has no time of its own starts: at the first real start, if there is one."""
    first = INT64_MAX
    for batch in scan(profile, ["kind", "start_ns"]):
        timed = ~is_any(batch["kind"], "total", "other")
        first = int(integers(batch["start_ns"], INT64_MAX).min(initial=first, where=timed))
    return 0 if first == INT64_MAX else first
