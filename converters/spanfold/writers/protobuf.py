"""The `.spanfold` file: one `Profile` message, written a field at a time."""

from typing import Any, BinaryIO

import pyarrow as pa
from google.protobuf import json_format

from spanfold.errors import SpanfoldError
from spanfold.model import profile_pb2
from spanfold.model.arrays import integers, valid
from spanfold.model.columns import SCHEMA, compact_batch
from spanfold.model.header import header_to_json
from spanfold.model.profile import Profile, scan, schema_of


def write(profile: Profile, sink: BinaryIO) -> None:
    # Messages written one after another parse as one, with their repeated fields joined.
    message = profile_pb2.Profile()
    json_format.Parse(header_to_json(profile.header), message.header)
    sink.write(message.SerializeToString())
    rows = 0
    for batch in scan(profile):
        sink.write(_serialized(batch))
        rows += batch.num_rows
    if not rows and len(schema_of(profile)) > len(SCHEMA):  # only a batch can name the added columns
        sink.write(_serialized(compact_batch({}, 0, schema_of(profile))))
    sink.write(profile_pb2.Profile(record_count=rows).SerializeToString())


def _serialized(batch: pa.RecordBatch) -> bytes:
    whole = profile_pb2.Profile()
    message = whole.batches.add(row_count=batch.num_rows, strings=[""])
    for field, column in zip(batch.schema, batch.columns, strict=True):
        if field.name not in SCHEMA.names or field.name not in message.DESCRIPTOR.fields_by_name:
            _fill_column(getattr(message.added_columns.add(name=field.name), _form(field)), column, message)
        elif column.null_count < len(column):
            _fill_column(getattr(message, field.name), column, message)
    return whole.SerializeToString()


def _form(field: pa.Field) -> str:
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    forms = {pa.int64(): "integers", pa.float64(): "doubles", pa.string(): "texts"}
    if kind not in forms:
        raise SpanfoldError(
            f"column {field.name!r} is {kind}, and a .spanfold file holds only int64, double and string; "
            "write Parquet or Arrow instead"
        )
    return forms[kind]


def _fill_column(message: Any, column: pa.Array, batch: profile_pb2.Batch) -> None:
    message.SetInParent()
    if isinstance(message, profile_pb2.TextColumn):
        encoded = column.dictionary_encode()
        first = len(batch.strings)
        batch.strings.extend(encoded.dictionary.to_pylist())
        message.indexes.extend((integers(encoded.indices, -first) + first).tolist())
        return
    if column.null_count:
        message.present.extend(valid(column).tolist())
    message.values.extend(column.fill_null(0).to_numpy().tolist())
