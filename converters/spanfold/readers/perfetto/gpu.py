"""GPU packets, in which PyTorch's exporter puts its kernels, copies and device counters."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import Ints, integers
from spanfold.readers.binary.wire import FIXED64, NESTED, Messages
from spanfold.readers.events.columns import in_range, json_list, mapped, named, quoted, report_unsound
from spanfold.readers.perfetto.annotations import Members
from spanfold.readers.perfetto.interned import repeated, text_of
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
    members = _members(trace, block)
    types = mapped(type_code, found.number(Gpu.DEVICE), lanes.of(epoch, found, Gpu.LANE), stage)
    sound = in_range(length) & (length >= 0)
    rows = np.arange(found.rows) + trace.timeline.add(
        Chunk(types, name.dictionary_encode(), block.time, length * sound, args=members.objects(found.rows))
    )
    trace.put_columns(rows, members.columns(found.rows))
    trace.keep("clocks", block.clock)
    trace.events.drop(rows[~sound])
    report_unsound(sound, trace.notices, "")


def _members(trace: Trace, block: Block) -> Members:
    """The extra data, whose numbers are written as text, and then the launch's sizes and arguments."""
    owner, listed = block.messages.repeated(Gpu.EXTRA)
    coded = listed.binary().dictionary_encode()
    code, example = integers(coded.indices), np.empty(len(coded.dictionary), np.int64)
    example[code] = np.arange(len(code))
    extra = Messages(listed.take(example))
    text = text_of(extra, Gpu.EXTRA_VALUE)
    value = pc.if_else(pc.match_substring_regex(text, r"^-?(0|[1-9]\d*)$"), text, quoted(text))
    parts = [Members(text_of(extra, Gpu.EXTRA_NAME), value, owner, code)]

    launch = Messages(block.messages.nested(Gpu.LAUNCH))
    for key, field in (("grid", Gpu.GRID), ("block", Gpu.BLOCK)):
        rows = np.flatnonzero(launch.has(field, NESTED))
        sizes = Messages(launch.nested(field).take(rows))
        value = json_list(*(pa.array(sizes.number(axis)) for axis in (1, 2, 3)))
        parts.append(Members(pa.repeat(key, len(rows)), value, rows, np.arange(len(rows))))
    rows, listed = launch.repeated(Gpu.ARGUMENTS)
    arguments = Messages(listed)
    key = trace.tables[Interned.KERNEL_ARGUMENTS].text(block.epoch[rows], arguments, Gpu.ARGUMENT_NAME)
    value = pa.array(arguments.number(Gpu.ARGUMENT_VALUE), mask=~arguments.has(Gpu.ARGUMENT_VALUE)).cast(
        pa.string()
    )
    parts.append(Members(key, value, rows, np.arange(len(rows))))

    firsts = np.cumsum([0, *(len(part.key) for part in parts)])
    keys, values, owners, codes = zip(*parts, strict=True)
    order = np.argsort(owner := np.concatenate(owners), kind="stable")
    code = np.concatenate([each + first for each, first in zip(codes, firsts, strict=False)])
    return Members(pa.concat_arrays(keys), pa.concat_arrays(values), owner[order], code[order])


class Counters:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        # By epoch and descriptor id. A descriptor that is not interned has the epoch and id 0.
        self._devices: dict[tuple[int, int], int] = {}
        self._names: dict[tuple[int, int, int], str] = {}

    def describe(self, epoch: Ints, interned: Messages) -> None:
        owner, listed = interned.repeated(Interned.GPU_COUNTERS)
        if listed.rows:
            entries = Messages(listed)
            keys = list(zip(epoch[owner].tolist(), entries.number(Interned.ID).tolist(), strict=True))
            self._devices.update(zip(keys, entries.number(GpuCounters.DEVICE).tolist(), strict=True))
            self._name(keys, Messages(entries.nested(GpuCounters.INTERNED_DESCRIPTOR)))

    def _name(self, keys: list[tuple[int, int]], descriptors: Messages) -> None:
        owner, listed = descriptors.repeated(GpuCounters.SPECS)
        specs = Messages(listed)
        numbers, names = (
            specs.number(GpuCounters.COUNTER).tolist(),
            text_of(specs, GpuCounters.NAME).to_pylist(),
        )
        self._names.update(
            ((*keys[row], each), name) for row, each, name in zip(owner.tolist(), numbers, names, strict=True)
        )

    def add(self, block: Block) -> None:
        trace, found = self._trace, block.messages
        self._name([(0, 0)] * found.rows, Messages(found.nested(GpuCounters.DESCRIPTOR)))
        owner, listed = found.repeated(GpuCounters.VALUES)
        samples, descriptor = Messages(listed), found.number(GpuCounters.DESCRIPTOR_ID)[owner]
        key = block.epoch[owner] * (descriptor != 0), descriptor

        def type_code(epoch: int, descriptor: int, stated: int) -> int:
            device = self._devices.get((epoch, descriptor), stated)
            return trace.timeline.event_type(
                "counter", trace.tracks.number(Place(f"GPU {device}", None, str(device)))
            )

        double = samples.number(GpuCounters.DOUBLE, FIXED64).view(np.float64)
        chunk = Chunk(
            mapped(type_code, *key, found.number(GpuCounters.DEVICE)[owner]),
            named(
                lambda *key: self._names.get(key) or f"counter {key[-1]}",
                *key,
                samples.number(GpuCounters.COUNTER),
            ),
            block.time[owner],
            value=pa.array(
                np.where(samples.has(GpuCounters.DOUBLE, FIXED64), double, samples.number(GpuCounters.INT))
            ),
        )
        trace.timeline.add(chunk)
        trace.keep("clocks", block.clock[owner])
