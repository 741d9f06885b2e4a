"""The flow points that a cut keeps: the ends of arrows that still join two spans."""

import numpy as np
import pyarrow as pa

from spanfold.edit.cut.lineage import Lineage
from spanfold.model.arrays import Ints, Mask, find, integers, is_any, run_starts, valid
from spanfold.model.scratch_columns import Arrays, Stored
from spanfold.trees.labels import classes

COLUMNS = ("id", "parent_id", "origin_id", "flow_id", "category", "name", "phase")
# A point that is no start is `_JOINED` once its origin is known to be kept.
_START, _STEP, _END, _JOINED = range(4)


class Flows:
    """One source's points. They are judged last, since a point may come before the span that it is at."""

    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        self._waiting: list[Stored] = []
        self._families: dict[tuple[str | None, str | None], int] = {}
        self._kept: Ints = np.empty(0, np.int64)

    def add(self, points: pa.RecordBatch) -> None:
        opens = is_any(points["phase"], "s") | ~(valid(points["phase"]) | valid(points["origin_id"]))
        phase = np.select([opens, is_any(points["phase"], "t")], [_START, _STEP], _END)
        numbers = [integers(points[name]) for name in ("id", "parent_id", "origin_id", "flow_id")]
        self._waiting.append(self._arrays.put(np.stack([*numbers, self._family(points), phase])))

    def _family(self, points: pa.RecordBatch) -> Ints:
        """A number for each category and name, within which a flow's id is its own."""
        category, name = points["category"], points["name"]
        pair, rows = classes(integers(category.indices, -1), integers(name.indices, -1))
        texts = ((category[row].as_py(), name[row].as_py()) for row in rows.tolist())
        return np.take([self._families.setdefault(key, len(self._families)) for key in texts], pair)

    def finish(self, lineage: Lineage) -> int:
        """Decide which points stay, and return how many. With span B dropped:

        flow  phase  at  from  kept
        1     s      A         yes
        1     f      C   A     yes
        2     s      A         no, as its arrow has nowhere to end
        2     f      B   A     no
        """
        parts = []
        for stored in self._waiting:
            ids, parent, origin, flow, family, phase = self._arrays.get(stored)
            phase = np.where(lineage.kept(origin) & (phase != _START), _JOINED, phase).astype(np.int8)
            there = lineage.kept(parent)
            parts.append((ids[there], flow[there], family[there].astype(np.int32), phase[there]))
        ids, flow, family, phase = map(np.concatenate, zip(*parts, strict=True))
        del parts
        order = np.lexsort((flow, family))
        number, phase = np.cumsum(run_starts(family[order], flow[order])), phase[order]

        def flow_has(wanted: int) -> Mask:
            return np.isin(number, number[phase == wanted], kind="table")

        # Without one of its middle points, a flow would draw an arrow that was never recorded.
        whole = flow_has(_START) & flow_has(_JOINED) & ~flow_has(_STEP)
        self._kept = np.sort(ids[order[whole & (phase != _END)]])
        return len(self._kept)

    def kept(self, ids: Ints) -> Mask:
        return find(self._kept, ids) >= 0
