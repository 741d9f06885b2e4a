"""What stands in for each record after a cut: itself if it is kept, or else its nearest kept ancestor."""

from typing import NamedTuple

import numpy as np

from spanfold.model.arrays import NULL, Ints, Mask, find
from spanfold.model.scratch_columns import Arrays, Stored

# A total whose parent is dropped counts no more than that parent did: it takes the later of the two.
RELATIONS = ("part", "parallel", "alternative", "overlap")


class KeptAncestors(NamedTuple):
    """Kept records, and the relation of the dropped totals on the way to each. Id NULL is no record."""

    id: Ints
    row: Ints  # among the kept rows of all sources
    is_cpu: Mask
    relation: Ints


def _unpacked(ancestor: Ints, packed: Ints) -> KeptAncestors:
    """From the low end, `packed` has two bits of relation, one for `cpu`, and then the row."""
    return KeptAncestors(ancestor, packed >> 3, packed & 4 != 0, packed & 3)


class Lineage:
    """One source's records, a block for each batch. Only the blocks' id ranges stay in memory."""

    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        self._blocks: list[Stored] = []
        self._ranges = np.empty((2, 0), np.int64)

    def add(self, ids: Ints, parents: Ints, rows: Ints, is_cpu: Mask, relation: Ints) -> KeptAncestors:
        """Take records whose parents are among them or came before, and return each one's kept ancestor.

        `rows` is -1 for a record that is dropped, which hands `relation` down to its children.

            id  parent  row  relation      result: id  relation
            7   -       0    part                  -   part
            8   7       -1   alternative           7   part
            9   8       -1   part                  7   alternative
            10  9       1    part                  7   alternative
        """
        order, count = np.argsort(ids, kind="stable"), len(ids)
        above = np.append(order, -1)[find(ids[order], parents)]
        outside = np.flatnonzero(above < 0)
        # A parent from an earlier batch is added as a record that is already settled.
        earlier_ancestor, earlier = self._look_up(parents[outside])
        above[outside] = count + np.arange(len(outside))
        kept = rows >= 0
        ancestor = np.concatenate([np.where(kept, ids, NULL), earlier_ancestor])
        place = np.concatenate([np.where(kept, rows << 3 | is_cpu << 2, 0), earlier & ~3])
        handed = np.concatenate([np.where(kept, 0, relation), earlier & 3])
        settled = np.arange(len(ancestor))
        settled[:count][~kept] = above[~kept]
        for _ in range(count.bit_length() + 1):  # each round doubles the generations passed
            handed = np.maximum(handed, handed[settled])
            if np.array_equal(further := settled[settled], settled):
                break
            settled = further
        ancestor, packed = ancestor[settled], place[settled] | handed
        telling = order[(ancestor[order] != NULL) | (packed[order] != 0)]
        if len(telling):
            table = np.stack([ids[telling], ancestor[telling], packed[telling]])
            self._blocks.append(self._arrays.put(table))
            self._ranges = np.concatenate([self._ranges, ids[telling[[0, -1]], None]], axis=1)
        return _unpacked(ancestor[above], packed[above])

    def kept_ancestors(self, ids: Ints) -> KeptAncestors:
        return _unpacked(*self._look_up(ids))

    def kept(self, ids: Ints) -> Mask:
        found: Mask = (self._look_up(ids)[0] == ids) & (ids != NULL)
        return found

    def _look_up(self, ids: Ints) -> tuple[Ints, Ints]:
        ancestor, packed = np.full(len(ids), NULL), np.zeros(len(ids), np.int64)
        asked = np.flatnonzero(ids != NULL)
        asked = asked[np.argsort(ids[asked], kind="stable")]
        wanted = ids[asked]
        lows = np.searchsorted(wanted, self._ranges[0])
        highs = np.searchsorted(wanted, self._ranges[1], "right")
        for block in np.flatnonzero(lows < highs).tolist():
            table, part = self._arrays.get(self._blocks[block]), slice(lows[block], highs[block])
            place = find(table[0], wanted[part])
            rows, place = asked[part][place >= 0], place[place >= 0]
            ancestor[rows], packed[rows] = table[1][place], table[2][place]
        return ancestor, packed
