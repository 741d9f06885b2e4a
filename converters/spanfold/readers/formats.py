"""The table of input formats.

A format's module has `recognise` and `read`. It may have `log_dialects`, for its lines in logs, and `claim`,
which gives the files of a directory that are one input, with `read_directory` to read them.
"""

import enum
import importlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, cast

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
_DISTINCT = tuple(dict.fromkeys(FORMATS.values()))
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


def module(format: str) -> ModuleType:
    return importlib.import_module(f"{__package__}.{FORMATS[format]}")


def answers(source: Input) -> Iterator[tuple[str, Answer]]:
    """What each format says of `source`. A module is imported only when it is asked."""
    return ((format, Answer(module(format).recognise(source))) for format in _DISTINCT)


def sure_of(source: Input) -> str | None:
    """The first format that says yes."""
    return next((format for format, answer in answers(source) if answer is Answer.YES), None)


def log_dialects(formats: Iterable[str] = _DISTINCT) -> "list[type[Dialect]]":
    """By default those of every format, as several programs may write to one log."""
    return [kind for format in formats for kind in getattr(module(format), "log_dialects", list)()]


def _claiming() -> Iterator[ModuleType]:
    return (reader for reader in map(module, _DISTINCT) if hasattr(reader, "claim"))


def claimed(directory: str) -> Sequence[Path]:
    """The files that the first format to claim any takes as one input."""
    return next(filter(None, (reader.claim(directory) for reader in _claiming())), ())


def read_directory(directory: str, options: Options) -> "Profile":
    for reader in _claiming():
        if reader.claim(directory):
            return cast("Profile", reader.read_directory(directory, options))
    raise SpanfoldError(f"{directory}: no format reads this directory as one input; name the files to read")
