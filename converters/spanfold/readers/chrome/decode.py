"""Decodes any sound run of events into columns. On a Kineto trace it calls no Python function per event."""

import gc
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import compress, count
from typing import Any, NamedTuple

import msgspec
import numpy as np
import numpy.typing as npt
import xxhash
from msgspec import Raw

from spanfold.readers.chrome.roles import STEP, role_of
from spanfold.readers.chrome.times import ABSENT, parse_times

Ints = npt.NDArray[np.signedinteger[Any]]

SPAN_PHASES = ("X", "B", "b")
FLOW_PHASES = ("s", "t", "f")
NOT_JSON = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

_NULL = Raw(b"null")
# Put between the values of a JSON array, so that they can be found again after it is minified.
_MARK = Raw(b'"\x7f"')
_GAP = len(b',"\x7f",')


class _Span(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    """The keys of a plain span. Long runs of a trace hold nothing else, and this is quicker to decode."""

    ph: str | None = None
    cat: str | None = None
    name: str | None = None
    pid: int | str | None = None
    tid: int | str | None = None
    ts: Raw = ABSENT
    dur: Raw = ABSENT
    args: Raw = _NULL


class _Event(_Span, gc=False, forbid_unknown_fields=True):
    id: int | str | None = None
    s: str | None = None
    bp: str | None = None


class _Known(msgspec.Struct, gc=False):
    """The args that also have a column."""

    correlation: Any = None
    bytes: Any = None
    dims: Raw = msgspec.field(default=_NULL, name="Input Dims")
    old_dims: Raw = msgspec.field(default=_NULL, name="Input dims")


_SPANS, _EVENTS = msgspec.json.Decoder(list[_Span]), msgspec.json.Decoder(list[_Event])
_KNOWN = msgspec.json.Decoder(list[_Known])
_MEMBERS = msgspec.json.Decoder(dict[str, Raw])
_FIELDS = {f.name: msgspec.json.Decoder(f.type) for f in msgspec.structs.fields(_Event)}
KEYS = _FIELDS.keys()
_IDS = ("pid", "tid", "id")


class EventClass(NamedTuple):
    """What many events share. A flow's name is here because it is part of the flow's identity."""

    phase: str | None
    category: str | None
    pid: int | str | None
    tid: int | str | None
    scope: str | None
    binding: str | None
    role: str | None
    flow_name: str | None


@dataclass
class Piece:
    """Events in file order. The optional columns are (rows, values) or by row."""

    classes: list[EventClass]
    names: list[str | None]
    class_codes: npt.NDArray[np.int32]
    name_codes: npt.NDArray[np.int32]
    start: Ints
    duration: Ints
    # Row i's args are `args[args_bounds[2 * i] : args_bounds[2 * i + 1]]`: empty or `null` if it has none.
    args: bytes | memoryview
    args_bounds: Ints
    odd_starts: dict[int, bytes]
    odd_durations: dict[int, bytes]
    not_events: int
    numbers: dict[str, tuple[Ints, Ints]] = field(default_factory=dict)
    texts: dict[str, tuple[Ints, Ints, list[bytes]]] = field(default_factory=dict)
    metadata: list[tuple[int, bytes]] = field(default_factory=list)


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


class Labels(NamedTuple):
    """The first four fields of a piece, and the rows that are named for a profiler step with its number."""

    classes: list[EventClass]
    names: list[str | None]
    class_codes: npt.NDArray[np.int32]
    name_codes: npt.NDArray[np.int32]
    steps: tuple[Ints, Ints]


def identify(examples: bytes, example: Ints) -> Labels:
    """The labels of events that each have those of one event in the JSON array `examples`."""
    return _labels(_EVENTS.decode(examples), example)


def has_known_args(phase: str | None, role: str | None) -> bool:
    return phase in SPAN_PHASES and role not in ("function", "module")


def _labels(events: Sequence[Any], rows: Ints | slice) -> Labels:
    seen: dict[Any, int] = _numbering()
    if events and type(events[0]) is _Event:
        numbered = [seen[e.name, e.ph, e.cat, e.pid, e.tid, e.s, e.bp] for e in events]
    else:
        numbered = [seen[e.name, e.ph, e.cat, e.pid, e.tid] for e in events]
    codes = np.fromiter(numbered, np.intp, len(events))[rows]
    classes: dict[EventClass, int] = _numbering()
    class_codes = np.array([classes[_classify(*key)] for key in seen], np.int32)[codes]
    names = [key[0] for key in seen]
    named = [STEP.fullmatch(name) if name and name[0] == "P" else None for name in names]
    steps = np.array([int(step[1]) if step else -1 for step in named], np.int64)[codes]
    stepped = np.flatnonzero(steps >= 0)
    return Labels(list(classes), names, class_codes, codes.astype(np.int32), (stepped, steps[stepped]))


def _columns(events: Sequence[Any], extras: dict[int, dict[str, Any]], not_events: int) -> Piece:
    labels = _labels(events, slice(None))
    start, odd_starts = _times([e.ts for e in events])
    duration, odd_durations = _times([e.dur for e in events])
    args = [e.args for e in events]
    piece = Piece(*labels[:4], start, duration, *_minified(args), odd_starts, odd_durations, not_events)
    piece.numbers["step"] = labels.steps

    def rows_where(wanted: Callable[[EventClass], bool]) -> list[int]:
        chosen = np.array([wanted(each) for each in labels.classes], np.bool_)
        return list(np.flatnonzero(chosen[labels.class_codes]).tolist())

    _known_args(piece, args, rows_where(lambda each: has_known_args(each.phase, each.role)))
    if events and type(events[0]) is _Event:
        _identifiers(
            piece, [e.id for e in events], rows_where(lambda each: each.phase in FLOW_PHASES), extras
        )
    for row in rows_where(lambda each: each.phase == "M"):
        present = {
            k: v for k, v in msgspec.structs.asdict(events[row]).items() if v not in (None, ABSENT, _NULL)
        }
        present.pop("ts", None)
        piece.metadata.append((row, _compact(present | extras.pop(row, {}))))
    piece.texts["extra"] = _texts(list(extras), map(_compact, extras.values()))
    return piece


def _numbering() -> dict[Any, int]:
    return defaultdict(count().__next__)


@lru_cache(maxsize=1 << 14)
def _classify(name: Any, ph: Any, cat: Any, pid: Any, tid: Any, s: Any = None, bp: Any = None) -> EventClass:
    return EventClass(ph, cat, pid, tid, s, bp, role_of(cat, name), name if ph in FLOW_PHASES else None)


def _times(raws: list[Raw]) -> tuple[Ints, dict[int, bytes]]:
    return parse_times(msgspec.json.encode(raws)[1:-1], len(raws)) if raws else (np.empty(0, np.int64), {})


def _compact(value: Any) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=-1)


def _minified(values: list[Raw]) -> tuple[bytes, Ints]:
    """JSON values without their white space, in one buffer, and where each starts and ends."""
    marked = [_MARK] * (2 * len(values))
    marked[::2] = values
    text = _compact(marked)
    ends = np.flatnonzero(np.frombuffer(text, np.uint8) == 0x7F) - 2
    if len(ends) != len(values):  # a value holds the mark itself
        ends = np.cumsum([len(_compact(value)) + _GAP for value in values]) - _GAP + 1
    return text, np.stack([np.append(1, ends + _GAP)[:-1], ends], axis=1).ravel()


def _known_args(piece: Piece, args: list[Raw], rows: list[int]) -> None:
    first = np.frombuffer(piece.args, np.uint8)[piece.args_bounds[::2][rows]]
    rows = list(compress(rows, first == ord("{")))
    try:
        known: list[Any] = _KNOWN.decode(msgspec.json.encode([args[row] for row in rows]))
    except msgspec.ValidationError:  # a number too large for a float is JSON, but no correlation or size
        known = [_known_or_nothing(args[row]) for row in rows]
    piece.numbers["correlation_id"] = _numbers(rows, [k.correlation for k in known])
    piece.numbers["bytes"] = _numbers(rows, [k.bytes for k in known])
    shapes = [k.old_dims if k.dims is _NULL else k.dims for k in known]
    shaped = [shape is not _NULL for shape in shapes]
    where, codes, texts = _texts(list(compress(rows, shaped)), map(bytes, compress(shapes, shaped)))
    piece.texts["shape"] = where, codes, [msgspec.json.format(text, indent=-1) for text in texts]


def _known_or_nothing(args: Raw) -> _Known:
    try:
        return msgspec.json.decode(args, type=_Known)
    except msgspec.ValidationError:
        return _Known()


def _identifiers(piece: Piece, ids: list[Any], flows: list[int], extras: dict[int, dict[str, Any]]) -> None:
    """A flow's integer id becomes `flow_id`. Any other is kept as written, and a flow's is numbered."""
    rows, values = piece.numbers["flow_id"] = _numbers(flows, [ids[row] for row in flows])
    if len(rows) == len(flows) == len(ids) - ids.count(None):
        return
    modelled = set(rows.tolist())
    for row, written in enumerate(ids):
        if written is not None and row not in modelled:
            extras.setdefault(row, {})["id"] = written
    kept = {row: extras.get(row, {}) for row in flows if row not in modelled}
    named = {
        row: keys.get("id", keys.get("id2")) for row, keys in kept.items() if keys.keys() & {"id", "id2"}
    }
    numbers = np.array([_flow_number(written) for written in named.values()], np.int64)
    piece.numbers["flow_id"] = np.append(rows, np.array(list(named), np.int64)), np.append(values, numbers)


def _flow_number(written: Any) -> int:
    text = _compact(written).strip(b'"')
    return int(text) if text.isdigit() and len(text) < 19 else xxhash.xxh3_64_intdigest(text) >> 1


def _numbers(rows: list[int], values: list[Any]) -> tuple[Ints, Ints]:
    fits = [type(value) is int and -(2**63) < value < 2**63 for value in values]
    return np.array(rows, np.int64)[fits], np.fromiter(compress(values, fits), np.int64)


def _texts(rows: list[int], values: Iterator[bytes]) -> tuple[Ints, Ints, list[bytes]]:
    seen = _numbering()
    return np.array(rows, np.int64), np.array([seen[value] for value in values], np.int64), list(seen)
