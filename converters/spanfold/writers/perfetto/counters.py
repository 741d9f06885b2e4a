"""The counter samples in a batch: each number of a counter record, and the totals of memory events."""

from typing import Any, NamedTuple

import msgspec
import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import Ints, Mask, bounds_of, integers, is_any, is_true, labels, nullable, valid
from spanfold.model.members import Members, doubles, unquoted
from spanfold.writers.perfetto.tracks import Tracks
from spanfold.writers.slices.details import combinations

# PyTorch's numbers for kinds of device.
_DEVICES = {"0": "CPU", "1": "GPU", "6": "GPU", "12": "XPU", "13": "MPS", "19": "MTIA"}
_DEVICE_KEYS = ("Device Type", "Device Id")
_TOTALS = {"Total Allocated": "allocated", "Total Reserved": "reserved"}
_NUMBER = r"(?i)^-?(\d+(\.\d+)?(e[-+]?\d+)?|nan|inf|infinity)$"


class Samples(NamedTuple):
    row: Ints
    uuid: Ints
    value: npt.NDArray[np.float64]
    descriptors: list[bytes]


def samples(batch: pa.RecordBatch, args: Members, place: Ints, tracks: Tracks) -> Samples:
    is_counter = is_any(batch["kind"], "counter")
    rows = np.flatnonzero(is_counter | is_any(batch["role"], "memory"))
    if not len(rows):
        return Samples(rows, rows, np.empty(0), [])
    # Only an object has members here.
    counts = np.diff(args.bounds)[rows] * is_true(pc.starts_with(batch["args"], "{"))[rows]
    row, firsts = np.repeat(rows, counts), bounds_of(counts)
    member = np.repeat(args.bounds[rows] - firsts[:-1], counts) + np.arange(firsts[-1])
    keys = args.keys.dictionary_encode()
    keys = labels(integers(keys.indices)[args.entry[member]], unquoted(keys.dictionary))
    wanted = is_counter[row] | is_any(keys, *_TOTALS, *_DEVICE_KEYS)
    row, keys = row[wanted], keys.filter(wanted)
    texts = pc.ascii_trim(args.texts(member[wanted]), '" \t\r\n')
    device = [_of_rows(texts, row, is_any(keys, key), batch.num_rows) for key in _DEVICE_KEYS]

    # A counter with no members has one series, in `value`.
    drawn = np.flatnonzero(is_counter[row] | is_any(keys, *_TOTALS))
    single = rows[is_counter[rows] & (counts == 0)]
    truth = pc.index_in(texts := texts.take(drawn), pa.array(["false", "true"])).cast(pa.float64())
    value = pa.concat_arrays([pc.coalesce(doubles(texts, _NUMBER), truth), batch["value"].take(single)])
    row = np.append(row[drawn], single)[valid(value)]
    key = keys.take(nullable(np.append(drawn, np.full(len(single), -1))[valid(value)], -1))

    of_row = (nullable(place), nullable(is_counter.astype(np.int8)), batch["name"], batch["extra"], *device)
    series = [key, *(column.take(row) for column in of_row)]
    codes, example = combinations(*series)
    found = [
        tracks.counter(track, _title(key, *rest[:2]) if counts else _memory_title(key, *rest[2:]), not counts)
        for key, track, counts, *rest in zip(
            *(each.take(example).to_pylist() for each in series), strict=True
        )
    ]
    uuid = np.array([uuid for uuid, _ in found], np.int64)[codes]
    return Samples(row, uuid, value.drop_null().to_numpy(), list(dict(found).values()))


def _of_rows(texts: pa.StringArray, row: Ints, wanted: Mask, rows: int) -> pa.DictionaryArray:
    member = np.full(rows, -1)
    member[row[wanted]] = np.flatnonzero(wanted)
    return labels(member, texts)


def _title(key: str | None, name: str | None, extra: str | None) -> str:
    try:
        ids = msgspec.json.decode(extra or "{}", type=dict[str, Any])
    except msgspec.ValidationError:  # a number of thousands of digits
        ids = {}
    parts = (name, ids.get("id", ids.get("id2")), key)
    return " ".join(str(part) for part in parts if part is not None).strip()


def _memory_title(key: str, kind: str | None, index: str | None) -> str:
    name = _DEVICES.get(kind, f"device type {kind}") if kind else "device"
    numbered = kind not in (None, "0") and index is not None and index.isdecimal()
    return f"{name}{f' {index}' * numbered} memory {_TOTALS[key]}"
