"""Columns that are too large to hold in memory."""

from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from spanfold.model.arrays import Ints, integers, labels, nullable, valid
from spanfold.model.columns import LABEL
from spanfold.support.scratch import Scratch

# A view keeps in memory all that was read through it, so a column is loaded through several.
_COPIED = 1 << 20


class Column:
    """Numbers in scratch space, until they are loaded to be changed."""

    def __init__(self, dtype: npt.DTypeLike, *parts: Ints) -> None:
        self._dtype = np.dtype(dtype)
        self._scratch = Scratch()
        self._loaded: Ints | None = None
        for part in parts:
            self.append(part)

    def __len__(self) -> int:
        return self._scratch.size // self._dtype.itemsize if self._loaded is None else len(self._loaded)

    def append(self, values: Ints) -> None:
        values = np.ascontiguousarray(values, self._dtype)
        if self._loaded is None:
            self._scratch.append(values.data)
        else:
            self._loaded = np.append(self._loaded, values)

    def view(self) -> Ints:
        return np.frombuffer(self._scratch.view(), self._dtype) if self._loaded is None else self._loaded

    def load(self) -> Ints:
        """The column in memory, where changes to it last."""
        if self._loaded is None:
            values = np.empty(len(self), self._dtype)
            for first in range(0, len(values), _COPIED):
                values[first : first + _COPIED] = self.view()[first : first + _COPIED]
            self._loaded, self._scratch = values, Scratch()
        return self._loaded

    def release(self) -> Ints:
        """The column in memory, leaving this one empty."""
        values, self._loaded = self.load(), None
        return values


class Texts:
    """Numbered texts in scratch space."""

    def __init__(self) -> None:
        self._data = Scratch()
        self._starts = Column(np.int64, np.zeros(1, np.int64))

    def __len__(self) -> int:
        return len(self._starts) - 1

    def add(self, texts: pa.Array) -> int:
        """Store a string or binary array, with nulls as empty texts. Returns the number of the first."""
        first = len(self)
        if len(texts):
            texts = texts.cast(pa.large_binary())
            texts = texts.fill_null(b"") if texts.null_count else texts
            _, offsets, data = texts.buffers()
            bounds = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
            self._starts.append(bounds[1:] + (self._data.size - bounds[0]))
            self._data.append(memoryview(data or b"")[bounds[0] : bounds[-1]])
        return first

    def number(self, texts: pa.Array) -> Ints:
        """Store the distinct texts of a plain or compact column. Returns each row's number, or -1."""
        texts = texts if pa.types.is_dictionary(texts.type) else texts.dictionary_encode()
        first, known = self.add(texts.dictionary), valid(texts.dictionary)
        numbers = np.where(known, np.arange(first, first + len(known)), -1)
        return np.append(numbers, -1)[integers(texts.indices, -1)]

    def all(self) -> pa.Array:
        buffers = [None, pa.py_buffer(self._starts.view()), pa.py_buffer(self._data.view())]
        return pa.Array.from_buffers(pa.large_string(), len(self), buffers)

    def take(self, numbers: Ints) -> pa.Array:
        return self.all().take(nullable(numbers, -1)).cast(pa.string())

    def labels(self, numbers: Ints) -> pa.DictionaryArray:
        """A compact column. Number -1 is null."""
        if (low := int(numbers.min(initial=len(self), where=numbers >= 0))) == len(self):
            return pa.nulls(len(numbers), LABEL)
        return labels(np.maximum(numbers - low, -1), self.all()[low : numbers.max() + 1]).cast(LABEL)


class Stored(NamedTuple):
    offset: int
    columns: int
    rows: int


class Arrays:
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
