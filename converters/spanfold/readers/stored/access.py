"""Random access to a stored profile, through its checksums if it has them."""

import contextlib
import io
from collections.abc import Callable, Iterator
from typing import NamedTuple

import pyarrow as pa

from spanfold.errors import SpanfoldError
from spanfold.model.checksums import ChecksumError, find_checksums
from spanfold.model.columns import Scanner
from spanfold.model.header import Notice
from spanfold.model.profile import Profile
from spanfold.readers.input import CHUNK_BYTES, Input
from spanfold.readers.stored.content import InMemory, content_of

# Enough of a file's end to say how long its footer is.
_ENDING_BYTES = 16


class StoredFile:
    def __init__(self, source: Input, format: str, footer_size: Callable[[bytes], int]) -> None:
        self.name, self._format = source.name, format
        self._content = content = content_of(source)
        self.size = content.size
        # Why a read that Arrow asked for was refused. Arrow may report that in words of its own.
        self.refusal: SpanfoldError | None = None
        footer_bytes = footer_size(content.read_at(max(0, self.size - _ENDING_BYTES), _ENDING_BYTES))
        with self.refusing_damage():
            checked = find_checksums(content.read_at, self.size, footer_bytes)
        self._read_at, self.has_checksums = checked or content.read_at, checked is not None
        if isinstance(content, InMemory):
            self.verify()

    def read_at(self, offset: int, size: int) -> bytes:
        with self.refusing_damage():
            return self._read_at(offset, min(size, self.size - offset)) if offset < self.size else b""

    def chunks(self) -> Iterator[bytes]:
        return (self.read_at(offset, CHUNK_BYTES) for offset in range(0, self.size, CHUNK_BYTES))

    def verify(self) -> None:
        """Check every byte now, and not when it is first needed."""
        for _ in self.chunks() if self.has_checksums else ():
            pass

    def open(self) -> pa.NativeFile:
        if isinstance(self._content, InMemory):
            return pa.BufferReader(self._content.data)
        return pa.PythonFile(_Cursor(self), "r")

    def damaged(self, cause: str, place: str = "") -> SpanfoldError:
        where = f"{self.name}: {place}" if place else self.name
        return SpanfoldError(
            f"{where}: the {self._format} file is cut short or damaged ({cause}); copy it again"
        )

    @contextlib.contextmanager
    def refusing_damage(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeDecodeError, MemoryError, ChecksumError) as error:
            raise self.refusal or self.damaged(str(error).strip().partition("\n")[0].rstrip(".")) from error


class _Cursor(io.RawIOBase):
    def __init__(self, file: StoredFile) -> None:
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._file.size)[whence]
        if position < 0:
            raise OSError("an offset is negative")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        try:
            data = self._file.read_at(self._position, self._file.size if size < 0 else size)
        except SpanfoldError as error:
            self._file.refusal = error
            raise
        self._position += len(data)
        return data


class Stored(NamedTuple):
    """A file's profile just as the file has it, before anything has checked it."""

    profile: Profile
    # Unlike a scan of the profile, it gives the file's own `labels`.
    scanner: Scanner
    file: StoredFile
    # The columns that the file has. None for protobuf, which leaves out those that are all null.
    columns: frozenset[str] | None
    # Whether the header says that its writer worked out the counted columns.
    counted: bool
    wrong_types: tuple[Notice, ...] = ()
    # The number of rows that spanfold wrote, if it wrote the header.
    rows_written: int | None = None
