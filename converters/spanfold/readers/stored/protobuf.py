"""The `.spanfold` file, read one field of its `Profile` message at a time."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from google.protobuf import json_format
from google.protobuf.message import DecodeError

from spanfold.model import profile_pb2
from spanfold.model.arrays import Ints, booleans, labels, nullable
from spanfold.model.columns import COMPACT, LABEL, compact_batch
from spanfold.model.header import header_from_json
from spanfold.model.profile import Bounds, Profile
from spanfold.readers.input import Input
from spanfold.readers.stored.access import Stored, StoredFile
from spanfold.readers.stored.types import own_names
from spanfold.support.varint import MOST_BYTES, read_varint

_ADDED_TYPES = {"integers": pa.int64(), "doubles": pa.float64(), "texts": pa.string()}
_FIELDS = [name for name in COMPACT.names if name in profile_pb2.Batch.DESCRIPTOR.fields_by_name]
_RECORD_COUNT = re.compile(rb"\x18[\x80-\xff]{0,9}[\x00-\x7f]\Z")


def read_protobuf(source: Input) -> Stored:
    file = StoredFile(source, ".spanfold", _footer_size)
    fields = _fields(file)
    described = _parse(file, *next(fields)[1:]).header
    header = header_from_json(json_format.MessageToJson(described, indent=None), source.name)
    extents, count = [], None
    for number, start, end in fields:
        if number == profile_pb2.Profile.BATCHES_FIELD_NUMBER:
            extents.append((start, end))
        elif number == profile_pb2.Profile.RECORD_COUNT_FIELD_NUMBER:
            count = _parse(file, start, end).record_count
    if count is None:
        raise file.damaged("it ends before its record count", f"byte {file.size:,}")
    first = _parse(file, *extents[0]).batches[0].added_columns if extents else ()
    listed = pa.schema({column.name: _ADDED_TYPES[_form(column)] for column in first})
    renamed = own_names(listed, header)
    added = (field.with_name(renamed.get(field.name, field.name)) for field in listed)
    schema = pa.schema([*COMPACT, *(field for field in added if field.name not in COMPACT.names)])

    def scanner(columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        rows, wanted = 0, pa.schema(map(schema.field, columns))
        for start, end in extents:
            try:
                batch = _batch(_parse(file, start, end).batches[0], wanted, renamed)
            except (ValueError, pa.ArrowException) as error:
                raise file.damaged(str(error), f"byte {start:,}") from error
            rows += batch.num_rows
            yield batch
        if rows != count:
            raise file.damaged(f"it has {rows:,} records and says that it has {count:,}")

    profile = Profile(header, scanner, schema=schema, rows=count, stored=True, counted=True)
    return Stored(profile, scanner, file, None, described.counted)


def _footer_size(ending: bytes) -> int:
    found = _RECORD_COUNT.search(ending)
    return len(found[0]) if found else len(ending)


def _fields(file: StoredFile) -> Iterator[tuple[int, int, int]]:
    """The number, start and end of each field."""
    start = 0
    while start < file.size:
        opening = file.read_at(start, 2 * MOST_BYTES)
        try:
            key, size = read_varint(opening)
            value, size = read_varint(opening, size) if key & 7 in (0, 2) else (0, size)
        except IndexError:
            raise file.damaged("a number is not whole", f"byte {start:,}") from None
        # What follows the key and any varint, by wire type.
        rest = {0: 0, 1: 8, 2: value, 5: 4}.get(key & 7)
        is_bare_batch = key >> 3 == profile_pb2.Profile.BATCHES_FIELD_NUMBER and key & 7 != 2
        if key < 8 or rest is None or (end := start + size + rest) > file.size or is_bare_batch:
            raise file.damaged("a field is not whole", f"byte {start:,}")
        yield key >> 3, start, end
        start = end


def _parse(file: StoredFile, start: int, end: int) -> profile_pb2.Profile:
    try:
        return profile_pb2.Profile.FromString(file.read_at(start, end - start))
    except DecodeError as error:
        raise file.damaged("a message does not parse", f"byte {start:,}") from error


def _form(column: profile_pb2.AddedColumn) -> str:
    return column.WhichOneof("column") or "texts"


def _batch(message: profile_pb2.Batch, schema: pa.Schema, renamed: dict[str, str]) -> pa.RecordBatch:
    rows = message.row_count
    if rows != len(message.kind.indexes):
        raise ValueError(f"a batch of {rows:,} rows has {len(message.kind.indexes):,} kinds")
    stored = {renamed.get(c.name, c.name): getattr(c, _form(c)) for c in message.added_columns}
    stored |= {name: getattr(message, name) for name in _FIELDS if message.HasField(name)}
    columns = {
        field.name: _column(field, stored[field.name], message) for field in schema if field.name in stored
    }
    return compact_batch(columns, rows, schema)


def _column(field: pa.Field, message: Any, batch: profile_pb2.Batch) -> pa.Array:
    rows, is_text = batch.row_count, isinstance(message, profile_pb2.TextColumn)
    values = message.indexes if is_text else message.values
    if len(values) != rows or (not is_text and len(message.present) not in (0, rows)):
        raise ValueError(f"column {field.name} does not have {rows:,} rows")
    if is_text:
        return _texts(field, np.asarray(values, np.int64), batch.strings)
    array = np.asarray(values, np.float64 if isinstance(message, profile_pb2.DoubleColumn) else np.int64)
    present = booleans(np.asarray(message.present, np.bool_)).buffers()[1] if message.present else None
    return pa.Array.from_buffers(pa.from_numpy_dtype(array.dtype), rows, [present, pa.py_buffer(array)])


def _texts(field: pa.Field, indexes: Ints, strings: Sequence[str]) -> pa.Array:
    """Only the strings that this column uses are fetched: most of a batch's belong to `args`."""
    last = int(indexes.max(initial=0))
    if last and last >= len(strings):
        raise ValueError(f"column {field.name} refers to a string that is not there")
    is_used = np.zeros(last + 1, np.bool_)
    is_used[indexes] = True
    is_used[0] = False
    used = np.flatnonzero(is_used)
    if 3 * len(used) > len(strings):  # fetching one by one takes three times as long
        texts = pa.array(strings, pa.string()).take(nullable(used))
    else:
        texts = pa.array(list(map(strings.__getitem__, used.tolist())), pa.string())
    places = (np.cumsum(is_used, dtype=np.int32) - np.int32(1))[indexes]
    return labels(places, texts) if field.type == LABEL else texts.take(nullable(places, -1))
