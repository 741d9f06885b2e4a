"""Reads the tables of an untrusted FlatBuffer, doing work in proportion to its size."""

import struct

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
