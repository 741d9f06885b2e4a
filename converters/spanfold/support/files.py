"""Opening inputs and replacing outputs, on the local disk or at a URL."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from spanfold.errors import SpanfoldError

Location = str | os.PathLike[str]

STANDARD_STREAM = "-"


def describe(error: OSError) -> str:
    """The cause of a failed file operation, in one line."""
    return (os.strerror(error.errno) if error.errno else str(error)).partition("\n")[0]


def open_input(location: str) -> BinaryIO:
    if location == STANDARD_STREAM:
        return open(sys.stdin.fileno(), "rb", closefd=False)
    try:
        return Path(location).open("rb")
    except OSError as error:
        raise SpanfoldError(f"{location}: cannot read it: {describe(error)}; check the path") from error


def identity(location: str) -> str | None:
    """A value that two names of one file share, or None if there is no such file."""
    try:
        status = os.fstat(sys.stdin.fileno()) if location == STANDARD_STREAM else Path(location).stat()
    except (OSError, ValueError):
        return None
    return f"{status.st_dev}:{status.st_ino}"


@contextlib.contextmanager
def replacing(location: str) -> Iterator[BinaryIO]:
    """A stream whose bytes become the file at `location` only if the block ends without an error."""
    try:
        if location == STANDARD_STREAM:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
            return
        if Path(location).exists() and not Path(location).is_file():  # a pipe or a device is not replaced
            with Path(location).open("wb") as stream:
                yield stream
            return
        target = Path(location).resolve()
        partial = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.partial")
        try:
            with partial.open("xb") as stream:
                yield stream
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise SpanfoldError(
            f"{location}: cannot write it: {describe(error)}; check the folder and its free space"
        ) from error
