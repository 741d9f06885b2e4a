"""A log's text as runs of whole lines, as they were before a terminal coloured or wrapped them."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator

from spanfold.readers.input import Input
from spanfold.support import limits

_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,32}[A-Za-z]")
_WIDTHS = range(60, 400)
# How rows of a fixed width end. Many of them are no sign of wrapping.
_ENDINGS = (")", "|", "}", "]", ",", "%", "--", "==", " us", " ms", " cycles")
_TIMESTAMP = re.compile(r"\[?\d{1,4}[-.:/]\d\d[-.:/]\d")
_DIGITS = re.compile(r"\d+")


def blocks(source: Input) -> Iterator[tuple[int, str]]:
    """Runs of whole lines, each with the number of its first line."""
    number, size = 1, 0
    unfinished: list[str] = []
    for chunk in source.text_chunks():
        lines, newline, rest = chunk.rpartition("\n")
        if newline:
            block = "".join([*unfinished, lines])
            yield number, _plain(block)
            number += block.count("\n") + 1
            unfinished, size = [], 0
        unfinished.append(rest)
        size += len(rest)
        if size > limits.LINE_BYTES:
            raise source.error(
                f"a line is longer than {limits.LINE_BYTES // limits.MIB} MiB; check that this is a text log",
                f"line {number}",
            )
    if last := "".join(unfinished):
        yield number, _plain(last)


def _plain(text: str) -> str:
    """Without a terminal's colour codes, or the no-break spaces of text copied from a web page."""
    return (_COLOUR.sub("", text) if "\x1b" in text else text).replace("\xa0", " ")


def wrap_width(source: Input, is_marked: Callable[[str], bool]) -> int | None:
    """The width of the terminal that a log was copied from, if it broke lines that hold timings.

    No line is longer than that, and several stop there with their rest, which has no marker, below.
    """
    lines = _plain(source.head_text).splitlines()
    width = max(map(len, lines), default=0)
    if width not in _WIDTHS:
        return None
    broken = (
        line
        for line, rest in itertools.pairwise(lines)
        if len(line) == width
        and not line.endswith(_ENDINGS)
        and _continues(line, rest)
        and is_marked(line + rest)
        and not is_marked(rest)
    )
    return width if next(broken, None) and next(broken, None) else None


def _continues(line: str, rest: str) -> bool:
    """Whether `rest` can be more of `line`, and does not begin as a line of its own."""
    starts = {_DIGITS.sub("0", text.lstrip()[:40])[:5] for text in (line, rest)}
    return bool(rest) and len(starts) == 2 and not _TIMESTAMP.match(rest)


def unwrapped(runs: Iterable[tuple[int, str]], width: int) -> Iterator[tuple[int, str]]:
    """`runs` with the pieces of each line joined. Empty lines keep the numbers of those that follow."""
    held, pieces, is_full, start = "", 0, False, 1
    for _, block in runs:
        lines: list[str] = []
        for line in block.split("\n"):
            if is_full and len(held) < limits.LINE_BYTES and _continues(held, line):
                held, pieces = held + line, pieces + 1
            else:
                lines += [held, *[""] * (pieces - 1)][:pieces]
                held, pieces = line, 1
            is_full = len(line) == width
        if lines:
            yield start, "\n".join(lines)
            start += len(lines)
    yield start, held
