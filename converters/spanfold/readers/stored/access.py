"""Random access to a stored profile, for as long as the profile lives."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from spanfold.model.header import Notice
from spanfold.model.profile import Profile
from spanfold.readers.input import Input
from spanfold.support.scratch import MEMORY_BYTES, Scratch


class Stored(NamedTuple):
    """A file's profile just as the file has it, before anything has checked it."""

    profile: Profile
    content: pa.NativeFile
    # The columns that the file has, and those that it has with a wrong type, which read as null.
    columns: frozenset[str]
    wrong_types: tuple[Notice, ...] = ()
    # The number of rows that spanfold wrote, if it wrote the header.
    rows_written: int | None = None
    # Whether spanfold wrote this very file.
    as_written: bool = False


def random_access(source: Input) -> pa.NativeFile:
    """A large file is read where it lies. A small, piped or compressed one is copied and let go."""
    if (source.stored_bytes or 0) > MEMORY_BYTES and not source.compressed:
        return pa.PythonFile(source.keep_open(), "r")
    copy = Scratch()
    for chunk in source.chunks():
        copy.append(chunk)
    if source.damage:
        raise source.error(f"{source.damage}; copy the file again")
    return pa.BufferReader(pa.py_buffer(copy.view()))


@contextlib.contextmanager
def refusing_damage(source: Input, format: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError, MemoryError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise source.error(f"the {format} file is cut short or damaged ({cause}); copy it again") from error
