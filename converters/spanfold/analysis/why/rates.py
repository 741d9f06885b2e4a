"""The arithmetic and memory rates of the table by shape."""

import re
from collections.abc import Iterator
from typing import cast

import numpy as np
import pyarrow as pa

from spanfold.analysis.summary.tables import Key
from spanfold.analysis.why import arguments
from spanfold.edit.graphs.captured import captured
from spanfold.model.arrays import Ints, Mask
from spanfold.model.columns import DEVICE_WORK
from spanfold.producers import formulas
from spanfold.trees.labels import Labels, classes
from spanfold.trees.records import Floats, Records, floats
from spanfold.trees.walks import at, nearest, rolled_up

COLUMNS = ("flops", "tflop_per_s", "gb_per_s", "flop_per_cycle")
MISSING = "No shapes were recorded, so there are no rates. PyTorch records them with record_shapes=True."

_KEY = ("producer", "basis", "unit", "lane", "name", "shape")
# The two ends of an XLA operation that runs in the background. Neither lasts as long as the work.
_ASYNCHRONOUS = re.compile(r"-(?:start|update|done)\b")
_HAS_DEVICE = re.compile(r'"deviceProperties"\s*:\s*\[\s*\{')


def with_rates(table: pa.Table, records: Records, key: Key) -> pa.Table:
    """The table by shape of `records`, with `COLUMNS` over the calls whose work is known."""
    rates = dict(_rates(records, key))
    keys = zip(*(table[name].to_pylist() for name in _KEY), strict=True)
    found = np.array([rates.get(each, [np.nan] * len(COLUMNS)) for each in keys]).reshape(-1, len(COLUMNS))
    for name, values in zip(COLUMNS, found.T, strict=True):
        table = table.append_column(name, pa.array(values, mask=np.isnan(values)))
    return table


def _rates(records: Records, key: Key) -> Iterator[tuple[tuple[str | None, ...], Floats]]:
    name, shape, owner = key.name, cast(Labels, key.shape), cast(Ints, key.caller)
    is_call = (name.among(*formulas.FORMULAS) & shape.present) | _may_count(records)
    is_call &= (
        ~name.where(_ASYNCHRONOUS.search) & (owner == np.arange(records.count)) & ~records.aside.present
    )
    if not len(calls := np.flatnonzero(is_call)):
        return
    name, shape = name.take(calls), shape.take(calls)
    args = _arguments(records, calls)
    flops, size = _work(records, calls, name, shape, args)

    device_ns = _device_time(records, is_call, owner)
    launches = device_ns > 0
    # The time of a call that only launches work says nothing about the arithmetic.
    own = ~launches & (records.labels("basis").among("device")[calls] | _runs_on_host(records, calls, args))
    basis = records.labels("basis").take(calls).replace(launches, "device")
    keys = [records.producer.take(calls), basis, records.lane.take(calls), name, shape]
    entry, example = classes(*(each.codes for each in keys))
    mhz = {source.id: source.clock_mhz or np.nan for source in records.header.sources}
    source = records.labels("source_id")
    ghz = np.array([mhz.get(each or "", np.nan) for each in source.texts])[source.codes[calls]] / 1000

    def summed(values: Floats, where: Mask) -> Floats:
        sums = np.bincount(entry[where], values[where], len(example))
        return np.where(sums > 0, sums, np.nan)

    def rate(amount: Floats, time: Floats) -> Floats:
        known = ~np.isnan(amount + time)
        return summed(amount, known) / summed(time, known)

    ns = np.where(launches, device_ns, np.where(own, floats(records.numbers("duration_ns")[calls]), np.nan))
    cycles = np.where(own, floats(records.numbers("cycles")[calls]), np.nan)
    for unit, time, in_ns in (("ns", ns, ns), ("cycles", cycles, cycles / ghz)):
        per_cycle = rate(flops, time) if unit == "cycles" else np.full(len(example), np.nan)
        figures = (
            summed(flops, ~np.isnan(flops + time)),
            rate(flops, in_ns) / 1000,
            rate(size, in_ns),
            per_cycle,
        )
        labels = zip(*(each.take(example).tolist() for each in keys), strict=True)
        for (producer, on, *rest), values in zip(labels, np.transpose(figures), strict=True):
            yield (producer, on, unit, *rest), values


def _may_count(records: Records) -> Mask:
    """Nodes of a compiled graph, which have an `op`, and measured totals can have counts of their own."""
    return (records.labels("op").present | ~records.span) & ~records.labels("basis").among("predicted")


def _arguments(records: Records, calls: Ints) -> pa.ChunkedArray:
    """Each call's `args`. Those of an operator inside a graph are in the `extra` of its first kernel."""
    in_graph = np.isin(calls, captured(records).rows)
    extra = records.labels("extra").take(calls[in_graph]).arrow().cast(pa.large_string())
    both = pa.chunked_array([extra, *records.args(calls[~in_graph]).chunks])
    return both.take(np.argsort(np.argsort(~in_graph, kind="stable")))


def _work(
    records: Records, calls: Ints, name: Labels, shape: Labels, args: pa.ChunkedArray
) -> tuple[Floats, Floats]:
    """The operations and the bytes of each record, or NaN."""
    given = {key: arguments.texts(args, key) for key in formulas.KEYS}
    numbers, example = classes(name.codes, shape.codes, *(each.codes for each in given.values()))
    costs = []
    for op, dims, *texts in zip(
        *(each.take(example).tolist() for each in (name, shape, *given.values())), strict=True
    ):
        known = {key: arguments.decoded(text) for key, text in zip(given, texts, strict=True) if text}
        costs.append(formulas.cost(op or "", dims or "", known))
    flops, size = np.array(costs)[numbers].T
    repeats = floats(records.numbers("calls")[calls])
    if not _may_count(records)[calls].any():
        return flops * repeats, size * repeats

    def first(*choices: Floats) -> Floats:
        return np.select([~np.isnan(each) for each in choices], choices, np.nan)

    stated = first(arguments.numbers(args, "flops"), 2 * arguments.numbers(args, "macs"))
    by_rate = arguments.numbers(args, "gflops") * floats(records.numbers("duration_ns")[calls])
    # A ggml node's `bytes` includes its operands only where they were recorded with their types.
    touched = np.where(
        arguments.texts(args, "input_types").present, floats(records.numbers("bytes")[calls]), np.nan
    )
    return (
        first(stated * repeats, by_rate, flops * repeats),
        first(arguments.numbers(args, "bytes_accessed") * repeats, touched, size * repeats),
    )


def _device_time(records: Records, is_call: Mask, owner: Ints) -> Ints:
    """The time of the device work of each call and of the operators inside it, or 0 if it has no kernel."""
    work = np.flatnonzero(records.span & records.role.among(*DEVICE_WORK) & ~records.aside.present)
    # Walking the operators alone is much quicker than walking every record.
    is_owner = owner == np.arange(records.count)
    operator = np.cumsum(is_owner) - 1
    above = at(operator, at(owner, records.parent[is_owner]))
    call = at(np.cumsum(is_call[is_owner]) - 1, nearest(above, is_call[is_owner]))
    holder = at(call, at(operator, owner[work]))
    own = np.zeros((int(is_call.sum()) + 1, 2), np.int64)
    amounts = (records.numbers("duration_ns", 0)[work], ~records.role.among("copy")[work])
    for column, values in enumerate(amounts):
        np.add.at(own[:, column], holder, values)
    time, kernels = rolled_up(at(call, above[is_call[is_owner]]), own[:-1]).T
    return np.where(kernels > 0, time, 0)


def _runs_on_host(records: Records, calls: Ints, args: pa.ChunkedArray) -> Mask:
    """Where nothing in the call's source, or in the call, shows that a device does the arithmetic."""
    source = records.labels("source_id")
    described = [each.id for each in records.header.sources if _HAS_DEVICE.search(each.metadata)]
    seen = np.unique(source.codes[records.role.among("runtime", *DEVICE_WORK)])
    with_device = source.take(calls).among(*described) | np.isin(source.codes[calls], seen)
    return np.asarray(~with_device & arguments.texts(args, "provider").among(None, '"CPUExecutionProvider"'))
