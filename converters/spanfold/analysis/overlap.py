"""How long each call path ran while a device waited for the host.

It is in NumPy because two binary searches for each span take a tenth of the time of DuckDB's ASOF joins.
"""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from spanfold.model.arrays import Ints, integers, is_any
from spanfold.model.profile import scan
from spanfold.trees.records import TIMED

if TYPE_CHECKING:
    from spanfold.analysis.database import Database

_SCHEMA = pa.schema([("device_id", pa.int32()), ("path", pa.int32()), ("overlap_ns", pa.int64())])
_GAPS = """
select device_id, threads, list(start_ns order by start_ns) as starts, list(end_ns order by start_ns) as ends
from gaps join launching_threads using (device_id)
where cause = 'host'
group by all
"""


def with_host_gaps(database: "Database", path: Ints) -> pa.Table:
    """Only the threads that launch a device's work are looked at: the others mostly sleep."""
    devices = database.query(_GAPS)
    gaps = [[each.values.to_numpy() for each in devices[name]] for name in ("threads", "starts", "ends")]
    parts, first = [_SCHEMA.empty_table()], 0
    for batch in scan(database.profile, ["kind", "track_id", "start_ns", "duration_ns"]):
        rows = np.flatnonzero(TIMED.test(batch))
        track, start, length = (integers(batch[name], -1)[rows] for name in batch.schema.names[1:])
        is_span = is_any(batch["kind"], "span")[rows] & (length > 0)
        for device, threads, starts, ends in zip(devices["device_id"].to_pylist(), *gaps, strict=True):
            ours = np.flatnonzero(is_span & np.isin(track, threads))
            overlap = _before(start[ours] + length[ours], starts, ends) - _before(start[ours], starts, ends)
            found = [np.full(len(ours), device), path[first + ours], overlap]
            parts.append(pa.table([each[overlap > 0] for each in found], schema=_SCHEMA))
        first += len(rows)
    return pa.concat_tables(parts)


def _before(times: Ints, starts: Ints, ends: Ints) -> Ints:
    """How much of some ordered, separate intervals lies before each of `times`."""
    begun = np.searchsorted(starts, times)
    whole = np.append(0, np.cumsum(ends - starts))[begun]
    return np.asarray(whole - np.where(begun > 0, np.maximum(ends[begun - 1] - times, 0), 0))
