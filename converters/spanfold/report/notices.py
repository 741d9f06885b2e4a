"""Warnings that belong on the page as well as in the terminal."""

import contextlib
import warnings
from collections.abc import Iterator

from spanfold.errors import SpanfoldWarning, warn


@contextlib.contextmanager
def noted(prefix: str | None = "") -> Iterator[list[str]]:
    """A list that gets each distinct warning at the end, when it is also passed on after any `prefix`."""
    notices: list[str] = []
    with warnings.catch_warnings(record=True, action="always", category=SpanfoldWarning) as raised:
        yield notices
    notices += dict.fromkeys(str(each.message) for each in raised or () if each.category is SpanfoldWarning)
    for each in notices if prefix is not None else ():
        warn(f"{prefix}{each}")
