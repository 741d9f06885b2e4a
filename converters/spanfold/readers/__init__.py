"""Readers, one per producer, and the choice between them by content."""

import contextlib
import importlib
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


def _module(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")


def read_location(location: str, format: str | None = None, options: Options | None = None) -> "Profile":
    """The profile in a file, at a URL or (for `-`) on standard input."""
    from spanfold.model.profile import derive

    options = options or Options()
    if format is not None and format not in FORMATS:
        raise SpanfoldError(f"unknown input format {format!r}; choose one of {', '.join(FORMATS)}")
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
            cause = source.damage or "the file is empty"
            raise source.error(f"{cause}; check that the profiler finished writing it")
        return _read(source, format, options)


def _read(source: Input, format: str | None, options: Options) -> "Profile":
    names = FORMATS if format is None else (format,)
    for module in map(_module, names):
        if module.recognise(source) or (format and not hasattr(module, "log_dialects")):
            profile: Profile = module.read(source, options)
            return profile
    from spanfold.readers.logs import read_log

    dialects = [kind for name in names for kind in getattr(_module(name), "log_dialects", list)()]
    return read_log(source, options, dialects)
