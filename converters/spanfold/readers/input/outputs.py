"""Tells an earlier run's output, which may be replaced or left out, from the inputs beside it."""

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path, PurePath

from spanfold.errors import SpanfoldError
from spanfold.readers import formats, perfetto, read_location, stored
from spanfold.readers.input import Input, head_of
from spanfold.support.files import STANDARD_STREAM, open_input
from spanfold.support.s3 import is_url

# The end of the first line of our Chrome JSON.
_CHROME = re.compile(rb'\{[^\n]*"baseTimeNanoseconds": -?\d+, "traceEvents": \[\n')
_PPROF = re.compile(rb"\x32\x00\x32.Written by spanfold", re.DOTALL)
_FOLDED = re.compile(rb"[^\n]* \d+\n")
_DRAWN = re.compile(r"\.(?:json|pftrace|perfetto-trace)(?:\.gz|\.zst)?$", re.IGNORECASE)


def is_earlier_output(location: str, others: Sequence[str]) -> bool:
    """Whether spanfold drew the file, merged it, or stored one of `others` in it."""
    try:
        with contextlib.closing(Input(location, open_input(location))) as source:
            if ".folded" in PurePath(location).suffixes and _FOLDED.match(source.head):
                return True
            if not stored.recognise(source):
                head = source.head
                return not head or perfetto.is_own(head) or bool(_CHROME.match(head) or _PPROF.match(head))
        sources = read_location(location).header.sources
    except SpanfoldError:
        return False
    names = {PurePath(other).name for other in others}
    return len(sources) > 1 or all(PurePath(each.name).name in names for each in sources)


def drawings(found: Sequence[str], inputs: Sequence[str]) -> list[str]:
    """Those of `found` that spanfold drew, and that may repeat other `inputs`: they do not name theirs.

    Where there are only drawings, those that differ by more than their suffix are all wanted.
    """
    own = [path for path in found if _DRAWN.search(path) and not is_url(path) and _is_drawing(head_of(path))]
    if not own or any(map(_is_profile, sorted({*inputs} - {*own}))):
        return own
    first = {_DRAWN.sub("", path): path for path in reversed(own)}
    return [path for path in own if first[_DRAWN.sub("", path)] != path]


def _is_drawing(head: bytes) -> bool:
    """Chrome output that starts with a header does name its sources, so a merge can tell."""
    return perfetto.is_own(head) or bool(_CHROME.match(head) and not head.startswith(b'{"spanfold"'))


def _is_profile(location: str) -> bool:
    if location == STANDARD_STREAM or not (is_url(location) or Path(location).is_file()):
        return True
    try:
        with contextlib.closing(Input(location, open_input(location))) as source:
            if any(reader.recognise(source) is formats.Answer.YES for reader in formats.readers()):
                return True
        read_location(location)  # only a scan tells a log of timings from other text
    except SpanfoldError:
        return False
    return True
