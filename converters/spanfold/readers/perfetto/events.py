"""Adds a block's track events to the timeline. Begins and ends are joined later, by `slices`."""

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import xxhash

from spanfold.model.arrays import NULL, Ints, integers, labels
from spanfold.model.columns import Kind
from spanfold.readers.binary.wire import FIXED64, NESTED, VARINT, Messages
from spanfold.readers.events.columns import TIME_LIMIT, joined, joined_by_row, mapped
from spanfold.readers.events.read_back import OwnColumns
from spanfold.readers.perfetto.annotations import annotations
from spanfold.readers.perfetto.interned import repeated
from spanfold.readers.perfetto.trace import Block, Trace
from spanfold.readers.perfetto.tracks import Place
from spanfold.support.perfetto_fields import Event, Interned, Legacy
from spanfold.timeline import Chunk

_OTHER, _BEGIN, _END, _INSTANT, _COUNTER, _COMPLETE, _ASYNC_BEGIN, _ASYNC_END = range(8)
_KINDS: tuple[Kind, ...] = ("other", "span", "other", "instant", "counter", "span", "span", "other")
_PHASES = dict(zip("BEXbe", (_BEGIN, _END, _COMPLETE, _ASYNC_BEGIN, _ASYNC_END), strict=True))
_BY_PHASE = np.array([_PHASES.get(chr(each), _INSTANT * (chr(each) in "iIRn")) for each in range(128)])
_MIXER = 0x2545F4914F6CDD1D
_FLOW_FIELDS = (
    *((Event.FLOW, FIXED64, 0), (Event.OLD_FLOW, VARINT, 0)),
    *((Event.LAST_FLOW, FIXED64, 1), (Event.OLD_LAST_FLOW, VARINT, 1)),
)


def add_events(trace: Trace, block: Block) -> None:
    found, count = block.messages, block.messages.rows
    what, legacy = found.number(Event.TYPE), found.child(Event.LEGACY)
    by_phase = _BY_PHASE.take(legacy.number(Legacy.PHASE), mode="clip")
    what = np.where((what > 0) & (what <= _COUNTER), what, by_phase)
    uuid = np.where(found.has(Event.TRACK), found.number(Event.TRACK), block.default_track)
    track = mapped(trace.tracks.number, uuid)
    category, own = _categories(trace, block)
    members = annotations(trace, found, Event.ANNOTATION, block.epoch)
    flows = [(*found.numbers(field, wire_type), is_last) for field, wire_type, is_last in _FLOW_FIELDS]

    # An end that says nothing is only a time, so it gets no row.
    is_end, is_async = (what == _END) | (what == _ASYNC_END), what >= _ASYNC_BEGIN
    kept = ~is_end | found.has(Event.NAME) | found.has(Event.NAME_TEXT, NESTED)
    kept[members.owner] = True
    for rows, _, _ in flows:
        kept[rows] = True
    rows, first = np.flatnonzero(kept), trace.events.count
    row = np.where(kept, np.cumsum(kept) - 1 + first, -1)
    members = members._replace(owner=row[members.owner] - first)
    stack, operation = track, np.full(count, NULL)
    if is_async.any():
        operation[is_async] = _operations(trace, legacy, category, uuid)[is_async]
        stack = np.where(is_async, operation, track)
        track[is_async] = trace.tracks.number(Place("async", None))
    types = _types(trace, what[rows], track[rows], category.take(rows))
    own_columns = OwnColumns(own.take(rows)) if trace.is_own else None
    if own_columns:
        operation[rows[own_columns.is_async]] = track[rows[own_columns.is_async]]
        types = own_columns.types(trace.timeline, types, trace.events.types)
    length = np.clip(legacy.number(Legacy.DURATION_US), 0, TIME_LIMIT // 1000) * 1000
    length = np.where(what == _COMPLETE, length, NULL)[rows]
    names, args = _names(trace, block, rows), joined("{", members.text(len(rows)), "}")
    trace.timeline.add(Chunk(types, names, block.time[rows], length, args=args, operation=operation[rows]))
    members.put_columns(trace.events, first)
    if own_columns:
        own_columns.put(trace.events, first)

    trace.keep("clocks", block.clock[rows])
    edges = np.flatnonzero(is_end | (what == _BEGIN) | (what == _ASYNC_BEGIN))
    trace.keep("edges", *(each[edges] for each in (stack, block.time, block.clock, row << 1 | ~is_end)))
    for rows, ids, is_last in flows:
        trace.keep("flows", row[rows], ids, np.array(is_last))
    for key in ("begin_ns", "end_ns"):
        rows, times = members.of(key)
        trace.keep(key, first + rows, integers(times))
    if len(rows := np.flatnonzero(what == _COUNTER)):
        value = counter_values(found, Event.DOUBLE_VALUE, Event.VALUE)[rows]
        trace.keep("counters", row[rows], track[rows], block.epoch[rows], value.view(np.int64))
    message = "an event is no slice, instant or counter; kept as `other`"
    trace.notices.add("not-modelled", message, count=int((what == _OTHER).sum()))
    message = "counter values that are attached to slices, such as thread CPU time, are not read"
    attached = np.isin(found.fields()[1], Event.ATTACHED_VALUES)
    trace.notices.add("attached-counters", message, count=int(attached.sum()))


def counter_values(found: Messages, double: int, whole: int) -> npt.NDArray[np.float64]:
    """Each message's value, which is in one of two fields."""
    doubles = found.number(double, FIXED64).view(np.float64)
    return np.where(found.has(double, FIXED64), doubles, found.number(whole))


def _types(trace: Trace, what: Ints, track: Ints, category: pa.DictionaryArray) -> Ints:
    texts = [*category.dictionary.to_pylist(), None]

    def type_code(what: int, track: int, category: int) -> int:
        phase = "b" if what == _ASYNC_BEGIN else None
        return trace.timeline.event_type(_KINDS[what], track, category=texts[category], phase=phase)

    return mapped(type_code, what, track, integers(category.indices, -1))


def _names(trace: Trace, block: Block, rows: Ints) -> pa.DictionaryArray:
    table = trace.tables[Interned.NAMES]
    entry, texts = table.of(block.epoch, block.messages, Event.NAME), table.texts
    if len(written := np.flatnonzero(block.messages.has(Event.NAME_TEXT, NESTED))):
        entry[written] = len(texts) + np.arange(len(written))
        texts = pa.concat_arrays([texts, block.messages.text(Event.NAME_TEXT).take(written)])
    return labels(entry[rows], texts)


def _categories(trace: Trace, block: Block) -> tuple[pa.DictionaryArray, pa.DictionaryArray]:
    """Each event's categories, joined with commas, and the columns that spanfold puts among them."""
    table, count = trace.tables[Interned.CATEGORIES], block.messages.rows
    owner, ids = block.messages.numbers(Event.CATEGORY)
    writer, written = block.messages.repeated(Event.CATEGORY_TEXT)
    entry, code = table.find(block.epoch[owner], ids), np.full(count, -1)
    code[owner] = entry
    owner = np.append(owner, writer)
    texts = pa.concat_arrays([repeated(table.texts, entry), written.text()])
    order = np.argsort(owner, kind="stable")
    category = joined_by_row(texts.take(order), owner[order], count, ",")
    return category.dictionary_encode(), labels(code, table.own)


def _operations(trace: Trace, legacy: Messages, category: pa.DictionaryArray, uuid: Ints) -> Ints:
    """What the old async events of one operation share, as a number that no track has."""
    pid = mapped(lambda each: trace.tracks.described(each).get("pid", 0), uuid)
    numbers = legacy.number(Legacy.ID) ^ legacy.number(Legacy.LOCAL_ID) ^ legacy.number(Legacy.GLOBAL_ID)
    scopes = _hashes(category), _hashes(legacy.text(Legacy.SCOPE).dictionary_encode())
    for scope in (*scopes, (pid + 1) * legacy.has(Legacy.LOCAL_ID)):
        numbers = numbers * _MIXER + scope
    return numbers & TIME_LIMIT - 1 | TIME_LIMIT


def _hashes(texts: pa.DictionaryArray) -> Ints:
    hashes = [xxhash.xxh3_64_intdigest((text or "").encode()) >> 1 for text in texts.dictionary.to_pylist()]
    return np.array([*hashes, 0], np.int64)[integers(texts.indices, -1)]
