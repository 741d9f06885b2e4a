"""Where the values lie in an event, worked out once for all events that differ from it only in digits."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np

from spanfold.readers.chrome.json.decode import FLOW_PHASES, KEYS, NOT_JSON, SPAN_PHASES, ArgColumns
from spanfold.readers.chrome.json.syntax import nested_over
from spanfold.support import limits

# What becomes of each byte of the args: white space goes, and a number's first digit must not be 0.
DROP, KEEP, NOT_ZERO = b"\0", b"\1", b"\2"

_FIELDS = ("ts", "ts fraction", "dur", "dur fraction", "flow_id", "args", "label 0", "label 1", "label 2")
_NO_COLUMNS = ArgColumns((), (), ())

_MEMBERS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_KEY = re.compile(rb'[ \t\r\n]*[{,][ \t\r\n]*"([^"\\]*)"[ \t\r\n]*:[ \t\r\n]*')
_EVENT = re.compile(rb"(\{.*\})[ \t\r\n]*(?:,[ \t\r\n]*|\])", re.DOTALL)
_TIME = re.compile(rb"(9{1,16})(?:\.(9{1,3}))?")
_INTEGER = re.compile(rb"9{1,18}")
_STRING = re.compile(rb'("(?:[^"\\]++|\\.)*+")')
_FIRST_DIGIT = re.compile(rb"(?<![9.eE+])(?<![eE]-)9(?=9)")
_BYTE_ACTIONS = bytes(0 if byte in b" \t\r\n" else 2 if byte == 2 else 1 for byte in range(256))


class Template(NamedTuple):
    """`places` has two int32 for each of `fields`, then the size of the args without white space."""

    places: bytes
    args_actions: bytes


class _Unusual(Exception):
    """The event is not of the plain sort that templates serve."""


@lru_cache
def fields(wanted: ArgColumns) -> tuple[str, ...]:
    """Each is the start and end of a run of bytes. A field that an event lacks is empty."""
    return *_FIELDS, *dict.fromkeys(column for _, column in chain(*wanted))


def make_template(text: bytes, wanted: ArgColumns) -> Template | None:
    """The template of one event and the comma after it, with every digit a 9. None if it is not plain."""
    event = _EVENT.fullmatch(text)
    if (
        not event
        or b"\\u" in text
        or (len(text) > limits.JSON_DEPTH and nested_over(text, limits.JSON_DEPTH - 1))
    ):
        return None
    try:
        text.decode()
        return _template(event[1], wanted)
    except (_Unusual, *NOT_JSON):
        return None


def _template(event: bytes, wanted: ArgColumns) -> Template:
    members = dict(_members(event))
    phase = msgspec.json.decode(event[slice(*members["ph"])], type=str | None) if "ph" in members else None
    is_flow = phase in FLOW_PHASES
    if not members.keys() <= KEYS or ("id" in members and not is_flow):
        raise _Unusual
    places: dict[str, tuple[int, int]] = {}
    for key in members.keys() & {"ts", "dur"}:
        time = _matched(_TIME, event, members[key])
        places[key], places[f"{key} fraction"] = time.span(1), time.span(2) if time[2] else (time.end(),) * 2
    if "id" in members:
        places["flow_id"] = _matched(_INTEGER, event, members["id"]).span()
    byte_actions, size = b"", 0
    if "args" in members:
        begin, end = places["args"] = members["args"]
        byte_actions, size, known = _args(event[begin:end], wanted if phase in SPAN_PHASES else _NO_COLUMNS)
        places |= {key: (begin + first, begin + last) for key, (first, last) in known.items()}

    # The runs of other members that have digits, and so tell events with this template apart.
    labels: list[tuple[int, int]] = []
    joined = False
    for key, (begin, end) in members.items():
        if key in ("ts", "dur", "id", "args"):
            joined = False
        elif b"9" in event[begin:end]:
            labels.append((labels.pop()[0] if joined else begin, end))
            joined = True
    if len(labels) > 3:
        raise _Unusual
    places |= {f"label {index}": label for index, label in enumerate(labels)}
    numbers = [number for field in fields(wanted) for number in places.get(field, (0, 0))]
    return Template(np.array([*numbers, size], np.int32).tobytes(), byte_actions)


@lru_cache(maxsize=1 << 10)
def _args(args: bytes, wanted: ArgColumns) -> tuple[bytes, int, dict[str, tuple[int, int]]]:
    parts = _STRING.split(args)
    parts[1::2] = [KEEP * len(string) for string in parts[1::2]]
    byte_actions = _FIRST_DIGIT.sub(NOT_ZERO, b"".join(parts)).translate(_BYTE_ACTIONS)
    keyed = args.startswith(b"{") and any(key.encode() in args for key, _ in chain(*wanted))
    members = dict(_members(args)) if keyed or (b"\\" in args and args.startswith(b"{")) else {}
    known = {column: members[key] for key, column in reversed(wanted.texts) if key in members}
    for key, column in reversed((*wanted.ids, *wanted.numbers)):
        begin, end = members.get(key, (0, 0))
        if (key, column) in wanted.ids and args[begin] == ord('"') and end:
            begin, end = begin + 1, end - 1
        elif not end or args[begin] not in b"-9":
            continue
        known[column] = _matched(_INTEGER, args, (begin, end)).span()
    return byte_actions, len(byte_actions) - byte_actions.count(DROP), known


def _members(text: bytes) -> Iterator[tuple[str, tuple[int, int]]]:
    """The key of each member of a JSON object, and where its value is."""
    at = 0
    for key, value in _MEMBERS.decode(text).items():
        found = _KEY.match(text, at)
        if not found or found[1] != key.encode() or not text.startswith(value, found.end()):
            raise _Unusual
        at = found.end() + len(value)
        yield key, (found.end(), at)
    if at and text[at:].strip() != b"}":  # a key came twice
        raise _Unusual


def _matched(pattern: re.Pattern[bytes], text: bytes, place: tuple[int, int]) -> re.Match[bytes]:
    if match := pattern.fullmatch(text, *place):
        return match
    raise _Unusual
