"""Times, windows, numbers and names as they are typed after an option."""

import re
from collections.abc import Sequence

from spanfold.errors import SpanfoldError
from spanfold.support.text import UNITS_NS

_TIME = re.compile(r"([+-]?)([0-9]{0,30})(?:\.([0-9]{0,30}))? ?([a-z]{0,2})")
_RANGE = re.compile(r"([0-9]{1,18})( ?(?:-|\.\.) ?([0-9]{1,18})?)?")
_NO_END = 2**63 - 1
_WINDOW = re.compile(r"\.\.|[:,]|(?<=s) ?-")


def time_ns(option: str, text: str) -> int:
    """`1.5ms`, exactly."""
    match = _TIME.fullmatch(text.strip().lower().replace("\u00b5", "u").replace("\u03bc", "u"))
    sign, whole, fraction, unit = match.groups("") if match else ("", "", "", "")
    digits = whole + fraction
    if not digits or (unit not in UNITS_NS and (unit or int(digits))):
        raise SpanfoldError(
            f"{option}: {text!r} is not a time; give a number and ns, us, ms or s, as in 1.5ms"
        )
    ns, rest = divmod(int(digits) * UNITS_NS.get(unit, 1), 10 ** len(fraction))
    if rest:
        raise SpanfoldError(f"{option}: {text!r} is not a whole number of nanoseconds; round it")
    return int(-ns if sign == "-" else ns)


def window_ns(text: str) -> tuple[int | None, int | None]:
    """`10ms..25ms`, where either end may be left out."""
    ends = _WINDOW.split(text)
    if len(ends) != 2:
        raise SpanfoldError(f"--window: {text!r} is not a window; give FROM..TO, as in 10ms..25ms")
    start, end = (time_ns("--window", end) if end.strip() else None for end in ends)
    return start, end


def names(texts: Sequence[str] | None) -> list[str] | None:
    """The items of an option that is repeated, or has commas, or both."""
    return [item.strip() for text in texts for item in text.split(",") if item.strip()] if texts else None


def numbers(option: str, texts: Sequence[str] | None) -> list[range] | None:
    """`3,5-7`, with both ends of a range included; `1-` has no end."""
    ranges = []
    for item in names(texts) or ():
        match = _RANGE.fullmatch(item)
        if not match or int(match[1]) > int(match[3] or match[1]):
            raise SpanfoldError(
                f"{option}: {item!r} is not a number or a rising range; write it as in 3,5-7,9-"
            )
        is_open = match[2] and not match[3]
        ranges.append(range(int(match[1]), _NO_END if is_open else int(match[3] or match[1]) + 1))
    return ranges if texts else None


def pairs(option: str, texts: Sequence[str]) -> dict[str, list[str]]:
    """The values of each key, from `KEY=VALUE`s. A value is any text."""
    found: dict[str, list[str]] = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not (equals and key.strip()):
            raise SpanfoldError(f"{option}: {text!r} is not KEY=VALUE; write it as in commit=abc123")
        found.setdefault(key.strip(), []).append(value)
    return found


def labels(texts: Sequence[str]) -> dict[str, str]:
    given = pairs("--label", texts)
    if twice := [key for key, values in given.items() if len(set(values)) > 1]:
        raise SpanfoldError(f"--label: {twice[0]!r} has two values; give it one")
    return {key: values[0] for key, values in given.items()}


def offsets_ns(texts: Sequence[str] | None) -> dict[int | str, int]:
    """`3=-120us` for a rank, or `host.json=2ms` for an input."""
    offsets: dict[int | str, int] = {}
    for text in texts or ():
        which, _, time = text.rpartition("=")
        key = int(which) if _RANGE.fullmatch(which) and which.isdecimal() else which
        if not which or key in offsets:
            raise SpanfoldError(f"--offset: {text!r} must name a rank or an input, once, as in 3=-120us")
        offsets[key] = time_ns("--offset", time)
    return offsets
