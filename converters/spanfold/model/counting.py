"""What counts: the one definition of `counted_ns`, `counted_cycles` and `lane`.

Nearly every row counts its self time if it is a `part`, and nothing otherwise. One pass finds the exceptions:
parked Python frames, and rows whose ancestors or children decide. Only a source that may have the latter is
walked: a few trees at a time if they are plain totals, and otherwise whole, in memory.

    record       relation     duration  self  counted  lane
    step         part         100       -     70             its length less its parts
      load       part         30        30    30
      tp.0       parallel     60        20    -        tp.0
        gemm     part         40        40    -        tp.0
      by layer   alternative  100       10    -
        layer 0  part         90        90    -
"""

import itertools
import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import NULL, Ints, Mask, Rows, find, integers, is_any, labels, nullable, valid
from spanfold.model.columns import COUNTED, Bounds, Scanner, by_source, source_runs
from spanfold.model.cuts import KEEPS_STEPS, cut_like
from spanfold.model.forest import Keys, nearest, skipping
from spanfold.model.header import Header
from spanfold.model.parked import Threads
from spanfold.model.scratch_columns import Arrays, Stored
from spanfold.model.self_time import covered, is_part, remainder

# The length and the self time that each counted column comes from.
COUNTED_FROM = {"counted_ns": ("duration_ns", "self_ns"), "counted_cycles": ("cycles", "self_cycles")}
_SURVEYED = ("id", "parent_id", "kind", "relation", "basis", "track_id", *sum(COUNTED_FROM.values(), ()))
_WALKED = (*_SURVEYED, "name", "category")


def holders(parent: Ints, is_span: Mask, is_overlap: Mask) -> Ints:
    """The parents that time is counted under: a span that is only drawn over a track holds nothing."""
    return skipping(parent, ~(is_span & is_overlap))


def counted_elsewhere(holder: Ints, restates: Mask, is_cpu: Mask) -> Ints:
    """The nearest `alternative` or `overlap` row at or above each row, or -1. `restates` marks those rows.

    CPU time restates its wall-time parent, but is the only count on its own basis.
    """
    first_cpu = is_cpu & (holder >= 0) & ~is_cpu[holder]
    return nearest(holder, restates & ~first_cpu)


def own_time(holder: Ints, part: Mask, length: Ints, stored: Ints) -> Ints:
    """The `stored` self time or, where there is none, the length less the parts. NULL if they exceed it."""
    known = length != NULL
    above, missing = skipping(holder, known), known & (stored == NULL)
    parts = np.flatnonzero(part & known & (above >= 0) & missing[above])
    cover = covered(above[parts], np.full(len(parts), NULL), length[parts], len(holder))
    return np.where(missing, remainder(length, cover), stored)


def own_cost(holder: Ints, part: Mask, cost: npt.NDArray[np.float64]) -> npt.NDArray[np.float64]:
    """As `own_time`, for costs in one unit. NaN stands for none."""
    known = ~np.isnan(cost)
    above = skipping(holder, known)
    parts = np.flatnonzero(part & known & (above >= 0))
    rest = cost - np.bincount(above[parts], cost[parts], len(cost))
    rest[np.abs(rest) <= np.abs(cost) * 1e-12] = 0  # rounding
    return np.where(rest < 0, np.nan, rest)


class _Trees:
    """Whether a source can be walked in pieces: it is whole trees of totals, in order and with no lanes."""

    def __init__(self) -> None:
        self._are_apart = True
        self._last = self._root = NULL

    def add(self, batch: pa.RecordBatch) -> None:
        if not (self._are_apart and len(batch)):
            return
        ids, parent = integers(batch["id"]), integers(batch["parent_id"])
        root = np.maximum.accumulate(np.where(parent == NULL, ids, self._root))
        in_order = (ids > np.append(self._last, ids[:-1])) & ((parent == NULL) | (parent >= root))
        is_plain = is_any(batch["kind"], "total") & ~is_any(batch["relation"], "parallel")
        self._are_apart, self._last, self._root = bool((in_order & is_plain).all()), ids[-1], root[-1]

    def pieces(self, batches: Iterable[pa.RecordBatch]) -> Iterator[Rows]:
        held: list[pa.RecordBatch] = []
        for batch in batches:
            if held and self._are_apart and len(roots := np.flatnonzero(~valid(batch["parent_id"]))):
                yield pa.concat_batches([*held, batch[: roots[0]]])
                held = [batch[roots[0] :]]
            else:
                held.append(batch)
        yield pa.concat_batches(held)


class Counting:
    """Adds the counted columns to the rows of `scanner`, in which parents come first.

    `is_cut` says that the scanner's own `counted_ns` were right before a cut, and so tell what is parked.
    `is_usual` says that there are no exceptions, which saves the pass.
    """

    def __init__(
        self, header: Header, scanner: Scanner, *, is_cut: bool = False, is_usual: bool = False
    ) -> None:
        self._header, self._scanner, self._is_cut = header, scanner, is_cut
        self._arrays = Arrays()
        self._lane_numbers: dict[str, int] = {}
        if is_usual:
            self._exceptions = {}

    def scan(self, columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        within = {name: bounds for name, bounds in within.items() if name not in COUNTED}
        wanted = [name for name in columns if name in COUNTED]
        if not wanted:
            yield from self._scanner(columns, within)
            return
        needed = [name for name in columns if name not in COUNTED]
        needed += ["kind", "relation", *(COUNTED_FROM[name][1] for name in wanted if name in COUNTED_FROM)]
        needed += ["source_id", "id"] if self._exceptions else []
        for batch in self._scanner(list(dict.fromkeys(needed)), within):
            made = self._columns(batch, wanted)
            yield pa.record_batch([made[n] if n in made else batch[n] for n in columns], names=list(columns))

    def _columns(self, batch: pa.RecordBatch, names: Sequence[str]) -> dict[str, pa.Array]:
        values = {name: _usual(batch, name) for name in names}
        for source, run in source_runs(batch) if self._exceptions else ():
            for stored in self._exceptions.get(source, ()):
                ids, *exceptional = self._arrays.get(stored)
                place = find(ids, integers(batch["id"])[run])
                for name, column in values.items():
                    column[run][place >= 0] = exceptional[COUNTED.index(name)][place[place >= 0]]
        return {
            name: labels(column, list(self._lane_numbers)) if name == "lane" else nullable(column)
            for name, column in values.items()
        }

    @cached_property
    def _exceptions(self) -> dict[str, list[Stored]]:
        """For each source, tables of ascending ids and their counted columns. A later table overrules."""
        were_cut = {source.id for source in self._header.sources if source.cuts or self._is_cut}
        of_steps = {source.id for source in self._header.sources if cut_like(KEEPS_STEPS, source)}
        threads: dict[str, Threads] = defaultdict(Threads)
        trees: dict[str, _Trees] = defaultdict(_Trees)
        tangled: set[str] = set()
        for source, batch in self._read([*_SURVEYED, *Threads.COLUMNS, *["counted_ns"] * bool(were_cut)]):
            threads[source].add(batch, source in were_cut)
            trees[source].add(batch)
            if source not in tangled and _needs_walk(batch):
                tangled.add(source)

        found: dict[str, list[Stored]] = defaultdict(list)
        for source, batches in self._timed(tangled):
            found[source].append(
                self._arrays.put(np.hstack(list(map(self._walk, trees[source].pieces(batches)))))
            )
        for source, each in threads.items():
            scan = partial(self._batches_of, source)
            if len(ids := each.parked(self._is_cut, source in of_steps, scan)):
                nothing, no_lane = np.full(len(ids), NULL), np.full(len(ids), -1)
                found[source].append(self._arrays.put(np.stack([ids, nothing, nothing, no_lane])))
        return dict(found)

    def _read(self, columns: Sequence[str]) -> Iterator[tuple[str, pa.RecordBatch]]:
        names = list(dict.fromkeys(["source_id", *columns]))
        return by_source(batch.select(names) for batch in self._scanner(names, {}))

    def _batches_of(self, wanted: str, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        return (batch for source, batch in self._read(columns) if source == wanted)

    def _timed(self, sources: set[str]) -> Iterator[tuple[str, Iterator[pa.RecordBatch]]]:
        """The spans and totals of each of `sources`, which follow one another."""
        batches = self._read(_WALKED) if sources else iter(())
        for source, group in itertools.groupby(batches, operator.itemgetter(0)):
            if source in sources:
                yield source, (batch.filter(is_any(batch["kind"], "span", "total")) for _, batch in group)

    def _walk(self, rows: Rows) -> Ints:
        """The table of a source's rows that are not as usual."""
        ids, relation = integers(rows["id"]), rows["relation"]
        keys = Keys(np.zeros(len(ids), np.int8), ids)
        parent = keys.rows_of(integers(rows["parent_id"]))
        parent[parent >= np.arange(len(parent))] = -1
        holder = holders(parent, is_any(rows["kind"], "span"), is_any(relation, "overlap"))
        restates, lane = is_any(relation, "alternative", "overlap"), self._lanes(rows, holder)
        counts = (counted_elsewhere(holder, restates, is_any(rows["basis"], "cpu")) < 0) & (lane < 0)
        table, unusual = [ids], lane >= 0
        for name, (length, own) in COUNTED_FROM.items():
            time = own_time(holder, is_part(rows), integers(rows[length]), integers(rows[own]))
            table.append(np.where(counts, time, NULL))
            unusual |= table[-1] != _usual(rows, name)
        chosen = keys.order[unusual[keys.order]]
        return np.stack([column[chosen] for column in (*table, lane)])

    def _lanes(self, rows: Rows, holder: Ints) -> Ints:
        """The number of the parallel branch that each row is in, or -1."""
        parallel, track = is_any(rows["relation"], "parallel"), integers(rows["track_id"], -1)
        nested = holder >= 0
        apart = ~nested | (track != track[holder])
        # Background work on a branch's own track belongs to that branch.
        background = apart & is_any(rows["kind"], "total") & is_any(rows["relation"], "overlap")
        opens = parallel | (background & np.isin(track, track[parallel & nested & apart]))

        # A branch is named for what sets it apart from its parent: its category, its track, or else its name.
        first, category = np.flatnonzero(opens), integers(rows["category"].indices, -1)
        tracks = {each.id: each.name for each in self._header.tracks} if len(first) else {}
        place = pc.index_in(rows["track_id"].take(first), pa.array(tracks, pa.int32()))
        names = pc.coalesce(
            pc.if_else(
                (nested & (category != category[holder]))[first], _text(rows, "category", first), None
            ),
            pc.if_else(apart[first], pa.array(tracks.values(), pa.string()).take(place), None),
            _text(rows, "name", first),
            "(no name)",
        ).dictionary_encode()
        known = self._lane_numbers
        numbers = np.array([known.setdefault(name, len(known)) for name in names.dictionary.to_pylist()], int)
        lane = np.full(len(holder) + 1, -1)
        lane[first] = numbers[integers(names.indices)]
        return lane[nearest(holder, opens)]


def _text(rows: Rows, column: str, chosen: Ints) -> pa.Array:
    return rows[column].take(chosen).cast(pa.string())


def _usual(rows: Rows, column: str) -> Ints:
    """What a row has by itself."""
    if column == "lane":
        return np.full(len(rows["kind"]), -1)
    own = rows[COUNTED_FROM[column][1]]
    return integers(own) if own.null_count == len(own) else np.where(is_part(rows), integers(own), NULL)


def affects_descendants(rows: Rows) -> Mask:
    """Spans and totals that are neither parts nor drawn over others, by `kind`, `relation` and `basis`."""
    drawn = is_any(rows["kind"], "span") & is_any(rows["relation"], "overlap") & ~is_any(rows["basis"], "cpu")
    return is_any(rows["kind"], "span", "total") & ~is_part(rows) & ~drawn


def _needs_walk(rows: Rows) -> bool:
    lacks_self = (valid(rows[length]) & ~valid(rows[own]) for length, own in COUNTED_FROM.values())
    return bool(affects_descendants(rows).any() or (is_part(rows) & np.logical_or(*lacks_self)).any())
