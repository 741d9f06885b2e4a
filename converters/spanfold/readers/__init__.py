"""Readers, one per producer, and the choice between them by content."""

import contextlib
import importlib
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, BinaryIO

from spanfold.errors import SpanfoldError
from spanfold.readers.input import Input, Options
from spanfold.support.files import STANDARD_STREAM, identity, open_input

if TYPE_CHECKING:  # worker processes import this package, and are spared Arrow
    from spanfold.model.profile import Profile

# Each is a module here with `recognise(source) -> bool` and `read(source, options) -> Profile`, and with
# `log_dialects()` if it also has lines in logs. They are asked in this order: QNN and OpenCL traces look
# like Chrome's. What none recognises is scanned as a log.
FORMATS = ("stored", "qnn", "ggml", "kt", "layerwise", "estimate", "chrome")
_TRACE_KEYS = ('"traceEvents"', '"schemaVersion"', '"ph"')


class NotAProfileError(SpanfoldError):
    """The input is some other kind of file, and not a damaged profile."""


class EmptyFileError(NotAProfileError):
    """Only its name can say whether it was meant to be a profile."""


def _module(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")


def read_location(location: str, format: str | None = None, options: Options | None = None) -> "Profile":
    """The profile in a file, at a URL or (for `-`) on standard input."""
    from spanfold.model.profile import derive

    options = options or Options()
    if format is not None and format not in FORMATS:
        _module("plugins").named(format, FORMATS)
    if location != STANDARD_STREAM and Path(location).is_dir():
        profile: Profile = _module("qnn").read_directory(location, options)
        return profile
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
        return _read(source, format, options)


def _read(source: Input, format: str | None, options: Options) -> "Profile":
    if format is not None and format not in FORMATS:
        from spanfold.readers import plugins

        return plugins.read(plugins.named(format, FORMATS), source)
    names = FORMATS if format is None else (format,)
    for name in names:
        module = _module(name)
        recognised = module.recognise(source)
        if recognised or (format and not hasattr(module, "log_dialects")):
            # The Chrome reader also tries large JSON objects that show no sign of being a trace.
            guessed = name == "chrome" and not any(key in source.head_text for key in _TRACE_KEYS)
            if guessed and not format and (added := _read_by_plugin(source)):
                return added
            with _foreign_if(guessed or not recognised, source):
                profile: Profile = module.read(source, options)
            return profile
    if not format and (added := _read_by_plugin(source)):
        return added
    from spanfold.readers.logs import read_log
    from spanfold.readers.outputs import PERFETTO

    if PERFETTO.match(source.head):
        raise NotAProfileError(
            f"{source.name}: a Perfetto trace cannot be read back; give what it was made from"
        )
    if source.name.lower().endswith(".toml") and not format:
        raise NotAProfileError(
            f"{source.name}: TOML is no profile; give a model description to `spanfold estimate`"
        )
    dialects = [kind for name in names for kind in getattr(_module(name), "log_dialects", list)()]
    with _foreign_if(True, source):
        return read_log(source, options, dialects)


def _read_by_plugin(source: Input) -> "Profile | None":
    from spanfold.readers import plugins  # looking through the installed packages is slow

    entry = plugins.recognising(source)
    return plugins.read(entry, source) if entry else None


@contextlib.contextmanager
def _foreign_if(doubted: bool, source: Input) -> Iterator[None]:
    """Marks a refusal as that of a file which is no profile, unless reading or decompressing it failed."""
    try:
        yield
    except SpanfoldError as error:
        if doubted and not source.damage and not isinstance(error.__cause__, OSError):
            raise NotAProfileError(str(error)) from error
        raise
