"""Decodes any sound run of events into columns. For plain events it calls no Python function each."""

import gc
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import compress, count
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import numpy.typing as npt
import xxhash
from msgspec import Raw

from spanfold.model.json_text import raw_members
from spanfold.readers.chrome.json.times import parse_times

# Not that of `model.arrays`, which would load pyarrow in every worker process.
Ints = npt.NDArray[np.signedinteger[Any]]

SPAN_PHASES = ("X", "B", "b", "S")
FLOW_PHASES = ("s", "t", "f")
NOT_JSON = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
# The args of spans that become `correlation_id`, `bytes` and `shape`, before the dialect is known. An id may
# be written as text, and becomes a number all the same. Of the two spellings of a shape, the first counts.
COPIED_ARGS = ("correlation", "bytes", "Input Dims", "Input dims")

NO_VALUE = Raw(b"null")
# Put between the values of a JSON array, so that they can be found again after it is minified.
_MARK = Raw(b'"\x7f"')
_GAP = b',"\x7f",'


class Signature(msgspec.Struct, frozen=True, gc=False):
    """What many events share."""

    ph: str | None = None
    cat: str | None = None
    pid: int | str | None = None
    tid: int | str | None = None
    s: str | None = None
    bp: str | None = None


class _Event(Signature, frozen=True, gc=False, forbid_unknown_fields=True):
    name: str | None = None
    ts: Raw = NO_VALUE
    dur: Raw = NO_VALUE
    args: Raw = NO_VALUE
    id: int | str | None = None


_EVENTS = msgspec.json.Decoder(list[_Event])
_FIELDS = {f.name: msgspec.json.Decoder(f.type) for f in msgspec.structs.fields(_Event)}
_IDS = ("pid", "tid", "id")


@dataclass
class Piece:
    """Events in file order. The optional columns are (rows, values) or by row."""

    signatures: list[Signature]
    signature_codes: Ints
    # A list, or an Arrow array. An event without a name has that of None, or code -1.
    names: Any
    name_codes: Ints
    start: Ints
    duration: Ints
    # Row i's args are `args[args_bounds[i] : args_bounds[i + 1]]`: empty or `null` if it has none.
    args: bytes | memoryview
    args_bounds: Ints
    odd_starts: dict[int, bytes] = field(default_factory=dict)
    odd_durations: dict[int, bytes] = field(default_factory=dict)
    not_events: int = 0
    numbers: dict[str, tuple[Ints, Ints]] = field(default_factory=dict)
    texts: dict[str, tuple[Ints, Ints, list[bytes]]] = field(default_factory=dict)


def decode_piece(text: bytes) -> Piece | None:
    """The events of a JSON array, or None if `text` is not one."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        if not text.isascii():
            text.decode()  # msgspec does not check the text that it keeps raw
        return _columns(*_events(text))
    except NOT_JSON:
        return None
    finally:
        if collecting:
            gc.enable()


def _events(text: bytes) -> tuple[list[_Event], dict[int, dict[str, Any]], int]:
    """The events, their unmodelled keys by row, and the number of values that are not objects."""
    with suppress(msgspec.ValidationError):
        return _EVENTS.decode(text), {}, 0
    values = msgspec.json.decode(text, type=list[Raw])
    events, extras = [], {}
    for row, members in enumerate(raw_members(raw) for raw in values if memoryview(raw)[0] == ord("{")):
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


def _columns(events: list[_Event], extras: dict[int, dict[str, Any]], not_events: int) -> Piece:
    shared, codes = _distinct((e.ph, e.cat, e.pid, e.tid, e.s, e.bp) for e in events)
    signatures = [Signature(*each) for each in shared]
    start, odd_starts = parse_times([e.ts for e in events])
    duration, odd_durations = parse_times([e.dur for e in events])
    names, args = _distinct([e.name for e in events]), [e.args for e in events]
    piece = Piece(
        signatures, codes, *names, start, duration, *_minified(args), odd_starts, odd_durations, not_events
    )

    def rows_of(*phases: str) -> list[int]:
        chosen = np.array([each.ph in phases for each in signatures], np.bool_)
        return list(np.flatnonzero(chosen[codes]).tolist())

    _copy_args(piece, args, rows_of(*SPAN_PHASES))
    _identifiers(piece, [e.id for e in events], rows_of(*FLOW_PHASES), extras)
    piece.texts["extra"] = _texts(extras)
    return piece


def _distinct(values: Iterable[Any]) -> tuple[list[Any], Ints]:
    """The distinct values, and which of them each is."""
    seen: dict[Any, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(seen.__getitem__, values), np.int32)
    return list(seen), codes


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


def _copy_args(piece: Piece, args: list[Raw], rows: list[int]) -> None:
    first = np.frombuffer(piece.args, np.uint8)[piece.args_bounds[rows]]
    rows = list(compress(rows, first == ord("{")))
    ids, sizes, shapes, older_shapes = (
        {row: value for row, value in zip(rows, values, strict=True) if value is not NO_VALUE}
        for values in arg_values(msgspec.json.encode([args[row] for row in rows]), COPIED_ARGS)
    )
    numbers = [each if type(each) is int and each < 2**63 else _id(each) for each in _values([*ids.values()])]
    piece.numbers["correlation_id"] = _numbers(list(ids), numbers)
    piece.numbers["bytes"] = _numbers(list(sizes), _values([*sizes.values()]))
    piece.texts["shape"] = _texts(older_shapes | shapes)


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


def _texts(values: dict[int, Any]) -> tuple[Ints, Ints, list[bytes]]:
    texts, codes = _distinct(map(msgspec.json.encode, values.values()))
    return np.array(list(values), np.int64), codes, [msgspec.json.format(text, indent=-1) for text in texts]
