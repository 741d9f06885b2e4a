"""Reads an untrusted FlatBuffer a column of tables at a time, doing work in proportion to its size."""

from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from spanfold.model.arrays import Ints, run_starts
from spanfold.readers.binary.wire import Slices

# A writer may store a repeated name once, so the text that is read can exceed the buffer.
_TEXT_PER_BYTE = 16


class LayoutError(Exception):
    """The buffer is not laid out as expected."""


class FlatBuffer:
    """A size-prefixed buffer. Tables are given by position, and position 0 is an absent table."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._text_left = _TEXT_PER_BYTE * len(data)
        self._listed: Ints = np.empty(0, np.int64)
        self.root: Ints = 4 + self._read("<u4", np.array([4])).astype(np.int64)

    def _read(self, dtype: str, at: Ints) -> npt.NDArray[Any]:
        width = np.dtype(dtype).itemsize
        if np.any((at < 0) | (at > len(self._data) - width)):
            raise LayoutError("an offset points outside the file")
        return np.ndarray(max(len(self._data) - width + 1, 0), dtype, self._data, strides=(1,))[at]

    def _slots(self, tables: Ints, slot: int) -> Ints:
        vtables, entry = (tables - self._read("<i4", tables)) * (tables > 0), 4 + 2 * slot
        is_listed = (tables > 0) & (entry < self._read("<u2", vtables))
        offsets = self._read("<u2", vtables + entry * is_listed) * is_listed
        return np.where(offsets > 0, tables + offsets, 0)

    def scalars(self, tables: Ints, slot: int, dtype: str) -> npt.NDArray[Any]:
        at = self._slots(tables, slot)
        return np.where(at > 0, self._read(dtype, at), 0)

    def children(self, tables: Ints, slot: int) -> Ints:
        at = self._slots(tables, slot)
        return np.where(at > 0, at + self._read("<u4", at), 0)

    def _vectors(self, tables: Ints, slot: int, width: int) -> tuple[Ints, Ints]:
        at = self.children(tables, slot)
        size = width * (at > 0) * self._read("<u4", at)
        if np.any(at + 4 + size > len(self._data)):
            raise LayoutError("a list or name runs past the end of the file")
        return at + 4, size

    def strings(self, tables: Ints, slot: int) -> pa.LargeBinaryArray:
        start, size = self._vectors(tables, slot, 1)
        self._text_left -= size.sum()
        if self._text_left < 0:
            raise LayoutError("its names overlap")
        return Slices(np.frombuffer(self._data, np.uint8), start, start + size).binary()

    def tables(self, tables: Ints, slot: int) -> tuple[Ints, Ints]:
        """The row of the table that lists each table of the vectors, and those tables.

        Each may be listed once, which rules out loops and shared subtrees.
        """
        start, size = self._vectors(tables, slot, 4)
        if size.sum() > len(self._data):
            raise LayoutError("its lists overlap")
        row = np.repeat(np.arange(len(tables)), size // 4)
        at = 4 * np.arange(len(row)) + (start - np.cumsum(size) + size)[row]
        found = at + self._read("<u4", at)
        self._listed = np.sort(np.append(self._listed, found))
        if not run_starts(self._listed).all():
            raise LayoutError("a record is listed twice")
        return row, found
