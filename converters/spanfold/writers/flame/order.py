"""Finds the trees of totals, and puts them in depth-first order."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spanfold.errors import warn
from spanfold.model.arrays import Ints, integers, is_any
from spanfold.model.columns import BATCH_ROWS, compact_batch, plain
from spanfold.model.forest import depth_first, on_cycles
from spanfold.model.profile import Bounds, Profile, derive, scan, schema_of
from spanfold.support.text import counted
from spanfold.trees.loading import Rows, rows_with
from spanfold.trees.records import Records, load
from spanfold.writers.slices.lanes import from_root

# What the layout reads of each total.
_COLUMNS = ("track_id", "relation", "basis", "duration_ns", "cycles", "cost", "cost_unit")


class Trees(NamedTuple):
    """The totals of `profile`, which has them depth first."""

    profile: Profile
    totals: Records
    # Of the totals, and then of the other records that totals hang under.
    names: pa.DictionaryArray
    # The place of each total's parent in `names`. Each root has a number of its own, past those.
    parent: Ints


def find_trees(profile: Profile) -> Trees:
    totals = load(profile, ["parent_id", "name", *_COLUMNS], rows_with(["total"]))
    rows, parent_id = np.arange(len(totals)), totals.numbers("parent_id")
    parent = totals.rows_named("parent_id")
    wanted = parent_id[parent < 0]
    holders = load(profile, ["name"], Rows(lambda batch: np.isin(integers(batch["id"]), wanted), ("id",)))
    holder = np.where(parent < 0, holders.locate(totals.labels("source_id"), parent_id), -1)
    parent[on_cycles(parent) & (parent >= rows)] = -1  # every cycle has a link to a later row
    if orphans := int((totals.has("parent_id") & (parent < 0) & (holder < 0)).sum()):
        warn(
            f"{counted(orphans, 'total')} drawn with no parent, as `parent_id` names no record or leads "
            "back to itself; `spanfold validate` checks a profile"
        )
    if not _is_depth_first(parent):
        order = depth_first(parent, rows)
        parent, holder = np.append(np.argsort(order), -1)[parent[order]], holder[order]
        profile, totals = _reordered(profile, order), totals.take(order)
    names = pa.concat_arrays([each.labels("name").dictionary() for each in (totals, holders)])
    tops = np.where(holder < 0, len(names) + rows, len(totals) + holder)
    return Trees(profile, totals, names, np.where(parent < 0, tops, parent))


def _is_depth_first(parent: Ints) -> bool:
    """Whether each row's parent is the last row before it that is a level up, with no higher one between."""
    depth, count = from_root(parent, parent >= 0), len(parent)
    by_level = np.sort(keys := depth * count + np.arange(count))
    last_above = by_level[np.searchsorted(by_level, keys - count) - 1] - (depth - 1) * count
    return bool((np.diff(depth, prepend=-1) <= 1).all() and ((parent < 0) | (last_above == parent)).all())


def _reordered(profile: Profile, order: Ints) -> Profile:
    """`profile` with its totals last, sorted in memory."""
    totals = (plain(batch.filter(is_any(batch["kind"], "total"))) for batch in scan(profile))
    table = pa.Table.from_batches(totals).take(order)

    def scanner(columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        for batch in scan(profile, [*columns, "kind"]):
            yield batch.filter(~is_any(batch["kind"], "total"))
        wanted = pa.schema(map(schema_of(profile).field, columns))
        for batch in table.select(columns).to_batches(BATCH_ROWS):
            yield compact_batch(dict(zip(columns, batch.columns, strict=True)), batch.num_rows, wanted)

    return derive(profile, scanner=scanner, counted=True)
