"""Readers that other packages add, through the entry-point group `spanfold.readers`.

An entry point names an object with `recognise(head: bytes) -> bool` and `read(file: BinaryIO) -> Profile`.
"""

import io
from importlib.metadata import EntryPoint, entry_points
from typing import TYPE_CHECKING

from spanfold.errors import SpanfoldError, warn
from spanfold.readers.input import CHUNK_BYTES, Input

if TYPE_CHECKING:
    from spanfold.model.profile import Profile


def installed() -> dict[str, EntryPoint]:
    return {
        entry.name: entry for entry in sorted(entry_points(group="spanfold.readers"), key=lambda e: e.name)
    }


def recognising(source: Input) -> EntryPoint | None:
    """The first reader, by name, to claim `source`. One broken package does not keep others from reading."""
    for entry in installed().values():
        try:
            if entry.load().recognise(source.head):
                return entry
        except Exception as error:
            warn(f"{_title(entry)} was left out, as it failed with {error!r}; upgrade or remove it")
    return None


def read(entry: EntryPoint, source: Input) -> "Profile":
    from spanfold.model.profile import Profile

    try:
        profile = entry.load().read(io.BufferedReader(_Content(source), CHUNK_BYTES))
    except SpanfoldError as error:
        raise source.error(str(error).removeprefix(f"{source.name}: ")) from error
    except Exception as error:
        raise source.error(f"{_title(entry)} failed with {error!r}; check the file") from error
    if not isinstance(profile, Profile):
        raise source.error(f"{_title(entry)} returned no Profile; report it to that package")
    return profile


def _title(entry: EntryPoint) -> str:
    return f"the reader {entry.name!r} ({entry.value})"


class _Content(io.RawIOBase):
    """The decompressed input, from start to end, once."""

    def __init__(self, source: Input) -> None:
        self.name = source.name
        self._source, self._chunks, self._rest = source, filter(None, source.chunks()), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        if not self._rest and self._source.damage:
            raise self._source.error(f"{self._source.damage}; copy the file again")
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size
