"""Append-only storage that moves from memory to disk as it grows."""

import mmap
import tempfile
import weakref
from typing import IO

from spanfold.errors import SpanfoldError

MEMORY_BYTES = 4 << 20


class Scratch:
    """Bytes that are appended once and then read many times.

    The file has no name, so the system removes it however the process ends.
    """

    def __init__(self) -> None:
        self.size = 0
        self._memory: list[bytes] = []
        self._file: IO[bytes] | None = None

    def append(self, data: bytes | memoryview) -> None:
        self.size += memoryview(data).nbytes
        if self.size <= MEMORY_BYTES:
            self._memory.append(bytes(data))
            return
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            for part in (*self._memory, data):
                rest = memoryview(part).cast("B")
                while rest:
                    rest = rest[self._file.write(rest) :]
            self._memory.clear()
        except OSError as error:
            raise SpanfoldError(
                f"{tempfile.gettempdir()}: cannot write scratch data: {error.strerror}; "
                "free some space or point TMPDIR at another disk"
            ) from error

    def view(self) -> memoryview:
        """Everything appended so far. Pages read through a view stay resident until it is dropped."""
        if self._file is None:
            self._memory = [b"".join(self._memory)]
            return memoryview(self._memory[0])
        return memoryview(mmap.mmap(self._file.fileno(), self.size, access=mmap.ACCESS_READ))
