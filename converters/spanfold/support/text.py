"""Small helpers for text that people read."""

import re

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """`text` on one line, with anything that a terminal would obey spelled out."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def microseconds(ns: int) -> str:
    """Nanoseconds as Chrome's JSON writes them: exact, and with no fraction where there is none."""
    whole, fraction = divmod(abs(ns), 1000)
    return "-" * (ns < 0) + (f"{whole}.{fraction:03}" if fraction else str(whole))


def cell_text(text: str) -> str:
    """`text` as a CSV cell that a spreadsheet does not run as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
