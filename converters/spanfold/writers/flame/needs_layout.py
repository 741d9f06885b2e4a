"""The one quick scan that every profile gets."""

import pyarrow as pa

from spanfold.model.arrays import INT64_MAX, Mask, integers, is_any, valid
from spanfold.model.profile import Profile, scan

COLUMNS = ("kind", "start_ns", "start_cycle")


def in_cycles(batch: pa.RecordBatch) -> Mask:
    """The rows whose only time is a cycle."""
    return valid(batch["start_cycle"]) & ~valid(batch["start_ns"]) & ~is_any(batch["kind"], "total", "other")


def is_moved(batch: pa.RecordBatch) -> Mask:
    return is_any(batch["kind"], "total") | in_cycles(batch)


def origin(profile: Profile) -> int:
    """Where whatever has no time of its own starts: at the first real start, if there is one."""
    first = INT64_MAX
    for batch in scan(profile, ["kind", "start_ns"]):
        timed = ~is_any(batch["kind"], "total", "other")
        first = int(integers(batch["start_ns"], INT64_MAX).min(initial=first, where=timed))
    return 0 if first == INT64_MAX else first
