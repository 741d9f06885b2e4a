"""Microseconds as JSON text to integer nanoseconds, by the digits."""

import re
from typing import Any

import msgspec
import numpy as np
import numpy.typing as npt

from spanfold.readers.text.numbers import US, nanoseconds

NULL, _LARGEST = -(2**63), 2**63 - 1
_SCALE = np.array([1000, 100, 10, 1])
_NUMBER = re.compile(rb'"?\s*([-+]?\d{1,40}(?:\.\d{0,60})?(?:[eE][-+]?\d{1,3})?)\s*"?')


def parse_times(raws: list[msgspec.Raw]) -> tuple[npt.NDArray[np.int64], dict[int, bytes]]:
    """These JSON values as times, and by row the text of those that are none.

    A value that is null, not a number or outside 64 bits becomes NULL.
    """
    odd: dict[int, bytes] = {}
    text = msgspec.json.encode(raws)[1:-1].replace(b"null", b"00")  # not JSON, so no file can hold it
    if not text or text.translate(None, b"0123456789.,-"):
        return np.array([_exact(bytes(raw), row, odd) for row, raw in enumerate(raws)], np.int64), odd
    data = np.frombuffer(text + b",", np.uint8)
    ends = np.flatnonzero(data == ord(","))
    starts = np.append(0, ends[:-1] + 1)
    dots = np.flatnonzero(data == ord("."))
    decimals = np.zeros(len(raws), np.int64)
    owner = slice(None) if len(dots) == len(raws) else np.searchsorted(ends, dots)
    decimals[owner] = ends[owner] - dots - 1
    digits: Any = np.fromstring(text.replace(b".", b""), np.int64, sep=",")
    scale = _SCALE[np.minimum(decimals, 3)]
    values = digits * scale
    unusual = (decimals > 3) | (ends - starts > 20) | (np.abs(digits.astype(np.float64)) * scale > 9e18)
    for row in np.flatnonzero(unusual).tolist():
        values[row] = _exact(text[starts[row] : ends[row]], row, odd)
    values[(digits == 0) & (ends - starts == 2) & (data[starts] == ord("0"))] = NULL
    return values, odd


def _exact(text: bytes, row: int, odd: dict[int, bytes]) -> int:
    number = _NUMBER.fullmatch(text)
    if number and NULL < (value := nanoseconds(number[1].decode(), US)) < _LARGEST:
        return value
    if text != b"null":
        odd[row] = msgspec.json.format(text, indent=-1)
    return NULL
