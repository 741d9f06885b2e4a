"""Where an amount goes: a time in `duration_ns`, anything else in `cost`."""

from fractions import Fraction
from typing import Any

from spanfold.readers.text.numbers import MS, NS, US, S

SCORE = "score"

_SPELLINGS = {
    NS: "ns nsec nanosecond nanoseconds",
    US: "us \N{GREEK SMALL LETTER MU}s usec microsecond microseconds",
    MS: "ms msec millisecond milliseconds",
    S: "s sec second seconds",
}
_TIMES = {name: scale for scale, names in _SPELLINGS.items() for name in names.split()}


def time_scale(unit: str) -> int | None:
    """The nanoseconds in one `unit`, or None if it is not a time."""
    return _TIMES.get(unit.strip().casefold())


def amount(value: Fraction, unit: str) -> dict[str, Any]:
    """The fields of a `Node` that hold `value`."""
    if scale := time_scale(unit):
        return {"duration_ns": round(value * scale)}
    return {"cost": float(value), "cost_unit": unit}


def fits(value: Fraction, unit: str) -> bool:
    """Whether the column for `unit` can hold `value`."""
    scale = time_scale(unit)
    return scale is None or value * scale < 2**62
