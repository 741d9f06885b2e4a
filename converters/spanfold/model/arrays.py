"""Moving columns between Arrow and NumPy without going through floats or Python objects."""

from collections.abc import Collection
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt
import pyarrow as pa

Ints = npt.NDArray[np.signedinteger[Any]]
Mask = npt.NDArray[np.bool_]

# Stands for null in a NumPy column of 64-bit integers.
NULL = np.iinfo(np.int64).min
INT64_MAX = np.iinfo(np.int64).max


class Rows(Protocol):
    """Compact columns by name: a record batch, or a dict of arrays."""

    def __getitem__(self, name: str, /) -> pa.Array: ...


def valid(array: pa.Array) -> Mask:
    """Where `array` is not null."""
    if array.null_count in (0, len(array)):
        return np.full(len(array), array.null_count == 0)
    bits = np.unpackbits(np.frombuffer(array.buffers()[0], np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)].view(np.bool_)


def integers(array: pa.Array, null: int = NULL) -> Ints:
    """A signed integer column, exactly, with `null` in place of nulls. The result may be read-only."""
    if array.null_count == len(array):
        return np.full(len(array), null, np.int64)
    return np.where(valid(array), _values(array), np.int64(null)) if array.null_count else _values(array)


def _values(array: pa.Array) -> Ints:
    """With any number in place of a null."""
    width = array.type.byte_width
    return np.frombuffer(array.buffers()[1], f"i{width}", len(array), width * array.offset)


def nullable(values: Ints, null: int = NULL) -> pa.Array:
    """The inverse of `integers`."""
    values = np.ascontiguousarray(values)
    present = values != null
    bits = None if present.all() else pa.py_buffer(np.packbits(present, bitorder="little"))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [bits, pa.py_buffer(values)])


def booleans(values: npt.NDArray[Any]) -> pa.BooleanArray:
    """Where `values` is not zero."""
    bits = pa.py_buffer(np.packbits(values, bitorder="little"))
    return pa.Array.from_buffers(pa.bool_(), len(values), [None, bits])


def is_true(column: pa.BooleanArray) -> Mask:
    """The inverse of `booleans`. Null is false."""
    return integers(column.cast(pa.int8()), 0) > 0


def is_any(labels: pa.DictionaryArray, *wanted: str) -> Mask:
    """Where a compact text column holds one of `wanted`."""
    codes = [code for code, label in enumerate(labels.dictionary.to_pylist()) if label in wanted]
    if not codes or labels.null_count == len(labels):
        return np.zeros(len(labels), np.bool_)
    return np.isin(_values(labels.indices), codes, kind="sort") & valid(labels)


def labels(codes: Ints, texts: Collection[str | None] | pa.Array) -> pa.DictionaryArray:
    """The compact column `texts[codes]`, with only the texts that it uses. Code -1 is null."""
    texts = texts if isinstance(texts, pa.Array) else pa.array(texts, pa.string())
    used = np.zeros(len(texts) + 1, np.bool_)
    used[codes] = True
    kept = np.flatnonzero(used[:-1])
    encoded = texts.take(kept).dictionary_encode()
    recode = np.full(len(used), -1, np.int32)
    recode[kept] = integers(encoded.indices, -1)
    return pa.DictionaryArray.from_arrays(nullable(recode[codes], -1), encoded.dictionary, safe=False)


def decoded(values: pa.Array) -> pa.Array:
    """Bytes as text, with U+FFFD for those that are not UTF-8. A program may name a range with any bytes."""
    distinct = values.dictionary_encode()
    texts = [each.decode(errors="replace") for each in distinct.dictionary.to_pylist()]
    return pa.array(texts, pa.string()).take(distinct.indices)


def find(keys: Ints, wanted: Ints) -> Ints:
    """The position of each of `wanted` in the sorted `keys`, or -1."""
    if not len(keys):
        return np.full(len(wanted), -1)
    position = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[position] == wanted, position, -1)


def run_starts(*keys: Ints) -> Mask:
    """Where any of `keys` differs from the row before."""
    starts = np.zeros(len(keys[0]), np.bool_)
    starts[:1] = True
    for key in keys:
        starts[1:] |= key[1:] != key[:-1]
    return starts


def packed(*keys: Ints | Mask) -> Ints:
    """A number for each row, which two rows share only if they share all of `keys`."""
    together: Ints = np.zeros(len(keys[0]), np.int32)
    size = 1
    for key in keys:
        if key.strides == (0,) or not (key != key[:1]).any():
            continue
        low = int(key.min())
        if (width := int(key.max()) - low + 1) > 1 << 31:
            key, low, width = numbered(key.astype(np.int64, copy=False)), 0, len(key)
        if size * width > INT64_MAX:
            together, size = numbered(together), len(together)
        size *= width
        together = together.astype(
            np.int32 if size < 1 << 31 else np.int64, copy=not together.flags.writeable
        )
        together *= width
        together += np.subtract(key, low, dtype=np.int64) if low else key
    return together


def numbered(key: Ints) -> Ints:
    """A small number for each distinct value, handed out in order of first appearance."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(key))]
    values = pa.Array.from_buffers(pa.from_numpy_dtype(key.dtype), len(key), buffers)
    return integers(values.dictionary_encode().indices)


def combined(*keys: Ints) -> Ints:
    """`numbered` for the distinct combinations of `keys`."""
    return numbered(packed(*keys)).astype(np.int64)


def first_rows(numbers: Ints) -> Ints:
    """Where each of the results of `numbered` first appears: there the largest so far rises."""
    highest = np.maximum.accumulate(numbers)
    return np.searchsorted(highest, np.arange(highest[-1] + 1 if len(highest) else 0, dtype=highest.dtype))


def offsets(texts: pa.Array) -> Ints:
    """Where each value of a string or binary array starts in its buffer, and where the last ends."""
    return np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1, 4 * texts.offset)


def bounds_of(sizes: npt.NDArray[Any]) -> Ints:
    """Where each of things laid end to end starts, and where the last ends."""
    bounds = np.zeros(len(sizes) + 1, np.int64)
    bounds[1:] = sizes
    return np.cumsum(bounds, out=bounds)


def binary(data: Any, bounds: Ints) -> pa.BinaryArray:
    """The parts of `data` from each of `bounds` to the next, without a copy."""
    buffers = [None, pa.py_buffer(bounds.astype(np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(bounds) - 1, buffers)


def joined_bytes(texts: pa.Array) -> memoryview:
    """The values of a string or binary array end to end, without a copy."""
    bounds = offsets(texts)
    return memoryview(texts.buffers()[2] or b"").cast("B")[bounds[0] : bounds[-1]]
