"""Chrome trace JSON, as PyTorch's Kineto and other profilers write it.

`json` turns text into columns, and `trace` hands them to the timeline engine as Chrome's phases mean them.
One of the `dialects` then says what its producer means. Worker processes import this, so it imports no Arrow.
"""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spanfold.model.profile import Profile
    from spanfold.readers.formats import Answer
    from spanfold.readers.input import Input, Options

_OBJECT = re.compile(r'\s*\{\s*"')
_KEYS = re.compile(r'"(?:traceEvents|schemaVersion|start_ts)"\s*:')
_ARRAY = re.compile(r'\s*\[\s*(?:\]\s*$|\{.*"ph"\s*:)', re.DOTALL)
# JSON lines and notebooks are scanned as logs.
_LOG = re.compile(r'\}\s*\n\{|"cell_type"\s*:')
_TRACE_KEYS = ('"traceEvents"', '"schemaVersion"', '"ph"')


def recognise(source: "Input") -> "Answer":
    from spanfold.readers.formats import Answer

    head = source.head_text
    if _OBJECT.match(head):  # the events may come after more metadata than the head holds
        possible = bool(_KEYS.search(head)) or (source.longer_than_head and not _LOG.search(head))
    else:
        possible = bool(_ARRAY.match(head))
    if not possible:
        return Answer.NO
    return Answer.YES if any(key in head for key in _TRACE_KEYS) else Answer.MAYBE


def read(source: "Input", options: "Options") -> "Profile":
    from spanfold.readers.chrome.reader import read_trace

    return read_trace(source)
