"""Finds the trees of totals, and puts them in depth-first order."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.errors import warn
from spanfold.model import forest
from spanfold.model.arrays import NULL, Ints, integers, is_any
from spanfold.model.columns import BATCH_ROWS, compact_batch, plain
from spanfold.model.profile import Bounds, Profile, derive, scan, schema_of
from spanfold.support.text import counted
from spanfold.writers.slices.lanes import from_root


class Trees(NamedTuple):
    """The totals of `profile`, which has them depth first."""

    profile: Profile
    # Each one's parent among the totals, or -1.
    parent: Ints
    # For a total that hangs under some other record, that record's place in `holder_names`; or -1.
    holder: Ints
    holder_names: list[str | None]


def totals_of(profile: Profile, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
    for batch in scan(profile, list(dict.fromkeys([*columns, "kind"]))):
        if (is_total := is_any(batch["kind"], "total")).any():
            yield batch if is_total.all() else batch.filter(is_total)


def find_trees(profile: Profile) -> Trees:
    sources = pa.array([source.id for source in profile.header.sources], pa.string())
    keys = [np.empty((3, 0), np.int64)]
    for batch in totals_of(profile, ["source_id", "id", "parent_id"]):
        source = integers(pc.index_in(batch["source_id"].dictionary, sources), 0)
        source = source[integers(batch["source_id"].indices)]
        keys.append(np.stack([source, integers(batch["id"]), integers(batch["parent_id"])]))
    source, ids, parent_ids = np.concatenate(keys, axis=1)
    del keys
    parent = forest.Keys(source, ids).rows_of(parent_ids)

    hung = np.flatnonzero((parent < 0) & (parent_ids != NULL))
    wanted = list(zip(sources.take(source[hung]).to_pylist(), parent_ids[hung].tolist(), strict=True))
    names = _names(profile, wanted)
    places = {key: place for place, key in enumerate(names)}
    holder = np.full(len(parent), -1, np.int32)
    holder[hung] = [places.get(key, -1) for key in wanted]
    if orphans := int((holder[hung] < 0).sum()) + _cut_cycles(parent):
        warn(
            f"{counted(orphans, 'total')} drawn with no parent, as `parent_id` names no record or leads "
            "back to itself; `spanfold validate` checks a profile"
        )
    if not _is_depth_first(parent):
        order = forest.depth_first(parent, np.arange(len(parent)))
        parent, holder = np.append(np.argsort(order), -1)[parent[order]], holder[order]
        profile = _reordered(profile, order)
    return Trees(profile, parent, holder, list(names.values()))


def _names(profile: Profile, keys: list[tuple[str, int]]) -> dict[tuple[str, int], str | None]:
    """The name of each record that has one of `keys`, and maybe of others."""
    ids, found = pa.array([number for _, number in keys], pa.int64()), dict[tuple[str, int], str | None]()
    for batch in scan(profile, ["source_id", "id", "name"]) if keys else ():
        rows = plain(batch.filter(pc.is_in(batch["id"], ids))).to_pydict()
        found.update(zip(zip(rows["source_id"], rows["id"], strict=True), rows["name"], strict=True))
    return found


def _cut_cycles(parent: Ints) -> int:
    """Make a root of the first total of each cycle, and count them."""
    if (parent < np.arange(len(parent))).all():
        return 0
    cycles, seen = 0, set()
    for first in np.flatnonzero(forest.on_cycles(parent)).tolist():
        if (row := first) not in seen:
            while row not in seen:
                seen.add(row)
                row = int(parent[row])
            parent[first], cycles = -1, cycles + 1
    return cycles


def _is_depth_first(parent: Ints) -> bool:
    """Whether each row's parent is the last row before it that is a level up, with no higher one between."""
    depth, count = from_root(parent, parent >= 0), len(parent)
    by_level = np.sort(keys := depth * count + np.arange(count))
    last_above = by_level[np.searchsorted(by_level, keys - count) - 1] - (depth - 1) * count
    return bool((np.diff(depth, prepend=-1) <= 1).all() and ((parent < 0) | (last_above == parent)).all())


def _reordered(profile: Profile, order: Ints) -> Profile:
    """`profile` with its totals last, sorted in memory."""
    schema = schema_of(profile)
    table = pa.Table.from_batches(map(plain, totals_of(profile, schema.names))).take(order)

    def scanner(columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        for batch in scan(profile, list(dict.fromkeys([*columns, "kind"]))):
            yield batch.filter(~is_any(batch["kind"], "total"))
        wanted = pa.schema(map(schema.field, columns))
        for batch in table.select(columns).to_batches(BATCH_ROWS):
            yield compact_batch(dict(zip(columns, batch.columns, strict=True)), batch.num_rows, wanted)

    return derive(profile, scanner=scanner, counted=True)
