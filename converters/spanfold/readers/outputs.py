"""Tells an earlier run's output, which may be replaced, from an input that lies beside it."""

import contextlib
import re
from collections.abc import Sequence
from pathlib import PurePath

from spanfold.errors import SpanfoldError
from spanfold.readers import read_location, stored
from spanfold.readers.input import Input
from spanfold.support.files import open_input

# A Perfetto trace that opens with compressed packets, and the end of the first line of our Chrome JSON.
_PERFETTO = re.compile(rb"\x0a[\x80-\xff]{0,4}[\x00-\x7f]\x92\x03")
_CHROME = re.compile(rb'\{[^\n]*"baseTimeNanoseconds": -?\d+, "traceEvents": \[\n')


def is_earlier_output(location: str, others: Sequence[str]) -> bool:
    """Whether spanfold drew the file, merged it, or stored one of `others` in it."""
    try:
        with contextlib.closing(Input(location, open_input(location))) as source:
            if not stored.recognise(source):
                return not source.head or bool(_PERFETTO.match(source.head) or _CHROME.match(source.head))
        sources = read_location(location).header.sources
    except SpanfoldError:
        return False
    names = {PurePath(other).name for other in others}
    return len(sources) > 1 or all(PurePath(each.name).name in names for each in sources)
