"""Gives allocations and releases the args that the role `memory` promises."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import NULL, Ints, combined, integers, is_any, nullable
from spanfold.readers.events.columns import json_members, json_objects
from spanfold.readers.xplane.plane import Events, number_in
from spanfold.timeline import TimelineBuilder

# PyTorch's numbers for kinds of device.
_CPU, _GPU, _XLA = 0, 1, 9
_KEYS = ("Total Allocated", "Total Reserved", "Device Type", "Device Id", "Addr", "Bytes")
# The args of one such event are about 500 bytes, and are copied several times as they are rewritten.
_BATCH_ROWS = 4096


class Memory:
    def __init__(self, timeline: TimelineBuilder) -> None:
        self._events, self._allocators = timeline.events, dict[str, int]()
        # A column for each event: its row, its allocator, and the value of each of `_KEYS`.
        self._noted: list[Ints] = []

    def note(self, events: Events, first_row: int, name: pa.DictionaryArray, code: Ints) -> None:
        is_memory = self._events.where(lambda each: each.role == "memory")[code]
        if not is_memory.any():
            return
        allocator, size = events.text("allocator_name"), events.number("allocation_bytes")
        numbers = self._allocators
        known = [numbers.setdefault(each, len(numbers)) for each in allocator.dictionary.to_pylist()]
        gpu, tpu = number_in(allocator, "^GPU_(?:collectivememory_)?"), events.number("index_on_host")
        columns = [
            np.arange(len(size)) + first_row,
            np.array([*known, -1])[integers(allocator.indices, -1)],
            *map(events.number, ("bytes_allocated", "bytes_reserved")),
            np.select([gpu != NULL, tpu != NULL], [_GPU, _XLA], _CPU),
            np.select([gpu != NULL, tpu != NULL], [gpu, tpu], -1),
            events.number("addr"),
            np.where(is_any(name, "MemoryDeallocation") & (size != NULL), -size, size),
        ]
        self._noted.append(np.stack(columns)[:, is_memory])

    def add(self) -> None:
        if not self._noted:
            return
        noted = np.concatenate(self._noted, axis=1)
        rows, allocator, *values = noted[:, np.argsort(self._events.start[noted[0]], kind="stable")]
        device = combined(values[2], values[3])
        values[:2] = (_of_devices(total, device, combined(device, allocator)) for total in values[:2])
        for part in (slice(first, first + _BATCH_ROWS) for first in range(0, len(rows), _BATCH_ROWS)):
            columns = {key: nullable(each[part]) for key, each in zip(_KEYS, values, strict=True)}
            opened = pc.utf8_slice_codeunits(self._events.args(rows[part]), 0, -1)  # less its last brace
            self._events.put("args", rows[part], json_objects([opened, *json_members(columns)]))


def _of_devices(total: Ints, device: Ints, allocator: Ints) -> Ints:
    """Each allocator's own total, in order of time, plus the latest of the others on its device."""
    known, change, result = np.flatnonzero(total != NULL), np.zeros_like(total), total.copy()
    for rows in _groups(known, allocator):
        change[rows] = np.diff(total[rows], prepend=0)
    for rows in _groups(known, device):
        result[rows] = np.cumsum(change[rows])
    return result


def _groups(rows: Ints, key: Ints) -> list[Ints]:
    rows = rows[np.argsort(key[rows], kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(key[rows])) + 1)
