"""The ETDump FlatBuffer: a block of events for each load and each inference, in order of their ends."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import NULL, Ints, Mask, combined, decoded, first_rows, integers
from spanfold.model.nesting import Nester, nesting_order
from spanfold.model.profile import Profile
from spanfold.model.tree import TreeBuilder
from spanfold.readers.binary.flatbuffer import FlatBuffer, LayoutError
from spanfold.readers.estimate.units import time_scale
from spanfold.readers.executorch import MAGIC
from spanfold.readers.executorch.events import DELEGATE_CALL, PRODUCER, RUN, event, qnn_unit
from spanfold.readers.input import Input, Options
from spanfold.readers.text.numbers import US

_WRAP = 1 << 32


class _Events(NamedTuple):
    block: Ints
    name: pa.DictionaryArray
    is_delegated: Mask
    start: Ints
    end: Ints


def read(source: Input, options: Options) -> Profile:
    builder = TreeBuilder(source.name)
    tick_ns = time_scale(options.unit or "ns")
    if not tick_ns and options.unit != "cycles":
        raise source.error(f"--unit is {options.unit!r}; give ns, us, ms, s or cycles")
    if not options.unit:
        cause = "an ETDump states no unit, so its ticks were read as nanoseconds, as on Linux and Android"
        builder.notices.add("etdump-unit", f"{cause}; give --unit ns, or --unit cycles for a microcontroller")
    data = source.whole()
    if data[4:8] == MAGIC:
        data = bytes(4) + data
    try:
        if 4 + int.from_bytes(data[:4], "little") > len(data):
            raise LayoutError("it is shorter than it says")
        events = _events(FlatBuffer(data))
        if not len(events.start):
            raise source.error("this ETDump has no profile events; build the runtime with its event tracer")
        _add(events, builder, tick_ns)
    except LayoutError as error:
        raise source.error(f"the ETDump is cut short or damaged ({error}); copy it again") from error
    return builder.finish(source.source_id, PRODUCER, "etdump")


def _events(buffer: FlatBuffer) -> _Events:
    block, listed = buffer.tables(buffer.tables(buffer.root, 1)[1], 3)
    tables = buffer.children(listed, 0)  # none for an allocation or a debug value
    block, tables = block[tables > 0], tables[tables > 0]
    own, delegated = decoded(buffer.strings(tables, 0)), decoded(buffer.strings(tables, 4))
    number = buffer.scalars(tables, 3, "<i4")
    numbered = pc.utf8_replace_slice(pa.array(number).cast(pa.large_string()), 0, 0, "delegate op ")
    is_delegated = pc.equal(own, "")
    name = pc.if_else(is_delegated, pc.if_else(pc.equal(delegated, ""), numbered, delegated), own)
    start, end = buffer.scalars(tables, 6, "<i8"), buffer.scalars(tables, 7, "<i8")
    return _Events(block, name.dictionary_encode(), is_delegated.to_numpy(False), start, end)


def _add(events: _Events, builder: TreeBuilder, tick_ns: int | None) -> None:
    block, name, is_delegated, start, end = events
    code, names = integers(name.indices), name.dictionary.to_pylist()
    is_call, is_run = (np.array([each == wanted for each in names])[code] for wanted in (DELEGATE_CALL, RUN))
    unit = np.array([qnn_unit(each) for each in names])[code]
    # A delegate's event belongs to the next call. One outside that call is a value, or on a device's clock.
    calls = np.append(np.flatnonzero(is_call), len(code) - 1)
    call = calls[np.searchsorted(calls, np.arange(len(code)))]
    length = end - start
    if np.all(end[~is_delegated] < _WRAP):  # a microcontroller's counter has 32 bits
        laps = np.zeros(len(code), np.int64)
        laps[np.flatnonzero(~is_delegated)[1:]] = np.diff(end[~is_delegated]) < -_WRAP // 2
        if wraps := int(max(laps.sum(), np.any(length < 0))):
            builder.notices.add(
                "etdump-wrap", "its ticks go back, as a 32-bit counter's do; mended", count=wraps
            )
            length[length < 0] += _WRAP
            unwrapped = end + np.cumsum(laps) * _WRAP - length
            start = np.where(is_delegated, unwrapped[call] + (start - start[call]) % _WRAP, unwrapped)
    if np.any((length < 0) | (np.maximum(np.abs(start), length) > 2**62 // (tick_ns or 1))):
        raise LayoutError("an event ends before it starts, or its times are too large")
    is_total = is_delegated & ((unit != "") | (start < start[call]) | (start > start[call] + length[call]))

    parent = np.full(len(code), -1)
    # Of two equal spans, the one that was written later is the outer.
    spans = np.flatnonzero(~is_total)[::-1]
    if len(spans := spans[nesting_order(start[spans], length[spans])]):
        is_range = np.array([each.startswith("ETVK_") for each in names])[code]
        encloses = (~is_delegated | is_range)[spans]
        above, _ = Nester().feed(block[spans], start[spans], (start + length)[spans], encloses, encloses)
        parent[spans] = np.append(spans, -1)[above]

    like = combined(
        code, is_delegated.astype(np.int64), is_total.astype(np.int64), length * (unit == "count")
    )
    likes = [event(names[code[row]], is_delegated[row]) for row in first_rows(like)]
    host = builder.track(PRODUCER, "runtime")
    for node, row in zip(likes, first_rows(like), strict=True):
        if is_total[row]:
            node.basis, node.calls, node.track = "device", 1, builder.track("delegates", "operators")
            node.args = {"count": int(length[row])} if unit[row] == "count" else None
    runs = np.unique(block[is_run])
    in_ticks = {"duration_ns": length * tick_ns} if tick_ns else {"cycles": length}
    figures = {
        "step": np.where(np.isin(block, runs), np.searchsorted(runs, block), NULL),
        "start_ns" if tick_ns else "start_cycle": np.where(is_total, NULL, start * (tick_ns or 1)),
    }
    for column, own_unit, value in (
        ("duration_ns", np.isin(unit, ("", "us")), np.where(unit == "us", length * US, length)),
        ("cycles", unit == "cycles", length),
        ("bytes", unit == "bytes", length),
    ):
        figures[column] = np.where(is_total, np.where(own_unit, value, NULL), in_ticks.get(column, NULL))
    places = [f"block {each}" for each in block[parent < 0].tolist()]
    builder.add_rows(likes, like, parent, host, places, **figures)
