"""Splits a column of JSON objects into their top-level members.

Most objects differ from many others only in their whole numbers. So those are taken out first, and what is
left, the object's form, is split once for all the rows that share it.
"""

from typing import NamedTuple

import msgspec
import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.errors import SpanfoldError
from spanfold.model.arrays import (
    Ints,
    Mask,
    binary,
    booleans,
    bounds_of,
    integers,
    joined_bytes,
    nullable,
    offsets,
)

_QUOTE, _OPEN, _CLOSE, _COLON, _COMMA = range(1, 6)
_TOKENS = bytes(
    dict(zip(b'"{[}]:,', (_QUOTE, _OPEN, _OPEN, _CLOSE, _CLOSE, _COLON, _COMMA), strict=True)).get(byte, 0)
    for byte in range(256)
)
_DEPTH_CHANGE = np.array([0, 0, 1, -1, 0, 0], np.int32)
_MOST_DIGITS = 18
_NOT_JSON = "a record's args are not JSON; run `spanfold validate` on the input"


class Members(NamedTuple):
    """The members of all rows, in order, each as an entry of `keys` and `values`, which are JSON text.

    rows               bounds  entry  numbers     keys  values  is_number
    {"a":7,"b":[2]}    0       0 1    7           "a"           True
    {"a":9,"b":[2]}    2       0 1    9           "b"   [2]     False
    {"c":-1}           4 5     2                  "c"   -1      False
    """

    bounds: Ints
    entry: Ints
    numbers: Ints
    keys: pa.StringArray
    values: pa.StringArray
    is_number: Mask

    def texts(self, chosen: Ints) -> pa.StringArray:
        """The value of each of the `chosen` members, as JSON text."""
        is_number = self.is_number.take(self.entry)
        numbers = self.numbers[np.cumsum(is_number)[chosen[is_number[chosen]]] - 1]
        texts = self.values.take(self.entry[chosen])
        return pc.replace_with_mask(texts, booleans(is_number[chosen]), nullable(numbers).cast(pa.string()))


def members(args: pa.StringArray) -> Members:
    """A null has no members, and any other value that is no object is the one member `value`."""
    objects = args.fill_null("{}") if args.null_count else args
    if (is_object := pc.starts_with(objects, "{")).false_count:
        objects = pc.if_else(is_object, objects, pc.binary_join_element_wise('{"value":', objects, "}", ""))
    data, bounds = np.frombuffer(joined_bytes(objects), np.uint8), offsets(objects) - offsets(objects)[0]
    starts, ends = _whole_numbers(data)
    for _ in range(2):  # the second time, without the numbers that the first showed to be no members
        slices = binary(data, _edges(starts, ends, len(data))).view(pa.string())
        before = np.searchsorted(starts, bounds)
        rest = joined_bytes(slices.take(np.arange(0, len(slices), 2)))
        forms = binary(rest, bounds - bounds_of(ends - starts)[before]).dictionary_encode()
        owner, keys, values = _split(forms.dictionary.view(pa.string()))
        form, is_number = integers(forms.indices).astype(np.int64), np.diff(offsets(values)) == 0
        # A row that lost a number from inside a string or a nested object is short of empty values.
        sound = np.bincount(owner[is_number], minlength=len(forms.dictionary))[form] == np.diff(before)
        if sound.all():
            break
        kept = np.repeat(sound, np.diff(before))
        starts, ends = starts[kept], ends[kept]
    else:
        raise SpanfoldError(_NOT_JSON)
    firsts = bounds_of(np.bincount(owner, minlength=len(forms.dictionary)))
    counts = np.diff(firsts)[form]
    bounds = bounds_of(counts)
    entry = np.repeat(firsts[form] - bounds[:-1], counts) + np.arange(bounds[-1])
    numbers = integers(slices.take(np.arange(1, len(slices), 2)).cast(pa.int64()))
    return Members(bounds, entry, numbers, keys, values, is_number)


def _whole_numbers(data: npt.NDArray[np.uint8]) -> tuple[Ints, Ints]:
    """The start and end of each run of digits that has `":` before it and `,` or `}` after."""
    starts = np.flatnonzero(data[:-1] == ord(":")) + 1
    starts = starts[(data.take(starts) - ord("0") < 10) & (data.take(starts - 2) == ord('"'))]
    bounds = np.append(starts, len(data))
    rests = pc.ascii_ltrim(binary(data, bounds).view(pa.string()), "0123456789")
    ends = bounds[1:] - np.diff(offsets(rests))
    after = data.take(ends, mode="clip")
    whole = ((after == ord(",")) | (after == ord("}"))) & (ends - starts <= _MOST_DIGITS)
    return starts[whole], ends[whole]


def _edges(starts: Ints, ends: Ints, size: int) -> Ints:
    edges = np.empty(2 * len(starts) + 2, np.int32)
    edges[0], edges[1:-1:2], edges[2:-1:2], edges[-1] = 0, starts, ends, size
    return edges


def _split(objects: pa.StringArray) -> tuple[Ints, pa.StringArray, pa.StringArray]:
    """The row, key and value (both as JSON text) of every member, found from the punctuation alone.

    {"a":1,"b":[2,3]}  and  {"c":"x,y"}  give rows 0 0 1, keys "a" "b" "c", and values 1 [2,3] "x,y".
    """
    data, bounds = joined_bytes(objects), offsets(objects)
    text = bytes(data)
    if b"\\" in text:
        text = text.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    kinds = np.frombuffer(text.translate(_TOKENS), np.uint8)
    places = np.flatnonzero(kinds != 0)
    kinds = kinds[places]
    quote = kinds == _QUOTE
    outside = np.flatnonzero(~(np.logical_xor.accumulate(quote) | quote))
    places, kinds = places[outside], kinds[outside]
    depth = np.cumsum(_DEPTH_CHANGE[kinds], dtype=np.int32)
    top = np.flatnonzero(depth + (kinds == _CLOSE) == 1)
    places, kinds = places[top], kinds[top]
    colons = np.flatnonzero(kinds[:-1] == _COLON)
    rows = np.cumsum(kinds == _OPEN, dtype=np.int32) - 1
    if not np.array_equal(places[kinds == _OPEN], bounds[:-1] - bounds[0]):
        raise SpanfoldError(_NOT_JSON)
    edges = np.stack([places[colons - 1] + 1, places[colons], places[colons] + 1, places[colons + 1]], axis=1)
    slices = binary(data, np.append(edges, len(data))).view(pa.string())
    firsts = np.arange(len(colons)) * 4
    return rows[colons], slices.take(firsts), slices.take(firsts + 2)


def unquoted(strings: pa.StringArray) -> pa.StringArray:
    """The text of each JSON string."""
    strings = pc.ascii_trim_whitespace(strings)
    escaped = pc.match_substring(strings, "\\")
    decoded = pa.array(map(_decoded, strings.filter(escaped).to_pylist()), pa.string())
    return pc.replace_with_mask(pc.utf8_slice_codeunits(strings, 1, -1), escaped, decoded)


def _decoded(text: str) -> str:
    try:
        return msgspec.json.decode(text, type=str)
    except msgspec.DecodeError:  # half of a surrogate pair
        return text[1:-1]


def doubles(texts: pa.StringArray, pattern: str) -> pa.DoubleArray:
    """The number in each text that matches, and null for the others."""
    return pc.if_else(pc.match_substring_regex(texts, pattern), texts, None).cast(pa.float64())
