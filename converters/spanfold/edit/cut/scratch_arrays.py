"""Arrays of integers that wait in scratch space."""

from typing import NamedTuple

import numpy as np

from spanfold.model.arrays import Ints
from spanfold.support.scratch import Scratch


class Stored(NamedTuple):
    offset: int
    columns: int
    rows: int


class ScratchArrays:
    """Holds two-dimensional arrays, indexed by column and then by row."""

    def __init__(self) -> None:
        self._scratch = Scratch()

    def put(self, table: Ints) -> Stored:
        stored = Stored(self._scratch.size, *table.shape)
        self._scratch.append(np.ascontiguousarray(table, np.int64).ravel().data)
        return stored

    def get(self, stored: Stored) -> Ints:
        flat = np.frombuffer(self._scratch.view(), np.int64, stored.columns * stored.rows, stored.offset)
        return flat.reshape(stored.columns, stored.rows)
