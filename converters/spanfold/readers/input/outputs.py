"""Tells an earlier run's output, which may be replaced or left out, from a profiler's recording."""

import contextlib
import re
from collections.abc import Sequence
from pathlib import PurePath

from spanfold.errors import SpanfoldError
from spanfold.readers import formats, perfetto, read_location, stored
from spanfold.readers.input import head_of, opened
from spanfold.readers.text.refusals import by_start
from spanfold.support.files import is_regular
from spanfold.support.s3 import is_url

# The end of the first line of our Chrome JSON.
_CHROME = re.compile(rb'\{[^\n]*"baseTimeNanoseconds": -?\d+, "traceEvents": \[\n')
_PPROF = re.compile(rb"\x32\x00\x32.Written by spanfold", re.DOTALL)
_FOLDED = re.compile(rb"[^\n]* \d+\n")
_RANK = re.compile(rb'"rank":\s*(\d{1,9})')
_DRAWN = re.compile(r"\.(?:json|pftrace|perfetto-trace)(?:\.gz|\.zst)?$", re.IGNORECASE)


def is_own(head: bytes) -> bool:
    """Whether the file that starts so is one of spanfold's drawings, or in a format in which it stores."""
    is_drawn = perfetto.is_own(head) or _CHROME.match(head) or head.startswith(b'{"spanfold')
    return bool(is_drawn or _PPROF.match(head) or stored.is_stored_form(head))


def refuse_recordings(outputs: Sequence[str]) -> None:
    """Refuses an output that holds a profile which spanfold did not write, and so could not write again."""
    for path in filter(is_regular, outputs):
        if _is_recording(path):
            raise SpanfoldError(
                f"{path}: this is a recording that spanfold did not write; "
                "choose another output name, or give --force to replace it"
            )


def _is_recording(path: str) -> bool:
    if not stored.is_stored_form(head := head_of(path)):
        is_ours = not head or is_own(head) or _is_folded(path, head)
        return not is_ours and bool(by_start(head) or _is_profile(path))
    if stored.has_header(path, head):
        return False
    with contextlib.suppress(SpanfoldError):
        return any(source.producer == "table" for source in read_location(path).header.sources)
    return False


def _is_folded(path: str, head: bytes) -> bool:
    return ".folded" in PurePath(path).suffixes and bool(_FOLDED.match(head))


def is_earlier_output(location: str, others: Sequence[str]) -> bool:
    """Whether spanfold drew the file, merged it, or stored one of `others` in it."""
    if not stored.is_stored_form(head := head_of(location)):
        return not head or is_own(head) or _is_folded(location, head)
    try:
        sources = read_location(location).header.sources
    except SpanfoldError:
        return False
    names = {PurePath(other).name for other in others}
    return len(sources) > 1 or all(PurePath(each.name).name in names for each in sources)


def drawings(found: Sequence[str], inputs: Sequence[str]) -> list[str]:
    """Those of `found` that spanfold drew, and that may repeat other `inputs`: they do not name theirs.

    Where the others are drawings or other ranks, those that differ by more than their suffix are wanted.
    """
    own = [path for path in found if _DRAWN.search(path) and not is_url(path) and _is_drawing(head_of(path))]
    if not own:
        return own
    # An input that states no rank may hold any.
    others = {_rank(path) for path in sorted({*inputs} - {*own}) if _is_profile(path)}
    first = {_DRAWN.sub("", path): path for path in reversed(own)}

    def may_repeat(path: str) -> bool:
        return bool(others) and (None in others or _rank(path) in {None, *others})

    return [path for path in own if may_repeat(path) or first[_DRAWN.sub("", path)] != path]


def _rank(location: str) -> int | None:
    """The rank of a trace that states just one at its start."""
    head = head_of(location) if is_regular(location) else b""
    ranks = set(_RANK.findall(perfetto.own_start(head) or head.partition(b'"traceEvents"')[0]))
    return int(ranks.pop()) if len(ranks) == 1 else None


def _is_drawing(head: bytes) -> bool:
    """Chrome output that starts with a header does name its sources, so a merge can tell."""
    return perfetto.is_own(head) or bool(_CHROME.match(head) and not head.startswith(b'{"spanfold"'))


def _is_profile(location: str) -> bool:
    if not is_regular(location):
        return True
    try:
        with opened(location) as source:
            if formats.sure_of(source):
                return True
        read_location(location)  # only a scan tells a log of timings from other text
    except SpanfoldError:
        return False
    return True
