"""The figures that the tree and the tables share, for records that are sorted into entries."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from spanfold.analysis.base.labels import Labels, classes
from spanfold.analysis.base.records import Floats, Measure, Records, floats
from spanfold.model.arrays import NULL, Ints, Mask, booleans, integers
from spanfold.model.columns import DEVICE_WORK

SECTION = [(name, pa.string()) for name in ("producer", "basis", "unit", "lane")]
FIGURES = [
    ("relation", pa.string()),
    ("calls", pa.int64()),
    *((name, pa.float64()) for name in ("total", "self", "share", "mean", "p50", "p99")),
    ("tokens", pa.int64()),
    ("per_token", pa.float64()),
    ("bytes", pa.int64()),
    *((name, pa.float64()) for name in ("rank_min", "rank_median", "rank_max")),
    ("slowest_rank", pa.int64()),
]


def ratio(top: Floats, bottom: Floats) -> Floats:
    return np.asarray(top / np.where(bottom == 0, np.nan, bottom))


@dataclass(frozen=True)
class Entries:
    """Which entry each record is in, and a record of each entry."""

    of_row: Ints
    example: Ints

    def sum(self, values: Floats, where: Mask | np.bool_ = np.True_) -> Floats:
        """NaN for an entry with no value."""
        known = where & ~np.isnan(values)
        entry, values = (self.of_row, values) if known.all() else (self.of_row[known], values[known])
        sums = np.full(len(self.example), np.nan)
        sums[entry] = 0
        np.add.at(sums, entry, values)
        return sums

    def per_call(
        self, records: Records, measure: Measure, where: Mask, counts_only: bool = False
    ) -> dict[str, Floats]:
        """Calls, and what is known for each call, over the records in `where`."""
        where = where & ~np.isnan(measure.total)
        if counts_only:
            return {"calls": self.sum(floats(records.numbers("calls")), where)}
        result = self._percentiles(measure.total, where & records.span)
        for name, rate in (("calls", "mean"), ("tokens", "per_token"), ("bytes", "")):
            given = where & (records.numbers(name) != NULL)
            if name == "tokens":
                given &= measure.total > 0  # a stage that did not run saw no tokens
            if given.any():
                result[name] = self.sum(floats(records.numbers(name)), given)
                if rate:
                    result[rate] = ratio(self.sum(measure.total, given), result[name])
        return result

    def _percentiles(self, values: Floats, where: Mask) -> dict[str, Floats]:
        entry, values = self.of_row[where], values[where]
        ordered = np.append(_sorted_within(entry, values), np.nan)
        sizes = np.bincount(entry, minlength=len(self.example))
        before = np.cumsum(sizes) - sizes
        return {f"p{p}": ordered[np.where(sizes, before + (sizes * p - 1) // 100, -1)] for p in (50, 99)}

    def spread(self, records: Records, values: Floats) -> dict[str, Floats]:
        """How the sums of `values` differ among a producer's ranks. A rank without the entry has 0."""
        rank = records.numbers("rank")
        if (rank == rank[0]).all():
            return {}
        count, producer = len(self.example), records.producer.codes
        result = {
            name: np.full(count, np.nan) for name in ("rank_min", "rank_median", "rank_max", "slowest_rank")
        }
        for code in np.unique(producer[self.example]):
            rows = np.flatnonzero((producer == code) & (rank != NULL))
            ranks, column = np.unique(rank[rows], return_inverse=True)
            if len(ranks) > 1:
                cell = self.of_row[rows].astype(np.int64) * len(ranks) + column
                sums = np.bincount(cell, np.nan_to_num(values[rows]), count * len(ranks)).reshape(count, -1)
                ours = sums.any(axis=1)
                found = (
                    sums.min(axis=1),
                    np.median(sums, axis=1),
                    sums.max(axis=1),
                    ranks[sums.argmax(axis=1)],
                )
                for target, each in zip(result.values(), found, strict=True):
                    target[ours] = each[ours]
        return result


def _sorted_within(entry: Ints, values: Floats) -> Floats:
    """`values` by entry and then by size."""
    whole = values.astype(np.int64)
    bits = int(whole.max(initial=0)).bit_length()
    if bits + int(entry.max(initial=0)).bit_length() > 63 or (whole != np.abs(values)).any():
        return values[np.lexsort((values, entry))]
    packed = entry.astype(np.int64) << bits | whole  # sorting values is many times faster than `lexsort`
    packed.sort()
    return (packed & (1 << bits) - 1).astype(np.float64)


def section_columns(records: Records, measure: Measure, rows: Ints) -> dict[str, Any]:
    aside = records.aside.take(rows)
    return {
        "producer": records.producer.take(rows),
        "basis": records.labels("basis").take(rows),
        "unit": Labels.of(np.zeros(len(rows), np.int32), [measure.unit]),
        "lane": records.lane.take(rows),
        "relation": aside.replace(~aside.present, "part"),
    }


def to_table(schema: pa.Schema, columns: Mapping[str, Any], rows: Ints) -> pa.Table:
    """The given rows of `columns`, in which NaN is null. A column that is left out is null."""

    def array(field: pa.Field) -> pa.Array:
        values = columns.get(field.name)
        if values is None:
            return pa.nulls(len(rows), field.type)
        if isinstance(values, Labels):
            return values.take(rows).arrow()
        return pa.array(values[rows], mask=np.isnan(values[rows])).cast(field.type, safe=False)

    return pa.table([array(field) for field in schema], schema=schema)


def parts_by(table: pa.Table, columns: Sequence[str]) -> Iterator[tuple[tuple[Any, ...], pa.Table]]:
    """The rows that have each combination of some text columns, in order of first appearance."""
    encoded = (table[name].combine_chunks().dictionary_encode(null_encoding="encode") for name in columns)
    part, example = classes(*(integers(each.indices) for each in encoded))
    for number, row in enumerate(example.tolist()):
        key = tuple(table[name][row].as_py() for name in columns)
        yield key, table if len(example) == 1 else table.filter(booleans(part == number))


def in_sections(schema: pa.Schema, records: Records, parts: Iterable[tuple[Measure, pa.Table]]) -> pa.Table:
    """One table, starting with the section that says most about the model's work.

    Sections with operators or kernels come first, among them a device's, and time comes before cycles.
    """
    producer, basis = records.producer, records.labels("basis")
    work = records.role.among("operator", *DEVICE_WORK)
    pieces = []
    for measure, table in parts:
        rows = np.flatnonzero(work & (measure.total > 0))
        rows = rows[classes(producer.codes[rows], basis.codes[rows])[1]]
        with_work = set(zip(producer.take(rows).tolist(), basis.take(rows).tolist(), strict=True))
        for key, part in parts_by(table, ("producer", "basis")):
            detailed = key in with_work
            order = (producer.texts.index(key[0]), not detailed, key[1] != ("device" if detailed else "wall"))
            pieces.append((order, part))
    pieces.sort(key=lambda piece: piece[0])
    return pa.concat_tables([schema.empty_table(), *(table for _, table in pieces)]).combine_chunks()
