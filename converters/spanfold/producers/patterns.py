"""Matches names against patterns in which `*` stands for whole words.

Texts get a mark at each end of every word, and a pattern becomes an expression that asks for those marks:

    sm90_GemmKernel    |sm|90_|Gemm|Kernel|    `*gemm*` matches
    volta_sgemm        |volta|_|s|gemm|        `*gemm*` matches: BLAS puts the precision before the name
    fbgemm::permute    |fbgemm|::|permute|     only `**gemm*` matches
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import Mask, is_true

_MARK = "\x1f"
_INSIDE_LETTERS = (
    r"(\p{Ll})(\p{Lu})",
    r"(\p{Lu})(\p{Lu}\p{Ll})",
    rf"(?i)({_MARK}[sdhczi])(gem[mv])",
    r"(?i)(layer|rms|batch|group|instance)(norm)",
)
# What `*` stands for, by whether there is a letter before it and after it. A word may take a plural s.
_STAR = {
    (False, False): ".*",
    (False, True): f".*{_MARK}",
    (True, False): f"s?{_MARK}.*",
    (True, True): f"(?:s?{_MARK}(?:.*{_MARK})?)?",
}
_AT_ONCE = 50  # RE2 limits the size of an expression


class Words:
    """Texts, ready to be matched."""

    def __init__(self, texts: Sequence[str | None]) -> None:
        marked = pc.replace_substring_regex(pa.array(texts, pa.string()), r"\pL+", rf"{_MARK}\0{_MARK}")
        for pair in _INSIDE_LETTERS:
            marked = pc.replace_substring_regex(marked, pair, rf"\1{_MARK}\2")
        self._texts = marked

    def __len__(self) -> int:
        return len(self._texts)

    def match(self, patterns: Sequence[str]) -> Mask:
        """For each text, whether any pattern matches it."""
        found = np.zeros(len(self), np.bool_)
        if self._texts.null_count < len(self):
            for first in range(0, len(patterns), _AT_ONCE):
                either = "|".join(map(_expression, patterns[first : first + _AT_ONCE]))
                hits = pc.match_substring_regex(self._texts, f"(?is)^(?:{either}){_MARK}?$")
                found |= is_true(hits)
        return found


def matches(texts: Sequence[str | None], patterns: Sequence[str]) -> list[bool]:
    """For each text, whether any pattern matches it."""
    found = _matching(frozenset(texts), tuple(patterns))
    return [text in found for text in texts]


@lru_cache(maxsize=8)  # the ranks of a job have the same names, and RE2 is slow to compile
def _matching(texts: frozenset[str | None], patterns: tuple[str, ...]) -> frozenset[str | None]:
    return frozenset(compress(texts, Words(list(texts)).match(patterns)))


@lru_cache(maxsize=1024)
def _expression(pattern: str) -> str:
    def piece(match: re.Match[str]) -> str:
        if not match[0].startswith("*"):
            return f"{_MARK}?\\x{{{ord(match[0]):x}}}"
        before, after = pattern[: match.start()][-1:], pattern[match.end() :][:1]
        return _STAR[before.isalpha(), after.isalpha()] if match[0] == "*" else ".*"

    return re.sub(r"\*+|[^*]", piece, pattern)
