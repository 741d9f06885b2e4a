"""Small helpers for text that people read."""

import re
from collections.abc import Sequence

UNITS_NS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}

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


def listed(items: Sequence[str], most: int = 12) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def exact_time(ns: int) -> str:
    """In the largest unit that fits, with every digit: 1500 is `1.5us`."""
    unit = next((unit for unit, size in UNITS_NS.items() if abs(ns) >= size), "ns")
    whole, fraction = divmod(abs(ns), UNITS_NS[unit])
    digits = str(UNITS_NS[unit] + fraction)[1:].rstrip("0")
    return f"{'-' * (ns < 0)}{whole}{'.' * bool(digits)}{digits}{unit}"
