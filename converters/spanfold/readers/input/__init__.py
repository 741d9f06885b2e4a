"""One input: its bytes, decompressed and hashed as they are read."""

import codecs
import contextlib
import io
import itertools
import json
import os
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import xxhash

from spanfold.errors import SpanfoldError
from spanfold.readers.input import compression
from spanfold.support import limits, progress
from spanfold.support.files import describe, open_input, temporary_path, writing

CHUNK_BYTES = 1 << 20
HEAD_BYTES = 1 << 18


class AmbiguousError(SpanfoldError):
    """The input is a profile, and only the user can say how to read it."""


@dataclass(frozen=True)
class Options:
    """What the user can tell a reader that the file does not say."""

    # Whether counters were never reset. None leaves it to the evidence.
    cumulative: bool | None = None
    strategy: int | None = None
    unit: str | None = None
    # Refuse a stored profile for any problem, even one that reading would mend.
    no_repair: bool = False


def content_id(data: bytes) -> str:
    """The `source_id` of an input that is already in memory."""
    return xxhash.xxh3_64_hexdigest(data)


class Input:
    """A file or stream that can be looked at (`head`) and then read once."""

    def __init__(self, name: str, stream: BinaryIO) -> None:
        self.name = name
        self.stream = stream
        self.stored_bytes = _size(stream)
        self.compressed = False
        self._kept_open = False
        self._copies = contextlib.ExitStack()
        # Why the compressed stream ended early, once it has. A reader must report it or refuse.
        self.damage = ""
        self._hash = xxhash.xxh3_64()
        self._rest = self._decompressed()
        self._start: list[bytes] = []
        while sum(map(len, self._start)) < HEAD_BYTES and (chunk := next(self._rest, b"")):
            self._start.append(chunk)
        self.head = b"".join(self._start)[:HEAD_BYTES]
        self.longer_than_head = len(self.head) == HEAD_BYTES
        self.encoding = json.detect_encoding(self.head)

    @cached_property
    def head_text(self) -> str:
        return self.head.decode(self.encoding, "replace")

    @property
    def source_id(self) -> str:
        """A hash of the decompressed content. Ask only after reading all of it."""
        return self._hash.hexdigest()

    def keep_open(self) -> BinaryIO:
        """The stream, for a profile that goes on reading from it. It is closed when this input is dropped."""
        self._kept_open = True
        weakref.finalize(self, self.stream.close)
        return self.stream

    def close(self) -> None:
        self._copies.close()
        if not self._kept_open:
            self.stream.close()

    def error(self, cause: str, place: str = "") -> SpanfoldError:
        """The refusal to raise. `cause` ends with what to do."""
        return SpanfoldError(": ".join(part for part in (self.name, place, cause) if part))

    def chunks(self) -> Iterator[bytes]:
        for chunk in itertools.chain(self._start, self._rest):
            self._hash.update(chunk)
            yield chunk

    def text_chunks(self) -> Iterator[str]:
        """The content as text, with every line ending as a line feed."""
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(self.encoding)("replace"), True)
        for chunk in self.chunks():
            yield decoder.decode(chunk)
        yield decoder.decode(b"", final=True)

    def utf8_chunks(self) -> Iterator[bytes]:
        """The text as UTF-8, for a parser that takes bytes."""
        return self.chunks() if self.encoding == "utf-8" else map(str.encode, self.text_chunks())

    def whole(self, limit: int = limits.DOCUMENT_BYTES) -> bytes:
        """All the bytes, for a format that is read in one piece."""
        content = bytearray()
        for chunk in self.chunks():
            content += chunk
            if len(content) > limit:
                raise self.error(
                    f"this format is read whole, up to {limit // limits.MIB} MiB; split the file"
                )
        self._require_whole()
        return bytes(content)

    def text(self, limit: int = limits.DOCUMENT_BYTES) -> str:
        """All the text, with every line ending as a line feed."""
        return io.TextIOWrapper(io.BytesIO(self.whole(limit)), self.encoding, "replace").read()

    def local_path(self) -> Path:
        """The content as a local file, for a library that needs one. A copy lasts until `close`."""
        name = getattr(self.stream, "name", None)
        if isinstance(name, str) and self.stored_bytes and not self.compressed and Path(name).is_file():
            for _ in self.chunks():  # for the hash
                pass
            return Path(name)
        with writing(tempfile.gettempdir()):
            copy = self._copies.enter_context(temporary_path())
            with copy.open("wb") as file:
                file.writelines(self.chunks())
        self._require_whole()
        return copy

    def _require_whole(self) -> None:
        if self.damage:
            raise self.error(f"{self.damage}; copy the file again")

    def _stored(self) -> Iterator[bytes]:
        done = 0
        try:
            while chunk := self.stream.read(CHUNK_BYTES):
                done += len(chunk)
                progress.report(f"reading {self.name}", done, self.stored_bytes)
                yield chunk
        except OSError as error:
            raise self.error(f"cannot read it: {describe(error)}; check the file") from error

    def _decompressed(self) -> Iterator[bytes]:
        stored = self._stored()
        first = next(stored, b"")
        self.compressed = compression.is_compressed(first)
        content = itertools.chain([first], stored)
        if self.compressed:
            self.damage = yield from compression.decompressed(content, CHUNK_BYTES, self.error)
        else:
            yield from content


def opened(location: str) -> contextlib.AbstractContextManager[Input]:
    return contextlib.closing(Input(location, open_input(location)))


def head_of(location: str) -> bytes:
    """The start of a file's content. One that cannot be read has none: reading it will say why."""
    with contextlib.suppress(SpanfoldError), opened(location) as source:
        return source.head
    return b""


def _size(stream: BinaryIO) -> int | None:
    if not stream.seekable():
        return None
    position = stream.tell()
    size = stream.seek(0, os.SEEK_END) - position
    stream.seek(position)
    return size
