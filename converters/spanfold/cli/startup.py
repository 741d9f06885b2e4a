"""Process-wide settings that a program may make and a library may not."""

import atexit
import gc
import io
import os
import signal
import sys
from typing import Any

from spanfold.errors import SpanfoldError
from spanfold.support.files import writing
from spanfold.support.tuning import tune_process


def prepare_process() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as for Ctrl-C
    _prepare_streams()
    atexit.register(gc.freeze)  # at exit nothing is worth collecting
    tune_process()


class _Results(io.FileIO):
    """Fails once, as any other output does. What is still buffered after that is dropped."""

    failed = absent = False

    def write(self, data: Any) -> int:
        if self.failed:
            return len(data)
        self.failed = True
        if self.absent:
            raise SpanfoldError("standard output is closed; leave it open, or redirect it to a file")
        with writing("standard output"):
            written = super().write(data)
        self.failed = False
        return written


class _Messages(io.FileIO):
    """That a warning cannot be shown is no reason to stop."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


def _prepare_streams() -> None:
    """A program may be started without its standard streams, and they may fail at any write."""
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if stream is None:  # or the next file to be opened would take its place
            os.set_inheritable(os.open(os.devnull, os.O_RDWR), True)
    if sys.stdout and sys.stdout.isatty():
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    else:
        results = _Results(1, "w", closefd=False)
        results.absent = sys.stdout is None
        # Redirected results are UTF-8 whatever the locale, which may lack a name's letters.
        sys.stdout = io.TextIOWrapper(io.BufferedWriter(results), "utf-8", "backslashreplace")
    if not (sys.stderr and sys.stderr.isatty()):
        messages = io.BufferedWriter(_Messages(2, "w", closefd=False))
        encoding = getattr(sys.stderr, "encoding", None)
        sys.stderr = io.TextIOWrapper(messages, encoding, "backslashreplace", line_buffering=True)
