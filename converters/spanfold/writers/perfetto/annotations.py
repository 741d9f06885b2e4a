"""Debug annotations: one for each detail of a row, and for each top-level member of its JSON args.

A list, an object or null is written as its JSON text. Perfetto drops empty items from a structured
annotation and shifts the rest, which would falsify `Input Dims`.
"""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import Ints, integers, is_true, offsets, valid
from spanfold.model.members import Members, doubles, unquoted
from spanfold.support.perfetto_fields import OWN, Annotation, Event, Interned
from spanfold.writers import wire
from spanfold.writers.slices.details import Columns

_UNDERSCORED = str.maketrans(".[]", "___")
# The mark of a text that is the JSON of a value, and not a string.
_IS_JSON = wire.nested(OWN, "")
_FRACTION = r"^-?\d+(\.\d+|(\.\d+)?[eE][-+]?\d+)$"


class Strings:
    """The interned texts that annotations refer to by number, from 1."""

    def __init__(self) -> None:
        self.entries = pa.array([], pa.binary())

    def add(self, texts: pa.StringArray, mark: bytes = b"") -> Ints:
        added = wire.joined(wire.messages(Interned.TEXT, [], texts), mark)
        self.entries = pa.concat_arrays([self.entries, added])
        return np.arange(len(self.entries) - len(texts), len(self.entries)) + 1


def annotate(args: Members, details: Columns) -> tuple[pa.BinaryArray, dict[int, pa.BinaryArray]]:
    """Each row's annotations, and the tables of names and strings that they refer to by number.

    Details come before args, since of two with one name Perfetto keeps the later.
    """
    strings, parts = Strings(), list[wire.Part]()
    encoded, names = _of_args(args, strings)
    for number, column in enumerate(details.values(), len(names) + 1):
        parts += _of_column(column, number, strings)
    if parts:
        encoded = wire.joined(wire.assemble(parts, len(encoded)), encoded)
    named = wire.messages(Interned.TEXT, [], pa.array([*names, *details], pa.string()))
    return encoded, {Interned.ANNOTATION_NAMES: named, Interned.ANNOTATION_STRINGS: strings.entries}


def _of_column(column: pa.Array, name: int, strings: Strings) -> list[wire.Part]:
    if isinstance(column, pa.DictionaryArray):
        numbers = np.append(strings.add(column.dictionary), 0)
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
            encode = wire.fixed if kind == Annotation.DOUBLE else wire.numbers
            parts += wire.only(rows, encode(kind, content * rows))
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
    digits = pc.if_else(pc.match_substring_regex(values, r"^-?\d{1,19}$"), values, None)
    whole = digits.cast(pa.decimal128(19))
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
    content[is_string] = strings.add(unquoted(values.filter(is_string)))
    content[is_json] = strings.add(values.filter(is_json), _IS_JSON)
    return field, content
