"""Decodes any sound run of events into columns. For plain events it calls no Python function each."""

import gc
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, compress, count, pairwise
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np
import numpy.typing as npt
import xxhash
from msgspec import Raw

from spanfold.readers.chrome.json.times import ABSENT, parse_times

Ints = npt.NDArray[np.signedinteger[Any]]

SPAN_PHASES = ("X", "B", "b", "S")
FLOW_PHASES = ("s", "t", "f")
NOT_JSON = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

NO_VALUE = Raw(b"null")
# Put between the values of a JSON array, so that they can be found again after it is minified.
_MARK = Raw(b'"\x7f"')
_GAP = b',"\x7f",'


class _Span(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    """The keys of a plain span. Long runs of a trace hold nothing else, and this is quicker to decode."""

    ph: str | None = None
    cat: str | None = None
    name: str | None = None
    pid: int | str | None = None
    tid: int | str | None = None
    ts: Raw = ABSENT
    dur: Raw = ABSENT
    args: Raw = NO_VALUE


class _Event(_Span, gc=False, forbid_unknown_fields=True):
    id: int | str | None = None
    s: str | None = None
    bp: str | None = None


class ArgColumns(NamedTuple):
    """The args of spans to copy to a column, as (key, column). Of two for one column, the first counts."""

    # An id may be written as text, and becomes a number all the same.
    ids: tuple[tuple[str, str], ...]
    numbers: tuple[tuple[str, str], ...]
    texts: tuple[tuple[str, str], ...]


_SPANS, _EVENTS = msgspec.json.Decoder(list[_Span]), msgspec.json.Decoder(list[_Event])
_MEMBERS = msgspec.json.Decoder(dict[str, Raw])
_FIELDS = {f.name: msgspec.json.Decoder(f.type) for f in msgspec.structs.fields(_Event)}
_IDS = ("pid", "tid", "id")


class Signature(NamedTuple):
    """What many events share."""

    phase: str | None
    category: str | None
    pid: int | str | None
    tid: int | str | None
    scope: str | None
    binding: str | None


@dataclass
class Piece:
    """Events in file order. The optional columns are (rows, values) or by row."""

    signatures: list[Signature]
    signature_codes: Ints
    # A list, or an Arrow array. An event without a name has code -1.
    names: Any
    name_codes: Ints
    start: Ints
    duration: Ints
    # Row i's args are `args[args_bounds[i] : args_bounds[i + 1]]`: empty or `null` if it has none.
    args: bytes | memoryview
    args_bounds: Ints
    odd_starts: dict[int, bytes]
    odd_durations: dict[int, bytes]
    not_events: int
    numbers: dict[str, tuple[Ints, Ints]] = field(default_factory=dict)
    texts: dict[str, tuple[Ints, Ints, list[bytes]]] = field(default_factory=dict)


def decode_piece(text: bytes, wanted: ArgColumns) -> Piece | None:
    """The events of a JSON array, or None if `text` is not one."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        if not text.isascii():
            text.decode()  # msgspec does not check the text that it keeps raw
        return _columns(*_events(text), wanted)
    except NOT_JSON:
        return None
    finally:
        if collecting:
            gc.enable()


def _events(text: bytes) -> tuple[Sequence[Any], dict[int, dict[str, Any]], int]:
    """The events, their unmodelled keys by row, and the number of values that are not objects."""
    for decoder in (_SPANS, _EVENTS):
        try:
            return decoder.decode(text), {}, 0
        except msgspec.ValidationError:
            continue
    values = msgspec.json.decode(text, type=list[Raw])
    events, extras = [], {}
    for row, members in enumerate(_MEMBERS.decode(raw) for raw in values if memoryview(raw)[0] == ord("{")):
        modelled = {}
        for key in members.keys() & _FIELDS.keys():
            try:
                modelled[key] = _FIELDS[key].decode(_whole(members[key]) if key in _IDS else members[key])
            except msgspec.ValidationError:
                continue
            del members[key]
        events.append(_Event(**modelled))
        if members:
            extras[row] = members
    return events, extras, len(values) - len(events)


def _whole(number: Raw) -> bytes:
    """An id without the `.0` that it gains in a data frame."""
    return bytes(number).removesuffix(b".0")


def identify(examples: bytes) -> tuple[list[Signature], Ints]:
    """The distinct signatures of the events in a JSON array, and which each has."""
    return _signatures(_EVENTS.decode(examples))


def _signatures(events: Sequence[Any]) -> tuple[list[Signature], Ints]:
    seen = _numbering()
    if events and type(events[0]) is _Event:
        numbered = [seen[e.ph, e.cat, e.pid, e.tid, e.s, e.bp] for e in events]
    else:
        numbered = [seen[e.ph, e.cat, e.pid, e.tid, None, None] for e in events]
    return list(map(Signature._make, seen)), np.array(numbered, np.int32)


def _names(events: Sequence[Any]) -> tuple[list[str], Ints]:
    seen = _numbering()
    seen[None] = -1
    codes = np.array([seen[e.name] for e in events], np.int32)
    return list(seen)[1:], codes


def _columns(
    events: Sequence[Any], extras: dict[int, dict[str, Any]], not_events: int, wanted: ArgColumns
) -> Piece:
    start, odd_starts = _times([e.ts for e in events])
    duration, odd_durations = _times([e.dur for e in events])
    args = [e.args for e in events]
    piece = Piece(
        *_signatures(events),
        *_names(events),
        start,
        duration,
        *_minified(args),
        odd_starts,
        odd_durations,
        not_events,
    )

    def rows_of(*phases: str) -> list[int]:
        chosen = np.array([each.phase in phases for each in piece.signatures], np.bool_)
        return list(np.flatnonzero(chosen[piece.signature_codes]).tolist())

    _copy_args(piece, args, rows_of(*SPAN_PHASES), wanted)
    if events and type(events[0]) is _Event:
        _identifiers(piece, [e.id for e in events], rows_of(*FLOW_PHASES), extras)
    text, bounds = _minified(list(extras.values()))
    piece.texts["extra"] = _texts(list(extras), (text[begin:end] for begin, end in pairwise(bounds.tolist())))
    return piece


def _numbering() -> dict[Any, int]:
    return defaultdict(count().__next__)


def _times(raws: list[Raw]) -> tuple[Ints, dict[int, bytes]]:
    return parse_times(msgspec.json.encode(raws)[1:-1], len(raws)) if raws else (np.empty(0, np.int64), {})


def _compact(value: Any) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=-1)


def _minified(values: list[Any]) -> tuple[bytes, Ints]:
    """JSON values without their white space, end to end, and where each starts and the last ends."""
    marked = [_MARK] * (2 * len(values))
    marked[::2] = values
    text = _compact(marked)[1:-1] + b","
    marks = np.flatnonzero(np.frombuffer(text, np.uint8) == 0x7F)
    if len(marks) == len(values):
        return text.replace(_GAP, b""), np.append(0, marks - 2 - len(_GAP) * np.arange(len(values)))
    texts = list(map(_compact, values))  # a value holds the mark itself
    return b"".join(texts), np.cumsum([0, *map(len, texts)])


@lru_cache
def _args_decoder(keys: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    fields = [(f"f{n}", Raw, msgspec.field(default=NO_VALUE, name=key)) for n, key in enumerate(keys)]
    return msgspec.json.Decoder(list[msgspec.defstruct("Args", fields, gc=False)])  # type: ignore[misc]


def arg_values(objects: bytes, keys: tuple[str, ...]) -> list[list[Raw]]:
    """For each key, its value in each of a JSON array of objects, or `null`."""
    known = _args_decoder(keys).decode(objects)
    return [list(map(attrgetter(f"f{number}"), known)) for number in range(len(keys))]


def _copy_args(piece: Piece, args: list[Raw], rows: list[int], wanted: ArgColumns) -> None:
    first = np.frombuffer(piece.args, np.uint8)[piece.args_bounds[rows]]
    rows = list(compress(rows, first == ord("{")))
    keys, columns = zip(*reversed([*chain(*wanted)]), strict=True)
    found: dict[str, dict[int, Raw]] = defaultdict(dict)
    for column, values in zip(
        columns, arg_values(msgspec.json.encode([args[row] for row in rows]), keys), strict=True
    ):
        found[column] |= {
            row: value for row, value in zip(rows, values, strict=True) if value is not NO_VALUE
        }
    for key, column in (*wanted.ids, *wanted.numbers):
        numbers = _values(list(found[column].values()))
        if (key, column) in wanted.ids:
            numbers = [value if type(value) is int and value < 2**63 else _id(value) for value in numbers]
        piece.numbers[column] = _numbers(list(found[column]), numbers)
    for column in {column for _, column in wanted.texts}:
        where, codes, texts = _texts(list(found[column]), map(bytes, found[column].values()))
        piece.texts[column] = where, codes, [msgspec.json.format(text, indent=-1) for text in texts]


def _values(raws: list[Raw]) -> list[Any]:
    try:
        values: list[Any] = msgspec.json.decode(msgspec.json.encode(raws))
        return values
    except msgspec.ValidationError:  # a number too large for a float is JSON, but no id or size
        return [None] if len(raws) == 1 else [value for raw in raws for value in _values([raw])]


def _identifiers(piece: Piece, ids: list[Any], flows: list[int], extras: dict[int, dict[str, Any]]) -> None:
    """A flow's integer id becomes `flow_id`. Any other is kept as written, and a flow's is numbered."""
    rows, values = piece.numbers["flow_id"] = _numbers(flows, [ids[row] for row in flows])
    if len(rows) == len(flows) == len(ids) - ids.count(None):
        return
    modelled = set(rows.tolist())
    written = {row: {"id": each} for row, each in enumerate(ids) if each is not None and row not in modelled}
    extras |= written | {row: extras[row] | written[row] for row in extras.keys() & written.keys()}
    kept = {row: extras.get(row, {}) for row in flows if row not in modelled}
    named = {
        row: keys.get("id", keys.get("id2")) for row, keys in kept.items() if keys.keys() & {"id", "id2"}
    }
    numbers = np.array([id_number(written) for written in named.values()], np.int64)
    piece.numbers["flow_id"] = np.append(rows, np.array(list(named), np.int64)), np.append(values, numbers)


def _id(value: Any) -> int | None:
    if type(value) is float:  # as a data frame saves it, and exact if small
        return int(value) if value.is_integer() and abs(value) <= 2**53 else None
    return id_number(value) if type(value) in (int, str) else None


def id_number(written: Any) -> int:
    """The number that an id's digits spell, or else its hash."""
    text = _compact(written).strip(b'"')
    return int(text) if text.isdigit() and len(text) < 19 else xxhash.xxh3_64_intdigest(text) >> 1


def _numbers(rows: list[int], values: list[Any]) -> tuple[Ints, Ints]:
    fits = [type(value) is int and -(2**63) < value < 2**63 for value in values]
    return np.array(rows, np.int64)[fits], np.fromiter(compress(values, fits), np.int64)


def _texts(rows: list[int], values: Iterator[bytes]) -> tuple[Ints, Ints, list[bytes]]:
    seen = _numbering()
    return np.array(rows, np.int64), np.array([seen[value] for value in values], np.int64), list(seen)
