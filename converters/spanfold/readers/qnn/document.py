"""What the JSON dialects share: Chrome-style events."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec

from spanfold.model.tree import Node
from spanfold.readers.input import Input
from spanfold.readers.text import documents
from spanfold.readers.text.documents import Amount, Count

# Runtrace 1.0 leaves a comma after its last event.
_LAST_COMMA = re.compile(r",(\s*\]\s*\}\s*)\Z")
_END = 256


class TraceEvent(msgspec.Struct, gc=False):
    ph: str
    name: str = ""
    pid: int | str = 0
    tid: int | str = 0
    ts: Amount | None = None
    dur: Amount | None = None
    args: dict[str, Any] = {}

    def __post_init__(self) -> None:
        self.pid, self.tid = _identifier(self.pid), _identifier(self.tid)


def _identifier(value: int | str) -> int | str:
    number = count(value) if isinstance(value, str) else None
    return value if number is None else number


class Trace(msgspec.Struct):
    events: list[TraceEvent] = msgspec.field(name="traceEvents")
    header: dict[str, Any] = {}

    def labels(self, kind: str) -> dict[Any, str]:
        """Process names by pid, or thread names by (pid, tid)."""
        return {
            event.pid if kind == "process_name" else (event.pid, event.tid): str(event.args.get("name", ""))
            for event in self.events
            if event.ph == "M" and event.name == kind
        }


def load_trace(source: Input, what: str) -> Trace:
    text = source.text()
    document = documents.parse(text[:-_END] + _LAST_COMMA.sub(r"\1", text[-_END:]), source)
    return documents.convert(
        {"traceEvents": document} if isinstance(document, list) else document, Trace, source, what
    )


def count(value: object) -> int | None:
    """An argument as a whole number, if it is one."""
    try:
        number: int = msgspec.convert(value, Count, strict=False)
    except msgspec.ValidationError:
        return None
    return number


def nest(spans: Iterable[Node]) -> list[Node]:
    """Put each span of one thread inside the latest that contains it, and return the outermost."""
    roots: list[Node] = []
    enclosing: list[tuple[int, Node]] = []
    for span in sorted(spans, key=lambda span: (span.start_ns, -(span.duration_ns or 0))):
        end = (span.start_ns or 0) + (span.duration_ns or 0)
        while enclosing and enclosing[-1][0] < end:
            enclosing.pop()
        (enclosing[-1][1].children if enclosing else roots).append(span)
        enclosing.append((end, span))
    return roots
