"""The figures that the tree and the tables share, for records that are sorted into entries."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from spanfold.analysis.base import phases
from spanfold.model.arrays import NULL, Ints, Mask, booleans, combined, integers
from spanfold.model.columns import DEVICE_WORK
from spanfold.producers.kernels import is_communication
from spanfold.trees.labels import Labels, blocks, classes
from spanfold.trees.records import Floats, Measure, Records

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
    ("waited_for", pa.bool_()),
]
_SPREAD = [name for name, _ in FIGURES[-5:]]


def ratio(top: Floats, bottom: Floats) -> Floats:
    return np.asarray(top / np.where(bottom == 0, np.nan, bottom))


@dataclass(frozen=True)
class Entries:
    """Which entry each record is in, and a record of each entry."""

    of_row: Ints
    example: Ints

    def sum(self, values: Floats | Ints, where: Mask | None = None) -> Floats:
        """NaN for an entry with no value."""
        sums, seen = np.zeros(len(self.example)), np.zeros(len(self.example), np.bool_)
        for block in blocks(len(values)):
            some = values[block]
            known = ~np.isnan(some) if some.dtype.kind == "f" else some != NULL
            known &= True if where is None else where[block]
            entry = self.of_row[block][known]
            seen[entry] = True
            np.add.at(sums, entry, some[known].astype(np.float64, copy=False))
        return np.where(seen, sums, np.nan)

    def per_call(
        self,
        records: Records,
        measure: Measure,
        where: Mask,
        caller: Ints | None = None,
        counts_only: bool = False,
    ) -> dict[str, Floats]:
        """Calls, and what is known for each call, over the records in `where`.

        Work that one `caller` launched is one call, whose length is the sum of its pieces.
        """
        where = where & ~np.isnan(measure.total)
        calls, firsts, lengths = records.numbers("calls"), where, measure.total
        if caller is not None and len(
            pieces := np.flatnonzero(where & records.span & records.role.among(*DEVICE_WORK))
        ):
            call, example = classes(self.of_row[pieces], caller[pieces] + 1)
            firsts, lengths = where.copy(), lengths.copy()
            firsts[pieces], firsts[pieces[example]] = False, True
            lengths[pieces[example]] = np.bincount(call, lengths[pieces])
        result = {"calls": self.sum(calls, firsts)}
        if not counts_only:
            result["mean"] = ratio(self.sum(lengths, firsts & (calls != NULL)), result["calls"])
            result["bytes"] = self.sum(records.numbers("bytes"), where)
            records.release("bytes")
            result |= self._percentiles(lengths, firsts & records.span)
        return result

    def per_token(
        self, records: Records, measure: Measure, where: Mask, time: Floats | None = None
    ) -> dict[str, Floats]:
        """Tokens, and the time for each where that is of one phase.

        An entry's `time` is given where it holds several stages. They see the same tokens, so in each step
        and layer only the stage that saw most is counted.
        """
        tokens = records.numbers("tokens")
        given = where & (tokens != NULL) & (measure.total > 0)  # a stage that did not run saw no tokens
        if not len(rows := np.flatnonzero(given)):
            return {}
        entry = self.of_row[rows]
        if time is None:
            time, seen = self.sum(measure.total, given), self.sum(tokens, given)
        else:
            ours = records.take(rows)
            place = combined(
                entry, ours.labels("source_id").codes, ours.numbers("step"), ours.numbers("layer")
            )
            stage, example = classes(place, ours.labels("name").codes)
            most = np.zeros(place.max() + 1)
            np.maximum.at(most, place[example], np.bincount(stage, tokens[rows]))
            seen = Entries(entry[classes(place)[1]], self.example).sum(most)
        phase = phases.inherited(records).take(rows)
        one_phase = np.bincount(entry[classes(entry, phase.codes)[1]], minlength=len(seen)) == 1
        one_phase[entry[phase.among(phases.MIXED)]] = False
        return {"tokens": seen, "per_token": np.where(one_phase, ratio(time, seen), np.nan)}

    def _percentiles(self, values: Floats, where: Mask) -> dict[str, Floats]:
        sizes = np.nan_to_num(self.sum(np.broadcast_to(1.0, len(values)), where)).astype(np.int64)
        before = np.cumsum(sizes) - sizes
        places = {f"p{p}": (before + (sizes * p - 1) // 100)[sizes > 0] for p in (50, 99)}
        result = {name: np.full(len(sizes), np.nan) for name in places}
        pick = self._sorted(values, where)
        for name, place in places.items():
            result[name][sizes > 0] = pick(place)
        return result

    def _sorted(self, values: Floats, where: Mask) -> Callable[[Ints], Floats]:
        """What is at given places once the values in `where` are ordered by entry and then by size."""
        bits = int(values.max(initial=0, where=where)).bit_length()
        packed, filled = np.empty(np.count_nonzero(where), np.int64), 0
        for block in blocks(len(values)):
            some = values[block][where[block]]
            if bits + len(self.example).bit_length() > 63 or (np.abs(np.trunc(some)) != some).any():
                ordered: Floats = values[where][np.lexsort((values[where], self.of_row[where]))]
                return ordered.take
            entry = self.of_row[block][where[block]].astype(np.int64)
            packed[filled : filled + len(some)] = entry << bits | some.astype(np.int64)
            filled += len(some)
        packed.sort()  # many times faster than `lexsort`
        return lambda places: (packed[places] & (1 << bits) - 1).astype(np.float64)

    def spread(self, records: Records, values: Floats, where: Mask | None = None) -> dict[str, Floats]:
        """How the sums of `values` differ among a producer's ranks. A rank without the entry has 0.

        The slowest rank has the most, but in a collective the least: the others wait for it there.
        """
        rank = records.numbers("rank")
        if (rank == rank[0]).all():
            return {}
        count, producer = len(self.example), records.producer.codes
        result = {name: np.full(count, np.nan) for name in _SPREAD}
        waits = self._collectives(records, values, where)
        for code in np.unique(producer[self.example]):
            ranked = (producer == code) & (rank != NULL)
            ranks = np.unique(
                np.concatenate([np.unique(rank[each][ranked[each]]) for each in blocks(len(rank))])
            )
            if len(ranks) > 1:
                sums = np.zeros((count, len(ranks)))
                ranked &= ~np.isnan(values) & (True if where is None else where)
                for block in blocks(len(rank)):
                    rows = block.start + np.flatnonzero(ranked[block])
                    cell = self.of_row[rows].astype(np.int64) * len(ranks) + np.searchsorted(
                        ranks, rank[rows]
                    )
                    np.add.at(sums.ravel(), cell, values[rows])
                slowest = np.where(
                    waits, np.where(sums > 0, sums, np.inf).argmin(axis=1), sums.argmax(axis=1)
                )
                found = (sums.min(axis=1), np.median(sums, axis=1), sums.max(axis=1), ranks[slowest], waits)
                ours = sums.any(axis=1)
                for target, each in zip(result.values(), found, strict=True):
                    target[ours] = each[ours]
        return result

    def _collectives(self, records: Records, values: Floats, where: Mask | None) -> Mask:
        """The entries that are mostly a device's communication."""
        name = records.labels("name")
        chosen = np.array(is_communication(name.texts))[name.codes] & records.role.among(*DEVICE_WORK)
        chosen &= True if where is None else where
        return np.asarray(self.sum(values, chosen) * 2 > self.sum(values, where))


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
        chosen = values[rows].astype(np.float64, copy=False)
        return pa.array(chosen, mask=np.isnan(chosen)).cast(field.type, safe=False)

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
    return pa.concat_tables([schema.empty_table(), *(table for _, table in pieces)])
