"""Readers, one per producer, and the choice between them by content."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, cast

from spanfold.errors import SpanfoldError
from spanfold.readers import formats
from spanfold.readers.formats import BEFORE_PLUGINS, FORMATS, Answer
from spanfold.readers.input import AmbiguousError, Input, Options
from spanfold.support.files import STANDARD_STREAM, identity, open_input

if TYPE_CHECKING:  # worker processes import this package, and are spared Arrow
    from spanfold.model.profile import Profile

__all__ = ["FORMATS", "EmptyFileError", "NotAProfileError", "check_format", "read_location", "read_stream"]


class NotAProfileError(SpanfoldError):
    """The input is some other kind of file, and not a damaged profile."""


class EmptyFileError(NotAProfileError):
    """Only its name can say whether it was meant to be a profile."""


def read_location(location: str, format: str | None = None, options: Options | None = None) -> "Profile":
    """The profile in a file, at a URL or (for `-`) on standard input."""
    from spanfold.model.profile import derive

    options = options or Options()
    check_format(format)
    if location != STANDARD_STREAM and Path(location).is_dir():
        return formats.read_directory(location, options)
    name = "standard input" if location == STANDARD_STREAM else location
    return derive(
        read_stream(name, open_input(location), format, options), inputs=filter(None, [identity(location)])
    )


def read_stream(name: str, stream: BinaryIO, format: str | None, options: Options) -> "Profile":
    """The profile in `stream`, which is closed when the profile no longer needs it."""
    with contextlib.closing(Input(name, stream)) as source:
        if not source.head.strip():
            refusal = SpanfoldError if source.damage else EmptyFileError
            cause = source.damage or "the file is empty"
            raise refusal(f"{name}: {cause}; check that the profiler finished writing it")
        return _detected(source, options) if format is None else _read_as(format, source, options)


def check_format(format: str | None) -> None:
    if format is None or format in FORMATS:
        return
    from spanfold.readers import plugins
    from spanfold.readers.chrome.dialects import DIALECTS

    names = dict.fromkeys([*FORMATS, *(dialect.producer for dialect in DIALECTS), *plugins.installed()])
    if format not in names:
        raise SpanfoldError(f"unknown input format {format!r}; choose one of {', '.join(names)}")


def _detected(source: Input, options: Options) -> "Profile":
    """Read by the first format that says yes, then by one that says maybe, or as a log."""
    first: dict[Answer, str] = {}
    for format, answer in formats.answers(source):
        first.setdefault(answer, format)
        if answer is Answer.YES:
            break
    sure = first.get(Answer.YES)
    if sure not in BEFORE_PLUGINS:
        from spanfold.readers import plugins  # looking through the installed packages is slow

        if entry := plugins.recognising(source):
            return plugins.read(entry, source)
    with _foreign_if(not sure, source):
        if chosen := sure or first.get(Answer.MAYBE):
            return cast("Profile", formats.module(chosen).read(source, options))
        from spanfold.readers.text.logs import read_log

        return read_log(source, options, formats.log_dialects())


def _read_as(format: str, source: Input, options: Options) -> "Profile":
    if format not in BEFORE_PLUGINS:
        from spanfold.readers import plugins

        if entry := plugins.installed().get(format):
            return plugins.read(entry, source)
    if format not in FORMATS:
        from spanfold.readers.chrome.reader import read_trace

        return read_trace(source, format)
    answer = formats.module(format).recognise(source)
    with _foreign_if(answer != Answer.YES, source):
        if answer == Answer.NO and (dialects := formats.log_dialects([format])):
            from spanfold.readers.text.logs import read_log

            return read_log(source, options, dialects)
        return cast("Profile", formats.module(format).read(source, options))


@contextlib.contextmanager
def _foreign_if(doubted: bool, source: Input) -> Iterator[None]:
    """Marks a refusal as that of a file which is no profile, unless reading or decompressing it failed."""
    try:
        yield
    except AmbiguousError:
        raise
    except SpanfoldError as error:
        if doubted and not source.damage and not isinstance(error.__cause__, OSError):
            from spanfold.readers.text.refusals import by_start

            raise NotAProfileError(
                str(source.error(what) if (what := by_start(source.head)) else error)
            ) from error
        raise
