"""Tells an earlier run's output, which may be replaced, from an input that lies beside it."""

import contextlib
import re
from collections.abc import Sequence
from pathlib import PurePath

from spanfold.errors import SpanfoldError, warn
from spanfold.readers import read_location, stored
from spanfold.readers.input import Input
from spanfold.support.files import open_input
from spanfold.support.s3 import is_url
from spanfold.support.text import listed

# A Perfetto trace that opens with compressed packets, and the end of the first line of our Chrome JSON.
PERFETTO = re.compile(rb"\x0a[\x80-\xff]{0,4}[\x00-\x7f]\x92\x03")
_CHROME = re.compile(rb'\{[^\n]*"baseTimeNanoseconds": -?\d+, "traceEvents": \[\n')


def is_earlier_output(location: str, others: Sequence[str]) -> bool:
    """Whether spanfold drew the file, merged it, or stored one of `others` in it."""
    try:
        with contextlib.closing(Input(location, open_input(location))) as source:
            if not stored.recognise(source):
                return not source.head or bool(PERFETTO.match(source.head) or _CHROME.match(source.head))
        sources = read_location(location).header.sources
    except SpanfoldError:
        return False
    names = {PurePath(other).name for other in others}
    return len(sources) > 1 or all(PurePath(each.name).name in names for each in sources)


def warn_of_own_traces(found: Sequence[str]) -> None:
    """Chrome output does not name its sources, so a merge cannot tell that it repeats the files beside it."""
    traces = [path for path in found if ".json" in PurePath(path).suffixes and not is_url(path)]
    own = list(filter(_is_own_trace, traces)) if len(traces) > 1 else []
    if 0 < len(own) < len(traces):
        warn(f"spanfold wrote {listed(own)}; events that the other inputs also hold count twice")


def _is_own_trace(location: str) -> bool:
    with (
        contextlib.suppress(SpanfoldError),
        contextlib.closing(Input(location, open_input(location))) as source,
    ):
        return bool(_CHROME.match(source.head)) and not source.head.startswith(b'{"spanfold"')
    return False
