"""The variable-length integers of protobuf and Thrift."""

MOST_BYTES = 10
# The pattern of a field's length, for recognising a file by its first bytes.
LENGTH = rb"[\x80-\xff]{0,4}[\x00-\x7f]"


def read_varint(data: bytes | memoryview, position: int = 0) -> tuple[int, int]:
    """The number at `position`, and its end. One that is cut short or too long raises `IndexError`."""
    value = 0
    for index in range(MOST_BYTES):
        value |= (data[position + index] & 0x7F) << 7 * index
        if data[position + index] < 0x80:
            return value, position + index + 1
    raise IndexError
