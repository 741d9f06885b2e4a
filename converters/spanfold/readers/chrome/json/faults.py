"""The kinds of fault in a trace's text, and the repair of those that lie inside one string."""

import re
from collections.abc import Iterable
from functools import lru_cache

import msgspec

# A notice's code and the byte at which it was met.
Fault = tuple[str, int]

MESSAGES = {
    "control-character": "a string holds a raw control character; kept",
    "bad-backslash": "a string holds a backslash that escapes nothing; its backslashes are kept as written",
    "bare-quote": "a string holds a quote that is not escaped; kept as part of the string",
    "invalid-unicode": "a string holds bytes or an escape that are not Unicode; replaced with U+FFFD",
    "bare-word": "a value such as inf, nan or N/A is not JSON; kept as a string",
    "missing-value": "a value is missing; its key is left out, or null is put in its list",
    "extra-comma": "a comma separates nothing; ignored",
    "missing-comma": "there is no comma between two events; both are kept",
    "skipped-event": "an event is damaged beyond repair; skipped up to the next event",
    "skipped-metadata": "metadata is damaged beyond repair; skipped up to the next standard key",
}

_ESCAPE = rb'\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})'
_WELL_ESCAPED = re.compile(rb"(?:[^\\]++|%b)*+" % _ESCAPE)
_UNESCAPED = re.compile(rb'(?:[^\\"]++|\\.)*+"', re.DOTALL)
_CONTROL = re.compile(rb"[\x00-\x1f]")
_TO_REWRITE = re.compile(
    rb'(\\u[dD][89abAB]..\\u[dD][c-fC-F]..)|(?P<lone>\\u[dD][89a-fA-F]..)|(\\.)|(?P<raw>["\x00-\x1f])'
)
_CACHED_BYTES = 1024


class Tally:
    """How often each kind of fault was met, and where first. Faults are added in the order of the text."""

    def __init__(self) -> None:
        self.first: dict[str, int] = {}
        self.counts: dict[str, int] = {}

    def add(self, faults: Iterable[Fault]) -> None:
        for code, offset in faults:
            self.first.setdefault(code, offset)
            self.counts[code] = self.counts.get(code, 0) + 1


def mend_string(content: bytes) -> tuple[bytes, tuple[Fault, ...]]:
    """The JSON string for what stands between two quotes, and the first fault of each kind in it."""
    return _mend_cached(content) if len(content) < _CACHED_BYTES else _mend(content)


def _mend(content: bytes) -> tuple[bytes, tuple[Fault, ...]]:
    faults: dict[str, int] = {}
    if control := _CONTROL.search(content):
        faults["control-character"] = control.start()
    try:
        content.decode()
    except UnicodeDecodeError as error:
        faults["invalid-unicode"] = error.start
    escaped = _WELL_ESCAPED.match(content)
    if escaped and escaped.end() < len(content):
        # One backslash that escapes nothing shows that the writer escaped none: `\t` here is not a tab.
        faults["bad-backslash"] = escaped.end()
        if b'"' in content:
            faults["bare-quote"] = content.index(b'"')
        return msgspec.json.encode(content.decode(errors="replace")), tuple(faults.items())
    if quote := _UNESCAPED.match(content):
        faults["bare-quote"] = quote.end() - 1

    def rewrite(match: re.Match[bytes]) -> bytes:
        if match["lone"]:
            faults["invalid-unicode"] = min(match.start(), faults.get("invalid-unicode", len(content)))
            return rb"\ufffd"
        return msgspec.json.encode(match[0].decode())[1:-1] if match["raw"] else match[0]

    mended = _TO_REWRITE.sub(rewrite, content).decode(errors="replace").encode()
    return b'"%b"' % mended, tuple(faults.items())


_mend_cached = lru_cache(maxsize=1 << 14)(_mend)
