"""What the command line shows beside results: warnings, errors and a progress bar, all on stderr."""

import contextlib
import sys
import time
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

from spanfold.errors import SpanfoldWarning, repeats_stored_warnings
from spanfold.support import progress
from spanfold.support.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_SECONDS = 0.5


def say(label: str, message: object) -> None:
    print(f"{label}: {printable(str(message))}", file=sys.stderr)


class _Bar:
    """Shows the task in hand, once the command has run long enough to need it."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self._shown: Progress | None = None
        self._task = ""

    def __call__(self, task: str, done: int, total: int | None) -> None:
        if task != self._task or done == total:
            self.clear()
        if done == total or time.monotonic() - self._began < _QUIET_SECONDS:
            return
        if self._shown is None:
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

            columns = (
                TextColumn("{task.description}", markup=False),
                BarColumn(),
                TaskProgressColumn(),
                TimeElapsedColumn(),
            )
            self._shown = Progress(
                *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
            )
            self._shown.add_task(printable(task), total=total)
            self._shown.start()
            self._task = task
        self._shown.update(self._shown.task_ids[0], completed=done)

    def clear(self) -> None:
        if self._shown:
            self._shown.stop()
        self._shown = None


@contextlib.contextmanager
def reporting() -> Iterator[None]:
    bar = _Bar()
    token = progress.listener.set(bar if sys.stderr.isatty() else None)
    repeating = repeats_stored_warnings.set(True)
    try:
        with warnings.catch_warnings(action="always", category=SpanfoldWarning):
            warnings.showwarning = lambda message, *_, **__: say("warning", message)
            yield
    finally:
        bar.clear()
        progress.listener.reset(token)
        repeats_stored_warnings.reset(repeating)
