"""A profile's records as NumPy columns, with links as row numbers and each row's standing."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from spanfold.model.arrays import NULL, Ints, Mask, find, is_any, nullable
from spanfold.model.counting import counted_elsewhere, holders
from spanfold.model.forest import nearest, on_cycles, skipping
from spanfold.model.profile import Profile
from spanfold.trees.labels import Labels, blocks, gathered, split
from spanfold.trees.loading import Columns, Rows, args_of, batches, bounds, gather, rows_with

Floats = npt.NDArray[np.float64]

TIMED = rows_with(["span", "total"])
_MANY = 4_000_000
_ALWAYS = ("kind", "role", "source_id", "id")


def positions(ids: Ints, wanted: Ints) -> Ints:
    """Where each of `wanted` is in `ids`, or -1."""
    end = int(ids.max(initial=0)) + 1
    if ids.min(initial=0) < 0 or end > 8 * len(ids):
        order = np.argsort(ids)
        return np.append(order, -1)[find(ids[order], wanted)].astype(np.int32)
    where, found = np.full(end + 1, -1, np.int32), np.empty(len(wanted), np.int32)
    where[ids] = np.arange(len(ids), dtype=np.int32)
    for block in blocks(len(wanted)):
        found[block] = where.take(np.clip(wanted[block], -1, end))
    return found


def load(profile: Profile, columns: Sequence[str], rows: Rows = TIMED) -> "Records":
    """The `rows` of every source. A column that is not in `columns` costs a scan on first use."""
    fetch = partial(gather, profile, rows, None)
    return Records(profile, fetch((*_ALWAYS, *columns)), fetch)


def by_source(profile: Profile, columns: Sequence[str], rows: Rows = TIMED) -> Iterator["Records"]:
    """As `load`, for each source that has such rows. Each is handed over after its last batch."""
    names = (*_ALWAYS, "rank", "track_id", *columns)
    if len(profile.header.sources) < 2:
        yield from filter(len, [load(profile, names, rows)])
        return

    def finish(source: str) -> "Records":
        found = gathering.pop(source).finish()
        ours = Rows(
            lambda batch: rows.test(batch) & is_any(batch["source_id"], source), (*rows.reads, "source_id")
        )
        within = bounds({name: found[name] for name in ("rank", "track_id")})
        return Records(profile, found, partial(gather, profile, ours, within))

    ends: dict[str, int] = {}
    seen = 0
    for batch in batches(profile, ["source_id"]):
        seen += batch.num_rows
        ends |= dict.fromkeys(batch["source_id"].unique().to_pylist(), seen)
    gathering: dict[str, Columns] = {}
    seen = 0
    for batch in batches(profile, (*rows.reads, *names)):
        wanted, seen = rows.test(batch), seen + batch.num_rows
        for source in batch["source_id"].unique().to_pylist():
            if len(chosen := np.flatnonzero(wanted & is_any(batch["source_id"], source))):
                gathering.setdefault(source, Columns(profile, names)).add(batch, chosen)
        yield from map(finish, [source for source in gathering if ends[source] <= seen])


class Records:
    """Rows of a profile, in its order. Get them from `load` or `by_source`."""

    def __init__(
        self, profile: Profile, columns: dict[str, Any], fetch: Callable[[Sequence[str]], dict[str, Any]]
    ) -> None:
        self.header = profile.header
        self.profile, self._columns, self._fetch = profile, columns, fetch
        self.role = self.labels("role")
        self.span = self.labels("kind").among("span")
        self.count = len(self.span)

    def __len__(self) -> int:
        return self.count

    @property
    def source_id(self) -> str:
        """For records of one source, of which there is at least one."""
        source = self.labels("source_id")
        return str(source.texts[source.codes[0]])

    def need(self, *names: str) -> None:
        """Load in one scan those of the columns that are not yet here."""
        if missing := [name for name in names if name not in self._columns]:
            self._columns |= self._fetch(missing)

    def _release(self, *names: str) -> None:
        """Where memory counts for more than another scan, let go of columns that have been used."""
        for name in names if self.count > _MANY else ():
            self._columns.pop(name, None)

    def column(self, name: str) -> Any:
        self.need(name)
        return self._columns[name]

    def labels(self, column: str) -> Labels:
        values: Labels = self.column(column)
        return values

    def numbers(self, column: str, null: int = NULL) -> Ints:
        """An integer column, which may be read-only."""
        values: Ints = self.column(column)
        return values if null == NULL else np.where(values == NULL, null, values)

    def has(self, column: str) -> Mask:
        """Where a column of numbers is not null."""
        values = self.column(column)
        return np.asarray(np.isfinite(values) if values.dtype.kind == "f" else values != NULL)

    def arrow(self, column: str) -> pa.Array:
        values = self.column(column)
        if isinstance(values, Labels):
            return values.arrow()
        return (
            pa.array(values, from_pandas=True)
            if values.dtype.kind == "f"
            else nullable(values.astype(np.int64))
        )

    def take(self, rows: Ints | Mask) -> "Records":
        """Some of the rows, in the order given. A link to any other row becomes -1."""
        chosen = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows.astype(np.int64, copy=False)

        def fetch(names: Sequence[str]) -> dict[str, Any]:
            borrowed = [name for name in names if name not in self._columns]
            self.need(*names)
            taken = {name: _taken(self._columns[name], chosen) for name in names}
            self._release(*borrowed)
            return taken

        return Records(self.profile, fetch(("kind", "role")), fetch)

    def args(self, rows: Ints) -> pa.ChunkedArray:
        """The `args` of distinct or repeated rows. They are most of a profile, so each call is a scan."""
        if not len(rows):
            return pa.chunked_array([], pa.large_string())
        chosen = self.take(rows)
        within = bounds({name: chosen.numbers(name) for name in ("id", "rank", "track_id")})
        return args_of(self.profile, chosen.labels("source_id"), chosen.numbers("id"), within)

    def find(self, ids: Ints) -> Ints:
        """The row that has each of `ids`, or -1. For records of one source."""
        return positions(self.numbers("id"), ids)

    def locate(self, source: Labels, ids: Ints) -> Ints:
        """The row that has each of these sources and ids, or -1."""
        ours, own_ids = self.labels("source_id"), self.numbers("id")
        if ours.codes.strides == (0,) and self.count and source.among(self.source_id).all():
            return positions(own_ids, ids)
        rows_of = {ours.texts[ours.codes[rows[0]]]: rows for rows in split(ours.codes)}
        found = np.full(len(ids), -1, np.int32)
        for asked in split(source.codes):
            if (rows := rows_of.get(source.texts[source.codes[asked[0]]])) is not None:
                found[asked] = np.append(rows, -1)[positions(own_ids[rows], ids[asked])]
        return found

    def rows_named(self, column: str) -> Ints:
        """For each row, the row of its own source whose id is in `column`, or -1."""
        return self.locate(self.labels("source_id"), self.numbers(column))

    @cached_property
    def parent(self) -> Ints:
        """The row of each parent, or -1. A range that is drawn over a track holds nothing."""
        parent = self.rows_named("parent_id")
        parent[parent >= np.arange(self.count, dtype=np.int32)] = -1
        self._release("parent_id")
        return holders(parent, self.span, self.labels("relation").among("overlap"))

    @cached_property
    def launch(self) -> Ints:
        """The row of the call that launched each, or -1."""
        launch = self.rows_named("launch_id")
        self._release("launch_id")
        return launch

    @cached_property
    def forward(self) -> Ints:
        """For a step of the backward pass, the operator that it differentiates. Only call paths know it."""
        return np.full(self.count, -1)

    def owner(self, wanted: Mask, backward: bool = False) -> Ints:
        """The closest wanted row among a row, its ancestors, its launch and the launch's ancestors.

        With `backward`, the backward pass first asks the forward operator that it differentiates.
        """
        found = nearest(self.parent, wanted)
        launched = np.flatnonzero((found < 0) & (self.launch >= 0))
        found[launched] = found[self.launch[launched]]
        if not backward or (self.forward < 0).all():
            return found
        link = np.select([self.forward >= 0, self.launch >= 0], [self.forward, self.launch], self.parent)
        link[on_cycles(link)] = -1
        followed = nearest(link, wanted)
        return np.where(followed >= 0, followed, found)

    @cached_property
    def producer(self) -> Labels:
        return self.labels("source_id").map({each.id: each.producer for each in self.header.sources}.get)

    @cached_property
    def uncounted(self) -> Labels:
        """`alternative` or `overlap` for a row whose time is, or is part of, time counted elsewhere."""
        relation, is_cpu = self.labels("relation"), self.labels("basis").among("cpu")
        return relation.take(counted_elsewhere(self.parent, relation.among("alternative", "overlap"), is_cpu))

    @cached_property
    def lane(self) -> Labels:
        return self.labels("lane")

    def units(self) -> list[tuple[str, Mask, Ints]]:
        """Each unit, the rows that have an amount in it, and each one's closest ancestor that has one too."""
        cost_unit = self.labels("cost_unit")
        amounts = {"ns": self.has("duration_ns"), "cycles": self.has("cycles")}
        for code in dict.fromkeys(cost_unit.codes[self.has("cost")].tolist()):
            amounts.setdefault(cost_unit.texts[code] or "cost", self.has("cost") & (cost_unit.codes == code))
        return [
            (unit, known, np.where(known, skipping(self.parent, known), -1))
            for unit, known in amounts.items()
            if unit == "ns" or known.any()
        ]


def _taken(column: Any, rows: Ints) -> Any:
    return column.take(rows) if isinstance(column, Labels) else gathered(column, rows, shared=True)
