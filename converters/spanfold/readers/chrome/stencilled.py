"""Decodes a run of events without making a Python object for each: the fastest path.

A profiler prints its events from templates, so with every digit changed to 9, a million events are only a
few thousand different texts. Each of those is parsed once, into a stencil, and the values of all its events
are then cut out by position. Which digits a text has never changes its structure as JSON, apart from
leading zeros and `\\u` escapes, which are checked. A run with anything unusual is declined, and `decode`
reads it; the two give the same columns.
"""

import re

import msgspec
import numpy as np
import numpy.typing as npt
import pyarrow as pa

from spanfold.model.arrays import INT64_MAX, NULL, Ints, integers, joined_bytes
from spanfold.readers.chrome.decode import NOT_JSON, Piece, identify
from spanfold.readers.chrome.stencil import FIELDS, NOT_ZERO, Stencil, make_stencil

Bytes = npt.NDArray[np.uint8]

_OPENING = re.compile(rb"\[[ \t\r\n]*\{")
_BETWEEN = re.compile(rb'\}[ \t\r\n]*(,)[ \t\r\n]*\{(?=\s*"(?:ph|name|cat|pid|tid|ts|args|dur|id|bp)")')
_RESTORED = bytes((byte + ord("0")) % 256 for byte in range(256))
_NINES = np.full(1 << 13, 9, np.uint8)  # NumPy vectorises `maximum` of arrays, but not with a scalar
_SCALE = np.array([1000, 100, 10, 1])
_REMEMBERED_BYTES = 1 << 24
# Making a stencil takes as long as decoding this many events.
_STENCIL_COST = 5


class _Declined(Exception):
    pass


class StencilDecoder:
    """Remembers the stencils of one trace. Threads may share it, and it seldom holds the GIL."""

    def __init__(self) -> None:
        self._stencils: dict[bytes, Stencil | None] = {}
        self._size = 0
        # Stencils never take much longer to make than the events so far would have taken to decode.
        self._credit = 0

    def decode(self, text: bytes) -> Piece | None:
        """The events of a JSON array, or None if they are not all plain and sound."""
        try:
            return self._decode(text)
        except (_Declined, pa.ArrowInvalid, *NOT_JSON):
            return None

    def _decode(self, text: bytes) -> Piece:
        data = np.frombuffer(text, np.uint8)
        bounds = _event_bounds(text, data)
        encoded = _slices(_digits_alike(data), bounds).dictionary_encode()
        stencils = self._stencils_of(encoded.dictionary.to_pylist(), len(encoded))
        events = _Events(data, bounds[:-1], integers(encoded.indices).astype(np.intp), stencils)

        examples, example = events.examples()
        samples = [
            text[begin:end]
            for begin, end in zip(bounds[examples].tolist(), bounds[examples + 1].tolist(), strict=True)
        ]
        labels = identify(b"[%b]" % b"".join(samples).rstrip(b" \t\r\n,]"), example)
        piece = Piece(*labels[:4], events.times("ts"), events.times("dur"), *events.args(), {}, {}, 0)
        piece.numbers = {name: events.numbers(name) for name in ("flow_id", "correlation_id", "bytes")}
        piece.numbers["step"] = labels.steps
        piece.texts["shape"] = events.shapes()
        return piece

    def _stencils_of(self, shapes: list[bytes], events: int) -> list[Stencil]:
        known = self._stencils
        if self._size > _REMEMBERED_BYTES:
            known = self._stencils = {}
            self._size = 0
        new = [shape for shape in shapes if shape not in known]
        self._credit += events
        if len(new) * _STENCIL_COST > self._credit:
            raise _Declined
        self._credit -= len(new) * _STENCIL_COST
        for shape in new:
            known[shape] = make_stencil(shape.translate(_RESTORED))
            self._size += len(shape)
            if known[shape] is None:
                raise _Declined
        stencils = [stencil for shape in shapes if (stencil := known[shape])]
        if len(stencils) < len(shapes):
            raise _Declined
        return stencils


def _digits_alike(data: Bytes) -> Bytes:
    """`data` less the code of "0", which makes digits the lowest bytes, and with all of those raised to 9."""
    shifted = np.empty((len(data) // len(_NINES) + 1, len(_NINES)), np.uint8)
    np.subtract(data, np.uint8(ord("0")), out=shifted.ravel()[: len(data)])
    return np.maximum(shifted, _NINES, out=shifted).ravel()


def _event_bounds(text: bytes, data: Bytes) -> Ints:
    """A guess at where the events start, from the text between the first two. Stencils prove it."""
    opening, between = _OPENING.match(text), _BETWEEN.search(text)
    if not opening or not between:
        raise _Declined
    braces = np.flatnonzero(data == ord("{"))
    last = between.end() - 1
    after_event = data.take(braces - (last - between.start()), mode="clip") == ord("}")
    after_event &= data.take(braces - (last - between.start(1)), mode="clip") == ord(",")
    return np.concatenate([[opening.end() - 1], braces[after_event], [len(text)]]).astype(np.int32)


def _slices(data: Bytes, bounds: Ints) -> pa.BinaryArray:
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(bounds) - 1, buffers)


class _Events:
    """A run's text, where each event starts, and which stencil it has."""

    def __init__(self, data: Bytes, starts: Ints, codes: Ints, stencils: list[Stencil]) -> None:
        self._data, self._starts, self._codes, self._stencils = data, starts, codes, stencils
        table = np.frombuffer(b"".join([stencil.places for stencil in stencils]), np.int32)
        table = np.ascontiguousarray(table.reshape(len(stencils), -1).T)
        self._begin = dict(zip(FIELDS, table[0:-1:2], strict=True))
        self._end = dict(zip(FIELDS, table[1::2], strict=True))
        self._args_size = table[-1]

    def _having(self, field: str) -> Ints | slice:
        has = self._end[field] > self._begin[field]
        return (
            slice(None) if has.all() else np.flatnonzero(has[self._codes]) if has.any() else self._codes[:0]
        )

    def _cut(self, rows: Ints | slice, *fields: str) -> pa.BinaryArray:
        """The text of `fields`, joined, in each of `rows`."""
        starts, codes, runs = self._starts[rows], self._codes[rows], len(fields)
        bounds = np.empty(2 * runs * len(codes) + 1, np.int32)
        for index, edge in enumerate(edges[field] for field in fields for edges in (self._begin, self._end)):
            np.add(starts, edge[codes], out=bounds[index : -1 : 2 * runs])
        bounds[-1] = len(self._data)
        parts = _slices(self._data, bounds).take(np.arange(0, len(bounds) - 1, 2))
        if runs == 1:
            return parts
        return _slices(
            parts.buffers()[2], np.frombuffer(parts.buffers()[1], np.int32, len(parts) + 1)[::runs].copy()
        )

    def _integers(self, rows: Ints | slice, whole: str, *fraction: str) -> Ints:
        codes = self._codes[rows]
        if not len(codes):
            return np.empty(0, np.int64)
        long = (self._end[whole] - self._begin[whole] > 1)[codes]
        if np.any(long & (self._data[self._starts[rows] + self._begin[whole][codes]] == ord("0"))):
            raise _Declined
        return integers(self._cut(rows, whole, *fraction).view(pa.string()).cast(pa.int64()))

    def _numbered(self, rows: Ints | slice) -> Ints:
        return np.arange(len(self._codes)) if isinstance(rows, slice) else rows

    def numbers(self, field: str) -> tuple[Ints, Ints]:
        rows = self._having(field)
        return self._numbered(rows), self._integers(rows, field)

    def times(self, field: str) -> Ints:
        rows, fraction = self._having(field), f"{field} fraction"
        digits = self._integers(rows, field, fraction)
        scale = _SCALE[self._end[fraction] - self._begin[fraction]]
        if np.any(digits >= (INT64_MAX // scale)[self._codes[rows]]):
            raise _Declined
        times = np.full(len(self._codes), NULL)
        times[rows] = digits * scale[self._codes[rows]]
        return times

    def shapes(self) -> tuple[Ints, Ints, list[bytes]]:
        rows = self._having("shape")
        encoded = self._cut(rows, "shape").dictionary_encode()
        texts = [msgspec.json.format(text, indent=-1) for text in encoded.dictionary.to_pylist()]
        return self._numbered(rows), integers(encoded.indices).astype(np.int64), texts

    def args(self) -> tuple[bytes, Ints]:
        written = np.frombuffer(joined_bytes(self._cut(self._having("args"), "args")), np.uint8)
        all_fates = pa.array([stencil.args_fates for stencil in self._stencils], pa.binary())
        fates = np.frombuffer(joined_bytes(all_fates.take(self._codes)), np.uint8)
        if np.any((fates == ord(NOT_ZERO)) & (written == ord("0"))):
            raise _Declined
        ends = np.cumsum(self._args_size[self._codes], dtype=np.int64)
        kept = written if ends[-1] == len(written) else written[fates != 0]
        return kept.tobytes(), np.append(0, ends.repeat(2)[:-1])

    def examples(self) -> tuple[Ints, Ints]:
        """One event for each name, category, process and thread, in order; and each event's example."""
        key = self._codes.astype(np.int64)
        for field in ("label 0", "label 1", "label 2"):
            rows = self._having(field)
            if len(key[rows]):
                label = np.zeros(len(key), np.int64)
                label[rows] = integers(self._cut(rows, field).dictionary_encode().indices)
                key = integers(pa.array(key << 32 | label).dictionary_encode().indices).astype(np.int64)
        # Numbers are handed out in order of first appearance.
        return np.flatnonzero(np.diff(np.maximum.accumulate(key), prepend=-1)), key
