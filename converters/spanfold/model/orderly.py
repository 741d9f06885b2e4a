"""Shows in bounded memory that links are sound, where rows lie as spanfold mostly writes them."""

import itertools
import operator
from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa

from spanfold.model.arrays import NULL, Ints, find, integers, is_any
from spanfold.model.columns import BATCH_ROWS, LINKS, by_source
from spanfold.model.profile import Profile, scan
from spanfold.model.scratch_columns import Column

_LONGEST_CLIMB = 1000


def is_orderly(profile: Profile) -> bool:
    """Whether sources follow the header, ids ascend, parents come first, and no link dangles or loops."""
    due = (source.id for source in profile.header.sources)
    runs = by_source(scan(profile, ["source_id", "kind", "id", *LINKS]))
    return all(
        source in due and _is_sound(batch for _, batch in group)
        for source, group in itertools.groupby(runs, operator.itemgetter(0))
    )


def _is_sound(batches: Iterable[pa.RecordBatch]) -> bool:
    columns, last = {name: Column(np.int64) for name in ("id", *LINKS, "caller")}, -1
    for batch in batches:
        own = {name: integers(batch[name]) for name in ("id", *LINKS)}
        own["caller"] = np.where(own["launch_id"] == NULL, own["parent_id"], own["launch_id"])
        ids = own["id"]
        early = (own["parent_id"] >= ids) & ~is_any(batch["kind"], "flow")
        if (ids <= np.append(last, ids[:-1])).any() or early.any():
            return False
        for name, column in columns.items():
            column.append(own[name])
        last = ids[-1]
    blocks = [slice(first, first + BATCH_ROWS) for first in range(0, len(columns["id"]), BATCH_ROWS)]

    def holds(check: Callable[[Ints, Ints, slice], bool], *names: str) -> bool:
        return all(
            check(columns["id"].view(), columns[name].view(), rows) for name in names for rows in blocks
        )

    return holds(_all_found, *LINKS) and holds(_reach_roots, "parent_id", "caller")


def _all_found(ids: Ints, link: Ints, rows: slice) -> bool:
    return bool((find(ids, link[rows][link[rows] != NULL]) >= 0).all())


def _reach_roots(ids: Ints, link: Ints, rows: slice) -> bool:
    """Every loop has a link to a later row, so only those are followed."""
    reached = link[rows][link[rows] >= ids[rows]]
    for _ in range(_LONGEST_CLIMB):
        if not len(reached := np.unique(reached[reached != NULL])):
            return True
        reached = link[find(ids, reached)]
    return False
