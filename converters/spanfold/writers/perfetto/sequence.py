"""Encodes one batch as a packet sequence of its own, with its own interned texts and delta clock."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from isal import isal_zlib

from spanfold.model.arrays import INT64_MAX, Ints, integers, is_any, joined_bytes, offsets
from spanfold.model.members import members
from spanfold.support.perfetto_fields import OWN, TRACE_PACKET, Clock, Defaults, Event, Interned, Packet
from spanfold.writers import wire
from spanfold.writers.perfetto import counters
from spanfold.writers.perfetto.annotations import annotate
from spanfold.writers.perfetto.tracks import Tracks
from spanfold.writers.slices.arrows import Arrows, Ends
from spanfold.writers.slices.details import combinations, details_of, is_drawn, marks
from spanfold.writers.wire import nested, number

# Perfetto asks for packets under 512 KB, and deflate may add a little to data that it cannot shrink.
CHUNK_BYTES = 480_000
_LEVEL = 2


class Placed(NamedTuple):
    """A batch with each row's place among the tracks and start, and its slices in the order to begin them."""

    sequence: int
    batch: pa.RecordBatch
    place: Ints
    start: Ints
    slices: Ints
    end: Ints
    uuid: Ints
    descriptors: list[bytes]


def encode(placed: Placed, tracks: Tracks, arrows: Arrows) -> tuple[bytes, int]:
    """The sequence, and the number of counter records that have no number to draw."""
    batch, rows = placed.batch, placed.slices
    start, end = placed.start[rows], placed.end
    is_span = is_any(batch["kind"], "span")[rows]
    args = members(batch["args"])
    sample_rows, sample_uuids, values, descriptors = counters.samples(batch, args, placed.place, tracks)

    # At one time, ends come before begins, but an empty slice ends directly after it begins.
    empty = is_span & (end == start)
    ending = np.flatnonzero(is_span & ~empty & (end != INT64_MAX))
    opening = np.repeat(np.arange(len(rows)), 1 + empty)
    kinds = np.where(is_span, Event.BEGIN, Event.INSTANT)[opening]
    kinds[np.cumsum(1 + empty)[empty] - 1] = Event.END
    time = np.concatenate([end[ending], start[opening], placed.start[sample_rows]])
    order = np.argsort(time, kind="stable")
    time, count = time[order], len(time)
    kinds = np.concatenate([np.full(len(ending), Event.END), kinds, np.full(len(values), Event.COUNTER)])
    kind = kinds[order]
    uuid = np.concatenate([placed.uuid[ending], placed.uuid[opening], sample_uuids])[order]
    row = np.concatenate([rows[ending], rows[opening], sample_rows])[order]
    undrawn = int(np.setdiff1d(np.flatnonzero(is_any(batch["kind"], "counter")), sample_rows).size)
    if not count:
        return b"", undrawn

    shown = details_of(batch)
    annotations, tables = annotate(args, shown)
    opens = (kind == Event.BEGIN) | (kind == Event.INSTANT)
    details = _with_flows(annotations, arrows.of(batch)).take(pa.array(row, mask=~opens))
    usual = int(np.bincount(placed.uuid).argmax()) if len(rows) else int(uuid[0])
    event = wire.numbers(Event.TYPE, kind) + wire.only(uuid != usual, wire.numbers(Event.TRACK, uuid))
    categories, entries = _categories(batch["category"], None if is_drawn(batch) else marks(batch, shown))
    for field, codes in ((Event.CATEGORY, categories), (Event.NAME, integers(batch["name"].indices, -1))):
        interned = (codes[row] + 1) * opens
        event += wire.only(interned > 0, wire.numbers(field, interned))
    if len(values):
        value = np.concatenate([np.zeros(count - len(values)), values])[order]
        event += wire.only(kind == Event.COUNTER, wire.fixed(Event.DOUBLE_VALUE, value))
    sequence, more = number(Packet.SEQUENCE, placed.sequence), np.diff(offsets(details))
    packet = wire.numbers(Packet.TIMESTAMP, np.diff(time, prepend=time[0])) + wire.literal(sequence)
    packet += wire.wrapped(Packet.EVENT, event, count, more)
    heads = wire.assemble(wire.wrapped(TRACE_PACKET, packet, count, more), count)

    names = wire.messages(Interned.TEXT, [], batch["name"].dictionary)
    tables = {Interned.CATEGORIES: entries, Interned.NAMES: names} | tables
    state = [_opening(sequence, int(time[0]), usual), *_interned(sequence, tables)]
    preamble = pa.array([*placed.descriptors, *descriptors, *state], pa.binary())
    events = pc.binary_join_element_wise(heads, details, b"", null_handling="replace")
    return compressed(preamble) + compressed(events), undrawn


def _with_flows(details: pa.BinaryArray, ends: Ends) -> pa.BinaryArray:
    """An arrow's id is on both of its slices in the same way, so that none is lost when clocks disagree."""
    if not len(ends.row):
        return details
    flows = wire.assemble(wire.fixed(Event.FLOW, ends.arrow), len(ends.row))
    return wire.joined(details, wire.gather(flows, ends.row, len(details)))


def _categories(names: pa.DictionaryArray, own: pa.DictionaryArray | None) -> tuple[Ints, pa.BinaryArray]:
    """Each row's entry, and the entries. Rows share one only if they share a mark, which it then carries."""
    if own is None:
        return integers(names.indices, -1), wire.messages(Interned.TEXT, [], names.dictionary)
    codes, example = combinations(names, own)
    text, mark = (column.take(example).cast(pa.string()) for column in (names, own))
    named = wire.messages(Interned.TEXT, [], text).fill_null(b"")
    return codes, wire.joined(named, wire.messages(OWN, [], mark))


def _opening(sequence: bytes, time: int, track: int) -> bytes:
    """Clears the sequence's state, and makes its timestamps steps from `time`."""
    now = number(Clock.TIMESTAMP, time)
    boot = nested(Clock.CLOCKS, number(Clock.ID, Clock.BOOT), now)
    own = nested(Clock.CLOCKS, number(Clock.ID, Clock.OF_SEQUENCE), now, number(Clock.INCREMENTAL, 1))
    event = nested(Defaults.EVENT, number(Defaults.TRACK, track))
    defaults = nested(Packet.DEFAULTS, number(Defaults.CLOCK, Clock.OF_SEQUENCE), event)
    cleared = number(Packet.FLAGS, Packet.STATE_CLEARED)
    return nested(TRACE_PACKET, sequence, cleared, defaults, nested(Packet.CLOCK_SNAPSHOT, boot, own))


def _interned(sequence: bytes, tables: dict[int, pa.BinaryArray]) -> Iterator[bytes]:
    for table, contents in tables.items():
        entries = wire.messages(table, wire.numbers(Interned.ID, np.arange(1, len(contents) + 1)), contents)
        for part in _chunks(entries, CHUNK_BYTES - 100):
            yield nested(TRACE_PACKET, sequence, nested(Packet.INTERNED, part))


def _chunks(values: pa.BinaryArray, size: int) -> Iterator[memoryview]:
    """Runs of whole values, each within `size` bytes unless one value is larger."""
    bounds, first = offsets(values), 0
    while first < len(values):
        limit = np.int32(min(int(bounds[first]) + size, bounds[-1]))
        last = max(first + 1, int(np.searchsorted(bounds, limit, "right")) - 1)
        yield joined_bytes(values[first:last])
        first = last


def compressed(packets: pa.BinaryArray) -> bytes:
    chunks = (isal_zlib.compress(chunk, _LEVEL) for chunk in _chunks(packets, CHUNK_BYTES))
    return b"".join(nested(TRACE_PACKET, nested(Packet.COMPRESSED, chunk)) for chunk in chunks)
