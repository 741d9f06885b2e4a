"""Adds a block's track events to the timeline. Begins and ends are joined later, by `slices`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from spanfold.model.arrays import NULL, Ints, integers, labels, valid
from spanfold.model.columns import Kind
from spanfold.readers.binary.wire import FIXED64, NESTED, VARINT, Messages
from spanfold.readers.events.columns import TIME_LIMIT, mapped
from spanfold.readers.events.read_back import OwnColumns
from spanfold.readers.perfetto.interned import repeated, text_of
from spanfold.readers.perfetto.trace import Block, Trace
from spanfold.readers.perfetto.tracks import Place
from spanfold.support.perfetto_fields import Event, Interned, Legacy
from spanfold.timeline import Chunk, EventType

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
    what, legacy = found.number(Event.TYPE), Messages(found.nested(Event.LEGACY))
    by_phase = _BY_PHASE.take(legacy.number(Legacy.PHASE), mode="clip")
    what = np.where((what > 0) & (what <= _COUNTER), what, by_phase)
    uuid = np.where(found.has(Event.TRACK), found.number(Event.TRACK), block.default_track)
    track = trace.tracks.numbers(uuid)
    category, own = _categories(trace, block)
    members = trace.annotations.members(found, Event.ANNOTATION, block.epoch)
    args, columns = members.objects(count), members.columns(count)
    flows = [(*found.numbers(field, wire_type), is_last) for field, wire_type, is_last in _FLOW_FIELDS]

    # An end that says nothing is only a time, so it gets no row.
    is_end, is_async = (what == _END) | (what == _ASYNC_END), what >= _ASYNC_BEGIN
    kept = ~is_end | valid(args) | found.has(Event.NAME) | found.has(Event.NAME_TEXT, NESTED)
    for rows, _, _ in flows:
        kept[rows] = True
    row = np.where(kept, np.cumsum(kept) - 1 + trace.events.count, -1)
    stack, operation = track, np.full(count, NULL)
    if is_async.any():
        operation[is_async] = _operations(trace, legacy, category, uuid)[is_async]
        stack = np.where(is_async, operation, track)
        track[is_async] = trace.tracks.number(Place("async", None))
    rows = np.flatnonzero(kept)
    own_columns = OwnColumns(own.take(rows)) if trace.is_own else None
    if own_columns:
        operation[rows[own_columns.is_async]] = track[rows[own_columns.is_async]]
    length = np.clip(legacy.number(Legacy.DURATION_US), 0, TIME_LIMIT // 1000) * 1000
    first = trace.timeline.add(
        Chunk(
            _types(trace, what[rows], track[rows], category.take(rows), own_columns),
            _names(trace, block, rows),
            block.time[rows],
            np.where(what == _COMPLETE, length, NULL)[rows],
            args=args.take(rows),
            operation=operation[rows],
        )
    )
    trace.put_columns(row[rows], {name: column.take(rows) for name, column in columns.items()})
    if own_columns:
        own_columns.put(trace.events, first)

    trace.keep("clocks", block.clock[rows])
    edges = np.flatnonzero(is_end | (what == _BEGIN) | (what == _ASYNC_BEGIN))
    trace.keep("edges", *(each[edges] for each in (stack, block.time, block.clock, row << 1 | ~is_end)))
    for rows, ids, is_last in flows:
        trace.keep("flows", row[rows], ids, np.array(is_last))
    if {"begin_ns", "end_ns"} <= columns.keys():
        rows = np.flatnonzero(valid(columns["begin_ns"]) & valid(columns["end_ns"]))
        trace.keep("stated", row[rows], *(integers(columns[name])[rows] for name in ("begin_ns", "end_ns")))
    if len(rows := np.flatnonzero(what == _COUNTER)):
        double = found.number(Event.DOUBLE_VALUE, FIXED64).view(np.float64)
        value = np.where(found.has(Event.DOUBLE_VALUE, FIXED64), double, found.number(Event.VALUE))
        trace.keep("counters", row[rows], track[rows], block.epoch[rows], value[rows].view(np.int64))
    if unknown := int((what == _OTHER).sum()):
        trace.notices.add(
            "not-modelled", "an event is no slice, instant or counter; kept as `other`", count=unknown
        )
    if attached := int(np.isin(found.fields()[1], Event.ATTACHED_VALUES).sum()):
        message = "counter values that are attached to slices, such as thread CPU time, are not read"
        trace.notices.add("attached-counters", message, count=attached)


def _types(
    trace: Trace, what: Ints, track: Ints, category: pa.DictionaryArray, own_columns: OwnColumns | None
) -> Ints:
    texts, types = [*category.dictionary.to_pylist(), None], list[EventType]()

    def listed(what: int, track: int, category: int) -> int:
        types.append(
            EventType(_KINDS[what], track, texts[category], phase="b" if what == _ASYNC_BEGIN else None)
        )
        return len(types) - 1

    codes = mapped(listed, what, track, integers(category.indices, -1))
    if own_columns:
        return own_columns.types(trace.timeline, codes, types)
    return np.array(list(map(trace.events.type_code, types)), np.int32)[codes]


def _names(trace: Trace, block: Block, rows: Ints) -> pa.DictionaryArray:
    table = trace.tables[Interned.NAMES]
    entry, texts = table.of(block.epoch, block.messages, Event.NAME), table.texts
    if len(written := np.flatnonzero(block.messages.has(Event.NAME_TEXT, NESTED))):
        entry[written] = len(texts) + np.arange(len(written))
        texts = pa.concat_arrays([texts, text_of(block.messages, Event.NAME_TEXT).take(written)])
    return labels(entry[rows], texts)


def _categories(trace: Trace, block: Block) -> tuple[pa.DictionaryArray, pa.DictionaryArray]:
    """Each event's categories, joined with commas, and the columns that spanfold puts among them."""
    table, count = trace.tables[Interned.CATEGORIES], block.messages.rows
    (owner, ids), (writer, written) = (
        block.messages.numbers(Event.CATEGORY),
        block.messages.repeated(Event.CATEGORY_TEXT),
    )
    entry, code = table.find(block.epoch[owner], ids, np.ones(len(ids), np.bool_)), np.full(count, -1)
    code[owner] = entry
    own = labels(code, table.own)
    if not written.rows and (np.diff(owner) > 0).all():
        return labels(code, table.texts), own
    owner = np.append(owner, writer)
    texts = pa.concat_arrays([repeated(table.texts, entry), written.text()])
    counts = np.bincount(owner, minlength=count)
    bounds = np.append(0, np.cumsum(counts)).astype(np.int32)
    lists = pa.ListArray.from_arrays(
        bounds, texts.take(np.argsort(owner, kind="stable")), mask=pa.array(counts == 0)
    )
    return pc.binary_join(lists, ",").dictionary_encode(), own


def _operations(trace: Trace, legacy: Messages, category: pa.DictionaryArray, uuid: Ints) -> Ints:
    """What the old async events of one operation share, as a number that no track has."""
    pid = mapped(lambda each: trace.tracks.described(each).get("pid", 0), uuid)
    numbers = legacy.number(Legacy.ID) ^ legacy.number(Legacy.LOCAL_ID) ^ legacy.number(Legacy.GLOBAL_ID)
    scopes = _hashes(category), _hashes(text_of(legacy, Legacy.SCOPE).dictionary_encode())
    for scope in (*scopes, (pid + 1) * legacy.has(Legacy.LOCAL_ID)):
        numbers = numbers * _MIXER + scope
    return numbers & TIME_LIMIT - 1 | TIME_LIMIT


def _hashes(texts: pa.DictionaryArray) -> Ints:
    hashes = [xxhash.xxh3_64_intdigest((text or "").encode()) >> 1 for text in texts.dictionary.to_pylist()]
    return np.array([*hashes, 0], np.int64)[integers(texts.indices, -1)]
