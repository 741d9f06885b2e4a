"""The natural order of a label's values."""

import contextlib
import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?([eE][-+]\d+)?")
_VERSION = re.compile(r"\D*(\d{1,18}(?:\.\d{1,18})+)[-_.]?(.*)")
_BEFORE_RELEASE = ("dev", "a", "b", "pre", "rc")
# Which of its first two numbers is the month is not known.
_YEAR_LAST = re.compile(r"\d\d?\D\d\d?\D\d{4}\b")
_DIGITS = re.compile(r"(\d{1,18})")


def in_order(values: Sequence[str], label: str) -> list[str]:
    """Sorted if all are numbers, dates, versions or one text with numbers in it, and otherwise as given."""
    keys: list[Callable[[str], Any]] = [_number, _date, _version]
    # 1.10 comes after 1.9, but only as a version.
    if "version" in label.lower() or any(re.fullmatch(r"[1-9]\d*\.[1-9]0", each) for each in values):
        keys.insert(0, _version)
    if len({_DIGITS.sub("0", each) for each in values}) == 1 and not any(map(_YEAR_LAST.match, values)):
        keys.append(_natural)
    for key in keys:
        with contextlib.suppress(ValueError):
            return sorted(values, key=key)
    return list(values)


def _number(text: str) -> float:
    if not _NUMBER.fullmatch(text):
        raise ValueError
    return float(text)


def _date(text: str) -> datetime:
    time = datetime.fromisoformat(text)
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _version(text: str) -> tuple[Any, ...]:
    if _YEAR_LAST.match(text) or not (match := _VERSION.fullmatch(text)):
        raise ValueError
    stages = [*map(match[2].lower().startswith, _BEFORE_RELEASE), True]
    return _natural(re.sub(r"(\.0)+$", "", match[1])), stages.index(True), _natural(match[2])


def _natural(text: str) -> list[int | str]:
    return [int(part) if at % 2 else part for at, part in enumerate(_DIGITS.split(text))]
