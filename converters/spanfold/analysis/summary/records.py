"""A profile's spans and totals as NumPy columns, with links as row numbers and each row's standing."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from spanfold.analysis.summary.forest import nearest, skipping
from spanfold.analysis.summary.labels import Labels, classes
from spanfold.model.arrays import NULL, Ints, Mask, find, is_any, valid
from spanfold.model.columns import COMPACT, LABEL
from spanfold.model.nesting import by_group
from spanfold.model.profile import Profile, scan

Floats = npt.NDArray[np.float64]

_COLUMNS = (
    *("source_id", "id", "parent_id", "relation", "name", "role", "track_id", "rank", "basis", "calls"),
    *("duration_ns", "self_ns", "cycles", "self_cycles", "cost", "cost_unit", "tokens", "layer", "op"),
)


def floats(values: Ints) -> Floats:
    """With NaN for null. Exact up to 2^53, which is 104 days of nanoseconds."""
    return np.where(values == NULL, np.nan, values)


@dataclass(frozen=True)
class Measure:
    """Every row's total and self in one unit, or NaN, and its closest ancestor that has a total."""

    unit: str
    total: Floats
    own: Floats
    parent: Ints


class _Column:
    """Gathers the chosen rows of each batch. A column that has one value throughout takes no memory."""

    def __init__(self, name: str) -> None:
        self._type = COMPACT.field(name).type
        self._null: Any = np.int32(0) if self._type == LABEL else np.nan if name == "cost" else np.int64(NULL)
        self._pieces: list[Any] = []
        self.texts: dict[str | None, int] = {None: 0}

    def add(self, array: pa.Array, rows: Ints) -> None:
        if array.null_count == len(array):
            values = np.broadcast_to(self._null, len(rows))
        elif self._type == LABEL:
            codes = [self.texts.setdefault(text, len(self.texts)) for text in array.dictionary.to_pylist()]
            if len(codes) == 1 and not array.null_count:
                values = np.broadcast_to(np.int32(codes[0]), len(rows))
            else:
                values = np.array([*codes, 0], np.int32).take(_chosen(array.indices, rows, -1), mode="wrap")
        elif self._type == pa.float64():
            values = array.to_numpy(zero_copy_only=False)[rows]
        else:
            values = _chosen(array, rows, NULL)
        if len(rows):
            constant = values.strides == (0,) or (values == values[0]).all()
            self._pieces.append(np.broadcast_to(values[0], len(rows)) if constant else values)

    def finish(self) -> Any:
        pieces, self._pieces = self._pieces, []
        first = pieces[0][0] if pieces else self._null
        if all(each.strides == (0,) and np.array_equal(each[0], first, equal_nan=True) for each in pieces):
            values = np.broadcast_to(first, sum(map(len, pieces)))
        else:
            values = np.concatenate(pieces)
        return Labels(values, list(self.texts)) if self._type == LABEL else values


def _chosen(array: pa.Array, rows: Ints, null: int) -> Ints:
    stored = np.frombuffer(array.buffers()[1], f"i{array.type.byte_width}", array.offset + len(array))
    values = stored[array.offset :].take(rows, mode="wrap")  # "wrap" skips the bounds check
    if array.null_count and not (present := valid(array).take(rows, mode="wrap")).all():
        return np.where(present, values, np.int64(null))
    return values


def _read_ahead(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """`batches`, each decoded on another core while the one before is used."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch


def _positions(ids: Ints, wanted: Ints) -> Ints:
    """Where each of `wanted` is in `ids`, or -1."""
    end = int(ids.max(initial=0)) + 1
    if ids.min(initial=0) >= 0 and end <= 8 * len(ids):
        where = np.full(end + 1, -1, np.int32)
        where[ids] = np.arange(len(ids), dtype=np.int32)
        return where.take(np.clip(wanted, -1, end))
    order = np.argsort(ids)
    return np.append(order, -1)[find(ids[order], wanted)].astype(np.int32)


class Records:
    """The spans and totals. A column that is not a common one, nor in `more`, costs a scan on first use."""

    def __init__(self, profile: Profile, more: Sequence[str] = ()) -> None:
        self.header = profile.header
        self._profile = profile
        self._columns: dict[str, Any] = {}
        self._load("kind", *_COLUMNS, *more)
        self.count = len(self.numbers("id"))
        self.role = self.labels("role")
        self.span = self.labels("kind").among("span")

    def _load(self, *names: str) -> None:
        columns = {name: _Column(name) for name in names}
        for batch in _read_ahead(scan(self._profile, list(dict.fromkeys(("kind", *names))))):
            rows = np.flatnonzero(is_any(batch["kind"], "span", "total"))
            for name, column in columns.items():
                column.add(batch[name], rows)
        self._columns |= {name: column.finish() for name, column in columns.items()}

    def _column(self, name: str) -> Any:
        if name not in self._columns:
            self._load(name)
        return self._columns[name]

    def labels(self, column: str) -> Labels:
        values: Labels = self._column(column)
        return values

    def numbers(self, column: str) -> Ints:
        values: Ints = self._column(column)
        return values

    def _rows_named(self, column: str) -> Ints:
        ids, wanted, source = self.numbers("id"), self.numbers(column), self.labels("source_id").codes
        if source.strides == (0,):
            return _positions(ids, wanted)
        found = np.full(self.count, -1, np.int32)
        for rows in np.split(by_group(source), np.cumsum(np.bincount(source))[:-1]):
            found[rows] = np.append(rows, -1)[_positions(ids[rows], wanted[rows])]
        return found

    @cached_property
    def parent(self) -> Ints:
        """The row of each parent, or -1. A range that is drawn over a track holds nothing."""
        parent = self._rows_named("parent_id")
        parent[parent >= np.arange(self.count)] = -1
        return skipping(parent, ~(self.span & self.labels("relation").among("overlap")))

    @cached_property
    def launch(self) -> Ints:
        return self._rows_named("launch_id")

    def owner(self, wanted: Mask) -> Ints:
        """The closest wanted row among a row, its ancestors, its launch and the launch's ancestors."""
        found = nearest(self.parent, wanted)
        return np.where((found < 0) & (self.launch >= 0), found[self.launch], found)

    @cached_property
    def producer(self) -> Labels:
        return self.labels("source_id").map({each.id: each.producer for each in self.header.sources}.get)

    @cached_property
    def aside(self) -> Labels:
        """`alternative` or `overlap` for a row whose time is, or is part of, time counted elsewhere."""
        relation, cpu = self.labels("relation"), self.labels("basis").among("cpu")
        # CPU time restates its wall-time parent, but is the only count on its own basis.
        first_cpu = cpu & (self.parent >= 0) & ~cpu[self.parent]
        return relation.take(nearest(self.parent, relation.among("alternative", "overlap") & ~first_cpu))

    @cached_property
    def lane(self) -> Labels:
        """The name of the parallel branch that a row is in, such as `tp.0`."""
        parallel = self.labels("relation").among("parallel")
        if not parallel.any():
            return Labels(np.zeros(self.count, np.int32), [None])
        category, track = self.labels("category"), np.maximum(self.numbers("track_id"), -1)
        names = {each.id: each.name for each in self.header.tracks}
        numbers, example = classes(track + 1)
        lane = Labels.of(numbers, map(names.get, track[example].tolist()))
        nested = self.parent >= 0
        lane = lane.replace(~lane.present | (nested & (track == track[self.parent])), self.labels("name"))
        lane = lane.replace(nested & (category.codes != category.codes[self.parent]), category)
        # Background work on a branch's own track belongs to that branch.
        apart = ~nested | (track != track[self.parent])
        background = apart & ~self.span & self.labels("relation").among("overlap")
        background &= np.isin(track, track[parallel & nested & apart])
        return lane.take(nearest(self.parent, parallel | background))

    def measures(self) -> Iterator[Measure]:
        for unit, total, own in (("ns", "duration_ns", "self_ns"), ("cycles", "cycles", "self_cycles")):
            if (self.numbers(total) != NULL).any():
                yield self._measure(unit, floats(self.numbers(total)), floats(self.numbers(own)))
        units, cost = self.labels("cost_unit"), self._columns["cost"]
        for code in dict.fromkeys(units.codes[np.isfinite(cost)].tolist()):
            values = np.where((units.codes == code) & np.isfinite(cost), cost, np.nan)
            yield self._measure(units.texts[code] or "cost", values, np.full(self.count, np.nan))

    def _measure(self, unit: str, total: Floats, own: Floats) -> Measure:
        known = ~np.isnan(total)
        parent = self.parent if known.all() else np.where(known, skipping(self.parent, known), -1)
        # No self is stored for a cost, nor above parallel branches, which are counted in their own lanes.
        missing = known & np.isnan(own)
        parts = np.flatnonzero((parent >= 0) & missing[parent] & self.labels("relation").among("part", None))
        rows = np.flatnonzero(missing)
        rest = total[rows] - np.bincount(parent[parts], total[parts], self.count)[rows]
        rest[np.abs(rest) <= np.abs(total[rows]) * 1e-12] = 0  # rounding, in sums of costs
        own[rows] = np.where(rest < 0, np.nan, rest)
        return Measure(unit, total, own, parent)
