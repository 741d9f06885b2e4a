"""Progress of long work. The library reports it; only the command line shows it."""

from collections.abc import Callable
from contextvars import ContextVar

Listener = Callable[[str, int, int | None], None]

listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def report(task: str, done: int, total: int | None) -> None:
    """Say that `done` of `total` units of `task` are finished."""
    if show := listener.get():
        show(task, done, total)
