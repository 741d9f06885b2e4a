"""Each device's peak of memory, and the operators that held it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from spanfold.analysis.database import Database
from spanfold.analysis.names import NO_OPERATOR
from spanfold.analysis.tables import Table
from spanfold.analysis.why import arguments, tables
from spanfold.errors import warn
from spanfold.model.arrays import NULL, Ints, integers, is_any
from spanfold.model.profile import scan
from spanfold.support.figures import amount, size
from spanfold.trees.labels import Labels, classes
from spanfold.trees.loading import Rows
from spanfold.trees.records import Floats, Records, by_source
from spanfold.trees.walks import nearest

BEFORE, NOT_KNOWN = "(before the recording)", "(not known)"

_PEAK = ("peak", "reserved", "peak_ns", "peak_after_ns", "step")
SCHEMA = pa.schema([*tables.PLACE, *tables.ENTRY, *((name, pa.int64()) for name in _PEAK)])
OVER_TIME = pa.schema(
    [*tables.PLACE, *((name, pa.int64()) for name in ("start_ns", "allocated", "reserved"))]
)

_COLUMNS = ("parent_id", "relation", "name", "op", "start_ns", "step")
_ROWS = Rows(lambda batch: is_any(batch["kind"], "span") | is_any(batch["role"], "memory"), ("kind", "role"))
# These only allocate, for the operator that calls them.
_ALLOCATORS = ("aten::empty", "aten::new_empty", "aten::resize_")
_DEVICE_TYPES = {0: "CPU", 1: "GPU", 6: "GPU", 9: "TPU", 12: "XPU", 13: "MPS", 19: "MTIA"}
_NUMBERS = ("Total Allocated", "Total Reserved", "Bytes", "Addr", "Device Type", "Device Id")
_ARGS = pa.schema([*((name, pa.float64()) for name in _NUMBERS), ("tf_op", pa.string())])
_EXACT = 2.0**53
_MOST_POINTS = 1000
_PEAKS_NOTED = 8


class Memory(NamedTuple):
    """`holders` divides each device's peak among the operators that allocated it, the highest peak first."""

    holders: pa.Table
    over_time: pa.Table


class _Events(NamedTuple):
    """One device's allocations and releases, in time order. A release has a negative `change`."""

    rows: Ints
    allocated: Floats
    reserved: Floats
    address: Floats
    change: Floats
    # XLA names the operator in the event.
    operator: Labels


def memory(database: Database) -> Memory:
    holders: list[dict[str, Any]] = []
    over_time = [OVER_TIME.empty_table()]
    has_events = any(is_any(batch["role"], "memory").any() for batch in scan(database.profile, ["role"]))
    for records in by_source(database.profile, _COLUMNS, _ROWS) if has_events else ():
        for device, events in _by_device(records):
            place, points = tables.place(records, events.rows[0], device), _points(records, events)
            holders += [place | {"unit": "bytes"} | row for row in _holders(records, events, device)]
            repeated = {key: pa.repeat(value, len(points["start_ns"])) for key, value in place.items()}
            over_time.append(pa.table(repeated | points).cast(OVER_TIME))
    holders.sort(key=lambda row: (row["device"] == "CPU", -row["peak"]))
    return Memory(pa.Table.from_pylist(holders, SCHEMA), pa.concat_tables(over_time))


def _by_device(records: Records) -> Iterator[tuple[str, _Events]]:
    start = records.numbers("start_ns")
    rows = np.flatnonzero(records.role.among("memory") & (start != NULL))
    rows = rows[np.argsort(start[rows], kind="stable")]
    if not len(rows):
        return
    args = records.args(rows)
    fields = arguments.columns(args, _ARGS)
    allocated, reserved, change, address, kind, number = (fields[name].to_numpy() for name in _NUMBERS)
    if (np.abs(address) >= _EXACT).any():  # as with Intel's devices, and tagged pointers on Arm
        address = np.where(np.isnan(address), np.nan, arguments.texts(args, "Addr").codes)
    named = fields["tf_op"].combine_chunks().dictionary_encode()
    texts = (None if each in ("", "(null)") else each for each in named.dictionary.to_pylist())
    operator = Labels.of(integers(named.indices, -1), [*texts, None])
    known = np.flatnonzero(allocated >= 0)
    if len(known) < len(rows):
        warn(f"left out {len(rows) - len(known):,} memory events that have no 'Total Allocated' of 0 or more")
    codes, indices = (
        np.nan_to_num(each[known], nan=-1).clip(-1, 1 << 20).astype(np.int64) for each in (kind, number)
    )
    device, example = classes(codes + 1, indices + 1)
    for each in np.lexsort((indices[example], codes[example])).tolist():
        ours, code, index = known[device == each], int(codes[example[each]]), int(indices[example[each]])
        name = _DEVICE_TYPES.get(code, "device") + (f" {index}" if index >= 0 else "")
        yield (
            name,
            _Events(
                rows[ours], allocated[ours], reserved[ours], address[ours], change[ours], operator.take(ours)
            ),
        )


def _holders(records: Records, events: _Events, device: str) -> list[dict[str, Any]]:
    """A block is held at the peak if the last event at its address, up to then, allocated it.

    Of +8 at A, +4 at B, -8 at A and +16 at C, with 100 allocated before, the peak is 120: B, C and the 100.
    """
    top = int(events.allocated.argmax())
    peak, start = int(events.allocated[top]), records.numbers("start_ns")
    last = top - np.unique(events.address[top::-1], return_index=True)[1]
    held = last[(events.change[last] > 0) & ~np.isnan(events.address[last])]
    holder = _operators(records, events.rows[held])
    holder = holder.replace(~holder.present, events.operator.take(held))
    sizes, blocks = np.bincount(holder.codes, events.change[held]), np.bincount(holder.codes)
    rows: list[dict[str, Any]] = [
        {"name": holder.texts[code] or NO_OPERATOR, "total": int(sizes[code]), "calls": int(blocks[code])}
        for code in np.flatnonzero(blocks).tolist()
    ]
    if (rest := peak - int(sizes.sum())) < 0:
        warn(f"{device}: some releases of memory were not recorded, so what held the peak is not known")
        rows = [{"name": NOT_KNOWN, "total": peak}]
    elif rest:
        told = not np.isnan(events.address + events.change).any()
        rows.append({"name": BEFORE if told else NOT_KNOWN, "total": rest})
    when = int(start[events.rows[top]])
    figures = {
        "peak": peak,
        "reserved": int(np.nan_to_num(events.reserved).max()) or None,
        "peak_ns": when,
        "peak_after_ns": when - int(start[start != NULL].min()),
        "step": tables.optional(records.numbers("step")[events.rows[top]]),
    }
    rows.sort(key=lambda row: -row["total"])
    return [row | figures | {"share": row["total"] / peak if peak else None} for row in rows]


def _operators(records: Records, rows: Ints) -> Labels:
    """The innermost operator around each row that does more than allocate, or else the innermost."""
    name, op = records.labels("name"), records.labels("op")
    is_operator = records.role.among("operator") | (op.present & records.span)
    allocates = name.where(lambda text: text.startswith(_ALLOCATORS))
    telling = nearest(records.parent, is_operator & ~allocates)[rows]
    owner = np.where(telling >= 0, telling, nearest(records.parent, is_operator)[rows])
    return name.replace(op.present, op).take(owner)


def _points(records: Records, events: _Events) -> dict[str, Any]:
    """The lowest and the highest point of each short run of events, so that no peak is lost."""
    count = len(events.rows)
    run = -(-count * 2 // _MOST_POINTS)
    runs = np.pad(events.allocated, (0, -count % run), "edge").reshape(-1, run)
    first = np.arange(0, count, run)
    kept = np.union1d(first + runs.argmin(axis=1), first + runs.argmax(axis=1))
    return {
        "start_ns": records.numbers("start_ns")[events.rows[kept]],
        "allocated": events.allocated[kept],
        "reserved": pa.array(events.reserved[kept], mask=np.isnan(events.reserved[kept])),
    }


def _notes(database: Database) -> Iterator[str]:
    peaks = {(row["source_id"], row["device"]): row for row in database.once(memory).holders.to_pylist()}
    ranked = len({row["rank"] for row in peaks.values()}) > 1
    for row in list(peaks.values())[:_PEAKS_NOTED]:
        device = f"Rank {row['rank']}, {row['device']}" if ranked else row["device"]
        step = "" if row["step"] is None else f" in step {row['step']},"
        reserved = f" It reserved up to {size(row['reserved'])}." if row["reserved"] else ""
        when = f"{amount(row['peak_after_ns'])} into the recording"
        yield f"{device} peaked at {size(row['peak'])} allocated,{step} {when}.{reserved}"
    if len(peaks) > _PEAKS_NOTED:
        yield f"--format csv has the peaks of {len(peaks) - _PEAKS_NOTED:,} more."


TABLE = Table(
    "Memory held at each device's peak, by the operator that allocated it",
    {
        "rank": ("rank", "place"),
        "device": ("device", "place"),
        "total": ("held", "size"),
        "share": ("share", "share"),
        "calls": ("blocks", "count"),
    },
    "the profile has no memory events; record them with torch.profiler.profile(profile_memory=True)",
    notes=_notes,
    make=lambda database: database.once(memory).holders,
)
