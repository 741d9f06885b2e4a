"""The `.spanfold` file, read one field of its `Profile` message at a time."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from google.protobuf import json_format
from google.protobuf.message import DecodeError

from spanfold.errors import SpanfoldError
from spanfold.model import profile_pb2
from spanfold.model.arrays import labels
from spanfold.model.columns import COMPACT, compact_batch
from spanfold.model.header import header_from_json
from spanfold.model.profile import Bounds, Profile
from spanfold.readers.input import Input
from spanfold.readers.stored.access import Stored, random_access, refusing_damage

_ADDED_TYPES = {"integers": pa.int64(), "doubles": pa.float64(), "texts": pa.string()}


def read_protobuf(source: Input) -> Stored:
    file = _File(source)
    fields = file.fields()
    header = header_from_json(json_format.MessageToJson(file.parse(*next(fields)[1:]).header), source.name)
    extents, count = [], None
    for number, start, end in fields:
        if number == profile_pb2.Profile.BATCHES_FIELD_NUMBER:
            extents.append((start, end))
        elif number == profile_pb2.Profile.RECORD_COUNT_FIELD_NUMBER:
            count = file.parse(start, end).record_count
    if count is None:
        raise file.damaged("it ends before its record count", file.size)
    added = [
        column
        for extent in extents[:1]
        for batch in file.parse(*extent).batches
        for column in batch.added_columns
    ]
    types = {
        c.name: _ADDED_TYPES.get(c.WhichOneof("column") or "") for c in added if c.name not in COMPACT.names
    }
    schema = pa.schema([*COMPACT, *((name, kind or pa.string()) for name, kind in types.items())])

    def scanner(columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        rows = 0
        for start, end in extents:
            for message in file.parse(start, end).batches:
                try:
                    yield _batch(message, pa.schema(map(schema.field, columns)))
                except (ValueError, pa.ArrowException) as error:
                    raise file.damaged(str(error), start) from error
                rows += message.row_count
        if rows != count:
            raise file.damaged(f"it has {rows:,} records and says that it has {count:,}", file.size)

    profile = Profile(header, scanner, schema=schema, rows=count, stored=True)
    return Stored(profile, file.content, frozenset(schema.names))


class _File:
    def __init__(self, source: Input) -> None:
        self._source, self.content = source, random_access(source)
        self.size: int = self.content.size()

    def damaged(self, cause: str, offset: int) -> SpanfoldError:
        return self._source.error(f"cut short or damaged ({cause}); copy the file again", f"byte {offset:,}")

    def fields(self) -> Iterator[tuple[int, int, int]]:
        """The number, start and end of each field."""
        start = 0
        while start < self.size:
            key, end = self._varint(start)
            if key & 7 in (0, 2):
                value, end = self._varint(end)
                end += value if key & 7 == 2 else 0
            elif key & 7 in (1, 5):
                end += 8 if key & 7 == 1 else 4
            if key < 8 or key & 7 not in (0, 1, 2, 5) or end > self.size:
                raise self.damaged("a field is not whole", start)
            yield key >> 3, start, end
            start = end

    def _varint(self, offset: int) -> tuple[int, int]:
        value = 0
        for index, byte in enumerate(self._read(offset, min(offset + 10, self.size))):
            value |= (byte & 0x7F) << 7 * index
            if byte < 0x80:
                return value, offset + index + 1
        raise self.damaged("a number is not whole", offset)

    def _read(self, start: int, end: int) -> bytes:
        with refusing_damage(self._source, ".spanfold"):
            return bytes(self.content.read_at(end - start, start))

    def parse(self, start: int, end: int) -> profile_pb2.Profile:
        try:
            return profile_pb2.Profile.FromString(self._read(start, end))
        except DecodeError as error:
            raise self.damaged("a message does not parse", start) from error


def _batch(message: profile_pb2.Batch, schema: pa.Schema) -> pa.RecordBatch:
    rows = message.row_count
    if rows != len(message.kind.indexes):
        raise ValueError(f"a batch of {rows:,} rows has {len(message.kind.indexes):,} kinds")
    stored: dict[str, Any] = {
        c.name: getattr(c, c.WhichOneof("column") or "texts") for c in message.added_columns
    }
    stored |= {
        name: getattr(message, name)
        for name in COMPACT.names
        if name in message.DESCRIPTOR.fields_by_name and message.HasField(name)
    }
    strings = pa.array(list(message.strings)[1:], pa.string())
    columns = {name: _column(name, stored[name], rows, strings) for name in schema.names if name in stored}
    return compact_batch(columns, rows, schema)


def _column(name: str, message: Any, rows: int, strings: pa.Array) -> pa.Array:
    is_text = isinstance(message, profile_pb2.TextColumn)
    values = message.indexes if is_text else message.values
    if len(values) != rows or (not is_text and len(message.present) not in (0, rows)):
        raise ValueError(f"column {name} does not have {rows:,} rows")
    array: Any = np.fromiter(
        values, np.float64 if isinstance(message, profile_pb2.DoubleColumn) else np.int64, rows
    )
    if not is_text:
        return pa.array(
            array, mask=~np.fromiter(message.present, np.bool_, rows) if message.present else None
        )
    if array.max(initial=0) > len(strings):
        raise ValueError(f"column {name} refers to a string that is not there")
    return labels(array - 1, strings)
