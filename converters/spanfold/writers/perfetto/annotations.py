"""Debug annotations: one for each detail of a row, and for each top-level member of its JSON args.

A list, an object or null is written as its JSON text. Perfetto drops empty items from a structured
annotation and shifts the rest, which would falsify `Input Dims`.
"""

import contextlib
import math
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.errors import SpanfoldError
from spanfold.model.arrays import Ints, integers, joined_bytes, offsets, valid
from spanfold.support.perfetto_fields import Annotation, Event
from spanfold.writers import wire
from spanfold.writers.slices.details import Columns

_QUOTE, _OPEN, _CLOSE, _COLON, _COMMA = range(1, 6)
_TOKENS = bytes(
    dict(zip(b'"{[}]:,', (_QUOTE, _OPEN, _OPEN, _CLOSE, _CLOSE, _COLON, _COMMA), strict=True)).get(byte, 0)
    for byte in range(256)
)
_UNDERSCORED = str.maketrans(".[]", "___")
_DEPTH_CHANGE = np.array([0, 0, 1, -1, 0, 0], np.int32)

_Strings = dict[tuple[str, bool], int]


class Annotations(NamedTuple):
    """Each row's encoded annotations, and the texts that they refer to by number from 1."""

    encoded: pa.BinaryArray
    names: list[str]
    # Each with whether it is the JSON of a value, and not a string.
    strings: list[tuple[str, bool]]


def annotate(args: pa.StringArray, details: Columns) -> Annotations:
    """Each row's details and then its args, since of two with one name Perfetto keeps the later."""
    strings: _Strings = {}
    encoded, names = _of_args(args, strings)
    parts = [
        part
        for number, column in enumerate(details.values(), len(names) + 1)
        for part in _of_column(column, number, strings)
    ]
    if parts:
        encoded = pc.binary_join_element_wise(wire.assemble(parts, len(args)), encoded, b"")
    return Annotations(encoded, [*names, *details], list(strings))


def _of_column(column: pa.Array, name: int, strings: _Strings) -> list[wire.Part]:
    if isinstance(column, pa.DictionaryArray):
        numbers = [
            strings.setdefault((text, False), len(strings) + 1) for text in column.dictionary.to_pylist()
        ]
        value = wire.numbers(Annotation.STRING, np.array([*numbers, 0])[integers(column.indices, -1)])
    elif pa.types.is_floating(column.type):
        value = wire.fixed(Annotation.DOUBLE, column.to_numpy(zero_copy_only=False))
    else:
        value = wire.numbers(Annotation.INT, integers(column, 0))
    parts = wire.literal(wire.number(Annotation.NAME, name)) + value
    return wire.only(valid(column), wire.wrapped(Event.ANNOTATION, parts, len(column)))


def _of_args(args: pa.StringArray, strings: _Strings) -> tuple[pa.BinaryArray, list[str]]:
    owner, keys, values = _members(_objects(args))
    count = len(owner)
    keys = keys.dictionary_encode()
    small = pc.and_(pc.ascii_is_decimal(values), pc.less(pc.binary_length(values), 19))
    is_small = integers(small.cast(pa.int8())).view(np.bool_)
    others = values.filter(pc.invert(small)).dictionary_encode()
    typed = np.array([_typed(text, strings) for text in others.dictionary.to_pylist()], np.int64).reshape(
        -1, 2
    )
    field, content = np.full(count, Annotation.INT, np.int8), np.empty(count, np.int64)
    content[is_small] = integers(values.filter(small).cast(pa.int64()))
    field[~is_small], content[~is_small] = typed[integers(others.indices)].T

    parts = wire.numbers(Annotation.NAME, integers(keys.indices) + 1)
    for kind in (Annotation.INT, Annotation.STRING, Annotation.BOOL, Annotation.DOUBLE):
        if (rows := field == kind).any():
            parts += wire.only(
                rows, (wire.fixed if kind == Annotation.DOUBLE else wire.numbers)(kind, content * rows)
            )
    encoded = wire.assemble(wire.wrapped(Event.ANNOTATION, parts, count), count)
    names = _distinct(
        [str(_decoded(key) or key.strip('"')) or "(empty)" for key in keys.dictionary.to_pylist()]
    )
    return wire.gather(encoded, owner, len(args)), names


def _distinct(names: list[str]) -> list[str]:
    """Perfetto turns `.`, `[` and `]` into `_`, and keeps one of two equal names. Those get a mark."""
    taken, distinct = set(names), []
    for name in names:
        if (shown := name.translate(_UNDERSCORED)) != name:
            while shown in taken:
                name, shown = f"{name}'", f"{shown}'"
            taken.add(shown)
        distinct.append(name)
    return distinct


def _decoded(text: str) -> Any:
    with contextlib.suppress(msgspec.DecodeError):
        return msgspec.json.decode(text)
    return None


def _typed(text: str, strings: _Strings) -> tuple[int, int]:
    """The annotation field for a JSON value, and the 64 bits to put in it."""
    text = text.strip()
    value = None if text.startswith(("[", "{")) else _decoded(text)
    if isinstance(value, int) and -(2**63) <= value < 2**63:
        return Annotation.BOOL if isinstance(value, bool) else Annotation.INT, value
    if isinstance(value, float) and math.isfinite(value) and not text.lstrip("-").isdecimal():
        return Annotation.DOUBLE, int(np.float64(value).view(np.int64))
    key = (value, False) if isinstance(value, str) else (text, True)
    return Annotation.STRING, strings.setdefault(key, len(strings) + 1)


def _objects(args: pa.StringArray) -> pa.StringArray:
    """`args` with every value an object."""
    args = args.fill_null("{}") if args.null_count else args
    is_object = pc.starts_with(args, "{")
    if is_object.false_count:
        args = pc.if_else(is_object, args, pc.binary_join_element_wise('{"value":', args, "}", ""))
    return args


def _members(objects: pa.StringArray) -> tuple[Ints, pa.StringArray, pa.StringArray]:
    """The row, key and value (both as JSON text) of every member, found from the punctuation alone."""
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
