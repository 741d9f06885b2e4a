"""Columns that are too large to hold in memory, or too empty to hold in full."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from spanfold.model.arrays import NULL, Ints, labels
from spanfold.support.scratch import Scratch


class Column:
    """Integers in scratch space."""

    def __init__(self, dtype: npt.DTypeLike, *parts: Ints) -> None:
        self._dtype = np.dtype(dtype)
        self._scratch = Scratch()
        for part in parts:
            self.append(part)

    def __len__(self) -> int:
        return self._scratch.size // self._dtype.itemsize

    def append(self, values: Ints) -> None:
        self._scratch.append(np.ascontiguousarray(values, self._dtype).data)

    def view(self) -> Ints:
        return np.frombuffer(self._scratch.view(), self._dtype)


class Texts:
    """Numbered texts in scratch space."""

    def __init__(self) -> None:
        self._data = Scratch()
        self._starts = Column(np.int64, np.zeros(1, np.int64))

    def add(self, texts: Sequence[str] | Sequence[bytes]) -> int:
        """Store texts, and return the number of the first."""
        array = pa.array(texts, pa.large_binary())
        _, offsets, data = array.buffers()
        ends = np.frombuffer(offsets, np.int64, len(texts) + 1)[1:]
        return self.add_joined(memoryview(data or b"")[: ends[-1] if len(ends) else 0], ends)

    def add_joined(self, data: bytes | memoryview, ends: Ints) -> int:
        """The same, for texts that lie end to end in `data`."""
        first = len(self._starts) - 1
        self._starts.append(ends + self._data.size)
        self._data.append(data)
        return first

    def take(self, numbers: Ints) -> pa.Array:
        buffers = [None, pa.py_buffer(self._starts.view()), pa.py_buffer(self._data.view())]
        texts = pa.Array.from_buffers(pa.large_string(), len(self._starts) - 1, buffers)
        return texts.take(numbers).cast(pa.string())

    def labels(self, numbers: Ints) -> pa.DictionaryArray:
        """A compact column. Number -1 is null."""
        low = int(numbers.min(initial=len(self._starts), where=numbers >= 0))
        codes = np.maximum(numbers - low, -1)
        used = np.zeros(int(codes.max(initial=-1)) + 2, np.bool_)
        used[codes] = True
        kept = np.flatnonzero(used[:-1])
        recode = np.full(len(used), -1, np.int32)
        recode[kept] = np.arange(len(kept))
        return labels(recode[codes], self.take(kept + low))


class Sparse:
    """Integers for some of the rows, which are in ascending order."""

    def __init__(self, rows: Ints, values: Ints) -> None:
        order = np.argsort(rows, kind="stable")
        self.rows, self.values = rows[order].astype(np.int32), values[order]

    def moved(self, position: Ints) -> "Sparse":
        """The same values after row `i` has moved to `position[i]`, or been dropped (-1)."""
        rows = position[self.rows]
        return Sparse(rows[rows >= 0], self.values[rows >= 0])

    def at(self, rows: Ints, null: int = NULL) -> Ints:
        place = np.searchsorted(self.rows, rows)
        return np.where(np.append(self.rows, -2)[place] == rows, np.append(self.values, null)[place], null)

    def between(self, start: int, stop: int, null: int = NULL) -> Ints:
        low, high = np.searchsorted(self.rows, np.array([start, stop], np.int32))
        dense = np.full(stop - start, null, np.int64)
        dense[self.rows[low:high] - start] = self.values[low:high]
        return dense
