"""Decodes a run of events without making a Python object for each: the fastest path.

A profiler prints its events from templates, so with every digit changed to 9, a million events are only a
few thousand different texts. Each of those is parsed once, into a template, and the values of all its events
are then cut out by position. Which digits a text has never changes its structure as JSON, apart from
leading zeros and `\\u` escapes, which are checked. A run with anything unusual is declined, and `decode`
reads it; the two give the same columns.
"""

import re
import threading

import msgspec
import numpy as np
import numpy.typing as npt
import pyarrow as pa

from spanfold.model.arrays import (
    INT64_MAX,
    NULL,
    Ints,
    binary,
    booleans,
    combined,
    first_rows,
    integers,
    joined_bytes,
    nullable,
)
from spanfold.readers.chrome.json.decode import NOT_JSON, Piece, Signature
from spanfold.readers.chrome.json.digits import parse_digits
from spanfold.readers.chrome.json.template import FIELDS, LABELS, NUMBERS, Template, make_templates

Bytes = npt.NDArray[np.uint8]

_OPENING = re.compile(rb"\[[ \t\r\n]*\{")
_BETWEEN = re.compile(rb'\}[ \t\r\n]*(,)[ \t\r\n]*\{(?=\s*"(?:ph|name|cat|pid|tid|ts|args|dur|id|bp)")')
_RESTORED = bytes((byte + ord("0")) % 256 for byte in range(256))
_NINES = np.full(1 << 13, 9, np.uint8)  # NumPy vectorises `maximum` of arrays, but not with a scalar
_SCALE = np.array([1000, 100, 10, 1])
_LEAST = np.array([0, 0, *(10**length for length in range(1, 18))])  # by the number of digits
_REMEMBERED_BYTES = 1 << 24
# Making a template takes as long as decoding this many events.
_TEMPLATE_COST = 3
_MOST_UNUSUAL = 32


class _Declined(Exception):
    def __init__(self, unusual: slice | None = None) -> None:
        self.unusual = unusual


class TemplateDecoder:
    """Remembers the templates of one trace. Threads may share it, and it seldom holds the GIL."""

    def __init__(self) -> None:
        self._templates: dict[bytes, Template | None] = {}
        self._size = 0
        self._learning = threading.Lock()
        # Templates never take much longer to make than the events so far would have taken to decode.
        self._credit = 0

    def decode(self, text: bytes) -> Piece | slice | None:
        """The events of a JSON array, if they are all plain and sound.

        If only a few are not, the result is the stretch of `text` from the event before them to their last.
        """
        try:
            return self._decode(text)
        except _Declined as declined:
            return declined.unusual
        except (pa.ArrowInvalid, *NOT_JSON):
            return None

    def _decode(self, text: bytes) -> Piece:
        data = np.frombuffer(text, np.uint8)
        bounds = _event_bounds(text, data)
        encoded = binary(_digits_alike(data), bounds).dictionary_encode()
        with self._learning:
            found = self._templates_of(encoded.dictionary.to_pylist(), len(encoded))
        codes, templates = integers(encoded.indices).astype(np.intp), list(filter(None, found))
        if len(templates) < len(found):
            odd = np.flatnonzero(np.array([not template for template in found])[codes])
            raise _Declined(slice(int(bounds[max(odd[0] - 1, 0)]), int(bounds[odd[-1]])))
        events = _Events(data, bounds[:-1], codes, templates)

        examples, example = events.examples()
        samples = bytes(joined_bytes(binary(text, bounds).take(examples))).rstrip(b" \t\r\n,]")
        signatures = msgspec.json.decode(b"[%b]" % samples, type=list[Signature])
        times = events.times("ts"), events.times("dur")
        piece = Piece(signatures, example, *events.names(), *times, *events.args())
        piece.numbers = {column: events.numbers(column) for column in NUMBERS}
        piece.texts = {"shape": events.texts("shape")}
        return piece

    def _templates_of(self, shapes: list[bytes], events: int) -> list[Template | None]:
        known = self._templates
        if self._size > _REMEMBERED_BYTES:
            known = self._templates = {}
            self._size = 0
        new = [shape for shape in shapes if shape not in known]
        self._credit += events
        if len(new) * _TEMPLATE_COST > self._credit:
            raise _Declined
        self._credit -= len(new) * _TEMPLATE_COST
        for some in filter(None, (new[: 2 * _MOST_UNUSUAL], new[2 * _MOST_UNUSUAL :])):
            made = make_templates([shape.translate(_RESTORED) for shape in some])
            known.update(zip(some, made, strict=True))
            self._size += sum(map(len, some))
            if made.count(None) > _MOST_UNUSUAL:
                raise _Declined
        return [known[shape] for shape in shapes]


def _digits_alike(data: Bytes) -> Bytes:
    """`data` less the code of "0", which makes digits the lowest bytes, and with all of those raised to 9."""
    shifted = np.empty((len(data) // len(_NINES) + 1, len(_NINES)), np.uint8)
    np.subtract(data, np.uint8(ord("0")), out=shifted.ravel()[: len(data)])
    return np.maximum(shifted, _NINES, out=shifted).ravel()


def _event_bounds(text: bytes, data: Bytes) -> Ints:
    """A guess at where the events start, from the text between the first two. Templates prove it."""
    opening, between = _OPENING.match(text), _BETWEEN.search(text)
    if not opening or not between:
        raise _Declined
    braces = np.flatnonzero(data == ord("{"))
    last = between.end() - 1
    after_event = data.take(braces - (last - between.start()), mode="clip") == ord("}")
    after_event &= data.take(braces - (last - between.start(1)), mode="clip") == ord(",")
    return np.concatenate([[opening.end() - 1], braces[after_event], [len(text)]]).astype(np.int32)


class _Events:
    """A run's text, where each event starts, and which template it has."""

    def __init__(self, data: Bytes, starts: Ints, codes: Ints, templates: list[Template]) -> None:
        self._data, self._starts, self._codes, self._templates = data, starts, codes, templates
        table = np.frombuffer(b"".join([template.places for template in templates]), np.int32)
        table = np.ascontiguousarray(table.reshape(len(templates), -1).T)
        self._begin = dict(zip(FIELDS, table[0:-1:2], strict=True))
        self._end = dict(zip(FIELDS, table[1::2], strict=True))
        self._args_size = table[-1]

    def _having(self, field: str) -> Ints | slice:
        has = self._end[field] > self._begin[field]
        return (
            slice(None) if has.all() else np.flatnonzero(has[self._codes]) if has.any() else self._codes[:0]
        )

    def _cut(self, rows: Ints | slice, field: str) -> pa.BinaryArray:
        """The text of `field` in each of `rows`."""
        starts, codes = self._starts[rows], self._codes[rows]
        bounds = np.empty(2 * len(codes) + 1, np.int32)
        np.add(starts, self._begin[field].take(codes), out=bounds[0:-1:2])
        np.add(starts, self._end[field].take(codes), out=bounds[1::2])
        bounds[-1] = len(self._data)
        return binary(self._data, bounds).take(nullable(np.arange(0, len(bounds) - 1, 2)))

    def _digits(self, rows: Ints | slice, field: str) -> Ints:
        """The number that the digits of `field` spell in each of `rows`, or 0 where it has none."""
        codes = self._codes[rows]
        lengths = self._end[field] - self._begin[field]
        return parse_digits(self._data, self._starts[rows] + self._end[field].take(codes), lengths, codes)

    def _integers(self, rows: Ints | slice, field: str) -> Ints:
        values = self._digits(rows, field)
        if np.any(values < _LEAST[self._end[field] - self._begin[field]].take(self._codes[rows])):
            raise _Declined  # a leading zero
        return values

    def _numbered(self, rows: Ints | slice) -> Ints:
        return np.arange(len(self._codes)) if isinstance(rows, slice) else rows

    def numbers(self, field: str) -> tuple[Ints, Ints]:
        rows = self._having(field)
        return self._numbered(rows), self._integers(rows, field)

    def times(self, field: str) -> Ints:
        rows, fraction = self._having(field), f"{field} fraction"
        whole = self._integers(rows, field)
        if whole.max(initial=0) >= INT64_MAX // 1000:
            raise _Declined
        scale = _SCALE[self._end[fraction] - self._begin[fraction]].take(self._codes[rows])
        times = np.full(len(self._codes), NULL)
        times[rows] = whole * 1000 + self._digits(rows, fraction) * scale
        return times

    def texts(self, field: str) -> tuple[Ints, Ints, list[bytes]]:
        rows = self._having(field)
        encoded = self._cut(rows, field).dictionary_encode()
        texts = [msgspec.json.format(text, indent=-1) for text in encoded.dictionary.to_pylist()]
        return self._numbered(rows), integers(encoded.indices).astype(np.int64), texts

    def names(self) -> tuple[pa.Array, Ints]:
        encoded = self._cut(slice(None), "name").dictionary_encode()
        names = encoded.dictionary
        if b"\\" in bytes(joined_bytes(names)):
            quoted = b'["%b"]' % b'","'.join(names.to_pylist())
            names = pa.array(msgspec.json.decode(quoted), pa.binary())
        named = self._begin["name"] > 0
        codes = integers(encoded.indices)
        return names, codes if named.all() else np.where(named[self._codes], codes, -1)

    def args(self) -> tuple[memoryview, Ints]:
        written = joined_bytes(self._cut(self._having("args"), "args"))
        all_actions = pa.array([template.args_actions for template in self._templates], pa.binary())
        byte_actions = np.frombuffer(joined_bytes(all_actions.take(nullable(self._codes))), np.uint8)
        if np.any(byte_actions == np.frombuffer(written, np.uint8)):
            raise _Declined  # a leading zero
        ends = np.cumsum(self._args_size.take(self._codes), dtype=np.int64)
        if ends[-1] < len(written):
            each = pa.Array.from_buffers(pa.uint8(), len(written), [None, pa.py_buffer(written)])
            written = memoryview(each.filter(booleans(byte_actions)).buffers()[1])[: ends[-1]]
        return written, np.append(0, ends)

    def examples(self) -> tuple[Ints, Ints]:
        """One event for each distinct set of labels, in order; and each event's example."""
        numbers: dict[bytes, int] = {}
        keys = [
            np.array([numbers.setdefault(each.labels, len(numbers)) for each in self._templates])[self._codes]
        ]
        for field in LABELS:
            rows = self._having(field)
            if len(self._codes[rows]):
                keys.append(np.zeros(len(self._codes), np.int32))
                keys[-1][rows] = integers(self._cut(rows, field).dictionary_encode().indices)
        example = combined(*keys)
        return first_rows(example), example
