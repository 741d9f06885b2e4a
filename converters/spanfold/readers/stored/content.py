"""The bytes of a stored file, for as long as its profile lives, with no file descriptor for each."""

import contextlib
import os
import threading
import weakref
from pathlib import Path
from typing import ClassVar, Protocol

import pyarrow as pa

from spanfold.errors import SpanfoldError
from spanfold.readers.input import Input
from spanfold.support.files import reading
from spanfold.support.scratch import MEMORY_BYTES, Scratch

# Small files are copied into memory until the copies that are in use take this much.
_COPIED_BYTES = 64 << 20
# Systems allow a process some tens of thousands of mappings, and allocating memory needs them too.
_MAPPED_FILES = 4096


class Content(Protocol):
    size: int

    def read_at(self, offset: int, size: int) -> bytes:
        """Fewer bytes only at the end of the file. Any thread may ask."""


def content_of(source: Input) -> Content:
    """A large file is read where it lies. A small, piped or compressed one is copied and let go."""
    size = source.stored_bytes
    if size is None or source.compressed:
        return _InScratch(source)
    if size <= min(MEMORY_BYTES, _COPIED_BYTES - sum(InMemory.sizes.values())):
        return InMemory(b"".join(source.chunks()))
    with contextlib.suppress(OSError):
        if _version(status := os.fstat(source.stream.fileno())) == _version(Path(source.name).stat()):
            return _OnDisk(source, status)
    return _InStream(source, size)


class InMemory:
    # Of the copies that are in use.
    sizes: ClassVar[dict[int, int]] = {}

    def __init__(self, data: bytes) -> None:
        self.data, self.size = data, len(data)
        self.sizes[id(self)] = self.size
        weakref.finalize(self, self.sizes.pop, id(self))

    def read_at(self, offset: int, size: int) -> bytes:
        return self.data[offset : offset + size]


class _InScratch:
    """The copies that are in use at one time share a scratch file."""

    _shared: ClassVar[weakref.WeakSet[Scratch]] = weakref.WeakSet()
    _lock = threading.Lock()

    def __init__(self, source: Input) -> None:
        with self._lock:
            self._scratch = next(iter(self._shared), Scratch())
            self._shared.add(self._scratch)
            self._start = self._scratch.size
            for chunk in source.chunks():
                self._scratch.append(chunk)
            self.size = self._scratch.size - self._start
        if source.damage:
            raise source.error(f"{source.damage}; copy the file again")

    def read_at(self, offset: int, size: int) -> bytes:
        with self._lock:
            return bytes(self._scratch.view()[self._start :][: self.size][offset : offset + size])


class _OnDisk:
    """Opens the file for each read.

    A mapping, which needs no descriptor, keeps the bytes of a file that is deleted or replaced meanwhile. It
    is read only then: its pages count as the process's memory, and touching one that was truncated is fatal.
    """

    _mapped: ClassVar[weakref.WeakSet["_OnDisk"]] = weakref.WeakSet()

    def __init__(self, source: Input, status: os.stat_result) -> None:
        self.size, self._status = status.st_size, status
        self._name, self._path = source.name, Path(source.name).resolve()
        self._mapping: pa.Buffer | None = None
        if len(self._mapped) < _MAPPED_FILES:
            with contextlib.suppress(OSError, UnicodeError), pa.memory_map(str(self._path)) as file:
                self._mapping = file.read_buffer()
                self._mapped.add(self)

    def read_at(self, offset: int, size: int) -> bytes:
        with reading(self._name), contextlib.suppress(FileNotFoundError), self._path.open("rb") as file:
            file.seek(offset)
            data, status = file.read(size), os.fstat(file.fileno())
            if _version(status) == _version(self._status):
                return data
            if os.path.samestat(status, self._status):
                self._mapping = None
        if self._mapping is None:
            raise SpanfoldError(f"{self._name}: the file changed while it was in use; read it again")
        return bytes(memoryview(self._mapping)[offset : offset + size])


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


class _InStream:
    """What has no path, such as an object in S3."""

    def __init__(self, source: Input, size: int) -> None:
        self.size, self._source, self._stream = size, source, source.keep_open()
        self._lock = threading.Lock()

    def read_at(self, offset: int, size: int) -> bytes:
        with self._lock, reading(self._source.name):
            self._stream.seek(offset)
            return self._stream.read(size)
