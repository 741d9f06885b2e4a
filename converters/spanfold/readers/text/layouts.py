"""Matching each layout of line once. A long log prints a few layouts over and over, with other digits.

line    eval time =  16.87 ms /  20 tokens
layout  eval time =  00.00 ms /  00 tokens

A pattern that names no particular digit matches both in the same places.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from operator import itemgetter
from typing import TypeVar

T = TypeVar("T")

Fields = Callable[[str], tuple[str, ...]]

_ZEROS = bytes.maketrans(b"123456789", b"000000000")


def by_layout(parse: Callable[[str], T]) -> Callable[[str], T]:
    """`parse`, given a line's layout in place of the line. Lines of one layout share the result."""
    parsed = lru_cache(maxsize=1 << 10)(lambda layout: parse(layout.decode()))
    return lambda line: parsed(line.encode().translate(_ZEROS))


def fields(*matches: re.Match[str]) -> Fields:
    """Cuts the matches' groups, two or more, out of any line of their layout. An absent group is empty."""
    spans = [match.span(group + 1) for match in matches for group in range(match.re.groups)]
    return itemgetter(*(slice(*span) for span in spans))
