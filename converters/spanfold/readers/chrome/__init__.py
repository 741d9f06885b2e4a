"""PyTorch Kineto and other Chrome trace JSON.

`pieces` cuts the text, and `stencilled` turns each piece into columns. What it declines goes to `decode`, or
to `salvage` if damaged; those may run in worker processes, so they and this module import no Arrow. `events`
collects the columns, `timeline` orders and links them, and `records` makes batches.
"""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spanfold.model.profile import Profile
    from spanfold.readers.input import Input, Options

_OBJECT = re.compile(r'\s*\{\s*"')
_KEYS = re.compile(r'"(?:traceEvents|schemaVersion|start_ts)"\s*:')
_ARRAY = re.compile(r'\s*\[\s*(?:\]\s*$|\{.*"ph"\s*:)', re.DOTALL)
_JSON_LINES = re.compile(r"\}\s*\n\{")


def recognise(source: "Input") -> bool:
    head = source.head_text
    if not _OBJECT.match(head):
        return bool(_ARRAY.match(head))
    # The events may come after more metadata than the head holds.
    return bool(_KEYS.search(head)) or (source.longer_than_head and not _JSON_LINES.search(head))


def read(source: "Input", options: "Options") -> "Profile":
    from spanfold.readers.chrome.records import read_trace

    return read_trace(source)
