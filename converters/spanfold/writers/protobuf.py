"""The `.spanfold` file: one `Profile` message, written a field at a time.

Batches are encoded with array operations. Protobuf's own library takes a Python object for each value.
"""

import contextlib
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from google.protobuf import json_format

from spanfold.errors import SpanfoldError
from spanfold.model.arrays import integers, joined_bytes, valid
from spanfold.model.checksums import ChecksumWriter, checksums_size
from spanfold.model.columns import COMPACT, compact_batch
from spanfold.model.profile import Profile, scan, schema_of
from spanfold.model.profile_pb2 import AddedColumn, Batch, IntegerColumn, TextColumn
from spanfold.model.profile_pb2 import Profile as Message
from spanfold.support.workers import in_threads, jobs
from spanfold.writers.schema import stored_header
from spanfold.writers.wire import NESTED, messages, nested, packed, varint

_NUMBERS = {field.name: field.number for field in Batch.DESCRIPTOR.fields if field.name in COMPACT.names}
_FORMS = {
    pa.int64(): AddedColumn.INTEGERS_FIELD_NUMBER,
    pa.float64(): AddedColumn.DOUBLES_FIELD_NUMBER,
    pa.string(): AddedColumn.TEXTS_FIELD_NUMBER,
}
_CHECKSUMS_KEY = varint(4 << 3 | NESTED)
_CHECKSUMS_LENGTH_BYTES = 5


def write(profile: Profile, sink: BinaryIO) -> None:
    # Messages written one after another parse as one, with their repeated fields joined.
    file, message, rows = ChecksumWriter(sink), Message(), 0
    json_format.Parse(stored_header(profile.header, "a .spanfold file"), message.header)
    file.write(message.SerializeToString())
    with contextlib.closing(in_threads(_batch, scan(profile), jobs())) as batches:
        for count, encoded in batches:
            file.write(encoded)
            rows += count
    if not rows and len(schema_of(profile)) > len(COMPACT):  # only a batch can name the added columns
        file.write(_batch(compact_batch({}, 0, schema_of(profile)))[1])
    # The checksums cover their own field's length, so that is padded to a size known beforehand.
    size = checksums_size(file.size + len(_CHECKSUMS_KEY) + _CHECKSUMS_LENGTH_BYTES)
    padded = bytes(size >> 7 * index & 0x7F | 0x80 for index in range(_CHECKSUMS_LENGTH_BYTES - 1)) + b"\0"
    file.write(_CHECKSUMS_KEY + padded)
    file.finish(Message(record_count=rows).SerializeToString())


def _batch(batch: pa.RecordBatch) -> tuple[int, bytes]:
    columns = {
        name: column
        for name, column in zip(batch.schema.names, batch.columns, strict=True)
        if name not in _NUMBERS or column.null_count < len(column)
    }
    forms = {name: _form(name, column.type) for name, column in columns.items() if name not in _NUMBERS}
    texts = {name: c.dictionary_encode() for name, c in columns.items() if _values(c.type) == pa.string()}
    encoded = {name: _numbers(column) for name, column in columns.items() if name not in texts}
    fields: list[bytes | memoryview] = [Batch(row_count=batch.num_rows, strings=[""]).SerializeToString()]
    first = 1
    for name in sorted(texts, key=lambda name: len(texts[name].dictionary)):  # most indexes then take a byte
        indexes = integers(texts[name].indices, -first) + first
        encoded[name] = nested(TextColumn.INDEXES_FIELD_NUMBER, packed(indexes))
        fields.append(joined_bytes(messages(Batch.STRINGS_FIELD_NUMBER, [], texts[name].dictionary)))
        first += len(texts[name].dictionary)
    for name, form in forms.items():
        named = AddedColumn(name=name).SerializeToString()
        fields.append(nested(Batch.ADDED_COLUMNS_FIELD_NUMBER, named, nested(form, encoded[name])))
    fields += (nested(number, encoded[name]) for name, number in _NUMBERS.items() if name in encoded)
    return batch.num_rows, nested(Message.BATCHES_FIELD_NUMBER, *fields)


def _values(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _form(name: str, kind: pa.DataType) -> int:
    if _values(kind) not in _FORMS:
        raise SpanfoldError(
            f"column {name!r} is {_values(kind)}, and a .spanfold file holds only int64, double and string; "
            "write Parquet or Arrow instead"
        )
    return _FORMS[_values(kind)]


def _numbers(column: pa.Array) -> bytes:
    """An `IntegerColumn` or a `DoubleColumn`, whose fields have the same numbers."""
    if column.type == pa.float64():
        values = column.fill_null(0).to_numpy().astype("<f8").tobytes()
    else:
        signed = integers(column, 0).astype(np.int64, copy=False)
        values = packed(signed << 1 ^ signed >> 63)
    nulls = nested(IntegerColumn.PRESENT_FIELD_NUMBER, valid(column).tobytes()) if column.null_count else b""
    return nested(IntegerColumn.VALUES_FIELD_NUMBER, values) + nulls
