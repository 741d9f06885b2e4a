"""Reads a run of events: at once if it is sound, and otherwise one event at a time.

What is made of an event depends only on the text from its start on. Where that could change with text that
has not come yet, the event is left for the next call, so the result does not depend on the cuts.
"""

import contextlib
import re
from dataclasses import dataclass, field

import numpy as np

from spanfold.readers.chrome.json.decode import Piece, decode_piece
from spanfold.readers.chrome.json.faults import Fault, Tally
from spanfold.readers.chrome.json.repair import Broken, Repaired, Repairer, gap_end
from spanfold.readers.chrome.json.syntax import (
    EVENT_START,
    SCALAR,
    STANDARD_KEY,
    STRING,
    Refused,
    Unfinished,
    nested_over,
    sound_end,
    too_large,
)
from spanfold.support import limits

# Stands for the text after a cut, of which only this much is known.
NEXT_EVENT = b',{"ph":'
# Bounds the events that are decoded together, and so their memory.
MOST_BYTES = 8 * limits.MIB

_EVENT = re.compile(EVENT_START)
_AFTER_EVENT = re.compile(rb"[\s,]*+(?:[{\]]|\Z)|\s*+,\s*+(?:\[|(?:%b|%b)\s*+[,\]])" % (SCALAR, STRING))
# A bracket that closes the events, and not a list in the remains of a damaged one.
_CLOSES_LIST = re.compile(rb'\](?!\s*+(?:\]|,\s*+[\[{]|\}\s*+(?:\}|,\s*+[{"])))')
_BEFORE_TRAILER = re.compile(rb"(\])\s*+,\s*+%b" % STANDARD_KEY)
_LAST_BRACKET = re.compile(rb"[^\s\]]\s*+(\])\s*+(?:,\s*+%b|\}?\s*+\Z)" % STANDARD_KEY)


@dataclass
class Run:
    """The events in the first `used` bytes of a text. If `closed`, the list's `]` comes next."""

    piece: Piece | None
    used: int
    closed: bool = False
    faults: Tally = field(default_factory=Tally)


def read_run(text: bytes) -> Run | None:
    """The events of a guessed piece, in brackets, which a comma and an event follow. Workers call this."""
    if not text.startswith(b"["):
        return None
    piece = decode_piece(text)
    if piece and not (_may_be_deep(piece) and nested_over(text, limits.JSON_DEPTH + 1)):
        return Run(piece, len(text) - 1)
    try:
        return salvage(text[1:-1] + NEXT_EVENT, False)
    except Refused:  # it counts only if the piece does start between events, which the caller knows
        return None


def _may_be_deep(piece: Piece) -> bool:
    """A quick test that nearly every piece fails: whether one event has enough brackets to be too deep."""
    others = [*piece.texts["extra"][2], *piece.odd_starts.values(), *piece.odd_durations.values()]
    if piece.not_events or max(map(len, others), default=0) > limits.JSON_DEPTH:
        return True
    if np.diff(piece.args_bounds).max(initial=0) < 2 * limits.JSON_DEPTH:
        return False
    opening = np.flatnonzero(np.frombuffer(piece.args, np.uint8) | 0x20 == ord("{"))
    return bool(np.diff(np.searchsorted(opening, piece.args_bounds)).max() >= limits.JSON_DEPTH)


def salvage(text: bytes, final: bool) -> Run:
    """The whole events at the start of `text`, which starts between two and is `final` if the file ends."""
    if whole := _sound_rest(text, final):
        return whole
    repairer = Repairer(text, final, _EVENT, _AFTER_EVENT, events=True)
    run, events = Run(None, 0), bytearray(b"[")
    at = gap_end(text, 0)
    faults = [("extra-comma", text.index(b","))] if b"," in text[:at] else []
    while at < len(text) and run.used < MOST_BYTES and not run.closed:
        try:
            if _CLOSES_LIST.match(text, at):
                if not (final or _is_settled(text, at)):
                    break
                run.closed = True
            else:
                event, end, found = _event(repairer, text, at, final)
                if end - at > limits.EVENT_BYTES:
                    raise too_large("an event", limits.EVENT_BYTES, at)
                at = gap_end(text, end)
                if at == len(text) and not final:
                    break
                faults += found
                if event:
                    faults += _comma_faults(text, end, at)
                    events += event + b","
        except Unfinished:
            break
        run.used = at
        if faults:
            run.faults.add(faults)
            faults.clear()
    if len(events) > 1:
        run.piece = decode_piece(bytes(events[:-1]) + b"]")
        if run.piece is None:
            raise Refused("the events after this place cannot be decoded; export the trace again", 0)
    return run


def _sound_rest(text: bytes, final: bool) -> Run | None:
    """All the events up to the list's `]`, if they need no repair."""
    if len(text) > min(MOST_BYTES, limits.EVENT_BYTES):
        return None
    with contextlib.suppress(Refused):
        events = (listed := b"[" + text)[: sound_end(listed, 0, True, limits.JSON_DEPTH + 1) or 0].rstrip()
        end = len(events) - 2
        if events and _CLOSES_LIST.match(text, end) and (final or _is_settled(text, end)):
            piece = decode_piece(events)
            if piece and len(piece.start) and not piece.not_events:
                return Run(piece, end, closed=True)
    return None


def _is_settled(text: bytes, bracket: int) -> bool:
    """Whether enough text follows a `]` to tell that it closes the events."""
    return len(text[bracket : bracket + MOST_BYTES].translate(None, b" \t\r\n")) >= 4


def _comma_faults(text: bytes, start: int, end: int) -> list[Fault]:
    commas, following = text.count(b",", start, end), text[end : end + 1]
    if commas > (following != b"]"):
        return [("extra-comma", text.rindex(b",", start, end))]
    return [("missing-comma", end)] if not commas and following == b"{" else []


def _event(repairer: Repairer, text: bytes, start: int, final: bool) -> Repaired:
    """The event at `start`, with no text if it has to be skipped."""
    try:
        return repairer.value(start)
    except Broken as broken:
        if repairer.landmark(max(broken.stuck, start + 1)) < len(text):
            end = repairer.landmark(max(broken.listed, start + 1))
        else:
            sound_end(text, start, final=False)  # an event that is sound as far as it goes was only cut
            end = _skip_last(text, start, broken.listed, _LAST_BRACKET)
    except Unfinished:
        if not final:
            raise
        end = _skip_last(text, start, start, _BEFORE_TRAILER)
    return Repaired(b"", end, [("skipped-event", start)])


def _skip_last(text: bytes, start: int, listed: int, closing: re.Pattern[bytes]) -> int:
    """Where to go on when a damaged event runs into the end of the file: `Unfinished` if that was cut."""
    if not (bracket := closing.search(text, start)):
        raise Unfinished
    end = bracket.start(1)
    event = _EVENT.search(text, max(start + 1, listed if listed <= end else 0), end)
    return event.start() if event else end
