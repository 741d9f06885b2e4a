"""Protobuf's wire format, for one message and for a column of messages at a time."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import Ints, Mask, binary, bounds_of, joined_bytes, offsets

VARINT, FIXED64, NESTED = 0, 1, 2

_CONTINUES = np.array([int.from_bytes(b"\x80" * (size - 1), "little") for size in range(10)], np.uint64)


def varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])


def number(field: int, value: int) -> bytes:
    return varint(field << 3) + varint(value & 0xFFFFFFFFFFFFFFFF)


def nested(field: int, *parts: bytes | memoryview | str) -> bytes:
    """A message, bytes or text."""
    body = [part.encode() if isinstance(part, str) else part for part in parts]
    return b"".join([varint(field << 3 | NESTED), varint(sum(map(len, body))), *body])


class Part(NamedTuple):
    """Up to eight bytes for each row, in the low end of a word. `most` is the largest size."""

    words: Any
    sizes: Any
    most: int


def literal(data: bytes) -> list[Part]:
    return [Part(np.uint64(int.from_bytes(data, "little")), np.uint8(len(data)), len(data))]


def _varints(signed: Ints) -> list[Part]:
    """A negative value stands for its 64 bits."""
    values = signed.astype(np.int64, copy=False).view(np.uint64)
    most = len(varint(int(values.max(initial=0))))
    words, sizes = values & np.uint64(2**56 - 1), np.ones(len(values), np.uint8)
    for index in range(1, min(most, 8)):
        words += words & np.uint64(2**64 - 2 ** (8 * index - 1))  # moves all the higher bits up by one
        sizes += (values >= np.uint64(1 << 7 * index)).view(np.uint8)
    if most <= 8:
        return [Part(words | _CONTINUES.take(sizes) if most > 1 else words, sizes, most)]
    high = (values >> np.uint64(56)).view(np.int64)
    return [Part(words | _CONTINUES[sizes + (high > 0)], sizes, 8), *only(high > 0, _varints(high))]


def numbers(field: int, values: Ints, wire_type: int = VARINT) -> list[Part]:
    """A varint field for each row or, with NESTED, the start of a message of that length."""
    return literal(varint(field << 3 | wire_type)) + _varints(values)


def fixed(field: int, values: npt.NDArray[Any]) -> list[Part]:
    """A 64-bit field (double or fixed64) for each row."""
    return [*literal(varint(field << 3 | FIXED64)), Part(values.view(np.uint64), np.uint8(8), 8)]


def only(rows: Mask, parts: list[Part]) -> list[Part]:
    """`parts` in some rows, and nothing in the others."""
    if rows.all() or not rows.any():
        return parts if rows.any() else []
    return [Part(part.words * rows, part.sizes * rows, part.most) for part in parts]


def wrapped(field: int, parts: list[Part], rows: int, more: Ints | int = 0) -> list[Part]:
    """`parts` as a nested message, of which `more` bytes will follow."""
    size = sum((part.sizes for part in parts), np.zeros(rows, np.int32))
    return numbers(field, size + more, NESTED) + parts


def messages(field: int, parts: list[Part], rest: pa.Array) -> pa.BinaryArray:
    """A field for each row that holds `parts` and then `rest`, which is text or bytes. A null stays null."""
    heads = assemble(wrapped(field, parts, len(rest), np.diff(offsets(rest))), len(rest))
    return joined(heads, rest.cast(pa.binary()))


def joined(*columns: pa.BinaryArray | bytes) -> pa.BinaryArray:
    return pc.binary_join_element_wise(*columns, b"")


def assemble(parts: Sequence[Part], rows: int) -> pa.BinaryArray:
    """Each row's bytes."""
    merged = [parts[0]]
    for part in parts[1:]:
        last = merged[-1]
        if last.most + part.most > 8:
            merged.append(part)
        else:
            words = last.words | part.words << (last.sizes << np.uint8(3))
            merged[-1] = Part(words, last.sizes + part.sizes, last.most + part.most)
    words, sizes = np.empty((rows, len(merged)), "<u8"), np.empty((rows, len(merged)), np.uint8)
    for column, part in enumerate(merged):
        words[:, column], sizes[:, column] = part.words, part.sizes
    starts = bounds_of(sizes.ravel())
    # Whole words are stored in order, each over the unused end of the one before.
    data = np.empty(starts[-1] + 8, np.uint8)
    np.ndarray(starts[-1] + 1, "<u8", data, strides=1)[starts[:-1]] = words.ravel()
    return binary(data, starts[:: len(merged)])


def packed(values: Ints) -> bytes | memoryview:
    """Varints end to end."""
    if 0 <= values.min(initial=0) <= values.max(initial=0) < 0x80:
        return values.astype(np.uint8).tobytes()
    return joined_bytes(assemble(_varints(values), len(values)))


def gather(values: pa.BinaryArray, owner: Ints, rows: int) -> pa.BinaryArray:
    """For each row, all the values that it owns. `owner` ascends."""
    return grouped(values, bounds_of(np.bincount(owner, minlength=rows)))


def grouped(values: pa.BinaryArray, bounds: Ints) -> pa.BinaryArray:
    """The values from each of `bounds` to the next, joined."""
    return binary(values.buffers()[2], offsets(values)[bounds])
