"""A column that is too empty to hold in full."""

from collections.abc import Sequence

import numpy as np

from spanfold.model.arrays import NULL, Ints, find


class Sparse:
    """Integers for some of the rows. Of two for one row, the later counts."""

    def __init__(self, rows: Ints, values: Ints) -> None:
        if not (rows[1:] > rows[:-1]).all():
            order = np.argsort(rows, kind="stable")
            order = order[np.append(np.diff(rows[order]) > 0, True)]
            rows, values = rows[order], values[order]
        self.rows, self.values = rows.astype(np.int32, copy=False), values

    @classmethod
    def of(cls, dense: Ints, null: int = NULL) -> "Sparse":
        rows = np.flatnonzero(dense != null)
        return cls(rows, dense[rows])

    @classmethod
    def joined(cls, parts: Sequence["Sparse"]) -> "Sparse":
        rows = np.concatenate([np.empty(0, np.int32), *(part.rows for part in parts)])
        return cls(rows, np.concatenate([np.empty(0, np.int64), *(part.values for part in parts)]))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Sparse":
        return Sparse(self.rows[chosen], self.values[chosen])

    def moved(self, position: Ints) -> "Sparse":
        """The same values after row `i` has moved to `position[i]`, or been dropped (-1)."""
        rows = position[self.rows]
        return Sparse(rows[rows >= 0], self.values[rows >= 0])

    def at(self, rows: Ints, null: int = NULL) -> Ints:
        place = find(self.rows, rows.astype(np.int32, copy=False))
        return np.where(place >= 0, self.values[place], null) if len(self) else np.full(len(rows), null)

    def between(self, rows: slice, null: int = NULL) -> Ints:
        low, high = np.searchsorted(self.rows, np.array([rows.start, rows.stop], np.int32))
        dense = np.full(rows.stop - rows.start, null, np.int64)
        dense[self.rows[low:high] - rows.start] = self.values[low:high]
        return dense
