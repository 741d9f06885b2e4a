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
from spanfold.writers.perfetto.annotations import Strings, annotate
from spanfold.writers.perfetto.tracks import Tracks
from spanfold.writers.slices.arrows import Arrows, Ends
from spanfold.writers.slices.details import combinations, details_of, is_drawn, marks
from spanfold.writers.wire import nested, number

# Perfetto asks for packets under 512 KB, and deflate may add a little to data that it cannot shrink.
CHUNK_BYTES = 480_000
_LEVEL = 2
_IS_JSON = nested(OWN, "")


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


class Encoded(NamedTuple):
    data: bytes
    counters_without_numbers: int


def encode(placed: Placed, tracks: Tracks, arrows: Arrows) -> Encoded:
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
    kind = np.concatenate([np.full(len(ending), Event.END), kinds, np.full(len(values), Event.COUNTER)])[
        order
    ]
    uuid = np.concatenate([placed.uuid[ending], placed.uuid[opening], sample_uuids])[order]
    row = np.concatenate([rows[ending], rows[opening], sample_rows])[order]
    undrawn = int(np.setdiff1d(np.flatnonzero(is_any(batch["kind"], "counter")), sample_rows).size)
    if not count:
        return Encoded(b"", undrawn)

    shown = details_of(batch)
    annotations = annotate(args, shown)
    details = _with_flows(annotations.encoded, arrows.of(batch))
    opens = (kind == Event.BEGIN) | (kind == Event.INSTANT)
    details = details.take(pa.array(row, mask=~opens))
    usual = int(np.bincount(placed.uuid).argmax()) if len(rows) else int(uuid[0])
    event = wire.numbers(Event.TYPE, kind) + wire.only(uuid != usual, wire.numbers(Event.TRACK, uuid))
    categories, category_entries = _categories(
        batch["category"], None if is_drawn(batch) else marks(batch, shown)
    )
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

    tables = {
        Interned.CATEGORIES: category_entries,
        Interned.NAMES: _field(Interned.TEXT, batch["name"].dictionary),
        Interned.ANNOTATION_NAMES: _field(Interned.TEXT, pa.array(annotations.names, pa.string())),
        Interned.ANNOTATION_STRINGS: _strings(annotations.strings),
    }
    preamble = [
        *placed.descriptors,
        *descriptors,
        _opening(sequence, int(time[0]), usual),
        *_interned(sequence, tables),
    ]
    events = pc.binary_join_element_wise(heads, details, b"", null_handling="replace")
    return Encoded(compressed(pa.array(preamble, pa.binary())) + compressed(events), undrawn)


def _with_flows(details: pa.BinaryArray, ends: Ends) -> pa.BinaryArray:
    """An arrow's id is on both of its slices in the same way, so that none is lost when clocks disagree."""
    if not len(ends.row):
        return details
    flows = wire.assemble(wire.fixed(Event.FLOW, ends.arrow), len(ends.row))
    return pc.binary_join_element_wise(details, wire.gather(flows, ends.row, len(details)), b"")


def _categories(names: pa.DictionaryArray, own: pa.DictionaryArray | None) -> tuple[Ints, pa.BinaryArray]:
    """Each row's entry, and the entries. Rows share one only if they share a mark, which it then carries."""
    if own is None:
        return integers(names.indices, -1), _field(Interned.TEXT, names.dictionary)
    codes, example = combinations(names, own)
    text, mark = (column.take(example).cast(pa.string()) for column in (names, own))
    return codes, pc.binary_join_element_wise(
        _field(Interned.TEXT, text).fill_null(b""), _field(OWN, mark), b""
    )


def _strings(strings: Strings) -> pa.BinaryArray:
    flags = pc.if_else(strings.is_json, _IS_JSON, b"")
    return pc.binary_join_element_wise(_field(Interned.TEXT, strings.texts), flags, b"")


def _field(field: int, texts: pa.StringArray) -> pa.BinaryArray:
    heads = wire.assemble(wire.numbers(field, np.diff(offsets(texts)), wire.NESTED), len(texts))
    return pc.binary_join_element_wise(heads, texts.cast(pa.binary()), b"")


def _opening(sequence: bytes, time: int, track: int) -> bytes:
    """Clears the sequence's state, and makes its timestamps steps from `time`."""
    now = number(Clock.TIMESTAMP, time)
    clocks = nested(Clock.CLOCKS, number(Clock.ID, Clock.BOOT), now) + nested(
        Clock.CLOCKS, number(Clock.ID, Clock.OF_SEQUENCE), now, number(Clock.INCREMENTAL, 1)
    )
    defaults = number(Defaults.CLOCK, Clock.OF_SEQUENCE) + nested(
        Defaults.EVENT, number(Defaults.TRACK, track)
    )
    state = number(Packet.FLAGS, Packet.STATE_CLEARED) + nested(Packet.DEFAULTS, defaults)
    return nested(TRACE_PACKET, sequence, state, nested(Packet.CLOCK_SNAPSHOT, clocks))


def _interned(sequence: bytes, tables: dict[int, pa.BinaryArray]) -> Iterator[bytes]:
    for table, contents in tables.items():
        count, lengths = len(contents), np.diff(offsets(contents))
        heads = wire.wrapped(table, wire.numbers(Interned.ID, np.arange(1, count + 1)), count, lengths)
        entries = pc.binary_join_element_wise(wire.assemble(heads, count), contents, b"")
        for part in _chunks(entries, CHUNK_BYTES - 100):
            yield nested(TRACE_PACKET, sequence, nested(Packet.INTERNED, bytes(part)))


def _chunks(values: pa.BinaryArray, size: int) -> Iterator[memoryview]:
    """Runs of whole values, each within `size` bytes unless one value is larger."""
    bounds, first = offsets(values), 0
    while first < len(values):
        last = max(
            first + 1,
            int(np.searchsorted(bounds, np.int32(min(int(bounds[first]) + size, bounds[-1])), "right")) - 1,
        )
        yield joined_bytes(values[first:last])
        first = last


def compressed(packets: pa.BinaryArray) -> bytes:
    chunks = (isal_zlib.compress(chunk, _LEVEL) for chunk in _chunks(packets, CHUNK_BYTES))
    return b"".join(nested(TRACE_PACKET, nested(Packet.COMPRESSED, chunk)) for chunk in chunks)
