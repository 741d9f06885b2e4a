"""GPU packets, in which PyTorch's exporter puts its kernels, copies and device counters."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import Ints
from spanfold.readers.binary.wire import NESTED, Messages
from spanfold.readers.events.columns import (
    in_range,
    joined,
    json_list,
    json_objects,
    mapped,
    named,
    quoted,
    report_unsound,
)
from spanfold.readers.perfetto.annotations import Members
from spanfold.readers.perfetto.events import counter_values
from spanfold.readers.perfetto.interned import repeated
from spanfold.readers.perfetto.trace import Block, Trace
from spanfold.readers.perfetto.tracks import Place
from spanfold.support.perfetto_fields import Gpu, GpuCounters, Interned
from spanfold.timeline import Chunk

# Each stage as the category that PyTorch's JSON gives it.
_CATEGORIES = {
    "Kernel": "kernel",
    "Memcpy": "gpu_memcpy",
    "Memset": "gpu_memset",
    "Annotation": "gpu_user_annotation",
    "HostNode": "graph_host_node",
}
_LANE = re.compile(r"\[0*(\d{1,18})\] (.+)")


def add_work(trace: Trace, block: Block) -> None:
    found, epoch, tables = block.messages, block.epoch, trace.tables
    lanes = tables[Interned.GPU_LANES]
    texts: list[str] = [*lanes.texts.fill_null("").to_pylist(), ""]

    def type_code(device: int, lane: int, stage: int) -> int:
        name = texts[lane] or "queue"
        tid, name = numbered.groups() if (numbered := _LANE.fullmatch(name)) else ("", name)
        track = trace.tracks.number(Place(f"GPU {device}", name, str(device), tid))
        return trace.timeline.event_type(
            "span", track, category=_CATEGORIES.get(texts[stage], texts[stage] or None), role="device"
        )

    stage, length = lanes.of(epoch, found, Gpu.STAGE), found.number(Gpu.DURATION)
    name = pc.coalesce(
        tables[Interned.NAMES].text(epoch, found, Gpu.NAME),
        tables[Interned.KERNELS].text(epoch, found, Gpu.KERNEL),
        repeated(lanes.texts, stage),
    )
    types = mapped(type_code, found.number(Gpu.DEVICE), lanes.of(epoch, found, Gpu.LANE), stage)
    sound, launch = in_range(length) & (length >= 0), found.child(Gpu.LAUNCH)
    extra, arguments = _extra(found), _arguments(trace, launch, epoch)
    members = extra.text(found.rows), *_sizes(launch), arguments.text(found.rows)
    args = json_objects([joined(",", each) for each in members])
    first = trace.timeline.add(Chunk(types, name, block.time, length * sound, args=args))
    extra.put_columns(trace.events, first)
    arguments.put_columns(trace.events, first)
    trace.keep("clocks", block.clock)
    trace.events.drop(first + np.flatnonzero(~sound))
    report_unsound(sound, trace.notices, "")


def _extra(found: Messages) -> Members:
    """Its numbers are written as text."""
    owner, code, extra = found.distinct(Gpu.EXTRA)
    text = extra.text(Gpu.EXTRA_VALUE)
    value = pc.if_else(pc.match_substring_regex(text, r"^-?(0|[1-9]\d*)$"), text, quoted(text))
    return Members(extra.text(Gpu.EXTRA_NAME), value, owner, code)


def _sizes(launch: Messages) -> Iterator[pa.StringArray]:
    for key, field in (('"grid":', Gpu.GRID), ('"block":', Gpu.BLOCK)):
        sizes, absent = launch.child(field), ~launch.has(field, NESTED)
        yield joined(key, json_list(*(pa.array(sizes.number(axis), mask=absent) for axis in (1, 2, 3))))


def _arguments(trace: Trace, launch: Messages, epoch: Ints) -> Members:
    owner, arguments = launch.children(Gpu.ARGUMENTS)
    key = trace.tables[Interned.KERNEL_ARGUMENTS].text(epoch[owner], arguments, Gpu.ARGUMENT_NAME)
    return Members(key, arguments.optional(Gpu.ARGUMENT_VALUE).cast(pa.string()), owner, np.arange(len(key)))


class Counters:
    def __init__(self) -> None:
        # By epoch and descriptor id. A descriptor that is not interned has the epoch and id 0.
        self._devices: dict[tuple[int, int], int] = {}
        self._names: dict[tuple[int, int, int], str] = {}

    def describe(self, epoch: Ints, interned: Messages) -> None:
        owner, entries = interned.children(Interned.GPU_COUNTERS)
        keys = list(zip(epoch[owner].tolist(), entries.number(Interned.ID).tolist(), strict=True))
        self._devices.update(zip(keys, entries.number(GpuCounters.DEVICE).tolist(), strict=True))
        self._name(keys, entries.child(GpuCounters.INTERNED_DESCRIPTOR))

    def _name(self, keys: list[tuple[int, int]], descriptors: Messages) -> None:
        owner, specs = descriptors.children(GpuCounters.SPECS)
        numbers, names = specs.number(GpuCounters.COUNTER).tolist(), specs.text(GpuCounters.NAME).to_pylist()
        for row, number, name in zip(owner.tolist(), numbers, names, strict=True):
            self._names[*keys[row], number] = name

    def add(self, trace: Trace, block: Block) -> None:
        found = block.messages
        self._name([(0, 0)] * found.rows, found.child(GpuCounters.DESCRIPTOR))
        owner, samples = found.children(GpuCounters.VALUES)
        descriptor = found.number(GpuCounters.DESCRIPTOR_ID)[owner]
        key = block.epoch[owner] * (descriptor != 0), descriptor

        def type_code(epoch: int, descriptor: int, stated: int) -> int:
            device = self._devices.get((epoch, descriptor), stated)
            track = trace.tracks.number(Place(f"GPU {device}", None, str(device)))
            return trace.timeline.event_type("counter", track)

        types = mapped(type_code, *key, found.number(GpuCounters.DEVICE)[owner])
        counter = samples.number(GpuCounters.COUNTER)
        names = named(lambda *key: self._names.get(key) or f"counter {key[-1]}", *key, counter)
        value = pa.array(counter_values(samples, GpuCounters.DOUBLE, GpuCounters.INT))
        trace.timeline.add(Chunk(types, names, block.time[owner], value=value))
        trace.keep("clocks", block.clock[owner])
