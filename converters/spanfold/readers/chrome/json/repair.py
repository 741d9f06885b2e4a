"""Rewrites one damaged value, an event or a piece of metadata, as JSON.

The hard part is where a string ends when its writer escaped nothing. It ends at the first quote that is
followed by what the open arrays and objects allow, and never beyond a landmark: the start of the next event,
or the next standard key of the metadata.
"""

import re
from typing import NamedTuple

from spanfold.model.json_text import raw_members
from spanfold.readers.chrome.json.faults import Fault, mend_string
from spanfold.readers.chrome.json.syntax import (
    GAP,
    KEY,
    SCALAR,
    SPACE,
    STRING,
    Refused,
    Unfinished,
    sound_end,
    too_deep,
)
from spanfold.support import limits

# A damaged value that takes more tokens than this is given up.
_MOST_STEPS = 500_000
# How far past a quote that could end a string a better one is sought.
_QUOTES_AHEAD = 64
_NEAR_BYTES = 4096

_WORD = rb"(?i:[-+]?(?:inf(?:inity)?|nan(?:\(\w*+\))?|1\.\#[a-z]++\d*+)|n/a|true|false|none)"
_PLAIN = rb'"[ !#-\[\]-\x7f]*+"'
_EVENT_KEY = rb'"(ph|cat|name|pid|tid|ts|dur|args|id|s|bp)"\s*+:'
_STRING = re.compile(STRING)
_ATOM, _ANY_WORD = (
    re.compile(rb"(?:%b|(%b))(?=%b(?:[,\]}]|\Z))" % (SCALAR, words, SPACE))
    for words in (_WORD, _WORD + rb"|[-+.\w]++")
)
_ELEMENT = re.compile(rb'["\[{]|(?:%b|%b)\s*+[,\]]' % (SCALAR, _WORD))
_NEXT_EVENT_KEY = re.compile(_EVENT_KEY)
# Runs of members and of elements that are plainly sound, each with its comma, to be copied in one step.
_SOUND_MEMBERS = re.compile(
    rb"(?:%b%b:%b(?:%b|%b)%b,%b(?=%b:))*+" % (_PLAIN, SPACE, SPACE, _PLAIN, SCALAR, SPACE, SPACE, _PLAIN)
)
_SOUND_ELEMENTS = re.compile(rb"(?:%b%b,%b(?=[-\d]))*+" % (SCALAR, SPACE, SPACE))
_OBJECT_END, _ARRAY_END, _QUOTE = b'}]"'
_CLOSER = {ord("{"): _OBJECT_END, ord("["): _ARRAY_END}


class Broken(Exception):
    """The value cannot be repaired. It was understood up to `stuck`, and its last list ended at `listed`."""

    def __init__(self, stuck: int, listed: int) -> None:
        self.stuck, self.listed = stuck, listed


class Repaired(NamedTuple):
    json: bytes
    end: int
    faults: list[Fault]


class Repairer:
    """Repairs values of `text`, which is `final` if nothing follows it. `after` may follow a value."""

    def __init__(
        self, text: bytes, final: bool, landmark: re.Pattern[bytes], after: re.Pattern[bytes], events: bool
    ) -> None:
        self._text, self._final, self._events = text, final, events
        self._landmark, self._after = landmark, after
        self._no_landmark = range(0)

    def landmark(self, start: int) -> int:
        """The first landmark from `start` on, or the end of a final text."""
        start = min(start, len(self._text))
        if start not in self._no_landmark:
            found = self._landmark.search(self._text, start)
            self._no_landmark = range(start, (found.start() if found else len(self._text)) + 1)
        if self._no_landmark[-1] >= len(self._text) and not self._final:
            raise Unfinished
        return self._no_landmark[-1]

    def repair(self, start: int) -> Repaired:
        """The value at `start`. Raises `Broken` or `Unfinished`."""
        first: Repaired | Broken
        try:
            first = self._attempt(start, False)
            if self._after.match(self._text, first.end):
                return first
            self.landmark(first.end)
        except Broken as broken:
            first = broken
            self.landmark(broken.stuck)
        if self._events:
            # A name may hold text that passes for the end of a string and the next key.
            try:
                second = self._attempt(start, True)
                if self._after.match(self._text, second.end):
                    return second
            except Broken:
                pass
            except Unfinished:
                if not self._final:
                    raise
        if isinstance(first, Broken):
            raise first
        return first

    def _attempt(self, start: int, only_event_keys: bool) -> Repaired:
        self._only_event_keys = only_event_keys
        self._open: list[int] = []
        self._faults: list[Fault] = []
        self._swallowed: list[bytes] = []
        self._stuck = self._listed = start
        self._steps = 0
        json, end = self._parse(start)
        if self._swallowed:
            # A key that is now in a string and nowhere else shows that the string ran past its end.
            members = raw_members(json)
            if any(key.decode() not in members for key in self._swallowed):
                raise self._broken()
        return Repaired(json, end, self._faults)

    def _parse(self, at: int) -> tuple[bytes, int]:
        """Every value is written with a comma after it, which a closing bracket takes back."""
        text, opened, out, start = self._text, self._open, bytearray(), at
        while True:
            self._step()
            key, first = b"", False
            if opened:
                in_object = opened[-1] == _OBJECT_END
                run = (_SOUND_MEMBERS if in_object else _SOUND_ELEMENTS).match(text, at)
                if run and not self._only_event_keys:
                    out += run[0].rstrip()
                    at = run.end()
                self._stuck = at
                if in_object:
                    key, at = self._key(at)
            byte = self._byte(at)
            if key and byte in b",}":
                self._faults.append(("missing-value", at))
            elif byte in _CLOSER and len(opened) == 1 and (end := self._sound_end(at)):
                out += key + text[at:end] + b","
                at = self._listed = end
            elif byte in _CLOSER:
                first = True
                opened.append(_CLOSER[byte])
                if len(opened) > limits.JSON_DEPTH:
                    raise too_deep(start)
                out += key + text[at : at + 1]
                at += 1
            else:
                value, at = self._string(at) if byte == _QUOTE else self._atom(at)
                out += key + value + b","
            at = self._separators(at, out, first)
            if not opened:
                return bytes(out[:-1]), at

    def _separators(self, at: int, out: bytearray, first: bool) -> int:
        """Pass the commas and closing brackets that stand before the next member or element."""
        text, opened = self._text, self._open
        while opened:
            end = gap_end(text, at)
            closing = self._byte(end) == opened[-1]
            commas, wanted = text.count(b",", at, end), 0 if first or closing else 1
            if commas < wanted:
                raise self._broken()
            if commas > wanted:
                in_list = opened[-1] == _ARRAY_END and not closing
                self._faults.append(
                    ("missing-value" if in_list else "extra-comma", text.rindex(b",", at, end))
                )
                out += b"null," * (commas - wanted) * in_list
            if not closing:
                return end
            if out[-1] == ord(","):
                del out[-1]
            if opened[-1] == _ARRAY_END:
                self._listed = end + 1
            out += b"%c," % opened.pop()
            at, first = end + 1, False
        return at

    def _sound_end(self, at: int) -> int:
        """Where a member such as `args` ends if it is sound, as it usually is, or 0."""
        try:
            end = sound_end(self._text, at, self._final, limits.JSON_DEPTH - 1)
        except Refused:  # found again token by token, with the place of the whole value
            return 0
        return end if end and self._may_end(end, False) else 0

    def _key(self, at: int) -> tuple[bytes, int]:
        if not (key := KEY.match(self._text, at)):
            raise self._broken()
        return self._mended(at, key.end(1)) + b":", key.end()

    def _atom(self, at: int) -> tuple[bytes, int]:
        # An odd word in `args` is a printed value. In place of a time, it is damage.
        pattern = _ANY_WORD if len(self._open) > self._events else _ATOM
        if not (atom := pattern.match(self._text, at)):
            raise self._broken()
        if atom[1]:
            self._faults.append(("bare-word", at))
            return b'"%b"' % atom[1], atom.end()
        return atom[0], atom.end()

    def _string(self, at: int) -> tuple[bytes, int]:
        sound = _STRING.match(self._text, at)
        if sound and self._may_end(sound.end(), self._only_event_keys):
            end = sound.end()
        elif end := self._damaged_end(at):
            if self._events and self._open == [_OBJECT_END]:
                self._swallowed += _NEXT_EVENT_KEY.findall(self._text, at, end)
        elif sound and sound.end() <= self.landmark(at):
            end = sound.end()
        else:
            raise self._broken()
        return self._mended(at, end), end

    def _mended(self, start: int, end: int) -> bytes:
        json, faults = mend_string(self._text[start + 1 : end - 1])
        for code, offset in faults:
            self._faults.append((code, start + 1 + offset))
        return json

    def _damaged_end(self, start: int) -> int:
        """Where a string that holds quotes or ends in a backslash ends, or 0."""
        text, bound = self._text, self.landmark(start)
        at, quoting, doubtful, patience = start, False, 0, _MOST_STEPS
        while patience and (at := text.find(b'"', at + 1, bound)) >= 0:
            self._step()
            patience -= 1
            if self._may_end(at + 1, True):
                if not quoting:
                    return at + 1
                # This quote more likely closes a quotation inside the string, unless no better end comes.
                if not doubtful:
                    doubtful = at + 1
                    if text.count(b"{", start, at) <= text.count(b"}", start, at):
                        patience = _QUOTES_AHEAD
                    elif bound == len(text) or bound - at > _NEAR_BYTES:
                        doubtful = -1
            before, after = text[at - 1 : at], text[at + 1 : at + 2]
            quoting = before == b" " and after.isalnum() if quoting else not before.isalnum()
        return max(doubtful, 0)

    def _may_end(self, at: int, only_event_keys: bool) -> bool:
        """Whether the text at `at` is what would follow a value here."""
        text = self._text
        for depth in range(len(self._open), 0, -1):
            closer, end = self._open[depth - 1], gap_end(text, at)
            if end < len(text) and text[end] == closer:
                at = end + 1
                continue
            if closer == _ARRAY_END:
                following = _ELEMENT
            else:
                following = _NEXT_EVENT_KEY if only_event_keys and depth == 1 and self._events else KEY
            return text.find(b",", at, end) >= 0 and bool(following.match(text, end))
        return bool(self._after.match(text, at))

    def _byte(self, at: int) -> int:
        if at >= len(self._text):
            raise Unfinished
        return self._text[at]

    def _step(self) -> None:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise self._broken()

    def _broken(self) -> Broken:
        return Broken(self._stuck, self._listed)

    def value(self, start: int) -> Repaired:
        """The value at `start`, which is repaired only if it is not sound."""
        text = self._text
        end = sound_end(text, start, self._final)
        if end is not None and self._after.match(text, end):
            return Repaired(text[start:end], end, [])
        return self.repair(start)


def gap_end(text: bytes, at: int) -> int:
    """Where the white space and commas at `at` end."""
    gap = GAP.match(text, at)
    assert gap
    return gap.end()
