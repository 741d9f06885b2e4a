"""The one exception and the one warning that users meet."""

import warnings
from contextvars import ContextVar

# Set by the command line: a trace that was cut short, or not all read, must not pass for whole once stored.
repeats_stored_warnings = ContextVar("repeats_stored_warnings", default=False)


class SpanfoldError(Exception):
    """Bad input or usage. The message is one line: file, place, cause and what to do."""


class SpanfoldWarning(UserWarning):
    """Something was repaired, skipped or left undrawn, and the work carried on."""


def warn(message: str) -> None:
    """Tell the user. The command line prints this as a line that starts with `warning:`."""
    warnings.warn(message, SpanfoldWarning, stacklevel=2)
