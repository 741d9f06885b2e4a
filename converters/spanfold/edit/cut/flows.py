"""The flow points that a cut keeps: the ends of arrows that still join two spans."""

import numpy as np
import pyarrow as pa

from spanfold.edit.cut.lineage import Lineage
from spanfold.model.arrays import Ints, Mask, find, integers, is_any, run_starts, valid
from spanfold.model.scratch_columns import Arrays, Stored

COLUMNS = ("id", "parent_id", "origin_id", "flow_id", "category", "name", "phase")
_START, _STEP, _END = range(3)


class Flows:
    """One source's points. They are judged last, since a point may come before the span that it is at."""

    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        self._waiting: list[Stored] = []
        self._families: dict[tuple[str | None, str | None], int] = {}
        self._kept: Ints = np.empty(0, np.int64)

    def __len__(self) -> int:
        return len(self._kept)

    def add(self, points: pa.RecordBatch) -> None:
        opens = is_any(points["phase"], "s") | ~(valid(points["phase"]) | valid(points["origin_id"]))
        phase = np.select([opens, is_any(points["phase"], "t")], [_START, _STEP], _END)
        numbers = [integers(points[name]) for name in ("id", "parent_id", "origin_id", "flow_id")]
        self._waiting.append(self._arrays.put(np.stack([*numbers, self._family(points), phase])))

    def _family(self, points: pa.RecordBatch) -> Ints:
        """A number for each category and name, within which a flow's id is its own."""
        category, name = points["category"], points["name"]
        pairs = (integers(category.indices, -1).astype(np.int64) + 1) << 32 | integers(name.indices, -1) + 1
        _, rows, inverse = np.unique(pairs, return_index=True, return_inverse=True)
        texts = ((category[row].as_py(), name[row].as_py()) for row in rows.tolist())
        family: Ints = np.array([self._families.setdefault(key, len(self._families)) for key in texts])[
            inverse
        ]
        return family

    def finish(self, lineage: Lineage) -> None:
        """Decide which points stay. With span B dropped:

        flow  phase  at  from  kept
        1     s      A         yes
        1     f      C   A     yes
        2     s      A         no, as its arrow has nowhere to end
        2     f      B   A     no
        """
        parts = []
        for stored in self._waiting:
            ids, parent, origin, flow, family, phase = self._arrays.get(stored)
            there = lineage.kept(parent)
            joined = lineage.kept(origin[there]) & (phase[there] != _START)
            parts.append(
                (
                    ids[there],
                    flow[there],
                    family[there].astype(np.int32),
                    phase[there].astype(np.int8),
                    joined,
                )
            )
        if not parts:
            return
        ids, flow, family, phase, joined = map(np.concatenate, zip(*parts, strict=True))
        del parts
        order = np.lexsort((flow, family))
        number = np.cumsum(run_starts(family[order], flow[order]))
        phase, joined = phase[order], joined[order]

        def flow_has(points: Mask) -> Mask:
            found = np.zeros(len(number) + 1, np.bool_)
            found[number[points]] = True
            return found[number]

        # Without one of its middle points, a flow would draw an arrow that was never recorded.
        whole = flow_has(phase == _START) & flow_has(joined) & ~flow_has((phase == _STEP) & ~joined)
        self._kept = np.sort(ids[order[whole & (joined | (phase == _START))]])

    def kept(self, ids: Ints) -> Mask:
        return find(self._kept, ids) >= 0
