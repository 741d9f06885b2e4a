"""What the slow path knows about JSON: where a sound value ends, how deep it goes, where an event starts."""

import re

import msgspec
import numpy as np

from spanfold.support import limits

# Parts of patterns. Every repeat is possessive, so that no pattern backtracks.
SPACE = rb"[ \t\r\n]*+"
STRING = rb'"(?:[^"\\]++|\\[\s\S])*+"'
SCALAR = rb"(?:-?(?:0|[1-9]\d*+)(?:\.\d++)?(?:[eE][-+]?\d++)?|true|false|null)"
# An object with a `ph` key of its own. Quotes may be unpaired here, so only braces are followed.
EVENT_START = rb'\{(?=\s*+"\w++"\s*+:)(?:[^{}"]++|"(?!ph"\s*+:)|\{(?:[^{}]++|\{[^{}]*+\})*+\})*+"ph"\s*+:'
STANDARD_KEY = (
    rb'"(?:traceEvents|schemaVersion|deviceProperties|distributedInfo|baseTimeNanoseconds|displayTimeUnit'
    rb'|traceName|otherData|stackFrames|INFO|WARNING|ERROR)"\s*+:'
)
KEY = re.compile(rb"(%b)%b:%b" % (STRING, SPACE, SPACE))
GAP = re.compile(rb"[ \t\r\n,]*+")

_TRAILING = "JSON is malformed: trailing characters (byte "
_SKIP = msgspec.json.Decoder(msgspec.Raw).decode
_BLOCK_BYTES = 1 << 20


class Unfinished(Exception):
    """The text ends before it is clear what is being read."""


class Refused(Exception):
    """Text that no repair makes readable. The cause ends with what to do."""

    def __init__(self, cause: str, offset: int) -> None:
        super().__init__(cause, offset)
        self.cause, self.offset = cause, offset


def too_deep(offset: int) -> Refused:
    return Refused(f"JSON is nested over {limits.JSON_DEPTH} deep; check that this is a trace", offset)


def too_large(what: str, limit: int, offset: int) -> Refused:
    return Refused(f"{what} is larger than {limit // limits.MIB} MiB; check that this is a trace", offset)


def sound_end(text: bytes, start: int, final: bool, levels: int = limits.JSON_DEPTH) -> int | None:
    """Where the JSON value at `start` and the space after it end, or None if it is not sound."""
    try:
        _SKIP(memoryview(text)[start:])
        end = len(text)
    except msgspec.DecodeError as error:
        message = str(error)
        if not message.startswith(_TRAILING):
            if "truncated" in message and not final:
                raise Unfinished from None
            return None
        end = start + int(message[len(_TRAILING) : -1]) - 1
    except RecursionError:
        return None
    value = text[start:end]
    if len(value) > 2 * levels and nested_over(value, levels):
        raise too_deep(start)
    try:
        if not value.isascii():
            value.decode()
    except UnicodeDecodeError:
        return None
    return end


def nested_over(text: bytes, levels: int) -> bool:
    """Whether sound JSON has more than `levels` of arrays and objects."""
    if text.count(b"[") + text.count(b"{") <= levels:
        return False
    plain = np.frombuffer(text.replace(b"\\\\", b"").replace(b'\\"', b""), np.uint8)
    depth, quoted = 0, False
    for start in range(0, len(plain), _BLOCK_BYTES):
        block = plain[start : start + _BLOCK_BYTES]
        inside = np.logical_xor.accumulate(block == ord('"')) ^ quoted
        folded = block[~inside] | 0x20  # square brackets become braces
        steps = (folded == ord("{")).astype(np.int8) - (folded == ord("}"))
        if depth + np.cumsum(steps, dtype=np.int32).max(initial=0) > levels:
            return True
        depth, quoted = depth + int(steps.sum()), bool(inside[-1])
    return False
