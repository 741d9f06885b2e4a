"""Debug annotations: one for each detail of a row, and for each top-level member of its JSON args.

A list, an object or null is written as its JSON text. Perfetto drops empty items from a structured
annotation and shifts the rest, which would falsify `Input Dims`.
"""

from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import Ints, integers, is_true, offsets, valid
from spanfold.model.members import Members, doubles, unquoted
from spanfold.support.perfetto_fields import Annotation, Event
from spanfold.writers import wire
from spanfold.writers.slices.details import Columns

_UNDERSCORED = str.maketrans(".[]", "___")
_FRACTION = r"^-?\d+(\.\d+|(\.\d+)?[eE][-+]?\d+)$"


class Strings:
    """The texts that annotations refer to by number, from 1."""

    def __init__(self) -> None:
        self.texts = pa.array([], pa.string())
        # Where a text is the JSON of a value, and not a string.
        self.is_json = np.empty(0, np.bool_)

    def add(self, texts: pa.StringArray, is_json: bool) -> Ints:
        self.texts = pa.concat_arrays([self.texts, texts])
        self.is_json = np.append(self.is_json, np.full(len(texts), is_json))
        return np.arange(len(self.texts) - len(texts), len(self.texts)) + 1


class Annotations(NamedTuple):
    """Each row's encoded annotations, and the names and strings that they refer to by number."""

    encoded: pa.BinaryArray
    names: list[str]
    strings: Strings


def annotate(args: Members, details: Columns) -> Annotations:
    """Each row's details and then its args, since of two with one name Perfetto keeps the later."""
    strings = Strings()
    encoded, names = _of_args(args, strings)
    parts = [
        part
        for number, column in enumerate(details.values(), len(names) + 1)
        for part in _of_column(column, number, strings)
    ]
    if parts:
        encoded = pc.binary_join_element_wise(wire.assemble(parts, len(encoded)), encoded, b"")
    return Annotations(encoded, [*names, *details], strings)


def _of_column(column: pa.Array, name: int, strings: Strings) -> list[wire.Part]:
    if isinstance(column, pa.DictionaryArray):
        numbers = np.append(strings.add(column.dictionary, False), 0)
        value = wire.numbers(Annotation.STRING, numbers[integers(column.indices, -1)])
    elif pa.types.is_floating(column.type):
        value = wire.fixed(Annotation.DOUBLE, column.to_numpy(zero_copy_only=False))
    else:
        value = wire.numbers(Annotation.INT, integers(column, 0))
    parts = wire.literal(wire.number(Annotation.NAME, name)) + value
    return wire.only(valid(column), wire.wrapped(Event.ANNOTATION, parts, len(column)))


def _of_args(args: Members, strings: Strings) -> tuple[pa.BinaryArray, list[str]]:
    keys = args.keys.dictionary_encode()
    name, is_number = integers(keys.indices) + 1, args.is_number.take(args.entry)
    places, count = np.flatnonzero(is_number), len(args.numbers)
    parts = wire.numbers(Annotation.NAME, name.take(args.entry.take(places)))
    parts += wire.numbers(Annotation.INT, args.numbers)
    numbers = wire.assemble(wire.wrapped(Event.ANNOTATION, parts, count), count)
    choice = args.entry.copy()
    choice[places] = np.arange(len(name), len(name) + count)
    encoded = pa.concat_arrays([_of_entries(name, args.values, strings), numbers]).take(choice)
    names = _distinct([key or "(empty)" for key in unquoted(keys.dictionary).to_pylist()])
    return wire.grouped(encoded, args.bounds), names


def _of_entries(name: Ints, values: pa.StringArray, strings: Strings) -> pa.BinaryArray:
    coded = values.dictionary_encode()
    typed = _typed(pc.ascii_trim_whitespace(coded.dictionary), strings)
    field, content = (each[integers(coded.indices)] for each in typed)
    parts = wire.numbers(Annotation.NAME, name)
    for kind in (Annotation.INT, Annotation.STRING, Annotation.BOOL, Annotation.DOUBLE):
        if (rows := field == kind).any():
            parts += wire.only(
                rows, (wire.fixed if kind == Annotation.DOUBLE else wire.numbers)(kind, content * rows)
            )
    return wire.assemble(wire.wrapped(Event.ANNOTATION, parts, len(name)), len(name))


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


def _typed(values: pa.StringArray, strings: Strings) -> tuple[Ints, Ints]:
    """The annotation field for each JSON value, and the 64 bits to put in it."""
    field, content = np.full(len(values), Annotation.STRING), np.zeros(len(values), np.int64)
    whole = pc.if_else(pc.match_substring_regex(values, r"^-?\d{1,19}$"), values, None).cast(
        pa.decimal128(19)
    )
    fits = pc.and_(pc.greater_equal(whole, Decimal(-(2**63))), pc.less(whole, Decimal(2**63)))
    fraction, truth = doubles(values, _FRACTION), pc.index_in(values, pa.array(["false", "true"]))
    for kind, rows, bits in (
        (Annotation.INT, fits, whole.filter(fits).cast(pa.int64())),
        (Annotation.DOUBLE, finite := pc.is_finite(fraction), fraction.filter(finite).view(pa.int64())),
        (Annotation.BOOL, pc.is_valid(truth), truth.drop_null()),
    ):
        field[is_true(rows)], content[is_true(rows)] = kind, integers(bits)
    is_string = is_true(pc.starts_with(values, '"'))
    is_json = (field == Annotation.STRING) & ~is_string & (np.diff(offsets(values)) > 0)
    content[is_string] = strings.add(unquoted(values.filter(is_string)), False)
    content[is_json] = strings.add(values.filter(is_json), True)
    return field, content
