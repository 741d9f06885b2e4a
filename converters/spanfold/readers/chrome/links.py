"""Links across tracks: flows to their spans, device work to its launch, and everything to its step."""

import numpy as np

from spanfold.model.arrays import NULL, Ints, find, run_starts
from spanfold.readers.chrome.classes import Classes
from spanfold.readers.chrome.store import Sparse


def neighbours(keys: Ints, rows: Ints, wanted: Ints, at: Ints) -> tuple[Ints, Ints]:
    """For each (`wanted`, `at`): the nearest of `rows` with that key before it, and after it; or -1."""
    distinct = np.sort(keys)
    distinct = distinct[run_starts(distinct)]
    known = np.concatenate([[-2 << 32], np.sort(find(distinct, keys) << 32 | rows), [-2 << 32]])
    key = find(distinct, wanted)
    before = known[np.searchsorted(known[1:-1], key << 32 | at, "left")]
    after = known[np.searchsorted(known[1:-1], key << 32 | at, "right") + 1]
    return np.where(before >> 32 == key, before & 0xFFFFFFFF, -1), np.where(
        after >> 32 == key, after & 0xFFFFFFFF, -1
    )


def _nearest(keys: Ints, rows: Ints, wanted: Ints, at: Ints) -> Ints:
    """The latest match before; failing that the first after, as device and host clocks may disagree."""
    before, after = neighbours(keys, rows, wanted, at)
    return np.where(before >= 0, before, after)


def flow_origins(
    classes: Classes, code: Ints, parent: Ints, flow_id: Sparse, start: Ints, event: Ints
) -> Sparse:
    """For each step or end of a flow, the span that the flow comes from."""
    flows = classes.where("kind", "flow")[code[flow_id.rows]]
    rows, ids = flow_id.rows[flows], flow_id.values[flows]
    order = np.lexsort((event[rows], start[rows]))  # points at one time count in the order written
    rows, ids, turn = rows[order], ids[order], np.arange(len(rows))
    numbers: dict[object, int] = {}
    family = np.array(
        [numbers.setdefault((c.category, c.flow_name), len(numbers)) for c in classes.written], np.int64
    )
    key = family[code[rows]] << 32 | np.searchsorted(np.sort(ids), ids)
    leaves, arrives = (classes.where("phase", *phases)[code[rows]] for phases in ("st", "tf"))
    earlier, _ = neighbours(key[leaves], turn[leaves], key[arrives], turn[arrives])
    starts = classes.where("phase", "s")[code[rows]]
    _, later = neighbours(key[starts], turn[starts], key[arrives], turn[arrives])
    point = np.where(earlier >= 0, earlier, later)
    origin = parent[rows[point]].astype(np.int64)
    found = (point >= 0) & (origin >= 0)
    return Sparse(rows[arrives][found], origin[found])


def launches(classes: Classes, code: Ints, parent: Ints, correlation: Sparse, origins: Sparse) -> Sparse:
    """For device work, the host call with its correlation id or, failing that, a flow to it."""
    on_device = classes.where("basis", "device")
    is_call = classes.where("role", "runtime") & classes.where("basis", "wall")
    rows, ids = correlation.rows[correlation.values != 0], correlation.values[correlation.values != 0]
    calls, work = is_call[code[rows]], on_device[code[rows]]
    call = _nearest(ids[calls], rows[calls], ids[work], rows[work])
    linked = Sparse(rows[work][call >= 0], call[call >= 0])

    target = parent[origins.rows]
    by_flow = (target >= 0) & on_device[code[target]] & ~on_device[code[origins.values]]
    by_flow &= linked.at(target) == NULL
    target, first = np.unique(target[by_flow], return_index=True)
    return Sparse(np.append(linked.rows, target), np.append(linked.values, origins.values[by_flow][first]))


class Steps:
    """The profiler steps of a trace. A host record is in the step during which it starts."""

    def __init__(self, numbers: Ints, start: Ints, end: Ints) -> None:
        self._numbers, self._start, self._end = np.append(numbers, NULL), start, np.append(end, NULL)

    def at(self, times: Ints) -> Ints:
        latest = np.searchsorted(self._start, times, "right") - 1
        return np.where(times < self._end[latest], self._numbers[latest], NULL)
