"""Thrift's compact protocol, as far as a Parquet footer uses it: to change some fields and keep the rest."""

import io
from dataclasses import dataclass
from typing import Any

from spanfold.support.varint import read_varint
from spanfold.writers.wire import varint

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, STRUCT = *range(1, 10), 12
_INTEGERS = (_I16, _I32, _I64)
# A field's type says which boolean it is. In a list each takes a byte.
_FIXED_BYTES = {_TRUE: 1, _FALSE: 1, _BYTE: 1, _DOUBLE: 8}
_LONG = 15


@dataclass(slots=True)
class Field:
    type: int
    value: Any


@dataclass(slots=True)
class List:
    """A struct among the items may be given already encoded."""

    type: int
    items: list[Any]


Struct = dict[int, Field]


def decode(data: bytes) -> Struct:
    struct: Struct = _read(io.BytesIO(data), STRUCT)
    return struct


def _read(stream: io.BytesIO, type: int) -> Any:
    if type in _INTEGERS:
        zigzag = _read_varint(stream)
        return zigzag >> 1 ^ -(zigzag & 1)
    if type == STRUCT:
        fields, number = {}, 0
        while key := stream.read(1)[0]:
            step, type = divmod(key, 16)
            number = number + step if step else _read(stream, _I16)
            fields[number] = Field(type, b"" if type in (_TRUE, _FALSE) else _read(stream, type))
        return fields
    if type == _LIST:
        size, type = divmod(stream.read(1)[0], 16)
        return List(
            type, [_read(stream, type) for _ in range(_read_varint(stream) if size == _LONG else size)]
        )
    return stream.read(_read_varint(stream) if type == _BINARY else _FIXED_BYTES[type])


def _read_varint(stream: io.BytesIO) -> int:
    value, end = read_varint(stream.getvalue(), stream.tell())
    stream.seek(end)
    return value


def encode(struct: Struct) -> bytes:
    parts, previous = [], 0
    for number, field in struct.items():
        if 0 < number - previous <= _LONG:
            parts.append(bytes([number - previous << 4 | field.type]))
        else:
            parts.append(bytes([field.type]) + _encoded(_I16, number))
        parts.append(_encoded(field.type, field.value))
        previous = number
    return b"".join([*parts, b"\0"])


def _encoded(type: int, value: Any) -> bytes:
    if type in _INTEGERS:
        return varint(value << 1 ^ value >> 63)
    if type == _LIST:
        size = len(value.items)
        opening = bytes([min(size, _LONG) << 4 | value.type]) + (varint(size) if size >= _LONG else b"")
        return b"".join([opening, *(_encoded(value.type, item) for item in value.items)])
    if isinstance(value, bytes):
        return varint(len(value)) + value if type == _BINARY else value
    return encode(value)
