"""The rows of a profile that attribution needs, a source at a time."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from spanfold.model.arrays import NULL, Ints, Mask, find, integers, is_any, run_starts, valid
from spanfold.model.columns import DEVICE_WORK
from spanfold.model.modules import LAYERWISE
from spanfold.model.profile import Profile, scan

_COLUMNS = (
    *("kind", "source_id", "id", "parent_id", "launch_id", "origin_id", "name", "category", "role"),
    *("relation", "track_id", "step", "layer", "start_ns", "duration_ns", "calls"),
)
BACKWARD_FLOWS = ("fwdbwd", "forward_backward")


class Records:
    """Rows of one source. The column `row` is a row's place in the profile."""

    def __init__(self, batch: pa.RecordBatch) -> None:
        self.batch = batch

    def __len__(self) -> int:
        return int(self.batch.num_rows)

    def numbers(self, column: str, null: int = NULL) -> Ints:
        return integers(self.batch[column], null)

    def where(self, column: str, *wanted: str) -> Mask:
        return is_any(self.batch[column], *wanted)

    def take(self, rows: Ints | Mask) -> "Records":
        return Records(self.batch.take(np.flatnonzero(rows) if rows.dtype == np.bool_ else rows))

    def find(self, ids: Ints) -> Ints:
        """Where each of `ids` is, or -1."""
        own = self.numbers("id")
        order = np.argsort(own, kind="stable")
        return np.where(ids == NULL, -1, np.append(order, -1)[find(own[order], ids)])


def by_source(profile: Profile) -> Iterator[Records]:
    kept, first = [], 0
    for batch in scan(profile, _COLUMNS):
        rows = np.flatnonzero(_needed(batch))
        kept.append(batch.take(rows).append_column("row", pa.array(rows + first)))
        first += batch.num_rows
    if not any(map(len, kept)):
        return
    table = pa.Table.from_batches(kept).unify_dictionaries()
    whole = Records(pa.record_batch([each.combine_chunks() for each in table.columns], table.schema))
    del kept, table
    source = integers(whole.batch["source_id"].indices, -1)
    order = np.argsort(source, kind="stable")
    parts = np.split(order, np.flatnonzero(run_starts(source[order]))[1:])
    yield from [whole] if len(parts) == 1 else map(whole.take, parts)


def _needed(batch: pa.RecordBatch) -> Mask:
    kind, role, category = batch["kind"], batch["role"], batch["category"]
    spans = is_any(kind, "span") & valid(batch["start_ns"]) & ~is_any(batch["relation"], "overlap")
    spans &= is_any(role, "module", "operator", "runtime", "annotation", *DEVICE_WORK)
    flows = is_any(kind, "flow") & is_any(category, *BACKWARD_FLOWS) & valid(batch["origin_id"])
    totals = is_any(kind, "total") & is_any(category, LAYERWISE) & ~is_any(role, "step")
    needed: Mask = spans | flows | totals
    return needed


def args_at(profile: Profile, rows: Ints) -> pa.ChunkedArray:
    """The `args` of the given rows of the profile. They are most of its size, so they are fetched apart."""
    wanted, places = np.unique(rows, return_inverse=True)
    found, first = [], 0
    for batch in scan(profile, ["args"]) if len(rows) else ():
        low, high = np.searchsorted(wanted, [first, first + batch.num_rows])
        found.append(batch["args"].take(wanted[low:high] - first).cast(pa.large_string()))
        first += batch.num_rows
    return pa.chunked_array(found, pa.large_string()).take(places)
