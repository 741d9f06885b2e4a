"""Times, sizes, counts and shares as people read them. None is no text."""

from collections.abc import Sequence

_TIME_UNITS = ((1e9, "s"), (1e6, "ms"), (1e3, "µs"))
_BYTE_UNITS = ((1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB"))
_COUNT_UNITS = ((1e12, "T"), (1e9, "G"), (1e6, "M"))


def amount(value: float | None, unit: str = "ns") -> str:
    """A time in the unit that suits it. Cycles and costs are bare numbers: the heading names their unit."""
    if value is None:
        return ""
    if unit == "ns":
        return _scaled(value, _TIME_UNITS) or f"{value:.0f} ns"
    small = f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return _scaled(value, _COUNT_UNITS) or small


def size(value: float | None) -> str:
    return "" if value is None else _scaled(value, _BYTE_UNITS) or f"{value:.0f} B"


def _scaled(value: float, units: Sequence[tuple[float, str]]) -> str:
    return next((f"{value / scale:,.2f} {name}" for scale, name in units if abs(value) >= scale), "")


def count(value: int | None) -> str:
    return "" if value is None else f"{value:,}"


def percent(share: float | None) -> str:
    """A fraction of 1 as a percentage."""
    return "" if share is None else f"{share:,.1%}"
