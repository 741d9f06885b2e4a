"""Splits a column of JSON objects into their top-level members."""

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.errors import SpanfoldError
from spanfold.model.arrays import Ints, joined_bytes, offsets
from spanfold.writers import wire

_QUOTE, _OPEN, _CLOSE, _COLON, _COMMA = range(1, 6)
_TOKENS = bytes(
    dict(zip(b'"{[}]:,', (_QUOTE, _OPEN, _OPEN, _CLOSE, _CLOSE, _COLON, _COMMA), strict=True)).get(byte, 0)
    for byte in range(256)
)
_DEPTH_CHANGE = np.array([0, 0, 1, -1, 0, 0], np.int32)


def members(objects: pa.StringArray) -> tuple[Ints, pa.StringArray, pa.StringArray]:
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
        raise SpanfoldError("a record's args are not JSON; run `spanfold validate` on the input")
    edges = np.stack([places[colons - 1] + 1, places[colons], places[colons] + 1, places[colons + 1]], axis=1)
    slices = wire.binary(data, np.append(edges, len(data))).view(pa.string())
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
