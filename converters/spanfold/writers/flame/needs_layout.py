"""The one quick scan that every profile gets."""

from typing import NamedTuple

import pyarrow as pa

from spanfold.model.arrays import INT64_MAX, Mask, integers, is_any, valid
from spanfold.model.profile import Profile, scan


class Survey(NamedTuple):
    has_own_rows: bool
    has_totals: bool
    # Where whatever has no time of its own starts: at the first real start, if there is one.
    origin: int


def own_rows(batch: pa.RecordBatch) -> Mask:
    """The rows that did not come from a Chrome trace, so that their `args` do not tell the whole story."""
    return (~valid(batch["phase"]) & ~is_any(batch["kind"], "other")) | is_any(batch["kind"], "total")


def survey(profile: Profile) -> Survey:
    has_own_rows, has_totals, first = False, False, INT64_MAX
    for batch in scan(profile, ["kind", "phase", "start_ns"]):
        has_own_rows |= bool(own_rows(batch).any())
        has_totals |= bool(is_any(batch["kind"], "total").any())
        timed = ~is_any(batch["kind"], "total", "other")
        first = int(integers(batch["start_ns"], INT64_MAX).min(initial=first, where=timed))
    return Survey(has_own_rows, has_totals, 0 if first == INT64_MAX else first)
