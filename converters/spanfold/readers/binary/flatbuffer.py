"""Reads the tables of an untrusted FlatBuffer, doing work in proportion to its size."""

import struct

import numpy as np
import pyarrow as pa

from spanfold.model.arrays import Ints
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
        self._listed: set[int] = set()

    def _int(self, form: str, at: int) -> int:
        if not 0 <= at <= len(self._data) - struct.calcsize(form):
            raise LayoutError("an offset points outside the file")
        value: int = struct.unpack_from(form, self._data, at)[0]
        return value

    def _slot(self, table: int, slot: int) -> int:
        if not table:
            return 0
        vtable = table - self._int("<i", table)
        entry = 4 + 2 * slot
        offset = self._int("<H", vtable + entry) if entry < self._int("<H", vtable) else 0
        return offset and table + offset

    def root(self) -> int:
        return 4 + self._int("<I", 4)

    def scalar(self, table: int, slot: int, form: str) -> int:
        at = self._slot(table, slot)
        return at and self._int(form, at)

    def child(self, table: int, slot: int) -> int:
        at = self._slot(table, slot)
        return at and at + self._int("<I", at)

    def _vector(self, table: int, slot: int, width: int) -> tuple[int, int]:
        at = self.child(table, slot)
        end = at + 4 + width * (at and self._int("<I", at))
        if end > len(self._data):
            raise LayoutError("a list or name runs past the end of the file")
        return at + 4, end

    def text(self, table: int, slot: int) -> str:
        start, end = self._vector(table, slot, 1)
        self._text_left -= end - start
        if self._text_left < 0:
            raise LayoutError("its names overlap")
        try:
            return self._data[start:end].decode()
        except UnicodeDecodeError as error:
            raise LayoutError("a name is not text") from error

    def tables(self, table: int, slot: int) -> list[int]:
        """The tables of a vector. Each may be listed once, which rules out loops and shared subtrees."""
        found = [at + self._int("<I", at) for at in range(*self._vector(table, slot, 4), 4)]
        before = len(self._listed)
        self._listed.update(found)
        if len(self._listed) - before != len(found):
            raise LayoutError("a record is listed twice")
        return found

    # The same for a column of tables, none of them absent.

    def _ints(self, dtype: str, at: Ints) -> Ints:
        width = np.dtype(dtype).itemsize
        if np.any((at < 0) | (at > len(self._data) - width)):
            raise LayoutError("an offset points outside the file")
        at_each_byte = np.ndarray(max(len(self._data) - width + 1, 0), dtype, self._data, strides=(1,))
        return at_each_byte[at].astype(np.int64)

    def _slots(self, tables: Ints, slot: int) -> Ints:
        vtables, entry = tables - self._ints("<i4", tables), 4 + 2 * slot
        is_listed = entry < self._ints("<u2", vtables)
        offsets = self._ints("<u2", vtables + entry * is_listed) * is_listed
        return (tables + offsets) * (offsets > 0)

    def scalars(self, tables: Ints, slot: int, dtype: str) -> Ints:
        at = self._slots(tables, slot)
        return self._ints(dtype, at) * (at > 0)

    def children(self, tables: Ints, slot: int) -> Ints:
        return self._slots(tables, slot) + self.scalars(tables, slot, "<u4")

    def _vectors(self, tables: Ints, slot: int, width: int) -> tuple[Ints, Ints]:
        at = self.children(tables, slot)
        size = width * self._ints("<u4", at) * (at > 0)
        if np.any(at + 4 + size > len(self._data)):
            raise LayoutError("a list or name runs past the end of the file")
        if size.sum() > len(self._data) * (_TEXT_PER_BYTE if width == 1 else 1):
            raise LayoutError("its lists or names overlap")
        return at + 4, size

    def texts(self, tables: Ints, slot: int) -> pa.LargeStringArray:
        start, size = self._vectors(tables, slot, 1)
        return Slices(np.frombuffer(self._data, np.uint8), start, start + size).text()

    def table_columns(self, tables: Ints, slot: int) -> tuple[Ints, Ints]:
        """The tables of each one's vector, and the row of the table that lists each."""
        start, size = self._vectors(tables, slot, 4)
        row = np.repeat(np.arange(len(tables)), size // 4)
        at = 4 * np.arange(len(row)) + (start - np.cumsum(size) + size)[row]
        return row, at + self._ints("<u4", at)
