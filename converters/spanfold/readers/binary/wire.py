"""Protobuf's wire format, decoded for a column of messages at a time."""

from array import array
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import Ints, booleans, combined, decoded, first_rows, integers
from spanfold.support.varint import read_varint

Bytes = npt.NDArray[np.uint8]

VARINT, FIXED64, NESTED, FIXED32 = 0, 1, 2, 5

# Fewer messages than this are walked one by one, as a round of array operations would cost more.
_FEW = 400


class WireError(Exception):
    """The bytes at `position` are no field, or the field runs past the end of its message."""

    def __init__(self, position: int) -> None:
        self.position = position


class Slices(NamedTuple):
    """A column of messages or strings: `data[start[row] : end[row]]`."""

    data: Bytes
    start: Ints
    end: Ints

    @property
    def rows(self) -> int:
        return len(self.start)

    def take(self, rows: Ints | slice) -> "Slices":
        return Slices(self.data, self.start[rows], self.end[rows])

    def binary(self) -> pa.LargeBinaryArray:
        """A copy of the bytes."""
        bounds = np.empty(2 * self.rows + 2, np.int64)  # a gap, a value, a gap, a value ... and a gap
        bounds[1:-1:2], bounds[2:-1:2] = self.start, self.end
        bounds[0] = bounds[-1] = 0
        buffers = [None, pa.py_buffer(bounds), pa.py_buffer(self.data)]
        with_gaps = pa.Array.from_buffers(pa.large_binary(), len(bounds) - 1, buffers)
        return with_gaps.take(np.arange(1, 2 * self.rows, 2))

    def text(self) -> pa.Array:
        return decoded(self.binary())


class Messages:
    """Every field of a column of messages. Each round decodes the next field of all that have one left.

    row  bytes              round 1      round 2         number(1)  nested(2).text()
    0    08 07 12 02 68 69  field 1: 7   field 2: "hi"   7          "hi"
    1    (none)                                          0          ""
    2    08 05              field 1: 5                   5          ""
    """

    def __init__(self, messages: Slices) -> None:
        self.rows, self._data = messages.rows, messages.data
        row = np.flatnonzero(messages.start < messages.end)
        position, end = messages.start[row], messages.end[row]
        rounds = []
        while True:
            if last := len(row) < _FEW:
                found = [field_starts(self._data, *each) for each in zip(position, end, strict=True)]
                counts = np.array([len(each) for each in found], np.int64)
                row, end = np.repeat(row, counts), np.repeat(end, counts)
                position = np.concatenate([*found, position[:0]])
            tag, value, after = _fields_at(self._data, position)
            if len(bad := np.flatnonzero((after > end) | (after <= position))):
                raise WireError(int(position[bad[0]]))
            rounds.append((row, tag, value, after))
            if last:
                break
            more = np.flatnonzero(after < end)
            row, position, end = row[more], after[more], end[more]
        self._row, self._tag, self._value, self._after = map(np.concatenate, zip(*rounds, strict=True))

    def _where(self, field: int, wire_type: int) -> Ints:
        return np.flatnonzero(self._tag == field << 3 | wire_type)

    def _column(self, found: Ints, values: Ints, absent: int = 0) -> Ints:
        column = np.full(self.rows, absent, np.int64)
        column[self._row[found]] = values[found]  # of several, the last holds
        return column

    def has(self, field: int, wire_type: int = VARINT) -> npt.NDArray[np.bool_]:
        present = np.zeros(self.rows, np.bool_)
        present[self._row[self._where(field, wire_type)]] = True
        return present

    def number(self, field: int, wire_type: int = VARINT, absent: int = 0) -> Ints:
        """The field's 64 bits for each message."""
        return self._column(self._where(field, wire_type), self._value, absent)

    def optional(self, field: int, dtype: npt.DTypeLike = np.int64) -> pa.Array:
        """The varint or double for each message, or null."""
        wire_type = FIXED64 if dtype is np.float64 else VARINT
        return pa.array(self.number(field, wire_type).view(dtype), mask=~self.has(field, wire_type))

    def text(self, field: int) -> pa.StringArray:
        """The field's text for each message, or null."""
        if not (present := self.has(field, NESTED)).any():
            return pa.nulls(self.rows, pa.string())
        return pc.if_else(booleans(present), self.nested(field).text(), None)

    def nested(self, field: int) -> Slices:
        """The field's bytes for each message, or none."""
        found = self._where(field, NESTED)
        end = self._column(found, self._after)
        return Slices(self._data, end - self._column(found, self._value), end)

    def child(self, field: int, rows: Ints | slice = slice(None)) -> "Messages":
        """`nested` as messages, for all rows or for some."""
        return Messages(self.nested(field).take(rows))

    def repeated(self, field: int) -> tuple[Ints, Slices]:
        """Every value of the field, message by message, and the row of each."""
        found = self._by_message(field, NESTED)
        end = self._after[found]
        return self._row[found], Slices(self._data, end - self._value[found], end)

    def children(self, field: int) -> tuple[Ints, "Messages"]:
        """`repeated` as messages."""
        owner, listed = self.repeated(field)
        return owner, Messages(listed)

    def distinct(self, field: int, scope: Ints | None = None) -> tuple[Ints, Ints, "Messages"]:
        """`children` that mostly recur: the row of each, which distinct one it is, and the distinct ones.

        Those of rows that differ in `scope` are distinct, whatever their bytes.
        """
        owner, listed = self.repeated(field)
        code = integers(listed.binary().dictionary_encode().indices)
        if scope is not None:
            code = combined(code, scope[owner])
        return owner, code, Messages(listed.take(first_rows(code)))

    def numbers(self, field: int, wire_type: int = VARINT) -> tuple[Ints, Ints]:
        """As `repeated`, for numbers that are not packed."""
        found = self._by_message(field, wire_type)
        return self._row[found], self._value[found]

    def fields(self) -> tuple[Ints, Ints]:
        """The row and the number of every field."""
        return self._row, self._tag >> 3

    def _by_message(self, field: int, wire_type: int) -> Ints:
        found = self._where(field, wire_type)
        return found[np.argsort(self._row[found], kind="stable")]


def field_starts(data: Bytes, start: int, end: int) -> Ints:
    """Where each field of one message starts. The last may be damaged, or run past the end."""
    view, position, end, starts = data.data, int(start), int(end), array("q")
    try:
        while position < end:
            starts.append(position)
            tag, size = view[position], view[position + 1]
            if tag & 0x87 == NESTED and size < 0x80:
                position += size + 2
            elif tag & 0x87 == NESTED and (high := view[position + 2]) < 0x80:
                position += (high << 7) + size - 0x80 + 3
            else:
                position = _after_field(view, position, end)
    except IndexError:
        pass
    return np.frombuffer(starts, np.int64)


def _after_field(view: memoryview, position: int, end: int) -> int:
    tag, position = read_varint(view, position)
    if tag < 8 or tag & 7 not in (VARINT, FIXED64, NESTED, FIXED32):
        return end
    if tag & 7 in (FIXED64, FIXED32):
        return position + (8 if tag & 7 == FIXED64 else 4)
    value, position = read_varint(view, position)
    return position + value if tag & 7 == NESTED else position


def _fields_at(data: Bytes, position: Ints) -> tuple[Ints, Ints, Ints]:
    """The tag of the field at each position, its number or length, and its end: negative if it is damaged."""
    tag, body = read_varints(data, position)
    wire_type = tag & 7
    value, after = read_varints(data, body)
    nested = wire_type == NESTED
    damaged = (tag < 8) | (body < 0) | (nested & ((value < 0) | (after < 0)))
    after += value * nested
    if len(rest := np.flatnonzero(~nested & (wire_type != VARINT))):
        size = np.where(wire_type[rest] == FIXED64, 8, 4)
        words = data.take(body[rest, None] + np.arange(8), mode="clip").view("<i8")[:, 0]
        value[rest], after[rest] = np.where(size == 8, words, words & 0xFFFFFFFF), body[rest] + size
        damaged[rest] |= (size == 4) & (wire_type[rest] != FIXED32)
    after[damaged] = -1
    return tag, value, after


def read_varints(data: Bytes, position: Ints) -> tuple[Ints, Ints]:
    """The varint at each position, and its end: -1 if it has more than ten bytes."""
    byte = data.take(position, mode="clip")
    value, after = (byte & 0x7F).astype(np.int64), position + 1
    longer = np.flatnonzero(byte > 0x7F)
    for shift in range(7, 70, 7):
        if not len(longer):
            break
        at = after[longer]
        byte = data.take(at, mode="clip")
        value[longer] |= (byte & 0x7F).astype(np.int64) << shift
        after[longer] = at + 1
        longer = longer[byte > 0x7F]
    after[longer] = -1
    return value, after
