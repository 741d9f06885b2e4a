"""How long a device's work has kept it busy, counting once what ran at once.

These are running maxima and sums in order of start. They are in NumPy because DuckDB's windows take ten times
as long over them.
"""

import itertools
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from spanfold.model.arrays import NULL, Ints, Mask, nullable, run_starts

if TYPE_CHECKING:
    from spanfold.analysis.database import Database

_SCOPES = pa.array(["device", "before", "outside"])
_SCOPED = """
select device_id, 0 as scope, rowid as work_row, id, start_ns, end_ns, type = 'compute' as computes,
    type = 'communication' as communicates
from device_work
union all
select device_id, if(before_recording, 1, 2), rowid, id, start_ns, end_ns, type = 'compute',
    type = 'communication'
from device_work
where before_recording or (step is null and $has_steps)
order by device_id, scope, start_ns, id, work_row
"""
_HAS_STEPS = "select 1 from own_steps union all select 1 from device_work where step is not null limit 1"


def coverage(database: "Database") -> pa.Table:
    """A row for each `work_row` of `device_work` and each `scope` that it is in: all of the `device`'s work,
    that launched `before` the recording, or that `outside` the steps.

    busy_until          When the earlier work ends.
    compute_end         When this and the earlier work stop computing, and likewise `communication_end`.
    busy_ns             The time that this and the earlier work cover, and likewise `compute_ns`,
                        `communication_ns` and, for both, `either_ns`.
    is_last_to_start    No later row starts at the same time.
    """
    work = database.query(_SCOPED, has_steps=bool(database.rows(_HAS_STEPS)))
    device, scope, start, end, computes, communicates = (
        work[name].to_numpy()
        for name in ("device_id", "scope", "start_ns", "end_ns", "computes", "communicates")
    )
    firsts = run_starts(device, scope)
    parts = [slice(*each) for each in itertools.pairwise([*np.flatnonzero(firsts), len(work)])]

    def running(chosen: Mask) -> tuple[Ints, Ints]:
        reach, covered = np.where(chosen, end, NULL), np.zeros(len(work), np.int64)
        for part in parts:
            np.maximum.accumulate(reach[part], out=reach[part])
            earlier = np.append(NULL, reach[part][:-1])
            added = np.maximum(end[part] - np.maximum(start[part], earlier), 0)
            np.cumsum(added * chosen[part], out=covered[part])
        return reach, covered

    busy_end, busy = running(np.ones(len(work), np.bool_))
    (compute_end, compute), (communication_end, communication) = running(computes), running(communicates)
    return pa.table(
        {
            **{name: work[name] for name in ("device_id", "work_row", "start_ns", "end_ns")},
            "scope": pa.DictionaryArray.from_arrays(scope, _SCOPES),
            "busy_until": nullable(np.where(firsts, NULL, np.roll(busy_end, 1))),
            "compute_end": nullable(compute_end),
            "communication_end": nullable(communication_end),
            "busy_ns": busy,
            "compute_ns": compute,
            "communication_ns": communication,
            "either_ns": running(computes | communicates)[1],
            "is_last_to_start": np.roll(firsts | run_starts(start), -1),
        }
    )
