"""Links across tracks: flows to where they come from, and device work to its launch and its operator.

Rows are in order of source and then of time. `firsts` has the first row of each source, and then the count.
"""

import numpy as np

from spanfold.model.arrays import Ints, Mask, Rows, find, is_any, run_starts
from spanfold.timeline.sparse import Sparse


def neighbours(keys: Ints, rows: Ints, wanted: Ints, at: Ints) -> tuple[Ints, Ints]:
    """For each (`wanted`, `at`): the nearest of `rows` with that key before it, and after it; or -1.

    With keys [7, 8, 7] at rows [0, 1, 5], key 7 at row 3 has (0, 5), and key 8 at row 3 has (1, -1).
    """
    distinct = np.sort(keys)
    distinct = distinct[run_starts(distinct)]
    known = np.concatenate([[-2 << 32], np.sort(find(distinct, keys) << 32 | rows), [-2 << 32]])
    key = find(distinct, wanted)
    before = known[np.searchsorted(known[1:-1], key << 32 | at, "left")]
    after = known[np.searchsorted(known[1:-1], key << 32 | at, "right") + 1]
    before, after = (np.where(each >> 32 == key, each & 0xFFFFFFFF, -1) for each in (before, after))
    return before, after


def sides(rows: Rows) -> tuple[Mask, Mask]:
    """The host calls that can launch something, and all that can be launched."""
    return is_any(rows["role"], "runtime") & is_any(rows["basis"], "wall"), is_any(rows["basis"], "device")


def by_correlation(ids: Sparse, is_call: Mask, is_work: Mask, firsts: Ints) -> Sparse:
    """For device work, the latest call before it with its id. The masks go with `ids`.

    Failing that it is the first call after, as device and host clocks may disagree. Id 0 links nothing.
    """
    calls, work = ids[is_call & (ids.values != 0)], ids[is_work]
    before, after = neighbours(calls.values, calls.rows, work.values, work.rows)
    source = np.searchsorted(firsts, work.rows, "right")
    call = np.where(before >= firsts[source - 1], before, np.where(after < firsts[source], after, -1))
    return Sparse(work.rows[call >= 0], call[call >= 0])


def flow_sources(flow: Ints, starts: Mask, ends: Mask) -> Ints:
    """For each point of a flow, in order of time, the point that its arrow comes from, or -1."""
    order = np.argsort(flow, kind="stable")
    turn, flow, starts = np.arange(len(order)), flow[order], starts[order]
    earlier = np.append(-1, np.maximum.accumulate(np.where(ends[order], -1, turn)))[:-1]
    later = np.minimum.accumulate(np.where(starts, turn, len(turn) - 1)[::-1])[::-1]
    source = np.where(starts[later] & (flow[later] == flow), order[later], -1)
    source = np.where((earlier >= 0) & (flow[earlier] == flow), order[earlier], source)
    found = np.empty_like(order)
    found[order] = np.where(starts, -1, source)
    return found
