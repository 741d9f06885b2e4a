"""Lists and lengths of time, as messages and headers spell them."""

from collections.abc import Sequence

UNITS_NS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def listed(items: Sequence[str], most: int = 12) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def exact_time(ns: int) -> str:
    """In the largest unit that fits, with every digit: 1500 is `1.5us`."""
    unit = next((unit for unit, size in UNITS_NS.items() if abs(ns) >= size), "ns")
    whole, fraction = divmod(abs(ns), UNITS_NS[unit])
    digits = str(UNITS_NS[unit] + fraction)[1:].rstrip("0")
    return f"{'-' * (ns < 0)}{whole}{'.' * bool(digits)}{digits}{unit}"
