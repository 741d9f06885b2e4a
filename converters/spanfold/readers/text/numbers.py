"""Printed numbers, converted by their digits and never through a float."""

from decimal import ROUND_HALF_EVEN, Context, Decimal

NS, US, MS, S = 1, 1_000, 1_000_000, 1_000_000_000

# A number as C and Python print it, with a decimal point or comma. It has no groups of its own.
NUMBER = r"\d{1,30}(?:[.,]\d{1,30})?(?:[eE][-+]?\d{1,2})?"

_EXACT = Context(prec=200, rounding=ROUND_HALF_EVEN)


def decimal(number: str | float) -> Decimal:
    """A `NUMBER`, or a float as its shortest digits."""
    return Decimal(str(number).replace(",", "."))


def nanoseconds(number: str | float, unit: int) -> int:
    """`number` of `unit`, to the nearest nanosecond."""
    if isinstance(number, str):
        whole, _, fraction = number.partition(".")
        scale: int = 10 ** len(fraction)
        if not unit % scale and (digits := whole + fraction).isdecimal():
            return int(digits) * (unit // scale)
    return int(_EXACT.to_integral_value(_EXACT.multiply(decimal(number), unit)))
