"""The checksums of a stored file. They lie between its body and its footer, where no other reader looks.

    body | a digest of each block of the body | sizes and the footer's digest | check | MARK | footer

A tool that rewrites the file drops them, as they are no part of the table. schema/README.md has the layout.
"""

import operator
import struct
from collections.abc import Callable
from typing import BinaryIO

from xxhash import xxh3_64, xxh3_64_digest

BLOCK_BYTES = 1 << 16
MARK = b"spanfold.xxh3.64"

_DIGEST_BYTES = 8
_SIZES = struct.Struct(">QQ8s")  # of the body and of the footer, and the footer's digest
_TRAILER_BYTES = _SIZES.size + _DIGEST_BYTES + len(MARK)
# A mark with a few changed bytes is still the mark: damage there must not turn the checks off.
_MARK_LIKENESS = 12

# From an offset and a size to those bytes.
ReadAt = Callable[[int, int], bytes]


class ChecksumError(ValueError):
    """Bytes differ from those that were written."""

    def __init__(self, start: int, end: int) -> None:
        super().__init__(f"bytes {start:,} to {end:,} do not match their checksum")


def checksums_size(body_bytes: int) -> int:
    return -(-body_bytes // BLOCK_BYTES) * _DIGEST_BYTES + _TRAILER_BYTES


def footer_size(ending: bytes, magic: bytes) -> int:
    """Parquet and Arrow files end alike: a footer, its length in four bytes, and the format's magic."""
    return int.from_bytes(ending[-len(magic) - 4 : -len(magic)], "little") + 4 + len(magic)


class ChecksumWriter:
    def __init__(self, sink: BinaryIO) -> None:
        self.size = 0
        self._sink, self._block, self._digests = sink, xxh3_64(), bytearray()

    def write(self, body: bytes | memoryview) -> None:
        self._sink.write(body)
        rest = memoryview(body).cast("B")
        while rest:
            part = rest[: BLOCK_BYTES - self.size % BLOCK_BYTES]
            self._block.update(part)
            self.size += len(part)
            rest = rest[len(part) :]
            if not self.size % BLOCK_BYTES:
                self._digests += self._block.digest()
                self._block.reset()

    def finish(self, footer: bytes) -> None:
        last = self._block.digest() if self.size % BLOCK_BYTES else b""
        listed = self._digests + last + _SIZES.pack(self.size, len(footer), xxh3_64_digest(footer))
        self._sink.write(listed + xxh3_64_digest(listed) + MARK)
        self._sink.write(footer)


def find_checksums(read_at: ReadAt, file_bytes: int, footer_bytes: int) -> ReadAt | None:
    """A reader of the file, whose footer is checked here. None if it has no checksums, or a new footer."""
    end = file_bytes - footer_bytes
    if end < _TRAILER_BYTES:
        return None
    trailer = read_at(end - _TRAILER_BYTES, _TRAILER_BYTES)
    if sum(map(operator.eq, trailer[-len(MARK) :], MARK)) < _MARK_LIKENESS:
        return None
    body_bytes, written_bytes, footer_digest = _SIZES.unpack_from(trailer)
    if body_bytes + checksums_size(body_bytes) != end:
        raise ChecksumError(0, end)
    digests = read_at(body_bytes, end - _TRAILER_BYTES - body_bytes)
    if trailer[_SIZES.size :] != xxh3_64_digest(digests + trailer[: _SIZES.size]) + MARK:
        raise ChecksumError(body_bytes, end)
    if written_bytes != footer_bytes:  # as when key-value metadata is added in place
        return None
    if xxh3_64_digest(read_at(end, footer_bytes)) != footer_digest:
        raise ChecksumError(end, file_bytes)
    unchecked = bytearray(b"\1" * (len(digests) // _DIGEST_BYTES))

    def read_checked(offset: int, size: int) -> bytes:
        """Checks each block when it is first read, so that reading a part costs only that part."""
        first, stop = offset // BLOCK_BYTES, -(-(offset + size) // BLOCK_BYTES)
        if not any(unchecked[first:stop]):
            return read_at(offset, size)
        start = first * BLOCK_BYTES
        data = read_at(start, (stop - first) * BLOCK_BYTES)
        for block in range(first, min(stop, len(unchecked))):
            low, high = block * BLOCK_BYTES, min((block + 1) * BLOCK_BYTES, body_bytes)
            digest = xxh3_64_digest(memoryview(data)[low - start : high - start])
            if not digests.startswith(digest, block * _DIGEST_BYTES):
                raise ChecksumError(low, high)
            unchecked[block] = False
        return data[offset - start : offset - start + size]

    return read_checked
