"""The table of input formats, and what a format's module provides."""

import enum
import functools
import importlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from spanfold.errors import SpanfoldError
from spanfold.readers.input import Input, Options

if TYPE_CHECKING:
    from spanfold.model.profile import Profile
    from spanfold.readers.text.logs import Dialect

# Each name that `--from` takes, and its module in this package. They are asked in this order: rocpd is SQLite
# as nsys is, XPlane starts as Perfetto does, and QNN and OpenCL traces look like Chrome's. Every conversion
# imports several, so they import their readers late.
FORMATS = {
    "stored": "stored",
    "rocprof": "rocprof",
    "nsys": "nsys",
    "executorch": "executorch",
    "litert": "litert",
    "trtexec": "trtexec",
    "xplane": "xplane",
    "perfetto": "perfetto",
    "qnn": "qnn",
    "ggml": "ggml",
    "kt": "kt",
    "layerwise": "layerwise",
    "estimate": "estimate",
    "kineto": "chrome",
    "chrome": "chrome",
}
# A plug-in may be older than any other format, so it comes before those, by name and by content.
BEFORE_PLUGINS = ("stored", "qnn", "ggml", "kt", "layerwise", "estimate", "chrome")


class Answer(enum.IntEnum):
    """Whether an input is in a format. False and True stand for NO and YES.

    After MAYBE, every other format and the plug-ins are asked first, and an input that the reader then
    refuses is some other kind of file, not a damaged profile.
    """

    NO = 0
    YES = 1
    MAYBE = 2


class Reader:
    """A format's module. It has `recognise` and `read`, and any of the other functions."""

    def __init__(self, format: str) -> None:
        self.module = FORMATS[format]
        self.before_plugins = self.module in BEFORE_PLUGINS
        self._module = importlib.import_module(f"{__package__}.{self.module}")

    def recognise(self, source: Input) -> Answer:
        return Answer(self._module.recognise(source))

    def read(self, source: Input, options: Options) -> "Profile":
        profile: Profile = self._module.read(source, options)
        return profile

    def log_dialects(self) -> "Sequence[type[Dialect]]":
        """Its lines in logs. What no format recognises is scanned for those of all."""
        return getattr(self._module, "log_dialects", list)()

    def claim(self, directory: str) -> Sequence[Path]:
        """The files of a directory that are one input, which `read_directory` reads."""
        return getattr(self._module, "claim", lambda _: [])(directory)

    def read_directory(self, directory: str, options: Options) -> "Profile":
        profile: Profile = self._module.read_directory(directory, options)
        return profile


_reader = functools.cache(Reader)


def readers() -> Iterator[Reader]:
    return map(_reader, {module: name for name, module in FORMATS.items()}.values())


def log_dialects() -> "list[type[Dialect]]":
    """Those of every format, as several programs may write to one log."""
    return [kind for reader in readers() for kind in reader.log_dialects()]


def sure_of(source: Input) -> str | None:
    """The module of the first format that says yes."""
    return next((reader.module for reader in readers() if reader.recognise(source) is Answer.YES), None)


def claimed(directory: str) -> Sequence[Path]:
    """The files that the first format to claim any takes as one input."""
    return next(filter(None, (reader.claim(directory) for reader in readers())), ())


def read_directory(directory: str, options: Options) -> "Profile":
    for reader in readers():
        if reader.claim(directory):
            return reader.read_directory(directory, options)
    raise SpanfoldError(f"{directory}: no format reads this directory as one input; name the files to read")
