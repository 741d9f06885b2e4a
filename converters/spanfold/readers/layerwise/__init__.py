"""vLLM's layerwise profile: its JSON and its printed tables. Both hold totals."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spanfold.model.profile import Profile
    from spanfold.readers.input import Input, Options
    from spanfold.readers.text.logs import Dialect

PRODUCER = "vllm"

_TREES = re.compile(r"""["'](?:summary|model)_stats["']\s{0,9}:\s{0,9}\[""")


def recognise(source: "Input") -> bool:
    head = source.head_text
    return head.lstrip().startswith("{") and '"traceEvents"' not in head and bool(_TREES.search(head))


def read(source: "Input", options: "Options") -> "Profile":
    from spanfold.readers.layerwise.document import read_document

    return read_document(source)


def log_dialects() -> "list[type[Dialect]]":
    from spanfold.readers.layerwise.printed import PrintedTables

    return [PrintedTables]
