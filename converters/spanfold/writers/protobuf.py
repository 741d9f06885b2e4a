"""The `.spanfold` file: one `Profile` message, written a field at a time.

Batches are encoded with array operations. Protobuf's own library takes a Python object for each value.
"""

import contextlib
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from google.protobuf import json_format

from spanfold.errors import SpanfoldError
from spanfold.model.arrays import Ints, integers, joined_bytes, offsets, valid
from spanfold.model.checksums import ChecksumWriter, checksums_size
from spanfold.model.columns import COMPACT, compact_batch
from spanfold.model.profile import Profile, scan, schema_of
from spanfold.model.profile_pb2 import AddedColumn, Batch, IntegerColumn, TextColumn
from spanfold.model.profile_pb2 import Profile as Message
from spanfold.support.workers import in_threads, jobs
from spanfold.writers import wire
from spanfold.writers.schema import stored_header

_NUMBERS = {field.name: field.number for field in Batch.DESCRIPTOR.fields if field.name in COMPACT.names}
_FORMS = {
    pa.int64(): AddedColumn.INTEGERS_FIELD_NUMBER,
    pa.float64(): AddedColumn.DOUBLES_FIELD_NUMBER,
    pa.string(): AddedColumn.TEXTS_FIELD_NUMBER,
}
_CHECKSUMS_KEY = wire.varint(4 << 3 | wire.NESTED)
_CHECKSUMS_LENGTH_BYTES = 5

# A message in pieces, so that nesting it copies nothing.
Pieces = list[bytes | memoryview]


def write(profile: Profile, sink: BinaryIO) -> None:
    # Messages written one after another parse as one, with their repeated fields joined.
    file, message, rows = ChecksumWriter(sink), Message(), 0
    json_format.Parse(stored_header(profile.header, "a .spanfold file"), message.header)
    file.write(message.SerializeToString())
    with contextlib.closing(in_threads(_batch, scan(profile), jobs())) as batches:
        for count, pieces in batches:
            for piece in pieces:
                file.write(piece)
            rows += count
    if not rows and len(schema_of(profile)) > len(COMPACT):  # only a batch can name the added columns
        file.write(b"".join(_batch(compact_batch({}, 0, schema_of(profile)))[1]))
    # The checksums cover their own field's length, so that is padded to a size known beforehand.
    size = checksums_size(file.size + len(_CHECKSUMS_KEY) + _CHECKSUMS_LENGTH_BYTES)
    padded = bytes(size >> 7 * index & 0x7F | 0x80 for index in range(_CHECKSUMS_LENGTH_BYTES - 1)) + b"\0"
    file.write(_CHECKSUMS_KEY + padded)
    file.finish(Message(record_count=rows).SerializeToString())


def _batch(batch: pa.RecordBatch) -> tuple[int, Pieces]:
    columns = {
        name: column
        for name, column in zip(batch.schema.names, batch.columns, strict=True)
        if name not in _NUMBERS or column.null_count < len(column)
    }
    forms = {name: _form(name, column.type) for name, column in columns.items() if name not in _NUMBERS}
    texts = {name: c.dictionary_encode() for name, c in columns.items() if _values(c.type) == pa.string()}
    encoded = {name: _numbers(column) for name, column in columns.items() if name not in texts}
    pieces: Pieces = [Batch(row_count=batch.num_rows, strings=[""]).SerializeToString()]
    first = 1
    for name in sorted(texts, key=lambda name: len(texts[name].dictionary)):  # most indexes then take a byte
        indexes = integers(texts[name].indices, -first) + first
        encoded[name] = _nested(TextColumn.INDEXES_FIELD_NUMBER, [_packed(indexes)])
        pieces.append(_strings(texts[name].dictionary))
        first += len(texts[name].dictionary)
    for name, form in forms.items():
        named = [AddedColumn(name=name).SerializeToString(), *_nested(form, encoded[name])]
        pieces += _nested(Batch.ADDED_COLUMNS_FIELD_NUMBER, named)
    for name, number in _NUMBERS.items():
        pieces += _nested(number, encoded[name]) if name in encoded else []
    return batch.num_rows, _nested(Message.BATCHES_FIELD_NUMBER, pieces)


def _values(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _form(name: str, kind: pa.DataType) -> int:
    if _values(kind) not in _FORMS:
        raise SpanfoldError(
            f"column {name!r} is {_values(kind)}, and a .spanfold file holds only int64, double and string; "
            "write Parquet or Arrow instead"
        )
    return _FORMS[_values(kind)]


def _nested(number: int, pieces: Pieces) -> Pieces:
    return [wire.varint(number << 3 | wire.NESTED) + wire.varint(sum(map(len, pieces))), *pieces]


def _numbers(column: pa.Array) -> Pieces:
    """An `IntegerColumn` or a `DoubleColumn`, whose fields have the same numbers."""
    if column.type == pa.float64():
        values = column.fill_null(0).to_numpy().astype("<f8").tobytes()
    else:
        signed = integers(column, 0).astype(np.int64, copy=False)
        values = _packed(signed << 1 ^ signed >> 63)
    pieces = _nested(IntegerColumn.VALUES_FIELD_NUMBER, [values])
    if column.null_count:
        pieces += _nested(IntegerColumn.PRESENT_FIELD_NUMBER, [valid(column).tobytes()])
    return pieces


def _packed(values: Ints) -> bytes | memoryview:
    """Varints end to end. A negative value stands for its 64 bits."""
    if not len(values) or 0 <= values.min() <= values.max() < 0x80:
        return values.astype(np.uint8).tobytes()
    return wire.packed(values.astype(np.int64, copy=False).view(np.uint64))


def _strings(texts: pa.Array) -> bytes | memoryview:
    if not len(texts):
        return b""
    openings = wire.numbers(Batch.STRINGS_FIELD_NUMBER, np.diff(offsets(texts)), wire.NESTED)
    return joined_bytes(
        pc.binary_join_element_wise(wire.assemble(openings, len(texts)), texts.cast(pa.binary()), b"")
    )
