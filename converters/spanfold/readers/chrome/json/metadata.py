"""The members of a trace's outer object that stand before and after its events."""

import re
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from spanfold.readers.chrome.json.faults import Fault, Tally, mend_string
from spanfold.readers.chrome.json.repair import Broken, Repairer, gap_end
from spanfold.readers.chrome.json.syntax import KEY, STANDARD_KEY, STRING, Refused, Unfinished
from spanfold.support import limits

_STANDARD_KEY = re.compile(STANDARD_KEY)
_AFTER_VALUE = re.compile(rb"\s*+,[\s,]*+%b\s*+:|[\s,]*+\}[\s\0]*+\Z" % STRING)
_AFTER_TRACE = re.compile(rb"\}(?:[\s\0]*+\Z|\s*+[\[{])")
_CUT_KEY = re.compile(rb'(?:"[^"]*+"?)?[\s\0]*+\Z')


@dataclass
class Members:
    """`stop` is `[` if the events start at `end`, `}` if the object ends there, and empty if it is cut."""

    values: dict[str, msgspec.Raw] = field(default_factory=dict)
    faults: Tally = field(default_factory=Tally)
    stop: str = ""
    end: int = 0


def read_members(text: bytes, at: int, final: bool, first: bool) -> Members:
    """The whole members from `at` on, which is just after the object's `{` if `first`."""
    repairer = Repairer(text, final, _STANDARD_KEY, _AFTER_VALUE, events=False)
    members = Members()
    for _ in range(limits.METADATA_KEYS):
        start = gap_end(text, at)
        closing = _AFTER_TRACE.match(text, start)
        if text.count(b",", at, start) > (0 if first or closing else 1):
            members.faults.add([("extra-comma", text.rindex(b",", at, start))])
        if closing:
            members.stop, members.end = "}", start + 1
            return members
        members.end, first = start, False
        key = KEY.match(text, start)
        if key and key[1] == b'"traceEvents"' and text.startswith(b"[", key.end()):
            members.stop, members.end = "[", key.end() + 1
            return members
        try:
            at, faults = _member(repairer, text, start, key, members.values)
        except Unfinished:
            return members
        members.faults.add(faults)
    raise Refused(
        f"there are over {limits.METADATA_KEYS:,} keys beside the events; check that this is a trace", at
    )


def _member(
    repairer: Repairer, text: bytes, start: int, key: re.Match[bytes] | None, values: dict[str, msgspec.Raw]
) -> tuple[int, list[Fault]]:
    """Add the member at `start` to `values`, or skip it. Returns where it ends."""
    if key and text.startswith((b",", b"}"), key.end()):
        return key.end(), [("missing-value", key.end())]
    if key:
        with suppress(Broken):
            json, end, faults = repairer.value(key.end())
            if end == len(text) and json[-1:] not in b'"]}':  # a number may have lost digits
                raise Unfinished
            after = gap_end(text, end)
            if _AFTER_VALUE.match(text, end) or _CUT_KEY.match(text, after) or text[after] == ord("}"):
                name, in_name = mend_string(key[1][1:-1])
                values[msgspec.json.decode(name)] = msgspec.Raw(json)
                return end, [*((code, start + 1 + offset) for code, offset in in_name), *faults]
    end = repairer.landmark(start + 1)
    if end >= len(text):
        end = len(text.rstrip()) - 1
        if end <= start or text[end] != ord("}"):
            raise Unfinished
    return end, [("skipped-metadata", start)]
