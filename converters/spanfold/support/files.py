"""Opening inputs and replacing outputs, on the local disk or at a URL."""

import contextlib
import errno
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, cast

from spanfold.errors import SpanfoldError
from spanfold.support import s3

Location = str | os.PathLike[str]

STANDARD_STREAM = "-"
PARTIAL_SUFFIX = ".partial"


def describe(error: OSError) -> str:
    """The cause of a failed file operation, in one line."""
    return (os.strerror(error.errno) if error.errno else s3.cause(error)).partition("\n")[0]


@contextlib.contextmanager
def reading(location: str) -> Iterator[None]:
    """Turns a failure to read `location` into a refusal."""
    try:
        yield
    except OSError as error:
        advice = s3.advice(error) if s3.is_url(location) else "check the path"
        raise SpanfoldError(f"{location}: cannot read it: {describe(error)}; {advice}") from error


@contextlib.contextmanager
def writing(location: str) -> Iterator[None]:
    """Turns a failure to write `location` into a refusal."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        advice = "check the path" if error.errno == errno.ELOOP else "check the folder and its free space"
        if s3.is_url(location):
            advice = f"check the free space in {tempfile.gettempdir()}" if error.errno else s3.advice(error)
        raise SpanfoldError(f"{location}: cannot write it: {describe(error)}; {advice}") from error


def open_input(location: str) -> BinaryIO:
    if location == STANDARD_STREAM:
        if sys.stdin is None:
            raise SpanfoldError("standard input is closed; pipe a profile into it, or name a file")
        return open(sys.stdin.fileno(), "rb", closefd=False)
    with reading(location):
        return s3.open_object(location) if s3.is_url(location) else Path(location).open("rb")


def is_regular(location: str) -> bool:
    """Whether `location` is a file or a URL, which can be read more than once, unlike a pipe."""
    return s3.is_url(location) or (location != STANDARD_STREAM and os.path.isfile(location))  # noqa: PTH113


def identity(location: str) -> str | None:
    """A value that two names of one file share, or None if there is no such local file."""
    if s3.is_url(location):
        return s3.normal(location)
    try:
        status = os.fstat(sys.stdin.fileno()) if location == STANDARD_STREAM else Path(location).stat()
    except (OSError, ValueError, AttributeError):  # the last, with no standard input
        return None
    return f"{status.st_dev}:{status.st_ino}"


@contextlib.contextmanager
def temporary_path() -> Iterator[Path]:
    """A name for a scratch file that a library must open. If the process is killed, the next call removes it.

    Its folder is locked while it is in use, which tells it from one that was left behind.
    """
    for left in Path(tempfile.gettempdir()).glob("spanfold-copy-*/input"):
        with contextlib.suppress(OSError), _locked(left.parent):
            left.unlink()
            shutil.rmtree(left.parent)
    with tempfile.TemporaryDirectory(prefix="spanfold-copy-") as folder, contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):  # a file system without locks
            held.enter_context(_locked(Path(folder)))
        yield Path(folder, "input")


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    if sys.platform == "win32":  # there a file that is in use cannot be removed
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def replacing(location: str, like: str | None = None) -> Iterator[BinaryIO]:
    """A stream whose bytes become the file at `location` only if the block ends without an error.

    Its folders are made. It gets the permissions of the file `like`, or else of the one that it replaces.
    """
    with writing("standard output" if location == STANDARD_STREAM else location):
        if location == STANDARD_STREAM:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif s3.is_url(location):
            s3.require_bucket(location)
            with _closing(cast(BinaryIO, tempfile.TemporaryFile())) as stream:
                yield stream
                s3.upload(stream, location)
        elif not _is_replaceable(Path(location)):
            with _closing(Path(location).open("wb")) as stream:
                yield stream
        else:
            with _replacing_file(Path(os.path.realpath(location)), Path(like or location)) as stream:
                yield stream


def _is_replaceable(path: Path) -> bool:
    """A pipe or a device is not. A loop of links raises an error."""
    try:
        return stat.S_ISREG(path.stat().st_mode)
    except FileNotFoundError:
        return True


@contextlib.contextmanager
def _replacing_file(target: Path, like: Path) -> Iterator[BinaryIO]:
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name[:50]}.{os.urandom(4).hex()}{PARTIAL_SUFFIX}")
    try:
        nameless = _nameless_file(target.parent)
        with _closing(nameless or partial.open("xb")) as stream:
            with contextlib.suppress(OSError):  # there may be no earlier file, or no permissions on this disk
                os.chmod(stream.fileno() if nameless else partial, stat.S_IMODE(like.stat().st_mode))  # noqa: PTH101
            yield stream
            if nameless:
                stream.flush()
                # Only with a directory's descriptor does Python ask to follow the link; it is not used.
                os.link(f"/proc/self/fd/{stream.fileno()}", partial, src_dir_fd=stream.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _nameless_file(folder: Path) -> BinaryIO | None:
    """A file that even `kill -9` cannot leave behind, where the system and the file system have them."""
    if sys.platform == "linux" and Path("/proc/self/fd").is_dir():
        with contextlib.suppress(OSError):
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None


@contextlib.contextmanager
def _closing(stream: BinaryIO) -> Iterator[BinaryIO]:
    """Closes `stream`. After a failure, that its buffer cannot be written must not hide the first cause."""
    try:
        yield stream
    except BaseException:
        with contextlib.suppress(OSError):
            stream.close()
        raise
    stream.close()
