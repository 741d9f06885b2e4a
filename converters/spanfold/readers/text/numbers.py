"""Printed numbers, converted by their digits and never through a float."""

import re
from decimal import ROUND_HALF_EVEN, Context, Decimal
from fractions import Fraction

NS, US, MS, S = 1, 1_000, 1_000_000, 1_000_000_000

# A number as C and Python print it, with a decimal point or comma. It has no regex groups of its own.
NUMBER = r"\d{1,30}(?:[.,]\d{1,30})?(?:[eE][-+]?\d{1,2})?"

# By decimal mark. The other mark, a space or an apostrophe may group thousands.
_NUMBERS = {
    mark: re.compile(
        rf"\+?([0-9]{{0,30}}|[1-9][0-9]{{0,2}}(?:[{other}'\s][0-9]{{3}}){{1,9}})"
        rf"(?:[{mark}]([0-9]{{0,30}}))?([eE][-+]?[0-9]{{1,2}})?"
    )
    for mark, other in (".,", ",.")
}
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


def grouped_number(text: str, mark: str) -> Fraction | None:
    """`text` as a person or a spreadsheet writes it with this decimal mark, if it can be that."""
    match = _NUMBERS[mark].fullmatch(text)
    if not match or not (match[1] or match[2]):
        return None
    return Fraction(f"{re.sub('[^0-9]', '', match[1]) or 0}.{match[2] or 0}{match[3] or ''}")
